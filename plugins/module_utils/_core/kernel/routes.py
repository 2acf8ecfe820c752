"""List, add and delete addresses, routes and rules. A listing is of one family, IPv4 unless another is named."""

from __future__ import annotations

import os
import socket
import struct
from dataclasses import dataclass

from ..errors import KernelError
from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES, family_of, first, packed, single, unpacked
from . import netlink, sysctl
from .netlink import Netlink, attribute, number

# The message type that adds each kind of entry. The next one deletes it, and the one after that reads it.
_NEW_ADDRESS, _NEW_ROUTE, _NEW_RULE = 20, 24, 32
_DELETE, _GET = 1, 2
_ADDRESS_HEADER = struct.Struct("=BBBBI")  # family, prefix length, flags, scope, link
# Family, lengths of destination and source, tos, table, protocol, scope, type, flags. A rule has the same layout.
_ROUTE_HEADER = struct.Struct("=BBBBBBBBI")
_PEER, _LOCAL, _LABEL, _ADDRESS_FLAGS, _ADDRESS_METRIC = 1, 2, 3, 8, 9
_DESTINATION, _SOURCE, _OIF, _GATEWAY, _PRIORITY, _MARK, _TABLE, _MASK, _RULE_PROTOCOL = 1, 2, 4, 5, 6, 10, 15, 16, 21
_SUPPRESS_LENGTH, _NOT_SUPPRESSED, _INVERTED = 14, 0xFFFFFFFF, 0x2
_OF_ANY_RULE = frozenset({_SOURCE, _PRIORITY, _MARK, _SUPPRESS_LENGTH, _TABLE, _MASK, _RULE_PROTOCOL})
_MAIN_AND_LOCAL = (254, 255)
_UNICAST, _UNREACHABLE, _LOOK_UP_TABLE = 1, 7, 1
_LINK_SCOPE, _ANY_SCOPE = 253, 255
_ONLINK, _NO_PREFIX_ROUTE, _CLONED = 0x4, 0x200, 0x200
_NO_DUPLICATE_DETECTION = 0x2
DEFAULTS = {IPV4: "0.0.0.0/0", IPV6: "::/0"}


@dataclass(frozen=True)
class Address:
    """One with a peer has link scope, and the kernel adds no route for it. One of IPv6 can be used at once."""

    index: int
    local: str
    peer: str = ""
    label: str = ""
    length: int = 0  # of its prefix; 0 for the address alone
    metric: int = 0  # of the route that the kernel adds for its prefix


@dataclass(frozen=True)
class Route:
    """A global scope makes the host send from its own address. A gateway is taken to be on the link."""

    table: int
    destination: str
    protocol: int
    index: int = 0  # of the link; 0 makes the destination unreachable
    gateway: str = ""
    metric: int = 0
    link_scope: bool = False


@dataclass(frozen=True)
class Rule:
    table: int
    priority: int | None = None  # None lets the kernel choose
    source: str = ""
    destination: str = ""
    mark: int = 0
    mask: int = 0
    protocol: int = 0
    takes_all: bool = False  # as listed: it looks up every unmarked packet from its source
    family: str = IPV4


def add(channel: Netlink, entry: Address | Route | Rule, purpose: str, *, replace: bool = False) -> None:
    """Without `replace`, an entry that exists already is a KernelError with EEXIST."""
    kind, body = _encode(entry, 0)
    channel.request(purpose, kind, body, netlink.REPLACE if replace else netlink.CREATE)


def delete(channel: Netlink, entry: Address | Route | Rule, purpose: str) -> None:
    kind, body = _encode(entry, _ANY_SCOPE)
    channel.request(purpose, kind + _DELETE, body)


