"""Debian's Docker, ufw and firewalld, with traffic between containers on two nodes."""

import pytest
from integration.firewalls.traffic import POOL, blockages, firewall_steps, follow, is_cut_off, passes, rules
from integration.nodes import START, STOP
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended

JUMPS = ["-A DOCKER-USER -i vpcn-+ -j VPCNET-FORWARD", "-A DOCKER-USER -o vpcn-+ -j VPCNET-FORWARD"]
RETURN = "-A DOCKER-USER -j RETURN"
OPEN = {"open_firewall": True}


def start_docker(node):
    """Docker sets its policy only if it is the one to turn forwarding on, as when it starts before the agent."""
    node.sh(f"{STOP}; sysctl -w net.ipv4.ip_forward=0; systemctl start docker")
    assert "-P FORWARD DROP" in node.sh("iptables -S FORWARD")


def docker_user(node):
    return node.sh("iptables -S DOCKER-USER").splitlines()[1:]


def reboot(node):
    node.reboot()
    node.sh("systemctl is-system-running --wait; vpcnet wait-ready --timeout 120", timeout=240)
    return node.add()


def remove(node):
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})


def test_dockers_policy_is_opened_unasked_and_an_operators_firewall_beside_it_is_not(boot, peer):
    node = boot(**POOL)
    node.install_docker("ufw")
    container = node.add()
    start_docker(node)
    theirs = "-A DOCKER-USER -p tcp -m tcp --dport 7000 -j DROP"
    node.sh(f"iptables {theirs.replace('-A', '-I')}")
    assert is_cut_off(container, peer)
    (problem,) = blockages(node)
    assert problem.startswith("Docker blocks")

    before, opening = rules(node), ["let containers' traffic through iptables DOCKER-USER and FORWARD"]
    assert (firewall_steps(node, check=True), rules(node)) == (opening, before)
    assert firewall_steps(node) == opening
    assert docker_user(node) == [theirs, *JUMPS, RETURN]
    assert passes(container, peer)
    node.sh(START)
    assert firewall_steps(node) == []

    node.sh("/usr/local/libexec/lab/image-archive | docker load")
    node.sh("docker network create --opt com.docker.network.bridge.name=own own")
    for network in ("bridge", "own"):
        name = node.sh(f"docker run -d --init --network {network} localhost/bb:1")
        address = node.sh(["docker", "inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", name])
        wait_until(lambda: "-o own -j RETURN" in node.sh("iptables -S VPCNET-FORWARD"))
        assert node.ping(address)
        assert not container.ping(address, wait=1)
        node.sh(f"docker rm -f {name}")

    node.sh("systemctl restart docker")
    assert passes(container, peer)
    wait_until(lambda: docker_user(node) == [theirs, *JUMPS, RETURN])

    # What DOCKER-USER accepts would never meet this rule.
    node.sh(f"iptables -A FORWARD -d {node.lab.outside_address} -p tcp --dport 80 -j REJECT")
    isolation = [f"-A DOCKER-USER -i vpcn-+ -o {bridge} -j VPCNET-FORWARD" for bridge in ("docker+", "br-+", "own")]
    wait_until(lambda: docker_user(node) == [theirs, *isolation, RETURN])
    assert passes(container, peer)
    assert container.run(f"curl -sm3 http://{node.lab.outside_address}").returncode == 7

    for close, reopen, who in (
        ("iptables -A FORWARD -j DROP", "iptables -F", "The host's firewall"),
        ("ufw --force enable", "ufw disable; iptables -P FORWARD DROP", "ufw"),
    ):
        node.sh(close)
        wait_until(lambda: "VPCNET-FORWARD" not in rules(node))
        assert is_cut_off(container, peer)
        assert [problem.partition(" blocks")[0] for problem in blockages(node)] == [who]
        node.sh(reopen)
        assert passes(container, peer)


@pytest.mark.parametrize("back_end", ["nft", "legacy"])
def test_the_agent_opens_docker_after_a_reboot_and_a_flush_and_removal_closes_it(boot, peer, back_end):
    node = boot(**POOL)
    node.install_docker()
    node.sh(f"update-alternatives --set iptables /usr/sbin/iptables-{back_end}")
    container = reboot(node)
    wait_until(lambda: "-P FORWARD DROP" in node.sh("iptables -S FORWARD"))
    assert passes(container, peer)
    wait_until(lambda: docker_user(node) == [*JUMPS, RETURN])

    node.sh("iptables -F DOCKER-USER")
    assert passes(container, peer)
    wait_until(lambda: docker_user(node) == JUMPS)
    if back_end == "legacy":  # the other's removal is tested beside firewalld
        theirs = [line for line in node.sh("iptables -S").splitlines() if "VPCNET" not in line]
        remove(node)
        assert node.sh("iptables -S").splitlines() == theirs


