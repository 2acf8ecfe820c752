"""Forget tracked connections, such as those of a released address, so that none reaches its next owner."""

from __future__ import annotations

import errno
import socket
from collections.abc import Collection

from ..errors import KernelError
from . import netlink, routes, sysctl
from .netlink import NESTED, Netlink, attribute, number

_GET, _DELETE = 0x101, 0x102
_HEADER = bytes((socket.AF_INET, 0, 0, 0))
_ORIGINAL, _REPLY, _ZONE, _FILTER = 1, 2, 18, 25
_IP, _SOURCE = 1, 1
_PROTOCOL, _NUMBER, _DESTINATION_PORT = 2, 1, 3
_MATCH_SOURCE = 1
_ENTRIES_IN_A_WALK = 500  # parsing so many takes as long as one walk


def flush(addresses: Collection[str]) -> None:
    """An address is the source of one direction of each of its connections, translated or not."""
    packed = {socket.inet_aton(address) for address in addresses}
    with Netlink(netlink.NETFILTER) as channel:
        for query in _queries(packed):
            for entry in channel.request("list tracked connections", _GET, _HEADER + query, netlink.DUMP):
                found = netlink.attributes(entry[len(_HEADER) :])
                if _source(found[_ORIGINAL]) in packed or _source(found[_REPLY]) in packed:
                    _delete(channel, found)


def flush_udp(ports: Collection[int]) -> None:
    """The flows to these ports that the node itself took in, or sent to itself, and did not translate."""
    if not ports:
        return
    with Netlink() as routing:
        own = {socket.inet_aton(each.local) for each in routes.addresses(routing)}
    with Netlink(netlink.NETFILTER) as channel:
        for entry in channel.request("list tracked connections", _GET, _HEADER, netlink.DUMP):
            found = netlink.attributes(entry[len(_HEADER) :])
            flow = netlink.attributes(netlink.attributes(found[_ORIGINAL])[_PROTOCOL])
            is_udp = flow[_NUMBER][0] == socket.IPPROTO_UDP
            if is_udp and int.from_bytes(flow[_DESTINATION_PORT], "big") in ports and _source(found[_REPLY]) in own:
                _delete(channel, found)


def _queries(packed: set[bytes]) -> list[bytes]:
    """Each query walks the kernel's whole table, however empty, so one without a filter is often the cheaper."""
    if len(packed) > 4 or _is_small():
        return [b""]
    return [
        attribute(direction | NESTED, attribute(_IP | NESTED, attribute(_SOURCE, address)))
        + attribute(_FILTER | NESTED, number(direction, _MATCH_SOURCE))
        for address in packed
        for direction in (_ORIGINAL, _REPLY)
    ]


def _is_small() -> bool:
    try:
        return int(sysctl.read("net/netfilter/nf_conntrack_count")) < _ENTRIES_IN_A_WALK
    except KernelError:  # the module is not loaded
        return True


def _source(direction: bytes) -> bytes | None:
    return netlink.attributes(netlink.attributes(direction)[_IP]).get(_SOURCE)


def _delete(channel: Netlink, entry: dict[int, bytes]) -> None:
    zone = attribute(_ZONE, entry[_ZONE]) if _ZONE in entry else b""
    try:
        channel.request(
            "forget a connection", _DELETE, _HEADER + attribute(_ORIGINAL | NESTED, entry[_ORIGINAL]) + zone
        )
    except KernelError as error:
        if error.errno != errno.ENOENT:
            raise
