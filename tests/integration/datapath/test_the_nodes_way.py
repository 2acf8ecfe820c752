"""The datapath's rule in a real kernel, beside drawn tunnels, tables and rules. The node's own packet is the oracle."""

import itertools
import socket
from contextlib import ExitStack
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from integration.datapath import wire

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.guards.program import Policy
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import within
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import netns
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block, Eni
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Subnet

# eth2 is the operator's own ENI, in another subnet of the VPC. No link waits for a neighbour's answer.
LINKS = """
sysctl -qw net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=0
ip link add eth2 address 02:00:00:00:00:03 type veth peer router2
ip link add tun0 address 02:00:00:00:00:04 type veth peer far0
ip link add br0 address 02:00:00:00:00:05 type bridge; ip link add port0 master br0 up type veth peer guest0
for link in eth0 eth1 eth2 tun0 br0 router2 far0 guest0; do ip link set $link arp off up; done
ip route add 10.0.0.2 dev eth0
ip address add 10.0.16.4/20 dev eth2; ip address add 100.64.0.1/24 dev tun0; ip address add 172.17.0.1/16 dev br0
ip address add 2001:db8:0:a::4/128 dev eth0 nodad; ip address add fd64::1/64 dev tun0 nodad
ip address add fd17::1/64 dev br0 nodad; ip -6 route add default via fe80:ec2::1 dev eth0
"""
RESET = """
for family in -4 -6; do ip $family route flush table all proto 99; ip $family rule flush protocol 99; done
"""
CONTAINERS = {"eth0": ("10.0.0.10", "2001:db8:0:a:1::7"), "eth1": ("10.0.0.20", "2001:db8:0:a:2::7")}
FAR_ENDS = {"eth0": ("router0", 1), "eth1": ("router1", 2), "tun0": ("far0", 4)}
# Each in both families: the subnet, its name server, the other subnet, the rest of the VPC, the bridge, the tunnel,
# and beyond.
PLACES = [
    ("10.0.9.9", "2001:db8:0:a::99"),
    ("10.0.0.2", "2001:db8:0:a::2"),
    ("10.0.17.9", "2001:db8:0:b::99"),
    ("10.0.200.9", "2001:db8:0:c::99"),
    ("172.17.0.9", "fd17::9"),
    ("100.64.0.9", "fd64::9"),
    ("192.168.7.9", "fd99::9"),
    ("198.51.100.9", "2001:db8:ffff::9"),
]
PREFIXES = [("192.168.0.0/16", "fd99::/32"), ("10.0.200.0/24", "2001:db8:0:c::/64"), ("10.0.0.0/8", "2001:db8::/33")]
WAYS = [("dev tun0", "dev tun0"), ("via 10.0.0.9 dev eth0", "via fe80::9 dev eth0")]
_ports = itertools.count(1024)


def both(command, *pairs):
    return "\n".join(command.format(family, *words) for family, *words in zip(("-4", "-6"), *pairs))


@st.composite
def neighbours(draw, *, in_main_alone=False):
    """A script. Routes go in any table, and rules at any priority or at the one that the kernel picks."""
    lines = ["ip -6 route add 2001:db8:0:a::/64 dev eth0 proto 99"] if draw(st.booleans()) else []
    for number, prefix in enumerate(draw(st.lists(st.sampled_from(PREFIXES), unique=True))):
        table = "main" if in_main_alone else draw(st.sampled_from(["main", 50 + number]))
        lines.append(both(f"ip {{}} route add {{}} {{}} table {table} proto 99", prefix, draw(st.sampled_from(WAYS))))
        if table != "main":
            lines.append(both(f"ip {{}} rule add lookup {table} protocol 99 {draw(priorities())}"))
    if not in_main_alone and draw(st.booleans()):  # a VPN for everything but what the main table knows
        lines.append(both("ip {} route add default dev tun0 table 60 proto 99"))
        if draw(st.booleans()):
            lines.append(both("ip {} route add throw {} table 60 proto 99", ("10.0.0.0/16", "2001:db8::/56")))
        last = draw(st.sampled_from([0, 90, 1300, 5270, 32765]))
        places = [f"priority {priority}" if last else "" for priority in (last, last - 1)]
        lines.append(both(f"ip {{}} rule add not fwmark 51820 lookup 60 protocol 99 {places[0]}"))
        lines.append(both(f"ip {{}} rule add lookup main suppress_prefixlength 0 protocol 99 {places[1]}"))
    return "\n".join(lines)


def priorities():
    return st.sampled_from(["", *(f"priority {each}" for each in (100, 600, 1024, 1500, 1600, 5270, 32000))])


