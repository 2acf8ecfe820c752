"""Published ports, asked for as a CNI runtime does it."""

import json

import pytest
from integration.nodes import START, STATE, STOP, audit, fetch, kill_agent, peer_echo, running
from vpclab.testing import CniCall, wait_until

GATEWAY = "169.254.1.1"
UDP_ECHO = """
import socket
with socket.socket(type=socket.SOCK_DGRAM) as server:
    server.bind(("", 53))
    print("listening", flush=True)
    while True:
        server.sendto(*server.recvfrom(99))
"""
UDP_ASK = """
import socket, sys
with socket.socket(type=socket.SOCK_DGRAM) as client:
    client.bind(("", 4000))
    client.settimeout(2)
    client.sendto(b"hello", (sys.argv[1], 5353))
    print(client.recv(99).decode())
"""


@pytest.fixture(scope="module")
def shared(boot_shared):
    return boot_shared(warm_ip_target=6)


@pytest.fixture
def publish(shared):
    started = []

    def add(*mappings, name=None):
        started.append(shared.add(name, **asking(*mappings)))
        return started[-1]

    yield add
    shared.stop(*started)
    assert "vpcnet_ports" not in shared.sh("nft list tables")


def asking(*mappings):
    return {"extra": {"runtimeConfig": {"portMappings": list(mappings)}}}


def tcp(port, **more):
    return {"hostPort": port, "containerPort": 80, "protocol": "tcp", **more}


def test_a_port_answers_hosts_the_node_its_container_and_a_neighbour(lab, shared, publish):
    web, neighbour = publish(tcp(8080)), publish()
    with peer_echo(web, 80):
        seen = [fetch(place, f"{shared.address}:8080") for place in (lab, shared, web, neighbour)]
        assert seen == ["10.0.0.1", shared.address, GATEWAY, neighbour.address]
        assert fetch(shared, "127.0.0.1:8080") == GATEWAY
    listed = {"protocol": "tcp", "host_address": None, "host_port": 8080, "address": web.address, "container_port": 80}
    assert shared.status()["ports"] == [listed]
    assert shared.sh("vpcnet status").splitlines()[-1].split() == ["*:8080/tcp", f"{web.address}:80"]


def test_a_port_of_another_host_is_not_caught(lab, shared, publish):
    web = publish(tcp(80))
    with peer_echo(web, 80):
        assert [fetch(place, lab.outside_address) for place in (shared, web)] == [shared.address] * 2


def test_a_port_on_localhost_is_closed_to_everybody_else(lab, shared, publish):
    web, neighbour = publish(tcp(8080, hostIP="127.0.0.1")), publish()
    neighbour.sh("ip address flush dev lo && sysctl -qw net.ipv4.conf.all.route_localnet=1")
    with peer_echo(web, 80):
        assert fetch(shared, "127.0.0.1:8080") == GATEWAY
        assert fetch(lab, f"{shared.address}:8080", 1) == fetch(neighbour, "127.0.0.1:8080", 1) == ""


def test_a_container_with_a_port_cannot_reach_the_nodes_localhost(shared, publish):
    web = publish(tcp(8080))
    web.sh("ip address flush dev lo && sysctl -qw net.ipv4.conf.all.route_localnet=1")
    with peer_echo(shared, 9999):
        assert (fetch(web, f"{shared.address}:9999"), fetch(web, "127.0.0.1:9999", 1)) == (web.address, "")


def test_a_udp_sender_that_began_earlier_reaches_the_container(lab, shared, publish):
    ask = ["python3", "-c", UDP_ASK, shared.address]
    assert lab.run(ask).returncode
    # containerd and Nomad write the keys as Go does.
    dns = publish({"HostPort": 5353, "ContainerPort": 53, "Protocol": "UDP", "HostIP": ""})
    with running(dns, ["python3", "-c", UDP_ECHO]):
        assert lab.sh(ask) == "hello"