def addresses(channel: Netlink, family: str = IPV4) -> list[Address]:
    found = []
    for body in _dump(channel, "list the addresses", _NEW_ADDRESS, _ADDRESS_HEADER, family):
        each = netlink.attributes(body[_ADDRESS_HEADER.size :])
        if own := each.get(_LOCAL, each.get(_PEER)):  # IPv6 names the first only where there is a peer
            local, peer = unpacked(own), unpacked(each.get(_PEER, own))
            label = os.fsdecode(each.get(_LABEL, b"").rstrip(b"\0"))
            _family, length, _flags, _scope, index = _ADDRESS_HEADER.unpack_from(body)
            metric = _number(each, _ADDRESS_METRIC)
            found.append(Address(index, local, "" if peer == local else peer, label, length, metric))
    return found


def routes(channel: Netlink, protocol: int | None = None, family: str = IPV4) -> list[Route]:
    """Those that lead to one link or are unreachable. A host may have very many, so `protocol` filters them early."""
    found = []
    for body in _dump(channel, "list the routes", _NEW_ROUTE, _ROUTE_HEADER, family):
        made_by, _scope, kind, flags = _ROUTE_HEADER.unpack_from(body)[5:]
        if protocol in (None, made_by) and not flags & _CLONED:  # a clone only caches a path's MTU or a redirect
            route = parse_route(body)
            if route.index or kind == _UNREACHABLE:
                found.append(route)
    return found


def tables_of_others(channel: Netlink, protocol: int, family: str = IPV4) -> dict[int, bool]:
    """The tables besides main and local that have a route of another protocol, and whether one is a default route."""
    found: dict[int, bool] = {}
    for body in _dump(channel, "list the routes", _NEW_ROUTE, _ROUTE_HEADER, family):
        _family, length, _source, _tos, short_table, made_by, _scope, _kind, flags = _ROUTE_HEADER.unpack_from(body)
        if made_by != protocol and short_table not in _MAIN_AND_LOCAL and not flags & _CLONED:
            table = _number(netlink.attributes(body[_ROUTE_HEADER.size :]), _TABLE)
            found[table] = found.get(table, False) or not length
    return found


def rules(channel: Netlink, family: str = IPV4) -> list[Rule]:
    return [parse_rule(body) for body in _dump(channel, "list the rules", _NEW_RULE, _ROUTE_HEADER, family)]


def parse_route(body: bytes) -> Route:
    _family, length, _source, _tos, _table, protocol, scope, kind = _ROUTE_HEADER.unpack_from(body)[:8]
    each = netlink.attributes(body[_ROUTE_HEADER.size :])
    return Route(
        table=_number(each, _TABLE),
        destination=_cidr(each, _DESTINATION, length) or DEFAULTS[_family_of(body)],
        protocol=protocol,
        index=0 if kind == _UNREACHABLE else _number(each, _OIF),  # IPv6 lists those as routes to lo
        gateway=unpacked(each[_GATEWAY]) if _GATEWAY in each else "",
        metric=_number(each, _PRIORITY),
        link_scope=scope == _LINK_SCOPE,
    )


def parse_rule(body: bytes) -> Rule:
    _family, destination_length, source_length, tos, *_unused, flags = _ROUTE_HEADER.unpack_from(body)
    each = netlink.attributes(body[_ROUTE_HEADER.size :])
    mark = _number(each, _MARK)
    plain = each.keys() <= _OF_ANY_RULE and not tos and _number(each, _SUPPRESS_LENGTH) == _NOT_SUPPRESSED
    return Rule(
        table=_number(each, _TABLE),
        priority=_number(each, _PRIORITY),
        source=_cidr(each, _SOURCE, source_length),
        destination=_cidr(each, _DESTINATION, destination_length),
        mark=mark,
        mask=_number(each, _MASK),
        protocol=each.get(_RULE_PROTOCOL, b"\0")[0],
        takes_all=plain and bool(mark) == bool(flags & _INVERTED),
        family=_family_of(body),
    )


def link_towards(channel: Netlink, address: str) -> int:
    """The index of the link that the kernel would send to `address` through, or 0 if there is none."""
    header = _ROUTE_HEADER.pack(_socket_family(address), _length(address), 0, 0, 0, 0, 0, 0, 0)
    request = header + _address(_DESTINATION, address)
    try:
        answer = channel.request(f"look up {address}", _NEW_ROUTE + _GET, request)[0]
    except KernelError:
        return 0
    return parse_route(answer).index


