"""List, add and delete addresses, routes and rules. A listing is of one family, IPv4 unless another is named."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar, Union

from ..errors import KernelError
from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES, family_of, first, single
from . import netlink, sysctl
from .netlink import Message, MessageClass, Netlink
from .pyroute2 import fibmsg, ifaddrmsg, rtmsg, rtnl

DEFAULTS = {IPV4: "0.0.0.0/0", IPV6: "::/0"}
# pyroute2's message modules have no names for these.
MAIN_TABLE, LOCAL_TABLE = 254, 255
_RTM_F_CLONED = 0x200
_FIB_RULE_INVERT = 0x2
_NOT_SUPPRESSED = 0xFFFFFFFF

_ADDRESS_ATTRIBUTES = frozenset({"IFA_LOCAL", "IFA_ADDRESS", "IFA_LABEL", "IFA_RT_PRIORITY"})
# All that we read or set. Next hops and encapsulations of other people's routes are passed over.
_ROUTE_ATTRIBUTES = {
    "RTA_DST": "ipaddr",
    "RTA_GATEWAY": "ipaddr",
    "RTA_OIF": "uint32",
    "RTA_PRIORITY": "uint32",
    "RTA_TABLE": "uint32",
}
# A rule with any other attribute is about some traffic only.
_OF_ANY_RULE = frozenset(
    {"FRA_SRC", "FRA_PRIORITY", "FRA_FWMARK", "FRA_FWMASK", "FRA_SUPPRESS_PREFIXLEN", "FRA_TABLE", "FRA_PROTOCOL"}
)
_RULE_ATTRIBUTES = _OF_ANY_RULE | {"FRA_DST", "FRA_GOTO", "FRA_IIFNAME"}

# The kernel takes and lists a link by its index. A plan has its name, so that it can be made and read without a kernel.
IndexOrName = TypeVar("IndexOrName", int, str)


@dataclass(frozen=True)
class Address(Generic[IndexOrName]):
    """One with a peer has link scope, and the kernel adds no route for it. One of IPv6 can be used at once."""

    link: IndexOrName
    local: str
    peer: str = ""
    label: str = ""
    length: int = 0  # of its prefix; 0 for the address alone
    metric: int = 0  # of the route that the kernel adds for its prefix

    def __str__(self) -> str:
        peer = f" peer {self.peer}" if self.peer else ""
        return f"address {self.local}{peer} on {self.link}"


@dataclass(frozen=True)
class Route(Generic[IndexOrName]):
    """A global scope makes the host send from its own address. A gateway is taken to be on the link."""

    table: int
    destination: str
    link: IndexOrName  # 0 or "" makes the destination unreachable
    gateway: str = ""
    metric: int = 0
    protocol: int = 0
    link_scope: bool = False

    @property
    def place(self) -> tuple[int, str, int]:
        """The kernel refuses a second route with the same."""
        return self.table, self.destination, self.metric

    def __str__(self) -> str:
        if not self.link:
            way = "unreachable"
        elif self.gateway:
            way = f"via {self.gateway} dev {self.link}"
        else:
            way = f"dev {self.link}"
        return f"route {self.destination} {way} table {self.table}"


@dataclass(frozen=True)
class Rule:
    """One that has no table, no `goto` and prohibits nothing is there for another to go to."""

    table: int
    priority: int | None = None  # None lets the kernel choose
    source: str = ""
    destination: str = ""
    mark: int = 0
    mask: int = 0
    protocol: int = 0
    takes_all: bool = False  # as listed: it looks up every unmarked packet from its source
    family: str = IPV4
    goto: int = 0  # the priority at which the search goes on
    inverted: bool = False
    suppress: int | None = None  # a route whose prefix is this short or shorter counts as none
    iif: str = ""  # the link that a packet came in on; lo stands for the node's own
    prohibits: bool = False

    @property
    def only_local(self) -> bool:
        """Whether it is for the node's own packets alone."""
        return self.iif == "lo" and not self.inverted

    def __str__(self) -> str:
        words = ["rule" if self.family == IPV4 else "IPv6 rule", str(self.priority)]
        if self.inverted:
            words.append("not")
        if self.source:
            words.append(f"from {self.source}")
        if self.destination:
            words.append(f"to {self.destination}")
        if self.mark:
            words.append(f"fwmark {self.mark:#x}")
        if self.iif:
            words.append(f"iif {self.iif}")
        if self.table:
            words.append(f"lookup {self.table}")
        elif self.prohibits:
            words.append("prohibit")
        else:
            words.append(f"goto {self.goto}" if self.goto else "nop")
        if self.suppress is not None:
            words.append(f"suppress_prefixlength {self.suppress}")
        return " ".join(words)