def test_ufw_is_opened_on_request_and_by_its_remedy(boot, peer):
    node = boot(**POOL)
    node.install("ufw")
    node.sh("ufw --force enable")
    container, before = node.add(), node.sh("iptables -S")
    assert is_cut_off(container, peer)
    assert firewall_steps(node, **OPEN) == ["let containers' traffic through iptables FORWARD"]
    assert passes(container, peer)
    node.sh("ufw reload")
    assert passes(container, peer)
    container = reboot(node)
    assert passes(container, peer)
    assert firewall_steps(node) == ["take our rules out of iptables"]
    assert node.sh("iptables -S") == before

    (problem,) = blockages(node)
    assert problem.startswith("ufw blocks")
    follow(node, problem)
    assert passes(container, peer)
    assert blockages(node) == []


def test_firewalld_is_opened_on_request_and_by_its_remedy(boot, peer):
    node = boot(**POOL)
    node.install("firewalld")
    node.sh("systemctl start firewalld; firewall-cmd --add-port=81/tcp")
    container, files = node.add(), "find /etc/firewalld -type f ! -name 'public.xml*' | sort"
    before = node.sh(files)
    assert is_cut_off(container, peer)
    refused = node.call("warm_pool", {**POOL, **OPEN}, may_fail=True)
    assert "settings differ in public" in refused["msg"]
    node.sh("firewall-cmd --remove-port=81/tcp")

    assert firewall_steps(node, **OPEN) == ["let containers' traffic through firewalld, and reload it"]
    assert passes(container, peer)
    assert "ssh" in node.sh("firewall-cmd --zone=vpcnet --list-services")
    container = reboot(node)
    assert passes(container, peer)
    assert firewall_steps(node, **OPEN) == []

    node.sh("firewall-cmd --add-port=81/tcp")
    assert firewall_steps(node) == ["take our zone and policies out of firewalld"]
    assert (node.sh(files), node.sh("firewall-cmd --list-ports")) == (before, "81/tcp")
    assert is_cut_off(container, peer)
    (problem,) = blockages(node)
    follow(node, problem)
    assert passes(container, peer)
    assert blockages(node) == []


def test_removal_closes_every_firewall_and_leaves_the_operators_zone(boot, peer):
    node = boot(**POOL)
    node.install("firewalld")
    node.sh("firewall-offline-cmd --zone=work --add-interface=vpcn-+; systemctl start firewalld; firewall-cmd --state")
    node.sh("iptables -P FORWARD DROP; nft 'table ip t { chain f { type filter hook forward priority 0; drop; }; }'")
    state = "find /etc/firewalld -type f | sort; firewall-cmd --get-policies; iptables -S; nft list table ip t"
    container, before = node.add(), node.sh(state)
    assert len(firewall_steps(node, **OPEN)) == 3
    assert passes(container, peer)
    remove(node)
    assert node.sh(state) == before


def test_site_opens_docker_and_fails_behind_ufw_until_it_is_asked_to_open_that(node, peer):
    def site(check=False, **settings):
        variables = {f"vpcnet_{name}": value for name, value in {**POOL, **settings}.items()}
        return node.play("vpcnet.cni.site", vars=variables, check=check, may_fail=True)

    def is_refused(play):
        return not play.ok and "`ufw route allow in on vpcn-+`" in play.failed[0].result["msg"]

    node.install_docker("ufw")
    node.sh("systemctl start docker; ufw --force enable")
    assert is_refused(site())
    assert not node.exists("/opt/vpcnet")

    node.sh("ufw disable; iptables -P FORWARD DROP")
    assert site().ok
    container = node.add()
    assert passes(container, peer)
    assert [rule for rule in docker_user(node) if rule != RETURN] == JUMPS

    node.sh("ufw --force enable")
    wait_until(lambda: blockages(node))
    assert is_refused(site(check=True))
    assert is_refused(site())
    assert site(open_firewall=True).ok
    assert passes(container, peer)
