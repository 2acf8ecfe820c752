"""What a container's link lets through. The kernel runs this on each frame, before any firewall and any routing."""

from __future__ import annotations

import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...ip_addresses import IPV4, IPV6, family_of, first, packed, size, within
from ...pool.model import NodeState
from ...pool.settings import Settings
from ..firewall import IPV6_METADATA, guards_metadata
from ..isolation import tables
from ..model import FURTHER_GATEWAYS, GATEWAY, LOOPBACK, MAIN
from .bpf import Program

_GO_ON, _DROP = 0xFFFFFFFF, 2  # the first leaves the frame to other people's filters
_ETHER_TYPE, _ARP, _IPV4, _IPV6 = 12, 0x0806, 0x0800, 0x86DD
_IP = 14
_IPV4_FRAGMENT, _IPV4_PROTOCOL, _IPV4_SOURCE, _IPV4_DESTINATION = _IP + 6, _IP + 9, _IP + 12, _IP + 16
_IPV6_NEXT_HEADER, _IPV6_SOURCE, _IPV6_DESTINATION, _IPV6_END = _IP + 6, _IP + 8, _IP + 24, _IP + 40
_TCP_PORT, _TCP_FLAGS, _ACK, _RESET = 2, 13, 0x10, 0x04
_IS_FRAGMENT = 0x3FFF
_LOOPBACK = 127
_LINK_LOCAL, _LINK_LOCAL_MASK = 0xFE80, 0xFFC0
_MULTICAST = 0xFF  # how such an IPv6 address begins
_IS_LATER_FRAGMENT = 0x1FFF
_IS_UNPRIVILEGED = 0xFC00  # a port of 1024 or more has one of these bits
_ALWAYS_THE_NODES = (f"{GATEWAY}/32", FURTHER_GATEWAYS[IPV4], "224.0.0.0/3", "0.0.0.0/8")
MOST_NODE_ADDRESSES = 16  # of a family; each costs every packet a comparison, and jumps must reach past them


@dataclass(frozen=True)
class Policy:
    source_guard: bool = True
    metadata_guard: bool = True
    metadata: tuple[str, int] | None = None  # where this node's metadata service listens for IPv4
    closed_sources: tuple[str, ...] = ()  # without the source guard, the IPv4 ranges that named pools may be in
    node_addresses: tuple[str, ...] | None = None  # given for a named pool's link, which may open nothing there
    own_services: tuple[tuple[int, str], ...] = ()  # each named pool's number with an address that it has on lo

    @classmethod
    def of(cls, settings: Settings, node: NodeState | None, metadata: tuple[str, int] | None) -> Policy:
        policy = cls(settings.source_guard, guards_metadata(settings, node), metadata)
        enis = [eni for eni in node.enis.values() if tables.of_eni(eni) != MAIN] if node else []
        if node is None or not (enis or settings.named_pools):
            return policy
        on_lo = [address for address, lease in node.holders.items() if lease.link == LOOPBACK]
        policy = replace(policy, own_services=tuple((tables.of_address(node, each), each) for each in sorted(on_lo)))
        if settings.source_guard:
            return policy
        vpc = node.identity.vpc_cidrs
        subnets = {node.subnets[eni.subnet].cidr for eni in enis if eni.subnet in node.subnets}
        return replace(policy, closed_sources=(*vpc, *sorted(each for each in subnets if not within(each, vpc))))

    def in_pool(self, table: int, node_addresses: Sequence[str]) -> Policy:
        """For a named pool. Routing takes the source address for the pool, so that is always checked."""
        others = tuple(each for each in node_addresses if (table, each) not in self.own_services)
        return replace(self, source_guard=True, node_addresses=others)


def for_link(policy: Policy, addresses: Sequence[str]) -> bytes:
    """Each family's part has its own verdicts, since a conditional jump reaches only 255 instructions far."""
    program = Program()
    program.load(_ETHER_TYPE, 2)
    program.if_equal(_IPV4, then=IPV4)
    program.if_equal(_IPV6, otherwise="other")
    program.jump(IPV6)
    program.place("other")
    program.if_equal(_ARP, then="other passes", otherwise="other drops")  # or a VLAN's tag could hide a packet
    _verdicts(program, "other")
    for family, check_source, check_destination in ((IPV4, _ipv4_source, _to_ipv4), (IPV6, _ipv6_source, _to_ipv6)):
        program.place(family)
        if policy.source_guard or policy.closed_sources:
            _own_sources(program, family, [each for each in addresses if family_of(each) == family])
        check_source(program, policy)
        program.place(f"{family} destination")
        if policy.node_addresses is not None:
            _to_node(program, family, [each for each in policy.node_addresses if family_of(each) == family])
        check_destination(program, policy)
        _verdicts(program, family)
    return program.assembled()


def _verdicts(program: Program, part: str) -> None:
    program.place(f"{part} passes")
    program.end(_GO_ON)
    program.place(f"{part} drops")
    program.end(_DROP)


def _own_sources(program: Program, family: str, addresses: Sequence[str]) -> None:
    for address in addresses:
        _unless_address(program, _IPV4_SOURCE if family == IPV4 else _IPV6_SOURCE, address, f"not {address}")
        program.jump(f"{family} destination")
        program.place(f"not {address}")