Entry = Union[Address[int], Route[int], Rule]


def protocol_named(name: str) -> int:
    """The number of what made a route, such as "boot" or "ra"."""
    return int(rtnl.rtprotos[f"RTPROT_{name.upper()}"])


def add(channel: Netlink, entry: Entry, purpose: str, *, replace: bool = False) -> None:
    """Without `replace`, an entry that exists already is a KernelError with EEXIST."""
    if isinstance(entry, Address):
        channel.create(purpose, rtnl.RTM_NEWADDR, _build_address(entry), replace=replace)
    elif isinstance(entry, Route):
        channel.create(purpose, rtnl.RTM_NEWROUTE, _build_route(entry, rtmsg.RT_SCOPE_UNIVERSE), replace=replace)
    else:
        channel.create(purpose, rtnl.RTM_NEWRULE, _build_rule(entry), replace=replace)


def delete(channel: Netlink, entry: Entry, purpose: str) -> None:
    if isinstance(entry, Address):
        channel.request(purpose, rtnl.RTM_DELADDR, _build_address(entry))
    elif isinstance(entry, Route):
        channel.request(purpose, rtnl.RTM_DELROUTE, _build_route(entry, rtmsg.RT_SCOPE_NOWHERE))  # matches any scope
    else:
        channel.request(purpose, rtnl.RTM_DELRULE, _build_rule(entry))


def addresses(channel: Netlink, family: str = IPV4) -> list[Address[int]]:
    return _parse_addresses(_dump(channel, "list the addresses", rtnl.RTM_GETADDR, ifaddrmsg.ifaddrmsg, family))


def global_addresses(channel: Netlink, family: str, most: int) -> list[Address[int]]:
    """Those of the oldest links. A host may have very many, so no others are parsed."""
    by_link = []
    for data in _dump(channel, "list the addresses", rtnl.RTM_GETADDR, ifaddrmsg.ifaddrmsg, family):
        fields = netlink.fields(ifaddrmsg.ifaddrmsg, data)
        if fields["scope"] == rtmsg.RT_SCOPE_UNIVERSE:
            by_link.append((fields["index"], data))
    by_link.sort(key=lambda each: each[0])
    return _parse_addresses([data for _index, data in by_link[:most]])


def routes(channel: Netlink, protocol: int | None = None, family: str = IPV4) -> list[Route[int]]:
    """Those that lead to one link or are unreachable. A host may have very many, so `protocol` filters them early."""
    listed = []
    for data in _dump(channel, "list the routes", rtnl.RTM_GETROUTE, _route_message(), family):
        fields = netlink.fields(_route_message(), data)
        if protocol not in (None, fields["proto"]) or _is_clone(fields):
            continue
        route = parse_route(data)
        if route.link or fields["type"] == rtnl.rtypes["RTN_UNREACHABLE"]:
            listed.append(route)
    return listed


def tables_of_others(channel: Netlink, protocol: int, family: str = IPV4) -> dict[int, bool]:
    """The tables besides main and local that have a route of another protocol, and whether one is a default route."""
    has_default: dict[int, bool] = {}
    for data in _dump(channel, "list the routes", rtnl.RTM_GETROUTE, _route_message(), family):
        fields = netlink.fields(_route_message(), data)
        if fields["proto"] == protocol or fields["table"] in (MAIN_TABLE, LOCAL_TABLE) or _is_clone(fields):
            continue
        table = parse_route(data).table  # the field holds only numbers up to 255
        has_default[table] = has_default.get(table, False) or fields["dst_len"] == 0
    return has_default


def routes_by(channel: Netlink, indexes: Collection[int], family: str = IPV4) -> list[Route[int]]:
    """Those of the main table that lead to one of these links."""
    packed_indexes = [struct.pack("=I", index) for index in indexes]
    listed = []
    for data in _dump(channel, "list the routes", rtnl.RTM_GETROUTE, _route_message(), family):
        fields = netlink.fields(_route_message(), data)
        if fields["table"] != MAIN_TABLE or _is_clone(fields) or not any(each in data for each in packed_indexes):
            continue
        route = parse_route(data)
        if route.link in indexes:
            listed.append(route)
    return listed