class Rig:
    def __init__(self, host, stack):
        self.host = host
        self.listener = stack.enter_context(wire.sniffer())
        self.namespaces = {link: wire.start(host, stack, link, each, Policy()) for link, each in CONTAINERS.items()}

    def stage(self, script):
        self.host.sh(RESET)
        assert self.host.repair() == []
        self.host.sh(script)
        assert (self.host.repair(), self.host.drift()) == ([], [])
        self.listener.setblocking(False)
        try:
            while self.listener.recv(1):
                pass
        except BlockingIOError:
            return

    def socket_in(self, link, address):
        """Of the container on that ENI, or with None of the node."""
        with ExitStack() as stack:
            if link:
                stack.enter_context(netns.entered(self.namespaces[link]))
            made = socket.socket(wire.family(address), socket.SOCK_DGRAM)
        made.bind(("", next(_ports)))
        return made

    def sent(self, sender, target):
        token = f"token {next(_ports)}.".encode()
        sender.sendto(token, target)
        return wire.departure(self.listener, token, 20)

    def call(self, link, address):
        with self.socket_in(link, address) as sender:
            return self.sent(sender, (address, 9))

    def reply(self, link, caller, way_in):
        own = CONTAINERS[link][":" in caller]
        far_end, mac = FAR_ENDS[way_in]
        with self.socket_in(link, own) as server:
            request = wire.udp_packet(caller, own, (9, server.getsockname()[1]), b"request")
            self.listener.sendto(request, (far_end, wire.ether_type(own), 0, 0, bytes([2, 0, 0, 0, 0, mac])))
            server.settimeout(20)
            return self.sent(server, server.recvfrom(99)[1])


@pytest.fixture(params=[0, pytest.param(150, marks=pytest.mark.extended)], ids=["few addresses", "many addresses"])
def rig(request, host):
    host.sh(LINKS)
    host.settings = replace(host.settings, ip_families=("ipv4", "ipv6"))
    blocks = [Block("2001:db8:0:a:1::/80", "eni-0"), Block("2001:db8:0:a:2::/80", "eni-1")]
    blocks += [
        Block(f"10.0.{number % 16}.{100 + number}/32", f"eni-{number % 3 % 2}") for number in range(request.param)
    ]
    foreign = Eni("eni-2", "foreign", "02:00:00:00:00:03", "10.0.16.4", "subnet-1", device=2)
    subnets = {"subnet-0": Subnet("subnet-0", "10.0.0.0/20", 4000, ipv6_cidr="2001:db8:0:a::/64")}

    def furnished(node):
        enis = {**node.enis, foreign.id: foreign}
        return replace(node.with_blocks(blocks), enis=enis, subnets=subnets, ip_families=("ipv4", "ipv6"))

    host.store.update(furnished)
    with ExitStack() as stack:
        yield Rig(host, stack)


def expected(link, address, nodes_way):
    """The link and the source of a container's packet, from those of the node's own."""
    way, nodes_source = nodes_way
    own = CONTAINERS[link][":" in address]
    keeps_address = ":" in address or way == "br0"
    if way.startswith("eth") and (keeps_address or within(address, ("10.0.0.0/16",))):
        return link, own
    return way, own if keeps_address else nodes_source


DRAWN = settings(
    phases=[Phase.generate],
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@DRAWN
@given(neighbours())
def test_a_packet_goes_the_nodes_way_and_a_reply_by_the_link_of_its_request(rig, script):
    rig.stage(script)
    for address in itertools.chain(*PLACES):
        nodes_way = rig.call(None, address)
        for link, own in CONTAINERS.items():
            assert rig.call(link, address) == expected(link, address, nodes_way), (link, address)
            assert rig.reply(link, address, link) == (link, own[":" in address]), (link, address)
            if nodes_way[0] == "tun0":
                assert rig.reply(link, address, "tun0") == ("tun0", own[":" in address]), (link, address)


@pytest.mark.parametrize("priority", [90, 1300, 5270])
def test_a_vpn_for_the_nodes_own_packets_alone_leaves_containers_their_enis(rig, priority):
    route = both("ip {} route add default dev tun0 table 60 proto 99")
    rig.stage(route + "\n" + both(f"ip {{}} rule add iif lo lookup 60 protocol 99 priority {priority}"))
    for address in PLACES[-1]:
        assert rig.call(None, address)[0] == "tun0"
        for link, own in CONTAINERS.items():
            assert rig.call(link, address) == ((link, own[1]) if ":" in address else ("eth0", "10.0.0.4"))


@settings(DRAWN, max_examples=8)
@given(neighbours())
def test_with_our_table_away_nothing_for_the_internet_bypasses_a_vpn(rig, script):
    rig.stage(script)
    rig.host.sh("nft flush ruleset")
    for address in PLACES[-1]:
        is_tunnelled = rig.call(None, address)[0] == "tun0"
        for link in CONTAINERS:
            assert rig.call(link, address)[0] == ("tun0" if is_tunnelled else link), (link, address)


@settings(DRAWN, max_examples=8)
@given(neighbours(in_main_alone=True))
def test_routing_alone_reaches_the_vpc_and_the_main_tables_neighbours(rig, script):
    rig.stage(script)
    rig.host.sh("nft flush ruleset")
    for address in itertools.chain(*PLACES):
        way = rig.call(None, address)[0]
        own = CONTAINERS["eth1"][":" in address]
        covering = rig.host.sh(f"ip -{6 if ':' in address else 4} route show to match {address}").splitlines()
        is_in_an_enis_route = any("dev eth" in route and not route.startswith("default") for route in covering)
        by_eni = way.startswith("eth") or is_in_an_enis_route or address in (*PLACES[0], *PLACES[1])
        assert rig.call("eth1", address) == ("eth1" if by_eni else way, own), address