def _ipv4_source(program: Program, policy: Policy) -> None:
    """For one that is not the container's own."""
    if policy.source_guard:
        program.end(_DROP)
        return
    for cidr in policy.closed_sources:
        _if_within(program, _IPV4_SOURCE, cidr, "ipv4 drops")
    program.load(_IPV4_SOURCE, 1)
    program.if_equal(_LOOPBACK, then="ipv4 drops")


def _ipv6_source(program: Program, policy: Policy) -> None:
    """A container finds its gateway from a link-local address, which the kernel never forwards."""
    if policy.source_guard or policy.closed_sources:
        program.load(_IPV6_SOURCE, 2, mask=_LINK_LOCAL_MASK)
        program.if_equal(_LINK_LOCAL, otherwise="ipv6 drops")


def _to_node(program: Program, family: str, addresses: Sequence[str]) -> None:
    """A filter has no memory. So it drops what cannot be a reply: TCP's first segment, and UDP to a port below 1024."""
    found, done = f"{family} to the node", f"{family} past the node"
    if family == IPV4:
        for cidr in _ALWAYS_THE_NODES:
            _if_within(program, _IPV4_DESTINATION, cidr, found)
    else:
        program.load(_IPV6_DESTINATION, 1)
        program.if_equal(_MULTICAST, then=found)
        program.load(_IPV6_DESTINATION, 2, mask=_LINK_LOCAL_MASK)
        program.if_equal(_LINK_LOCAL, then=found)
    for address in addresses:
        _unless_address(program, _IPV4_DESTINATION if family == IPV4 else _IPV6_DESTINATION, address, f"to {address}")
        program.jump(found)
        program.place(f"to {address}")
    program.jump(done)
    program.place(found)
    _drop_requests(program, family, done)
    program.place(done)


def _drop_requests(program: Program, family: str, done: str) -> None:
    """An IPv6 packet whose first header is neither TCP, UDP, ICMP nor a fragment's could hide any of them."""
    tcp, udp, drops = (f"{family} {what} for the node" for what in ("tcp", "udp", "no way"))
    if family == IPV4:
        program.load(_IPV4_FRAGMENT, 2)
        program.if_any_set(_IS_LATER_FRAGMENT, then=done)
        program.measure_ipv4_header(_IP)
        program.load(_IPV4_PROTOCOL, 1)
        program.if_equal(socket.IPPROTO_TCP, then=tcp)
        program.if_equal(socket.IPPROTO_UDP, then=udp, otherwise=done)
    else:
        program.load(_IPV6_NEXT_HEADER, 1)
        program.if_equal(socket.IPPROTO_TCP, then=tcp)
        program.if_equal(socket.IPPROTO_UDP, then=udp)
        program.if_equal(socket.IPPROTO_ICMPV6, then=done)
        program.if_equal(socket.IPPROTO_FRAGMENT, then=done, otherwise=drops)
    start = _IP if family == IPV4 else _IPV6_END
    program.place(tcp)
    program.load(start + _TCP_FLAGS, 1, after_header=family == IPV4)
    program.if_any_set(_ACK | _RESET, then=done, otherwise=drops)
    program.place(udp)
    program.load(start + _TCP_PORT, 2, after_header=family == IPV4)
    program.if_any_set(_IS_UNPRIVILEGED, then=done)
    program.place(drops)
    program.end(_DROP)


def _to_ipv4(program: Program, policy: Policy) -> None:
    """A link with a published port takes packets for localhost, which only the replies of that port may be."""
    program.load(_IPV4_DESTINATION, 1)
    program.if_equal(_LOOPBACK, then="ipv4 drops")
    if not (policy.metadata_guard and policy.metadata):
        return
    address, port = policy.metadata  # the address may be the node's own, with other services
    _unless_address(program, _IPV4_DESTINATION, address, "ipv4 passes")
    program.load(_IPV4_PROTOCOL, 1)
    program.if_equal(socket.IPPROTO_TCP, otherwise="ipv4 passes")
    program.load(_IPV4_FRAGMENT, 2)
    program.if_any_set(_IS_FRAGMENT, then="ipv4 drops")
    program.measure_ipv4_header(_IP)
    program.load(_IP + _TCP_PORT, 2, after_header=True)
    program.if_equal(port, otherwise="ipv4 passes")
    program.load(_IP + _TCP_FLAGS, 1, after_header=True)
    _drop_all_but_the_first_segment(program, IPV4)


def _to_ipv6(program: Program, policy: Policy) -> None:
    if not policy.metadata_guard:
        return
    _unless_address(program, _IPV6_DESTINATION, IPV6_METADATA[0], "ipv6 passes")
    program.load(_IPV6_NEXT_HEADER, 1)
    program.if_equal(socket.IPPROTO_TCP, otherwise="ipv6 drops")
    program.load(_IPV6_END + _TCP_FLAGS, 1)
    _drop_all_but_the_first_segment(program, IPV6)


def _drop_all_but_the_first_segment(program: Program, family: str) -> None:
    """That one goes on to our table, which refuses it at once, so that an SDK does not wait. It carries no request."""
    program.if_any_set(_ACK, then=f"{family} drops")


def _unless_address(program: Program, offset: int, address: str, place: str) -> None:
    for number, (word,) in enumerate(struct.iter_unpack("!I", packed(address))):
        program.load(offset + 4 * number, 4)
        program.if_equal(word, otherwise=place)


def _if_within(program: Program, offset: int, cidr: str, place: str) -> None:
    """For IPv4."""
    program.load(offset, 4, mask=(1 << 32) - size(cidr))
    program.if_equal(int.from_bytes(packed(first(cidr)), "big"), then=place)
