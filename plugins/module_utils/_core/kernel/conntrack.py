"""Forget tracked connections, such as those of a released address, or change their marks."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache

from ..errors import KernelError
from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES, family_of, packed
from . import netlink, sysctl
from .netlink import Message, MessageClass, Netlink
from .pyroute2 import nfctsocket, nfnetlink

_ORIGINAL, _REPLY = "CTA_TUPLE_ORIG", "CTA_TUPLE_REPLY"
_FILTER_FLAGS = {_ORIGINAL: "CTA_FILTER_ORIG_FLAGS", _REPLY: "CTA_FILTER_REPLY_FLAGS"}
_SOURCES = {IPV4: "CTA_IP_V4_SRC", IPV6: "CTA_IP_V6_SRC"}
_DESTINATIONS = {IPV4: "CTA_IP_V4_DST", IPV6: "CTA_IP_V6_DST"}
# What names a connection, as the kernel gave it. pyroute2 has no name for a zone inside a tuple, and would drop it.
_IDENTITY = {_ORIGINAL: "cdata|nested", "CTA_ZONE": "be16"}
_MARK = {"CTA_MARK": "be32", "CTA_MARK_MASK": "be32"}
_ENTRIES_IN_A_WALK = 500  # reading so many takes as long as one walk


@dataclass(frozen=True)
class Direction:
    """Its packets as they arrive, before any translation. A protocol without ports has 0."""

    source: str
    destination: str
    source_port: int
    port: int


@dataclass(frozen=True)
class Flow:
    protocol: int
    original: Direction
    reply: Direction
    was_answered: bool


def flush(addresses: Collection[str]) -> None:
    """An address is the source of one direction of each of its connections, translated or not."""
    with Netlink(netfilter=True) as channel:
        for family in {family_of(address) for address in addresses}:
            ours = {packed(address) for address in addresses if family_of(address) == family}
            for query in _queries(family, ours):
                for entry in _entries(channel, family, query, containing=ours):
                    if _source(entry, _ORIGINAL, family) in ours or _source(entry, _REPLY, family) in ours:
                        _delete(channel, family, entry)


def forget(family: str, is_wrong: Callable[[Flow], bool], containing: Collection[bytes]) -> None:
    """`is_wrong` is asked only about entries that have one of these packed addresses or ports."""
    if not containing:
        return
    with Netlink(netfilter=True) as channel:
        for entry in _entries(channel, family, {}, containing):
            if is_wrong(_flow(entry, family)):
                _delete(channel, family, entry)


def replace_mark(family: str, mask: int, old: int, new: int) -> None:
    """In these bits alone."""
    with Netlink(netfilter=True) as channel:
        for entry in _entries(channel, family, {"CTA_MARK": old, "CTA_MARK_MASK": mask}):
            request = _request_about(entry, family, CTA_MARK=new, CTA_MARK_MASK=mask)
            _ask_unless_gone(channel, "mark a connection", nfctsocket.IPCTNL_MSG_CT_NEW, request)


def _entries(
    channel: Netlink, family: str, query: dict[str, object], containing: Collection[bytes] | None = None
) -> Iterator[Message]:
    """Parsing an entry takes 60 µs and a table may have 262,144, so one with none of these bytes is passed over."""
    request = netlink.build(nfctsocket.nfct_msg, query, nfgen_family=SOCKET_FAMILIES[family])
    for data in channel.dump("list tracked connections", _kind(nfctsocket.IPCTNL_MSG_CT_GET), request):
        if containing is None or any(wanted in data for wanted in containing):
            yield netlink.parse(nfctsocket.nfct_msg, data)


def _queries(family: str, addresses: set[bytes]) -> list[dict[str, object]]:
    """Each query walks the kernel's whole table, however empty, so one without a filter is often the cheaper.

    IPv6 has no filter here, since some kernels get that comparison the wrong way round.
    """
    if family == IPV6 or len(addresses) > 4 or _is_small():
        return [{}]
    queries: list[dict[str, object]] = []
    for address in addresses:
        source = netlink.nested({_SOURCES[family]: socket.inet_ntoa(address)})
        for direction, flags in _FILTER_FLAGS.items():
            by_source = netlink.nested({flags: nfctsocket.FILTER_FLAG_CTA_IP_SRC})
            queries.append({direction: netlink.nested({"CTA_TUPLE_IP": source}), "CTA_FILTER": by_source})
    return queries


def _is_small() -> bool:
    try:
        return int(sysctl.read("net/netfilter/nf_conntrack_count")) < _ENTRIES_IN_A_WALK
    except KernelError:  # the module is not loaded
        return True


def _flow(entry: Message, family: str) -> Flow:
    directions = []
    for name in (_ORIGINAL, _REPLY):
        addresses, ports = (entry.get_attr(name).get_attr(part) for part in ("CTA_TUPLE_IP", "CTA_TUPLE_PROTO"))
        source, destination = addresses.get_attr(_SOURCES[family]), addresses.get_attr(_DESTINATIONS[family])
        source_port, port = ports.get_attr("CTA_PROTO_SRC_PORT", 0), ports.get_attr("CTA_PROTO_DST_PORT", 0)
        directions.append(Direction(source, destination, source_port, port))
    was_answered = bool(entry.get_attr("CTA_STATUS", 0) & nfctsocket.IPS_SEEN_REPLY)
    return Flow(ports.get_attr("CTA_PROTO_NUM"), directions[0], directions[1], was_answered)


def _source(entry: Message, direction: str, family: str) -> bytes:
    return packed(entry.get_attr(direction).get_attr("CTA_TUPLE_IP").get_attr(_SOURCES[family]))


def _delete(channel: Netlink, family: str, entry: Message) -> None:
    _ask_unless_gone(channel, "forget a connection", nfctsocket.IPCTNL_MSG_CT_DELETE, _request_about(entry, family))


def _request_about(entry: Message, family: str, **changes: int) -> Message:
    found = netlink.attributes(netlink.parse(_identity_message(), entry.data), _IDENTITY)
    # A deletion without a tuple would empty the whole table.
    identity = {_ORIGINAL: found[_ORIGINAL], "CTA_ZONE": found.get("CTA_ZONE")}
    return netlink.build(_identity_message(), {**identity, **changes}, nfgen_family=SOCKET_FAMILIES[family])


def _ask_unless_gone(channel: Netlink, purpose: str, command: int, request: Message) -> None:
    try:
        channel.request(purpose, _kind(command), request)
    except KernelError as error:
        if error.errno != errno.ENOENT:
            raise


@cache
def _identity_message() -> MessageClass:
    return netlink.narrowed(nfctsocket.nfct_msg, _IDENTITY | _MARK)


def _kind(command: int) -> int:
    return nfnetlink.NFNL_SUBSYS_CTNETLINK << 8 | command