def throws(channel: Netlink, family: str) -> list[Route[int]]:
    """The routes that end the search of their table, so that the next rule is tried."""
    listed = _dump(channel, "list the routes", rtnl.RTM_GETROUTE, _route_message(), family)
    kind = rtnl.rtypes["RTN_THROW"]
    return [parse_route(data) for data in listed if netlink.fields(_route_message(), data)["type"] == kind]


def rules(channel: Netlink, family: str = IPV4) -> list[Rule]:
    return [parse_rule(data) for data in _dump(channel, "list the rules", rtnl.RTM_GETRULE, fibmsg.fibmsg, family)]


def parse_route(data: bytes) -> Route[int]:
    message = netlink.parse(_route_message(), data)
    found = netlink.attributes(message, _ROUTE_ATTRIBUTES)
    is_unreachable = message["type"] == rtnl.rtypes["RTN_UNREACHABLE"]  # IPv6 lists those as routes to lo
    return Route(
        table=found.get("RTA_TABLE", 0),
        destination=_cidr(found.get("RTA_DST"), message["dst_len"]) or DEFAULTS[_family_of(message)],
        link=0 if is_unreachable else found.get("RTA_OIF", 0),
        gateway=found.get("RTA_GATEWAY", ""),
        metric=found.get("RTA_PRIORITY", 0),
        protocol=message["proto"],
        link_scope=message["scope"] == rtmsg.RT_SCOPE_LINK,
    )


def parse_rule(data: bytes) -> Rule:
    message = netlink.parse(fibmsg.fibmsg, data)
    found = netlink.attributes(message, _RULE_ATTRIBUTES)
    mark = found.get("FRA_FWMARK", 0)
    has_selector = message["tos"] or any(each.name not in _OF_ANY_RULE for each in message["attrs"])
    suppresses = found.get("FRA_SUPPRESS_PREFIXLEN") != _NOT_SUPPRESSED
    is_inverted = bool(message["flags"] & _FIB_RULE_INVERT)
    takes_unmarked = bool(mark) == is_inverted
    return Rule(
        table=found.get("FRA_TABLE", 0),
        priority=found.get("FRA_PRIORITY", 0),
        source=_cidr(found.get("FRA_SRC"), message["src_len"]),
        destination=_cidr(found.get("FRA_DST"), message["dst_len"]),
        mark=mark,
        mask=found.get("FRA_FWMASK", 0),
        protocol=found.get("FRA_PROTOCOL", 0),
        takes_all=takes_unmarked and not has_selector and not suppresses,
        family=_family_of(message),
        goto=found.get("FRA_GOTO", 0),
        inverted=is_inverted,
        suppress=found.get("FRA_SUPPRESS_PREFIXLEN") if suppresses else None,
        iif=netlink.text(found.get("FRA_IIFNAME", "")),
        prohibits=message["action"] == fibmsg.FR_ACT_PROHIBIT,
    )


def link_towards(channel: Netlink, address: str) -> int:
    """The index of the link that the kernel would send to `address` through, or 0 if there is none."""
    family = SOCKET_FAMILIES[family_of(address)]
    request = netlink.build(_route_message(), {"RTA_DST": first(address)}, family=family, dst_len=_length(address))
    try:
        answers = channel.request(f"look up {address}", rtnl.RTM_GETROUTE, request)
    except KernelError:
        return 0
    return parse_route(answers[0]).link


def _parse_addresses(messages: list[bytes]) -> list[Address[int]]:
    listed = []
    for data in messages:
        message = netlink.parse(ifaddrmsg.ifaddrmsg, data)
        found = netlink.attributes(message, _ADDRESS_ATTRIBUTES)
        peer = found.get("IFA_ADDRESS", "")
        local = found.get("IFA_LOCAL", peer)  # IPv6 has this only where there is a peer
        if not local:
            continue
        address = Address(
            link=int(message["index"]),
            local=local,
            peer="" if peer == local else peer,
            label=netlink.text(found.get("IFA_LABEL", "")),
            length=message["prefixlen"],
            metric=found.get("IFA_RT_PRIORITY", 0),
        )
        listed.append(address)
    return listed