def _encode(entry: Address | Route | Rule, route_scope: int) -> tuple[int, bytes]:
    if isinstance(entry, Address):
        return _NEW_ADDRESS, _encode_address(entry)
    if isinstance(entry, Route):
        return _NEW_ROUTE, _encode_route(entry, route_scope)
    return _NEW_RULE, _encode_rule(entry)


def _encode_address(address: Address) -> bytes:
    length, scope = address.length or _length(address.local), _LINK_SCOPE if address.peer else 0
    body = _ADDRESS_HEADER.pack(_socket_family(address.local), length, 0, scope, address.index)
    body += _address(_LOCAL, address.local) + _address(_PEER, address.peer or address.local)
    flags = _NO_PREFIX_ROUTE if address.peer else 0
    if family_of(address.local) == IPV6:
        flags = _NO_DUPLICATE_DETECTION | (0 if address.length else _NO_PREFIX_ROUTE)
    body += _numbers({_ADDRESS_FLAGS: flags, _ADDRESS_METRIC: address.metric})
    return body + (netlink.text(_LABEL, address.label) if address.label else b"")


def _encode_route(route: Route, scope: int) -> bytes:
    family, scope = _socket_family(route.destination), _LINK_SCOPE if route.link_scope else scope
    kind = _UNICAST if route.index else _UNREACHABLE
    flags = _ONLINK if route.gateway and family == socket.AF_INET else 0  # an IPv6 gateway is link-local
    body = _ROUTE_HEADER.pack(family, _length(route.destination), 0, 0, 0, route.protocol, scope, kind, flags)
    body += _address(_DESTINATION, route.destination) + _address(_GATEWAY, route.gateway)
    return body + _numbers({_TABLE: route.table, _OIF: route.index, _PRIORITY: route.metric})


def _encode_rule(rule: Rule) -> bytes:
    lengths = _length(rule.destination), _length(rule.source)
    body = _ROUTE_HEADER.pack(SOCKET_FAMILIES[rule.family], *lengths, 0, 0, 0, 0, _LOOK_UP_TABLE, 0)
    body += _address(_DESTINATION, rule.destination) + _address(_SOURCE, rule.source)
    body += b"" if rule.priority is None else number(_PRIORITY, rule.priority)
    body += attribute(_RULE_PROTOCOL, bytes([rule.protocol]))
    return body + _numbers({_TABLE: rule.table, _MARK: rule.mark, _MASK: rule.mask})


def _dump(channel: Netlink, purpose: str, kind: int, header: struct.Struct, family: str) -> list[bytes]:
    if family == IPV6 and not sysctl.mode("net/ipv6/conf"):  # a kernel without IPv6 would list every other family
        return []
    request = bytes([SOCKET_FAMILIES[family]]).ljust(header.size, b"\0")
    return channel.request(purpose, kind + _GET, request, netlink.DUMP)


def _family_of(body: bytes) -> str:
    return IPV6 if body[0] == socket.AF_INET6 else IPV4


def _socket_family(cidr: str) -> int:
    return SOCKET_FAMILIES[family_of(cidr)]


def _address(kind: int, cidr: str) -> bytes:
    return attribute(kind, packed(first(cidr))) if cidr else b""


def _length(cidr: str) -> int:
    return int((cidr if "/" in cidr else single(cidr)).partition("/")[2]) if cidr else 0


def _numbers(values: dict[int, int]) -> bytes:
    return b"".join(number(kind, value) for kind, value in values.items() if value)


def _cidr(found: dict[int, bytes], kind: int, length: int) -> str:
    return f"{unpacked(found[kind])}/{length}" if kind in found else ""


def _number(found: dict[int, bytes], kind: int) -> int:
    return int(struct.unpack("=I", found[kind])[0]) if kind in found else 0
