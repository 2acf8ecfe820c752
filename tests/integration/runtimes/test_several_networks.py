"""A container with several networks answers by the link that each request came in on."""

import json
from contextlib import contextmanager

import pytest
from integration.nodes import START, STOP, fetch, no_packet_lost, running
from integration.runtimes.workloads import SERVER, fetched_by
from integration.systems.recent import RECENT
from integration.tiers import first_of
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import with_port

LAB = {"system": RECENT}
SETTINGS = {"warm_ip_target": 6, "use_primary_eni": False, "ip_families": ["ipv4", "ipv6"]}
PORTS = ["-p", "8200:80", "-p", "8200:53/udp"]
# Its socket has no address, so the kernel chooses the source of each answer.
UDP_SERVER = """
import socket
with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as server:
    server.bind(("::", 53))
    print("listening", flush=True)
    while True:
        request, peer = server.recvfrom(9000)
        server.sendto(peer[0].removeprefix("::ffff:").encode(), peer)
"""
UDP_CLIENT = """
import socket, sys
with socket.socket(socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET, socket.SOCK_DGRAM) as client:
    client.settimeout(1)
    client.connect((sys.argv[1], int(sys.argv[2])))
    client.send(b"who")
    print(client.recv(99).decode())
"""
BRIDGE_FOR_CNI = {
    "cniVersion": "1.0.0",
    "name": "bridged",
    "plugins": [
        {
            "type": "bridge",
            "bridge": "cni7",
            "isGateway": True,
            "ipMasq": True,
            "ipam": {"type": "host-local", "subnet": "172.29.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
        },
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ],
}


@pytest.fixture(scope="module")
def nodes(boot_shared):
    """nodes(system) has Docker and podman, each with bridges whose names sort before and after ours."""
    booted = {}

    def node_of(system):
        if system not in booted:
            booted[system] = node = boot_shared(on={"os": system}, **SETTINGS)
            if system == "debian12":
                node.install_docker()
                node.sh("systemctl start docker && /usr/local/libexec/lab/image-archive | docker load")
                variables = {"vpcnet_networks": [{"name": "front"}, {"name": "back"}]}
                node.play([{"ansible.builtin.import_role": {"name": "vpcnet.cni.cni"}}], vars=variables)
            else:
                for name in ("front", "back"):
                    node.sh(f"docker network create --driver vpcnet --ipam-driver null {name}")
                    node.sh(f"podman network create --driver vpcnet {name}")
            wait_until(lambda: node.succeeds("docker network inspect vpcnet"))
            node.sh("docker network create --ipv6 --subnet fd00:7::/64 shop && docker network create yard")
            node.sh("podman network create shop")
            for bridge in ("podman+", "cni-podman+"):  # Docker's policy would cut them off
                node.sh(f"iptables -A FORWARD -i {bridge} -j ACCEPT; iptables -A FORWARD -o {bridge} -j ACCEPT")
        return booted[system]

    return node_of


@contextmanager
def server(node, engine, first, *later, name="web", options=PORTS):
    """On the networks `first` from its start, and on those in `later` once it runs."""
    try:
        node.sh([engine, "create", "--name", name, "--network", first[0], *options, IMAGE, *SERVER])
        for network in first[1:]:
            node.sh([engine, "network", "connect", network, name])
        node.sh([engine, "start", name])
        for network in later:
            node.sh([engine, "network", "connect", network, name])
        with running(node.inspect(engine, name, first[0]), ["python3", "-IS", "-c", UDP_SERVER]):
            yield
    finally:
        node.sh([engine, "rm", "--force", *["--time=0"] * (engine == "podman"), name])


def seen_by(caller, address, tcp_port=80, udp_port=53):
    """The caller's address as the server sees it, over TCP and over UDP."""
    over_udp = caller.run(["python3", "-IS", "-c", UDP_CLIENT, address, udp_port]).stdout.strip()
    return fetch(caller, f"{with_port(address, tcp_port)}/cgi-bin/peer", 2), over_udp


def answers_everywhere(lab, node, *, has_ports=True):
    """From within the VPC and from beyond it, on its ports and on each of its addresses."""
    leases = node.status()["leases"]
    assert leases
    if has_ports:
        assert seen_by(lab, node.address, 8200, 8200) == ("10.0.0.1",) * 2
        assert all(seen_by(node, "127.0.0.1", 8200, 8200))
    for lease in leases:
        ipv4, ipv6 = lease["addresses"]
        assert seen_by(lab, ipv4) == ("10.0.0.1",) * 2
        assert all(seen_by(node, ipv4)) and all(seen_by(lab.outside, ipv6))
    return True


def doctor(node, *name):
    return json.loads(node.run(["vpcnet", "doctor", "--json", *name]).stdout)


@pytest.mark.parametrize(
    ("system", "engine", "first", "later"),
    first_of(
        [
            (RECENT, "docker", "shop vpcnet", ""),
            (RECENT, "docker", "front back", ""),
            (RECENT, "podman", "vpcnet", "shop"),
            (RECENT, "docker", "vpcnet yard", ""),
            (RECENT, "docker", "vpcnet", "shop"),
            (RECENT, "docker", "bridge", "vpcnet"),
            (RECENT, "docker", "vpcnet", "front back"),
            (RECENT, "docker", "shop front vpcnet", ""),
            (RECENT, "podman", "shop vpcnet", ""),
            (RECENT, "podman", "shop", "vpcnet"),
            (RECENT, "podman", "front back", ""),
            ("debian12", "docker", "shop vpcnet", ""),
            ("debian12", "docker", "vpcnet", "bridge"),
            ("debian12", "docker", "front back", ""),
            ("debian12", "docker", "vpcnet shop", "front"),
            ("debian12", "podman", "vpcnet", "shop"),
            ("debian12", "podman", "shop", "vpcnet"),
            ("debian12", "podman", "front back", ""),
        ],
        3,
    ),
)
def test_it_answers_on_its_ports_and_addresses(lab, nodes, system, engine, first, later):
    node = nodes(system)
    with server(node, engine, first.split(), *later.split()):
        wait_until(lambda: answers_everywhere(lab, node), 10)
        if engine == "docker":
            ours = [lease["address"] for lease in node.status()["leases"]]
            with lab.serving_peer(8300):
                assert fetched_by(node, ours[0], "10.0.0.1:8300") in ours
        assert doctor(node, "web")["passed"]


@pytest.mark.extended
@pytest.mark.parametrize("system", [RECENT, "debian12"])
@pytest.mark.parametrize("engine", ["docker", "podman"])
@pytest.mark.parametrize(("gone", "kept"), [("front", "back"), ("back", "front"), ("shop", "front")])
def test_it_survives_the_loss_of_either_network_and_keeps_nothing_of_it(lab, nodes, system, engine, gone, kept):
    node = nodes(system)
    with server(node, engine, sorted([gone, kept])):
        wait_until(lambda: answers_everywhere(lab, node), 10)
        node.sh([engine, "network", "disconnect", gone, "web"])
        left = node.inspect(engine, "web", kept)
        wait_until(lambda: answers_everywhere(lab, node), 10)
        assert left.ping(lab.outside_address)
        wait_until(lambda: "vpcnet" not in left.sh("nft list tables") and "proto 86" not in left.sh("ip rule"))
        node.sh([engine, "network", "connect", gone, "web"])
        wait_until(lambda: answers_everywhere(lab, node), 10)
        assert doctor(node)["passed"]


def test_a_namespace_that_is_not_our_containers_is_left_alone(lab, nodes):
    """Its links' other ends have the index of one of ours, and so do those of the node's own."""
    node = nodes(RECENT)
    with server(node, "docker", ["shop", "vpcnet"]):
        index = node.sh("cat /sys/class/net/vpcn-*/ifindex")
        web = node.inspect("docker", "web")
        node.sh(STOP)
        try:
            node.sh("ip netns add theirs")
            for far, near in (("far", "theirs"), ("farther", "1")):
                node.sh(f"ip netns add {far}")
                node.sh(f"ip -n {far} link add far0 index {index} type veth peer near0 netns {near}")
            node.sh("ip link add far1 type veth peer near1 netns theirs")
            node.sh("ip -n theirs rule add priority 7 lookup 7 protocol 86")
            web.sh("ip rule del priority 32000")
            with no_packet_lost(lab, web.address):
                node.sh(START)
                wait_until(lambda: doctor(node)["passed"])
            assert "lookup 7" in node.sh("ip -n theirs rule")
        finally:
            node.sh(f"{START}; ip -all netns delete")


def test_a_compose_service_on_two_of_our_networks_finds_the_services_of_both(nodes):
    node = nodes(RECENT)
    command = [word.replace("$", "$$") for word in SERVER]
    joined = {"proxy": ["front"], "app": ["front", "back"], "db": ["back"]}
    services = {
        name: {"image": IMAGE, "command": command, "hostname": name, "networks": on} for name, on in joined.items()
    }
    ours = {"driver": "vpcnet", "ipam": {"driver": "null"}}
    node.put("/srv/site/compose.yaml", {"services": services, "networks": {"front": ours, "back": ours}})
    try:
        node.sh("cd /srv/site && docker compose up --detach")
        for caller, name in (("app", "proxy"), ("app", "db"), ("db", "app"), ("proxy", "app")):
            get = ["docker", "exec", f"site-{caller}-1", "wget", "-qO-", "-T3", name]
            wait_until(lambda get=get, name=name: node.run(get).stdout.strip() == name, 10)
    finally:
        node.sh("cd /srv/site && docker compose down --timeout 0")


@pytest.mark.extended
def test_a_first_process_calls_the_vpc_from_its_own_address(lab, nodes):
    node = nodes(RECENT)
    with lab.serving_peer(8300):
        seen = node.sh(f"docker run --rm --network shop --network vpcnet {IMAGE} wget -qO- 10.0.0.1:8300")
    assert seen.startswith("10.0.") and seen != node.address


@pytest.mark.extended
def test_the_doctor_sees_what_an_absent_agent_has_left_undone_and_the_next_does_it(lab, nodes):
    node = nodes(RECENT)
    with server(node, "podman", ["vpcnet"]):
        try:
            node.sh(f"{STOP}; podman network connect shop web")
            reports = doctor(node), doctor(node, "web")
        finally:
            node.sh(START)
        assert all("may answer by the wrong one" in json.dumps(report) for report in reports)
        wait_until(lambda: answers_everywhere(lab, node), 10)
        node.inspect("podman", "web").sh("ip rule del priority 32001; ip rule del priority 32001")
        wait_until(lambda: doctor(node)["passed"] and answers_everywhere(lab, node), 20)


@pytest.mark.extended
def test_a_bridge_within_the_container_keeps_its_traffic(lab, nodes):
    node = nodes(RECENT)
    with server(node, "docker", ["shop", "vpcnet"]):
        wait_until(lambda: answers_everywhere(lab, node), 10)
        web = node.inspect("docker", "web")
        web.sh("ip link add inner up type bridge && ip address add 172.31.0.1/24 dev inner")
        assert "dev inner" in web.sh(f"ip route get 172.31.0.2 from {web.address}")


@pytest.mark.extended
@pytest.mark.parametrize("ours_first", [True, False])
def test_under_bare_cni_and_a_strict_source_check(lab, boot, ours_first):
    node = boot(**SETTINGS)
    node.sh("systemctl stop docker.socket docker; iptables -P FORWARD ACCEPT")
    node.sh("ip netns add both && ip netns exec both sysctl -qw net.ipv4.conf.all.rp_filter=1")
    mappings = [{"hostPort": 8200, "containerPort": 53, "protocol": "udp"}]
    bridge = {"config": BRIDGE_FOR_CNI, "extra": {"runtimeConfig": {"portMappings": mappings}}}
    added = [
        node.add("both", netns="/run/netns/both", ifname=f"eth{number}", **options)
        for number, options in enumerate([{}, bridge] if ours_first else [bridge, {}])
    ]
    ours = added[0 if ours_first else 1]
    with running(ours, ["python3", "-IS", "-c", UDP_SERVER]):
        for address, port in ((node.address, 8200), (ours.address, 53)):
            ask = ["python3", "-IS", "-c", UDP_CLIENT, address, port]
            wait_until(lambda ask=ask: lab.run(ask).stdout.strip() == "10.0.0.1", 10)
    assert lab.ping(ours) and doctor(node)["passed"]


@pytest.mark.extended
@pytest.mark.parametrize("engine", ["docker", "podman"])
@pytest.mark.parametrize("order", [("backend", "vpcnet"), ("vpcnet", "backend")])
def test_an_internal_network_takes_neither_its_ports_nor_its_way_out(lab, nodes, engine, order):
    node = nodes(RECENT)
    node.sh(f"{engine} network create --internal backend")
    try:
        with server(node, engine, order):
            for _start in range(2):
                wait_until(lambda: fetch(lab, f"{node.address}:8200/cgi-bin/peer", 2) == "10.0.0.1", 10)
                assert fetch(node.inspect(engine, "web"), lab.outside_address) == node.address
                assert doctor(node, "web")["passed"]
                node.sh(f"{engine} restart -t0 web")
    finally:
        node.sh(f"{engine} network rm backend")


@pytest.mark.extended
def test_a_bridge_that_gets_its_address_late_becomes_the_way_back(nodes):
    node = nodes(RECENT)
    with server(node, "docker", ["vpcnet"]):
        web = node.inspect("docker", "web")
        node.sh(f"ip link add late0 up type veth peer eth7 netns {web.netns}")
        web.sh("ip link set eth7 up; ip address add 172.31.7.2/24 dev eth7")
        wait_until(lambda: "from 172.31.7.2" in web.sh("ip rule") and "vpcnet" in web.sh("nft list tables"))
        node.sh("sleep 1; ip address add 172.31.7.1/24 dev late0")
        wait_until(lambda: "via 172.31.7.1" in web.sh("ip route get 198.51.100.10 from 172.31.7.2"), 30)


@pytest.mark.extended
def test_a_vpn_within_the_container_keeps_its_traffic(lab, nodes):
    node = nodes(RECENT)
    with server(node, "docker", ["shop", "vpcnet"]):
        wait_until(lambda: answers_everywhere(lab, node), 10)
        web = node.inspect("docker", "web")
        web.sh("ip tuntap add vpn0 mode tun; ip link set vpn0 up; ip address add 100.64.0.2/32 dev vpn0")
        web.sh("ip route add 100.64.0.0/10 dev vpn0 table 52; ip rule add priority 5270 lookup 52")
        wait_until(lambda: doctor(node, "web")["passed"] and answers_everywhere(lab, node), 10)
        for source in (web.address, "100.64.0.2"):
            assert "dev vpn0" in web.sh(f"ip route get 100.64.0.9 from {source}")
