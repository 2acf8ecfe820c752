"""A link's filter in a real kernel, with no nftables table: which of any frames get past it."""

import itertools
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from integration.datapath import wire

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.guards import filters
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.guards.program import (
    MOST_NODE_ADDRESSES,
    Policy,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import netns
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.netlink import Netlink

OWN = ("10.0.0.10", "2001:db8::10")
METADATA = ("169.254.169.254", "fd00:ec2::254")
SOURCES = [
    (OWN[0], "10.0.0.11", "11.0.0.10", "127.0.0.1"),
    (OWN[1], "2001:db8::11", "2002:db8::10", "fe80::7", "fec0::7"),
]
DESTINATIONS = [(METADATA[0], "169.254.169.253", "127.0.0.53", "10.0.0.4"), (METADATA[1], "fd00:ec2::253")]
SYN, ACK = 0x02, 0x10
TCP, UDP, IPV6_OPTIONS = 6, 17, 60
POLICIES = [Policy(*switches, (METADATA[0], 80)) for switches in itertools.product([True, False], repeat=2)]
_tokens = itertools.count()


@st.composite
def packets(draw):
    ipv6 = draw(st.booleans())
    return {
        "source": draw(st.sampled_from(SOURCES[ipv6])),
        "destination": draw(st.sampled_from(DESTINATIONS[ipv6])),
        "protocol": draw(st.sampled_from([TCP, UDP, IPV6_OPTIONS] if ipv6 else [TCP, UDP])),
        "port": draw(st.sampled_from([80, 81])),
        "flags": draw(st.sampled_from([ACK, SYN, SYN | ACK, ACK | 0x08])),
        "options": b"" if ipv6 else b"\x01" * draw(st.sampled_from([0, 4, 40])),
        "fragment": 0 if ipv6 else draw(st.sampled_from([0, 0x4000, 0x2000, 1])),
    }


def should_pass(policy, source, destination, protocol, port, flags, options, fragment):
    if source.startswith("127.") or destination.startswith("127."):
        return False
    if policy.source_guard and source not in (*OWN, "fe80::7"):
        return False
    if not policy.metadata_guard or destination not in METADATA:
        return True
    if ":" in destination:
        return protocol == TCP and flags == SYN
    return protocol != TCP or (fragment in (0, 0x4000) and (port != 80 or flags == SYN))


class Link:
    def __init__(self, host, stack):
        self.host = host
        self.namespace = wire.start(host, stack, "web", OWN, Policy())
        with netns.entered(self.namespace):
            self.sender = stack.enter_context(wire.sniffer(0))
        self.listeners = {each: stack.enter_context(wire.sniffer(each)) for each in (wire.IPV4, wire.IPV6)}

    def follow(self, policy):
        node = self.host.store.read()
        with Netlink() as channel:
            for _lease, gap in filters.gaps(channel, node, node.leases.values(), policy):
                filters.close(channel, gap)
            assert list(filters.gaps(channel, node, node.leases.values(), policy)) == []

    def passes(self, ether_type, frame, inner_type):
        """A frame that is always let through follows it, so nothing has to wait."""
        own = OWN[inner_type == wire.IPV6]
        token, last = (f"token {next(_tokens)}.".encode() for _each in range(2))
        self.sender.sendto(frame(token), ("eth0", ether_type, 0, 0, b"\xff" * 6))
        self.sender.sendto(wire.udp_packet(own, own, (9, 9), last), ("eth0", inner_type, 0, 0, b"\xff" * 6))
        listener, seen = self.listeners[inner_type], b""
        listener.settimeout(20)
        while last not in seen:
            seen += listener.recv(2048)
        return token in seen


@contextmanager
def flooded(namespace, address):
    """The node sends numbered datagrams, each as soon as the last has arrived."""
    with netns.entered(namespace):
        receiver = socket.socket(wire.family(address), socket.SOCK_DGRAM)
    has_begun, is_over = threading.Event(), threading.Event()

    def flood():
        for number in itertools.count():
            sender.sendto(b"%d" % number, receiver.getsockname()[:2])
            assert receiver.recv(99) == b"%d" % number
            has_begun.set()
            if is_over.is_set():
                return

    with receiver, socket.socket(receiver.family, socket.SOCK_DGRAM) as sender, ThreadPoolExecutor() as threads:
        receiver.bind((address, 0))
        receiver.settimeout(10)
        flooding = threads.submit(flood)
        try:
            assert has_begun.wait(10)
            yield
        finally:
            is_over.set()
        flooding.result()


@pytest.fixture
def link(host):
    with ExitStack() as stack:
        yield Link(host, stack)


@settings(max_examples=400, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(POLICIES), packets())
def test_a_packet_passes_unless_a_guard_that_is_on_forbids_it(link, policy, packet):
    def frame(token):
        segment = struct.pack("!HHIIBBHHH", 9, packet["port"], 0, 0, 0x50, packet["flags"], 0, 0, 0) + token
        parts = (packet[name] for name in ("source", "destination", "protocol"))
        return wire.ip_packet(*parts, segment, packet["options"], packet["fragment"])

    link.follow(policy)
    kind = wire.ether_type(packet["source"])
    assert link.passes(kind, frame, kind) == should_pass(policy, **packet)


@pytest.mark.parametrize("tags", [1, 2, 3])
def test_vlan_tags_hide_no_forged_source(link, tags):
    def frame(token):
        header = struct.pack("!HH", 0, 0x8100) * (tags - 1) + struct.pack("!HH", 0, wire.IPV4)
        return header + wire.udp_packet("10.0.0.11", "10.0.0.4", (9, 9), token)

    assert not link.passes(0x8100, frame, wire.IPV4)
    link.host.sh("tc qdisc del dev vpcn-web clsact")
    assert link.passes(0x8100, frame, wire.IPV4)


def test_a_link_in_use_loses_no_packet_when_it_gets_its_filter(link):
    """The kernel drops what a link is to send while it adds a qdisc."""
    for _round in range(10):
        link.host.sh("tc qdisc del dev vpcn-web clsact")
        with ExitStack() as stack:
            for address in OWN:
                stack.enter_context(flooded(link.namespace, address))
            link.follow(Policy())


def test_the_kernel_checks_sources_whenever_the_filter_does_not(link):
    def kernels_checks():
        values = link.host.sh("cd /proc/sys/net/ipv4/conf/vpcn-web; cat accept_local rp_filter").split()
        return values, "group default" in link.host.sh("ip link show vpcn-web")

    link.host.sh("sysctl -qw net.ipv4.conf.default.rp_filter=2")
    for source_guard in (False, True, False, True):
        link.follow(Policy(source_guard=source_guard))
        assert kernels_checks() == ((["1", "0"], False) if source_guard else (["0", "2"], True))
    with Netlink() as channel:
        filters.take_off(channel, link.host.store.read().leases[OWN[0]])
    assert kernels_checks() == (["0", "2"], True)


def test_other_peoples_filters_keep_their_place_and_their_say(link):
    def sent(source):
        return link.passes(wire.IPV4, lambda token: wire.udp_packet(source, "10.0.0.4", (9, 9), token), wire.IPV4)

    link.host.sh("tc qdisc del dev vpcn-web clsact; tc qdisc add dev vpcn-web ingress")
    link.host.sh("tc filter add dev vpcn-web ingress priority 1 protocol all u32 match ip dport 7 0xffff classid 1:1")
    link.follow(Policy())
    assert (sent(OWN[0]), sent("10.0.0.11")) == (True, False)
    with Netlink() as channel:
        filters.take_off(channel, link.host.store.read().leases[OWN[0]])
    left = link.host.sh("tc filter show dev vpcn-web ingress")
    assert ("u32" in left, "bpf" in left, sent("10.0.0.11")) == (True, False, True)


# As many as a filter takes, so that its jumps are at their longest.
OF_THE_NODE = [form.format(n) for form in ("192.0.2.{}", "2001:db8:5::{}") for n in range(1, MOST_NODE_ADDRESSES + 1)]
POOLS_DESTINATIONS = [
    ("192.0.2.1", "192.0.2.16", "169.254.1.1", "169.254.159.7", "224.0.0.251", "169.254.169.253", "10.0.0.2"),
    ("2001:db8:5::1", "2001:db8:5::16", "fe80::1", "ff02::1", "fd00:ec2::253", "2001:db8:5::17"),
]
NOT_THE_NODES = ("169.254.169.253", "10.0.0.2", "fd00:ec2::253", "2001:db8:5::17")


@settings(max_examples=300, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.booleans(), packets(), st.data())
def test_beside_named_pools_no_source_is_borrowed_and_theirs_open_nothing_on_the_node(link, is_named, packet, data):
    is_ipv6 = ":" in packet["source"]
    source, protocol, options, fragment = (packet[name] for name in ("source", "protocol", "options", "fragment"))
    destination, port = data.draw(st.sampled_from(POOLS_DESTINATIONS[is_ipv6])), data.draw(st.sampled_from([53, 1024]))
    policy = Policy(source_guard=False, closed_sources=("10.0.0.0/16",))
    link.follow(policy.in_pool(1, OF_THE_NODE) if is_named else policy)

    def frame(token):
        segment = struct.pack("!HHIIBBHHH", 9, port, 0, 0, 0x50, packet["flags"], 0, 0, 0) + token
        return wire.ip_packet(source, destination, protocol, segment, options, fragment)

    may_send = source in (*OWN, "fe80::7") or (source == "11.0.0.10" and not is_named)
    may_be_a_reply = fragment == 1 or {TCP: packet["flags"] != SYN, UDP: port == 1024}.get(protocol, False)
    may_arrive = not is_named or destination in NOT_THE_NODES or may_be_a_reply
    kind = wire.ether_type(source)
    assert link.passes(kind, frame, kind) == (may_send and may_arrive)
