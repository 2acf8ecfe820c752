"""Docker's containers stay as closed as without us, whichever of the two turns forwarding on."""

import json

import pytest
from integration.nodes import START, STOP, no_packet_lost
from integration.runtimes.workloads import SERVER, peer_seen, serving
from integration.systems.recent import RECENT
from vpclab.testing import wait_until

LAB = {"system": RECENT}
TUNNEL = """
ip netns add far && ip link add vpn0 up type veth peer name eth0 netns far && ip address add 192.168.77.1/24 dev vpn0
ip -n far address add 192.168.77.2/24 dev eth0 && ip -n far link set eth0 up
ip -n far route add default via 192.168.77.1
"""
SETTLED = "! test -e /run/vpcnet/forwarding-is-ours"


def policy(node, program="iptables"):
    return node.sh([program, "-S", "FORWARD"]).splitlines()[0].split()[-1]


@pytest.fixture
def node(boot):
    """The agent has turned forwarding on, and Docker has not run."""
    node = boot(use_primary_eni=False)
    node.sh("systemctl disable docker.service docker.socket")
    node.reboot()
    node.sh("vpcnet wait-ready")
    assert not node.exists("/run/docker.pid") and node.sh("sysctl -n net.ipv4.ip_forward") == "1"
    return node


def test_only_published_ports_of_a_bridge_can_be_reached(lab, node):
    pod = node.add()
    with no_packet_lost(lab, pod.address):
        node.sh("docker network create --opt com.docker.network.bridge.name=odd odd")
    assert policy(node) == "DROP"
    wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
    ours = serving(node.docker_run(options=["-p", "8080:80"], command=SERVER))
    for port, network in ((8081, "bridge"), (8082, "odd")):
        theirs = serving(node.docker_run(network=network, options=["-p", f"{port}:81"], command=SERVER))
        with theirs.serving_peer(81):
            assert ours.fetch(node, port) == theirs.sh("ip route show default").split()[2]
            assert not (ours.fetch(theirs, wait=1) or ours.fetch(theirs, 81, wait=1) or pod.ping(theirs, wait=1))
        assert peer_seen(theirs, ours.address) and peer_seen(theirs, f"{node.address}:8080")
    assert node.json("vpcnet doctor --json")["passed"]

    node.sh("ip link add br-lan up type bridge")
    wait_until(lambda: "-o br-+ -m conntrack" not in node.sh("iptables -S"))
    node.sh(TUNNEL)
    assert node.sh(f"ip netns exec far curl -sm3 {node.address}:8080") == node.fetch(ours)
    ping = f"ip netns exec far ping -c1 -w1 {ours.address}"
    assert not node.succeeds(ping)
    assert node.succeeds(f"iptables -A FORWARD -i vpn0 -j ACCEPT && {ping}")


@pytest.mark.extended
@pytest.mark.parametrize("program", ["iptables-nft", "iptables-legacy"])
def test_at_boot_the_policy_is_there_before_any_container(node, program):
    node.sh(f"update-alternatives --set iptables /usr/sbin/{program}")
    wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
    node.docker_run("web", network="bridge", options=["--restart", "always"])
    node.put(
        "/etc/systemd/system/docker.service.d/late.conf", "[Service]\nExecStartPre=/usr/local/bin/vpcnet wait-ready\n"
    )
    node.sh("systemctl stop docker")
    node.reboot()
    node.sh("systemctl start docker")
    said = node.sh("journalctl --sync; journalctl --boot --output cat")
    assert policy(node, program) == "DROP"
    assert said.rindex("FORWARD to DROP, as Docker would have") < said.rindex("Loading containers: done")


@pytest.mark.extended
def test_afterwards_the_policy_is_the_operators_and_remove_leaves_it(node):
    wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
    node.sh("iptables -P FORWARD ACCEPT; systemctl restart vpcnet-agent docker; docker network inspect vpcnet")
    assert policy(node) == "ACCEPT"
    node.sh("iptables -P FORWARD DROP")
    node.play("vpcnet.cni.remove")
    assert (policy(node), node.sh("sysctl -n net.ipv4.ip_forward")) == ("DROP", "1")
    assert not node.exists("/var/lib/vpcnet") and "VPCNET" not in node.sh("iptables -S")


@pytest.mark.extended
@pytest.mark.parametrize("choice", ["iptables", "ip-forward", "sysctl"])
def test_where_docker_would_have_left_it_open_it_stays_open(node, choice):
    if choice == "sysctl":
        node.put("/etc/sysctl.d/90-router.conf", "net.ipv4.ip_forward = 1\n")
    else:
        node.put("/etc/docker/daemon.json", json.loads(node.read("/etc/docker/daemon.json")) | {choice: False})
    wait_until(lambda: node.succeeds(f"docker network inspect vpcnet && {SETTLED}"))
    assert policy(node) == "ACCEPT"
    ours, theirs = node.add(), node.docker_run(network="bridge")
    wait_until(lambda: ours.ping(theirs, wait=1) == (choice == "iptables"))  # as between two of Docker's bridges


@pytest.mark.extended
def test_the_doctor_reports_a_docker_that_started_while_the_agent_was_stopped(node):
    node.sh(f"{STOP}; systemctl start docker")
    assert "unpublished ports open" in node.run("vpcnet doctor --json").stdout
    node.sh(START)
    wait_until(lambda: policy(node) == "DROP")


@pytest.mark.extended
def test_the_first_bridge_with_ipv6_closes_that_family_where_docker_would_have(lab, boot):
    """Docker 26 leaves IPv6 alone unless it is asked."""
    node = boot(use_primary_eni=False, ip_families=["ipv4", "ipv6"])
    is_from_28 = int(node.sh("docker version --format {{.Server.Version}}").partition(".")[0]) >= 28
    pod = node.add()
    assert policy(node, "ip6tables") == "ACCEPT"
    with no_packet_lost(lab, pod.ipv6_address):
        node.sh("docker network create --ipv6 --subnet fd00:b::/64 six")
        wait_until(lambda: policy(node, "ip6tables") == ("DROP" if is_from_28 else "ACCEPT"), 20)
    assert node.json("vpcnet doctor --json")["passed"]
