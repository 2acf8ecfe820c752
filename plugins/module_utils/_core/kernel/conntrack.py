"""Forget tracked connections, such as those of a released address, so that none reaches its next owner."""

from __future__ import annotations

import errno
import socket
from collections.abc import Collection, Iterator

from ..errors import KernelError
from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES, family_of, packed
from . import netlink, routes, sysctl
from .netlink import NESTED, Netlink, attribute, number

_GET, _DELETE = 0x101, 0x102
_HEADER_SIZE = 4
_ORIGINAL, _REPLY, _ZONE, _FILTER = 1, 2, 18, 25
_IP, _SOURCES = 1, {IPV4: 1, IPV6: 3}
_PROTOCOL, _NUMBER, _DESTINATION_PORT = 2, 1, 3
_MATCH_SOURCE = 1
_ENTRIES_IN_A_WALK = 500  # parsing so many takes as long as one walk


def flush(addresses: Collection[str]) -> None:
    """An address is the source of one direction of each of its connections, translated or not."""
    with Netlink(netlink.NETFILTER) as channel:
        for family in set(map(family_of, addresses)):
            ours = {packed(address) for address in addresses if family_of(address) == family}
            for found in (entry for query in _queries(family, ours) for entry in _entries(channel, family, query)):
                if _source(family, found[_ORIGINAL]) in ours or _source(family, found[_REPLY]) in ours:
                    _delete(channel, family, found)


def flush_udp(ports: Collection[int], families: Collection[str]) -> None:
    """The flows to these ports that the node itself took in, or sent to itself, and did not translate."""
    for family in families if ports else ():
        with Netlink() as routing:
            own = {packed(each.local) for each in routes.addresses(routing, family)}
        with Netlink(netlink.NETFILTER) as channel:
            for found in _entries(channel, family, b""):
                flow = netlink.attributes(netlink.attributes(found[_ORIGINAL])[_PROTOCOL])
                is_udp = flow[_NUMBER][0] == socket.IPPROTO_UDP
                is_to_port = is_udp and int.from_bytes(flow[_DESTINATION_PORT], "big") in ports
                if is_to_port and _source(family, found[_REPLY]) in own:
                    _delete(channel, family, found)


def _entries(channel: Netlink, family: str, query: bytes) -> Iterator[dict[int, bytes]]:
    listed = channel.request("list tracked connections", _GET, _header(family) + query, netlink.DUMP)
    return (netlink.attributes(entry[_HEADER_SIZE:]) for entry in listed)


def _queries(family: str, addresses: set[bytes]) -> list[bytes]:
    """Each query walks the kernel's whole table, however empty, so one without a filter is often the cheaper.

    IPv6 has no filter here, since some kernels get that comparison the wrong way round.
    """
    if family == IPV6 or len(addresses) > 4 or _is_small():
        return [b""]
    return [
        attribute(direction | NESTED, attribute(_IP | NESTED, attribute(_SOURCES[family], address)))
        + attribute(_FILTER | NESTED, number(direction, _MATCH_SOURCE))
        for address in addresses
        for direction in (_ORIGINAL, _REPLY)
    ]


def _is_small() -> bool:
    try:
        return int(sysctl.read("net/netfilter/nf_conntrack_count")) < _ENTRIES_IN_A_WALK
    except KernelError:  # the module is not loaded
        return True


def _header(family: str) -> bytes:
    return bytes([SOCKET_FAMILIES[family]]).ljust(_HEADER_SIZE, b"\0")


def _source(family: str, direction: bytes) -> bytes | None:
    return netlink.attributes(netlink.attributes(direction)[_IP]).get(_SOURCES[family])


def _delete(channel: Netlink, family: str, entry: dict[int, bytes]) -> None:
    zone = attribute(_ZONE, entry[_ZONE]) if _ZONE in entry else b""
    try:
        request = _header(family) + attribute(_ORIGINAL | NESTED, entry[_ORIGINAL]) + zone
        channel.request("forget a connection", _DELETE, request)
    except KernelError as error:
        if error.errno != errno.ENOENT:
            raise
