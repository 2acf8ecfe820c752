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
_UNICAST, _UNREACHABLE, _LOOK_UP_TABLE = 1, 7, 1
_LINK_SCOPE, _ANY_SCOPE = 253, 255
_ONLINK, _NO_PREFIX_ROUTE, _CLONED = 0x4, 0x200, 0x200


@dataclass(frozen=True)
class Address:
    """A /32. One with a peer has link scope, and the kernel adds no route for it."""

    index: int
    local: str
    peer: str = ""
    label: str = ""


@dataclass(frozen=True)
class Route:
    """Its scope is global, which makes the host send from its own address. A gateway is taken to be on the link."""

    table: int
    destination: str
    protocol: int
    index: int = 0  # of the link; 0 makes the destination unreachable
    gateway: str = ""
    metric: int = 0


@dataclass(frozen=True)
class Rule:
    table: int
    priority: int | None = None  # None lets the kernel choose
    source: str = ""
    destination: str = ""
    mark: int = 0
    mask: int = 0
    protocol: int = 0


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
            found.append(Address(_ADDRESS_HEADER.unpack_from(body)[4], local, "" if peer == local else peer, label))
    return found


def routes(channel: Netlink, protocol: int | None = None) -> list[Route]:
    """Those that lead to one link or are unreachable. A host may have very many, so `protocol` filters them early."""
    found = []
    for body in _dump(channel, "list the routes", _NEW_ROUTE, _ROUTE_HEADER):
        _family, length, _source, _tos, _table, made_by, _scope, kind, flags = _ROUTE_HEADER.unpack_from(body)
        if protocol not in (None, made_by) or flags & _CLONED:  # a clone only caches a path's MTU or a redirect
            continue
        each = netlink.attributes(body[_ROUTE_HEADER.size :])
        if kind == _UNREACHABLE or _OIF in each:
            destination = _cidr(each, _DESTINATION, length) or "0.0.0.0/0"
            gateway = socket.inet_ntoa(each[_GATEWAY]) if _GATEWAY in each else ""
            index, metric = _number(each, _OIF), _number(each, _PRIORITY)
            found.append(Route(_number(each, _TABLE), destination, made_by, index, gateway, metric))
    return found


def rules(channel: Netlink) -> list[Rule]:
    found = []
    for body in _dump(channel, "list the rules", _NEW_RULE, _ROUTE_HEADER):
        destination_length, source_length = _ROUTE_HEADER.unpack_from(body)[1:3]
        each = netlink.attributes(body[_ROUTE_HEADER.size :])
        found.append(
            Rule(
                table=_number(each, _TABLE),
                priority=_number(each, _PRIORITY),
                source=_cidr(each, _SOURCE, source_length),
                destination=_cidr(each, _DESTINATION, destination_length),
                mark=_number(each, _MARK),
                mask=_number(each, _MASK),
                protocol=each.get(_RULE_PROTOCOL, b"\0")[0],
            )
        )
    return found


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
    body = _ADDRESS_HEADER.pack(socket.AF_INET, 32, 0, _LINK_SCOPE if address.peer else 0, address.index)
    body += _address(_LOCAL, address.local) + _address(_PEER, address.peer or address.local)
    body += number(_ADDRESS_FLAGS, _NO_PREFIX_ROUTE) if address.peer else b""
    return body + (netlink.text(_LABEL, address.label) if address.label else b"")


def _encode_route(route: Route, scope: int) -> bytes:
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
