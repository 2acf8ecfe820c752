"""List, add and delete IPv4 addresses, routes and rules."""

from __future__ import annotations

import os
import socket
import struct
from dataclasses import dataclass

from ..errors import KernelError
from . import netlink
from .netlink import Netlink, attribute, number

# The message type that adds each kind of entry. The next one deletes it, and the one after that reads it.
_NEW_ADDRESS, _NEW_ROUTE, _NEW_RULE = 20, 24, 32
_DELETE, _GET = 1, 2
_ADDRESS_HEADER = struct.Struct("=BBBBI")  # family, prefix length, flags, scope, link
# Family, lengths of destination and source, tos, table, protocol, scope, type, flags. A rule has the same layout.
_ROUTE_HEADER = struct.Struct("=BBBBBBBBI")
_PEER, _LOCAL, _LABEL, _ADDRESS_FLAGS = 1, 2, 3, 8
_DESTINATION, _SOURCE, _OIF, _GATEWAY, _PRIORITY, _MARK, _TABLE, _MASK, _RULE_PROTOCOL = 1, 2, 4, 5, 6, 10, 15, 16, 21
_SUPPRESS_LENGTH, _NOT_SUPPRESSED, _INVERTED = 14, 0xFFFFFFFF, 0x2
_OF_ANY_RULE = frozenset({_SOURCE, _PRIORITY, _MARK, _SUPPRESS_LENGTH, _TABLE, _MASK, _RULE_PROTOCOL})
_MAIN_AND_LOCAL = (254, 255)
_UNICAST, _UNREACHABLE, _LOOK_UP_TABLE = 1, 7, 1
_LINK_SCOPE, _ANY_SCOPE = 253, 255
_ONLINK, _NO_PREFIX_ROUTE, _CLONED = 0x4, 0x200, 0x200


@dataclass(frozen=True)
class Address:
    """One with a peer has link scope, and the kernel adds no route for it."""

    index: int
    local: str
    peer: str = ""
    label: str = ""
    length: int = 32  # of its prefix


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


def add(channel: Netlink, entry: Address | Route | Rule, purpose: str, *, replace: bool = False) -> None:
    """Without `replace`, an entry that exists already is a KernelError with EEXIST."""
    kind, body = _encode(entry, 0)
    channel.request(purpose, kind, body, netlink.REPLACE if replace else netlink.CREATE)


def delete(channel: Netlink, entry: Address | Route | Rule, purpose: str) -> None:
    kind, body = _encode(entry, _ANY_SCOPE)
    channel.request(purpose, kind + _DELETE, body)


def addresses(channel: Netlink) -> list[Address]:
    found = []
    for body in _dump(channel, "list the addresses", _NEW_ADDRESS, _ADDRESS_HEADER):
        each = netlink.attributes(body[_ADDRESS_HEADER.size :])
        if _LOCAL in each:
            local, peer = socket.inet_ntoa(each[_LOCAL]), socket.inet_ntoa(each.get(_PEER, each[_LOCAL]))
            label = os.fsdecode(each.get(_LABEL, b"").rstrip(b"\0"))
            _family, length, _flags, _scope, index = _ADDRESS_HEADER.unpack_from(body)
            found.append(Address(index, local, "" if peer == local else peer, label, length))
    return found


def routes(channel: Netlink, protocol: int | None = None) -> list[Route]:
    """Those that lead to one link or are unreachable. A host may have very many, so `protocol` filters them early."""
    found = []
    for body in _dump(channel, "list the routes", _NEW_ROUTE, _ROUTE_HEADER):
        made_by, _scope, kind, flags = _ROUTE_HEADER.unpack_from(body)[5:]
        if protocol in (None, made_by) and not flags & _CLONED:  # a clone only caches a path's MTU or a redirect
            route = parse_route(body)
            if route.index or kind == _UNREACHABLE:
                found.append(route)
    return found


def tables_of_others(channel: Netlink, protocol: int) -> dict[int, bool]:
    """The tables besides main and local that have a route of another protocol, and whether one is a default route."""
    found: dict[int, bool] = {}
    for body in _dump(channel, "list the routes", _NEW_ROUTE, _ROUTE_HEADER):
        _family, length, _source, _tos, short_table, made_by, _scope, _kind, flags = _ROUTE_HEADER.unpack_from(body)
        if made_by != protocol and short_table not in _MAIN_AND_LOCAL and not flags & _CLONED:
            table = _number(netlink.attributes(body[_ROUTE_HEADER.size :]), _TABLE)
            found[table] = found.get(table, False) or not length
    return found