@pytest.mark.parametrize(
    ("mappings", "cause"),
    [
        ([tcp(8080)], "8080/tcp leads to first"),
        ([tcp(8080, hostIP="127.0.0.1")], "8080/tcp leads to first"),
        ([tcp(81), tcp(81, containerPort=81)], "twice"),
        ([tcp(0)], "from 1 to 65535"),
        ([tcp("81")], "whole number"),
        ([tcp(81, protocol="tcp } flush ruleset")], "tcp, udp or sctp"),
        ([tcp(81, hostIP="::1")], "use 127.0.0.1"),
        ([tcp(port) for port in range(10000, 14097)], "at most 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_port_that_cannot_be_published_fails_the_start_and_leaves_nothing(lab, shared, publish, mappings, cause):
    first = publish(tcp(8080), name="first")
    answer = shared.cni("ADD", "second", **asking(*mappings))
    assert (answer.json["code"], cause in answer.json["msg"]) == (7, True), answer.json
    assert list(shared.devices()) == [first.address]
    with peer_echo(first, 80):
        assert fetch(lab, f"{shared.address}:8080") == "10.0.0.1"


def test_the_most_ports_and_one_port_for_two_protocols_or_addresses(lab, shared, publish):
    many = publish(*(tcp(port) for port in range(10000, 14096)))
    publish(tcp(10000, protocol="udp"), tcp(10000, protocol="sctp"), tcp(81, hostIP="127.0.0.1"))
    publish(tcp(81, hostIP="127.0.0.2"))
    with peer_echo(many, 80):
        assert fetch(lab, f"{shared.address}:14095") == "10.0.0.1"


def test_of_starts_at_once_each_gets_its_own_port_and_only_one_a_port_that_all_want(shared):
    own = [CniCall("ADD", f"own{number}", **asking(tcp(9000 + number))) for number in range(8)]
    rivals = [CniCall("ADD", f"rival{number}", **asking(tcp(8080))) for number in range(4)]
    results = shared.cni_many(own + rivals)
    published = sorted(each["host_port"] for each in shared.status()["ports"])
    rules = shared.sh("nft list table ip vpcnet_ports")
    shared.cni_many([CniCall("DEL", call.id) for call in own + rivals])
    assert published == [8080, *range(9000, 9008)]
    assert sum(each.ok for each in results) == 9
    assert all(f"tcp . {9000 + number} : {each.address} . 80" in rules for number, each in enumerate(results[:8]))


def test_the_port_of_a_container_that_ended_without_a_del_is_free_at_once(lab, shared, publish):
    dead = publish(tcp(8080))
    shared.sh(f"ip link delete {dead.veth}")
    assert "firewall_drift" not in shared.run("vpcnet doctor --json").stdout
    with peer_echo(publish(tcp(8080)), 80):
        assert fetch(lab, f"{shared.address}:8080") == "10.0.0.1"


@pytest.mark.extended
def test_ports_outlast_a_flush_a_killed_agent_and_a_lost_store(lab, boot):
    node = boot()
    web = node.add(**asking(tcp(8080)))

    def answers():
        return (fetch(lab, f"{node.address}:8080", 1), fetch(node, "localhost:8080", 1)) == ("10.0.0.1", GATEWAY)

    with peer_echo(web, 80):
        node.sh("nft flush ruleset")
        wait_until(answers)
        kill_agent(node)
        assert answers()
        node.sh(f"{STOP}; rm -r {STATE}/*; {START}; vpcnet wait-ready")
        assert answers()
        node.sh(f"{STOP}; nft delete table ip vpcnet_ports")
        assert ("firewall_drift", "published ports") in [(each["rule"], each["subject"]) for each in audit(node)]
        node.sh(START)
        wait_until(answers)
    node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert "vpcnet" not in node.sh("nft list tables")


@pytest.mark.extended
def test_a_user_who_chains_portmap_keeps_it(lab, boot):
    node = boot()
    node.call("cni_config", {"chained_plugins": [{"type": "portmap", "capabilities": {"portMappings": True}}]})
    assert json.loads(node.read("/etc/cni/net.d/10-vpcnet.conflist"))["plugins"][0]["capabilities"] == {"ips": True}
    with peer_echo(node.podman_run(options=["-p", "8080:80"]), 80):
        assert fetch(lab, f"{node.address}:8080") == "10.0.0.1"
    assert "CNI-HOSTPORT-DNAT" in node.sh("iptables-save")
    assert "vpcnet_ports" not in node.sh("nft list tables")
