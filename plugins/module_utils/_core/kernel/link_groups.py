"""Links with their kinds and groups, and the routing rule that passes over a group's routes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from ..ip_addresses import SOCKET_FAMILIES
from . import netlink
from .links import Link
from .netlink import MessageClass, Netlink
from .pyroute2 import fibmsg, ifinfmsg, rtnl
from .routes import Rule

_RTEXT_FILTER_SKIP_STATS = 0x8
_ATTRIBUTE_HEADER = 4
_ATTRIBUTES = {
    "IFLA_IFNAME": "asciiz",
    "IFLA_LINK": "uint32",
    "IFLA_LINKINFO": "cdata",  # it starts with the kind, and pyroute2 would load a class for each
    "IFLA_GROUP": "uint32",
    "IFLA_EXT_MASK": "uint32",
    "IFLA_LINK_NETNSID": "int32",
    "IFLA_IF_NETNSID": "uint32",
}


@dataclass(frozen=True)
class Member:
    index: int
    name: str
    kind: str  # such as veth; empty for hardware
    group: int
    peer: int = 0  # the index of a veth's other end, in the namespace where that is
    peer_namespace: int | None = None  # its number, unless it is the link's own


def beside_loopback(channel: Netlink, namespace: int | None = None, *, at_least: int = 0) -> list[Member]:
    """Of the socket's namespace, or of that with this number. With fewer than `at_least`, none is parsed or listed."""
    request = netlink.build(_message(), {"IFLA_EXT_MASK": _RTEXT_FILTER_SKIP_STATS, "IFLA_IF_NETNSID": namespace})
    listed = channel.dump("list the links", rtnl.RTM_GETLINK, request)
    others = [data for data in listed if not netlink.fields(_message(), data)["flags"] & ifinfmsg.IFF_LOOPBACK]
    return [_parse(data) for data in others] if len(others) >= at_least else []


def by_index(channel: Netlink, index: int) -> Member:
    request = netlink.build(_message(), {"IFLA_EXT_MASK": _RTEXT_FILTER_SKIP_STATS}, index=index)
    return _parse(channel.request("read a link", rtnl.RTM_GETLINK, request)[0])


def set_group(channel: Netlink, link: Member | Link, group: int) -> None:
    request = netlink.build(_message(), {"IFLA_GROUP": group}, index=link.index)
    channel.request(f"set the group of {link.name}", rtnl.RTM_NEWLINK, request)


def add_rule_without(channel: Netlink, rule: Rule, group: int) -> None:
    """A rule for every packet, in whose table a route by one of the group's links counts as none."""
    attributes = {
        "FRA_TABLE": rule.table,
        "FRA_PRIORITY": rule.priority,
        "FRA_PROTOCOL": rule.protocol,
        "FRA_SUPPRESS_IFGROUP": group,
    }
    family = SOCKET_FAMILIES[rule.family]
    request = netlink.build(fibmsg.fibmsg, attributes, family=family, action=fibmsg.FR_ACT_TO_TBL)
    channel.create(f"add the {rule}", rtnl.RTM_NEWRULE, request)


def _parse(data: bytes) -> Member:
    message = netlink.parse(_message(), data)
    found = netlink.attributes(message, _ATTRIBUTES)
    kind = bytes(found.get("IFLA_LINKINFO", b""))[_ATTRIBUTE_HEADER:].partition(b"\0")[0]
    name, group, peer = netlink.text(found["IFLA_IFNAME"]), found.get("IFLA_GROUP", 0), found.get("IFLA_LINK", 0)
    return Member(message["index"], name, netlink.text(kind), group, peer, found.get("IFLA_LINK_NETNSID"))


@cache
def _message() -> MessageClass:
    return netlink.narrowed(ifinfmsg.ifinfmsg, _ATTRIBUTES)