def rules(channel: Netlink) -> list[Rule]:
    return [parse_rule(body) for body in _dump(channel, "list the rules", _NEW_RULE, _ROUTE_HEADER)]


def parse_route(body: bytes) -> Route:
    _family, length, _source, _tos, _table, protocol, scope = _ROUTE_HEADER.unpack_from(body)[:7]
    each = netlink.attributes(body[_ROUTE_HEADER.size :])
    return Route(
        table=_number(each, _TABLE),
        destination=_cidr(each, _DESTINATION, length) or "0.0.0.0/0",
        protocol=protocol,
        index=_number(each, _OIF),
        gateway=socket.inet_ntoa(each[_GATEWAY]) if _GATEWAY in each else "",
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
    )


def link_towards(channel: Netlink, address: str) -> int:
    """The index of the link that the kernel would send to `address` through, or 0 if there is none."""
    request = _ROUTE_HEADER.pack(socket.AF_INET, 32, 0, 0, 0, 0, 0, 0, 0) + _address(_DESTINATION, address)
    try:
        answer = channel.request(f"look up {address}", _NEW_ROUTE + _GET, request)[0]
    except KernelError:
        return 0
    return _number(netlink.attributes(answer[_ROUTE_HEADER.size :]), _OIF)


def _encode(entry: Address | Route | Rule, route_scope: int) -> tuple[int, bytes]:
    if isinstance(entry, Address):
        return _NEW_ADDRESS, _encode_address(entry)
    if isinstance(entry, Route):
        return _NEW_ROUTE, _encode_route(entry, route_scope)
    return _NEW_RULE, _encode_rule(entry)


def _encode_address(address: Address) -> bytes:
    body = _ADDRESS_HEADER.pack(socket.AF_INET, address.length, 0, _LINK_SCOPE if address.peer else 0, address.index)
    body += _address(_LOCAL, address.local) + _address(_PEER, address.peer or address.local)
    body += number(_ADDRESS_FLAGS, _NO_PREFIX_ROUTE) if address.peer else b""
    return body + (netlink.text(_LABEL, address.label) if address.label else b"")


def _encode_route(route: Route, scope: int) -> bytes:
    scope = _LINK_SCOPE if route.link_scope else scope
    kind, flags = _UNICAST if route.index else _UNREACHABLE, _ONLINK if route.gateway else 0
    body = _ROUTE_HEADER.pack(socket.AF_INET, _length(route.destination), 0, 0, 0, route.protocol, scope, kind, flags)
    body += _address(_DESTINATION, route.destination) + _address(_GATEWAY, route.gateway)
    return body + _numbers({_TABLE: route.table, _OIF: route.index, _PRIORITY: route.metric})


def _encode_rule(rule: Rule) -> bytes:
    lengths = _length(rule.destination), _length(rule.source)
    body = _ROUTE_HEADER.pack(socket.AF_INET, *lengths, 0, 0, 0, 0, _LOOK_UP_TABLE, 0)
    body += _address(_DESTINATION, rule.destination) + _address(_SOURCE, rule.source)
    body += b"" if rule.priority is None else number(_PRIORITY, rule.priority)
    body += attribute(_RULE_PROTOCOL, bytes([rule.protocol]))
    return body + _numbers({_TABLE: rule.table, _MARK: rule.mark, _MASK: rule.mask})


def _dump(channel: Netlink, purpose: str, kind: int, header: struct.Struct) -> list[bytes]:
    return channel.request(purpose, kind + _GET, bytes([socket.AF_INET]).ljust(header.size, b"\0"), netlink.DUMP)


def _address(kind: int, cidr: str) -> bytes:
    return attribute(kind, socket.inet_aton(cidr.partition("/")[0])) if cidr else b""


def _length(cidr: str) -> int:
    return int(cidr.partition("/")[2] or 32) if cidr else 0


def _numbers(values: dict[int, int]) -> bytes:
    return b"".join(number(kind, value) for kind, value in values.items() if value)


def _cidr(found: dict[int, bytes], kind: int, length: int) -> str:
    return f"{socket.inet_ntoa(found[kind])}/{length}" if kind in found else ""


def _number(found: dict[int, bytes], kind: int) -> int:
    return int(struct.unpack("=I", found[kind])[0]) if kind in found else 0
