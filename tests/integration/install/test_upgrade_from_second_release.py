"""A dual-stack node with every runtime in use under release 0.2.0 is upgraded, audited and removed by this one."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
from integration.install.conversations import echoing, no_connection_broken, over_both_protocols
from integration.install.upgrades import engines_keep_starting, host_state
from integration.nodes import agent_pid, assigned, containers_keep_starting, no_packet_lost
from integration.optional import require
from integration.runtimes.port_users import is_held
from tools import release_node
from tools.release_node import PORTS, SECOND
from vpclab import layout
from vpclab.testing import wait_until

ECHO = 7007


def ipv6_and_runtime_state(node):
    return node.sh(
        "ip -6 rule; ip -6 route show table all proto 86; ip -6 -brief address show scope global;"
        "sysctl net.ipv6.conf.all.forwarding net.ipv6.conf.eth0.accept_ra;"
        "docker network ls --format '{{.Name}}'; podman network ls --quiet; ls /etc/cni/net.d"
    )


def installed_code(node):
    return node.sh("realpath /opt/vpcnet/current")


def both(place):
    return place.address, place.ipv6_address


def conversations(lab, node, peer, servers, named):
    """Into, out of and within the node: by each container's own address, by its port, and translated."""
    inward, outward = over_both_protocols(named["addresses"], ECHO), []
    yield echoing(node, ECHO, [*both(node), *named["addresses"]])
    outward += over_both_protocols(both(node), ECHO)
    for place in (peer, lab.outside):
        yield echoing(place, ECHO, both(place))
        outward += over_both_protocols(both(place), ECHO)
    of_enis = [eni["PrivateIpAddress"] for eni in node.enis()]
    for server in servers:
        yield echoing(server, PORTS[server.name], both(server))
        inward += over_both_protocols(both(server), PORTS[server.name])
        inward += [("tcp", address, PORTS[server.name]) for address in (*of_enis, node.ipv6_address)]
    for neighbour in (servers[0], servers[-1]):
        outward += over_both_protocols(both(neighbour), PORTS[neighbour.name])
        outward.append(("tcp", node.address, PORTS[neighbour.name]))
    yield no_connection_broken(peer, inward)
    yield no_connection_broken(node, [("tcp", "127.0.0.1", port) for port in PORTS.values()])
    for server in (servers[0], servers[-1]):
        yield no_connection_broken(server, outward)


def test_an_upgrade_disturbs_no_lease_packet_connection_or_start_and_remove_leaves_nothing(lab, launch):
    require(SECOND.is_unpacked(), SECOND.remedy)
    node, peer = launch(os=SECOND.system), launch()
    release_node.furnish(node)
    original = ipv6_and_runtime_state(node), host_state(node)
    containers = SECOND.install(node)
    servers = [each for each in containers if each.name in PORTS]
    before, devices = node.status(), node.devices()
    old_agent, old_code = agent_pid(node), installed_code(node)
    (named,) = (lease for lease in before["leases"] if lease["kind"] == "named")
    assert [(each.engine, devices[each.address]) for each in servers] == [
        (engine, device) for device in (0, 1) for engine in ("docker", "podman", None)
    ]
    paths = [(peer, address) for each in servers for address in (each.address, each.ipv6_address)]
    paths += [(peer, address) for address in named["addresses"]]
    paths += [(servers[-1], lab.outside_address), (servers[-1], layout.OUTSIDE_IPV6_ADDRESS)]

    with ExitStack() as watching:
        for source, address in paths:
            assert source.ping(address, wait=30), address
            watching.enter_context(no_packet_lost(source, address))
        for each in conversations(lab, node, peer, servers, named):
            watching.enter_context(each)
        with containers_keep_starting(node), engines_keep_starting(node):
            node.play("vpcnet.cni.site", vars=SECOND.variables)
        assert installed_code(node) != old_code, "the checkout has the release's code, so nothing was upgraded"
        assert agent_pid(node) not in (0, old_agent)
        wait_until(lambda: len(node.status()["leases"]) <= len(before["leases"]), what="the passing leases to end")
        node.play("vpcnet.cni.audit", vars={**SECOND.variables, "vpcnet_audit_dir": f"{lab.directory}/report"})

    of_docker = {each.name for each in containers if each.engine == "docker"}
    for lease in (each for each in before["leases"] if each["pod"] in of_docker):  # it had its endpoint's id
        lease["container_id"] = node.sh(["docker", "inspect", "--format={{.Id}}", lease["pod"]])
    for lease in before["leases"]:
        lease["pool"] = "default"
    after = node.status()
    assert (after["leases"], after["ports"]) == (before["leases"], before["ports"])
    assert all(is_held(node, port, address=address) for port in PORTS.values() for address in ("0.0.0.0", "::"))
    assert node.sh("ls /var/lib/vpcnet | grep -c damaged || true") == "0"
    checks = node.cni_many([replace(each.call, verb="CHECK") for each in containers if each.call])
    assert [each.stdout for each in checks if not each.ok] == []

    node.stop(*containers)
    wait_until(lambda: node.status()["leases"] == [named], what="the containers' leases to end")
    assert node.status()["ports"] == []
    assert node.sh("ip -o link | grep -c 'vpc[ne]-' || true; ls /run/cni/tuning") == "0"
    node.play([release_node.lease_play(state="absent"), {"import_playbook": "vpcnet.cni.remove"}])
    assert (ipv6_and_runtime_state(node), host_state(node)) == original
    assert (assigned(node), [eni.get("Ipv6Prefixes", []) for eni in node.enis()]) == (set(), [[]])


@pytest.mark.extended
def test_an_upgrade_mends_dockers_containers_and_policy(lab, launch):
    require(SECOND.is_unpacked(), SECOND.remedy)
    node = launch(os=SECOND.system)
    node.sh("systemctl disable docker.service docker.socket")
    node.reboot()
    node.play("vpcnet.cni.site", env=SECOND.environment)
    wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
    node.docker_run("stopped")
    node.sh("docker kill stopped && docker network prune --force && docker network create shop")
    wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
    web = node.docker_run("web", options=["--network", "shop", "--publish", "8200:80"])
    with web.serving_peer():
        assert not (lab.fetch(node, 8200, wait=1) or node.succeeds("docker start stopped"))
        assert "-P FORWARD ACCEPT" in node.sh("iptables -S FORWARD")
        with no_packet_lost(lab, web.address):
            node.play("vpcnet.cni.site")
        assert lab.fetch(node, 8200) == "10.0.0.1"
        assert "-P FORWARD DROP" in node.sh("iptables -S FORWARD")
        node.sh("docker start stopped")
        node.sh("docker network create --driver vpcnet --ipam-driver null own && docker network connect own web")
        wait_until(lambda: lab.fetch(node.inspect("docker", "web", "own"), wait=1) == "10.0.0.1")