def _build_address(address: Address[int]) -> Message:
    family = family_of(address.local)
    flags = 0
    if family == IPV6:
        flags |= ifaddrmsg.IFA_F_NODAD
        if not address.length:
            flags |= ifaddrmsg.IFA_F_NOPREFIXROUTE
    elif address.peer:
        flags |= ifaddrmsg.IFA_F_NOPREFIXROUTE
    attributes = {
        "IFA_LOCAL": first(address.local),
        "IFA_ADDRESS": first(address.peer or address.local),
        "IFA_FLAGS": flags,
        "IFA_RT_PRIORITY": address.metric,
        "IFA_LABEL": os.fsencode(address.label),
    }
    return netlink.build(
        ifaddrmsg.ifaddrmsg,
        _without_empty(attributes),
        family=SOCKET_FAMILIES[family],
        prefixlen=address.length or _length(address.local),
        scope=rtmsg.RT_SCOPE_LINK if address.peer else rtmsg.RT_SCOPE_UNIVERSE,
        index=address.link,
    )


def _build_route(route: Route[int], scope: int) -> Message:
    family = family_of(route.destination)
    attributes = {
        "RTA_DST": first(route.destination),
        "RTA_GATEWAY": route.gateway,
        "RTA_TABLE": route.table,
        "RTA_OIF": route.link,
        "RTA_PRIORITY": route.metric,
    }
    return netlink.build(
        _route_message(),
        _without_empty(attributes),
        family=SOCKET_FAMILIES[family],
        dst_len=_length(route.destination),
        proto=route.protocol,
        scope=rtmsg.RT_SCOPE_LINK if route.link_scope else scope,
        type=rtnl.rtypes["RTN_UNICAST" if route.link else "RTN_UNREACHABLE"],
        flags=rtmsg.RTNH_F_ONLINK if route.gateway and family == IPV4 else 0,  # an IPv6 gateway is link-local
    )


def _build_rule(rule: Rule) -> Message:
    attributes = {
        "FRA_DST": first(rule.destination),
        "FRA_SRC": first(rule.source),
        "FRA_TABLE": rule.table,
        "FRA_FWMARK": rule.mark,
        "FRA_FWMASK": rule.mask,
        "FRA_GOTO": rule.goto,
        "FRA_IIFNAME": os.fsencode(rule.iif),
    }
    may_be_zero = {
        "FRA_PRIORITY": rule.priority,
        "FRA_PROTOCOL": rule.protocol,
        "FRA_SUPPRESS_PREFIXLEN": rule.suppress,
    }
    action = fibmsg.FR_ACT_NOP
    if rule.table:
        action = fibmsg.FR_ACT_TO_TBL
    elif rule.goto:
        action = fibmsg.FR_ACT_GOTO
    elif rule.prohibits:
        action = fibmsg.FR_ACT_PROHIBIT
    return netlink.build(
        fibmsg.fibmsg,
        {**_without_empty(attributes), **may_be_zero},
        family=SOCKET_FAMILIES[rule.family],
        dst_len=_length(rule.destination),
        src_len=_length(rule.source),
        action=action,
        flags=_FIB_RULE_INVERT if rule.inverted else 0,
    )


@cache
def _route_message() -> MessageClass:
    return netlink.narrowed(rtmsg.rtmsg, _ROUTE_ATTRIBUTES)


def _dump(channel: Netlink, purpose: str, kind: int, message_class: MessageClass, family: str) -> list[bytes]:
    if family == IPV6 and not sysctl.mode("net/ipv6/conf"):  # a kernel without IPv6 would list every other family
        return []
    return channel.dump(purpose, kind, netlink.build(message_class, {}, family=SOCKET_FAMILIES[family]))


def _is_clone(fields: dict[str, int]) -> bool:
    """Such a route only caches a path's MTU or a redirect."""
    return bool(fields["flags"] & _RTM_F_CLONED)


def _without_empty(attributes: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in attributes.items() if value}


def _family_of(message: Message) -> str:
    return IPV6 if message["family"] == socket.AF_INET6 else IPV4


def _length(cidr: str) -> int:
    if not cidr:
        return 0
    if "/" not in cidr:
        cidr = single(cidr)
    return int(cidr.partition("/")[2])


def _cidr(address: str | None, length: int) -> str:
    return f"{address}/{length}" if address else ""
