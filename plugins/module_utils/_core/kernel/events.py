"""What the kernel announces about links, addresses, routes, rules, sysctls, filters and nftables."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Union

from . import links, netlink, routes, tc
from .links import Link
from .netlink import MessageClass
from .pyroute2 import core, ifaddrmsg, ifinfmsg, nfnetlink, nftsocket, rtnl
from .routes import Route, Rule

# Neither pyroute2 nor the socket module has names for these.
_SO_RCVBUFFORCE = 33
_NETCONFA_IFINDEX = 1
_NETCONFA_IFINDEX_ALL = -1
_BUFFER_BYTES = 8 << 20


@dataclass(frozen=True)
class Overflow:
    """The kernel has dropped events, so anything may have changed."""


@dataclass(frozen=True)
class LinkChanged:
    """It may also have come or gone."""

    link: Link


@dataclass(frozen=True)
class AddressDeleted:
    link: int


@dataclass(frozen=True)
class RouteChanged:
    route: Route[int]
    deleted: bool


@dataclass(frozen=True)
class RuleChanged:
    rule: Rule
    deleted: bool


@dataclass(frozen=True)
class SysctlChanged:
    """One such as forwarding or rp_filter. Each new link announces its own."""

    link: int | None  # None for all links


RoutingEvent = Union[Overflow, LinkChanged, AddressDeleted, RouteChanged, RuleChanged, SysctlChanged]


class RoutingEvents:
    def __init__(self) -> None:
        groups = (
            rtnl.RTNLGRP_LINK,
            rtnl.RTNLGRP_IPV4_IFADDR,
            rtnl.RTNLGRP_IPV4_ROUTE,
            rtnl.RTNLGRP_IPV4_RULE,
            rtnl.RTNLGRP_IPV4_NETCONF,
            rtnl.RTNLGRP_IPV6_IFADDR,
            rtnl.RTNLGRP_IPV6_ROUTE,
            rtnl.RTNLGRP_IPV6_RULE,
            rtnl.RTNLGRP_IPV6_NETCONF,
        )
        self._socket = _subscribe(core.NETLINK_ROUTE, groups)

    def drain(self) -> Iterator[RoutingEvent]:
        """Those since the last call."""
        for received in _drain(self._socket):
            if isinstance(received, Overflow):
                yield received
            elif event := _routing_event(*received):
                yield event


class FilterEvents:
    def __init__(self) -> None:
        self._socket = _subscribe(core.NETLINK_ROUTE, (rtnl.RTNLGRP_TC,))

    def drain(self) -> Iterator[int | Overflow]:
        """For each change to a qdisc or a filter since the last call, the index of its link."""
        for received in _drain(self._socket):
            if isinstance(received, Overflow):
                yield received
            else:
                yield netlink.fields(tc.message_class(), received[1])["index"]


class FirewallEvents:
    def __init__(self, ignored_port_id: int | None = None) -> None:
        """The changes of the netlink socket with that id are left out."""
        self._ignored_port_id = ignored_port_id
        self._socket = _subscribe(core.NETLINK_NETFILTER, (nfnetlink.NFNLGRP_NFTABLES,))
        # This imports nftsocket and asyncio now, before the agent exempts what it has from garbage collection.
        self._end_of_transaction = nfnetlink.NFNL_SUBSYS_NFTABLES << 8 | nftsocket.NFT_MSG_NEWGEN

    def drain(self) -> Iterator[str | Overflow]:
        """For each change to nftables since the last call, the name of its table."""
        for received in _drain(self._socket, self._ignored_port_id):
            if isinstance(received, Overflow):
                yield received
                continue
            kind, data = received
            if kind != self._end_of_transaction:
                yield netlink.text(netlink.parse(_table_message(), data).get_attr("NFTA_TABLE_NAME", ""))


def _routing_event(kind: int, data: bytes) -> RoutingEvent | None:
    if kind in (rtnl.RTM_NEWLINK, rtnl.RTM_DELLINK):
        # A bridge announces its ports once more, under its own family.
        if netlink.fields(ifinfmsg.ifinfmsg, data)["family"] == socket.AF_UNSPEC:
            return LinkChanged(links.parse(data))
    elif kind == rtnl.RTM_DELADDR:
        return AddressDeleted(netlink.fields(ifaddrmsg.ifaddrmsg, data)["index"])
    elif kind in (rtnl.RTM_NEWROUTE, rtnl.RTM_DELROUTE):
        return RouteChanged(routes.parse_route(data), deleted=kind == rtnl.RTM_DELROUTE)
    elif kind in (rtnl.RTM_NEWRULE, rtnl.RTM_DELRULE):
        return RuleChanged(routes.parse_rule(data), deleted=kind == rtnl.RTM_DELRULE)
    elif kind == rtnl.RTM_NEWNETCONF:
        index = netlink.parse(_netconf_message(), data).get_attr("NETCONFA_IFINDEX", _NETCONFA_IFINDEX_ALL)
        return SysctlChanged(None if index == _NETCONFA_IFINDEX_ALL else index)
    return None


@cache
def _netconf_message() -> MessageClass:
    """pyroute2 has no class for it."""
    layout = {"fields": (("family", "B"),), "nla_map": ((_NETCONFA_IFINDEX, "NETCONFA_IFINDEX", "int32"),)}
    return type("netconfmsg", (core.nlmsg,), layout)


@cache
def _table_message() -> MessageClass:
    """A chain, rule, set or object names its table in the same attribute as a table names itself."""
    return netlink.narrowed(nftsocket.nft_table_msg, {"NFTA_TABLE_NAME": "asciiz"})


def _subscribe(protocol: int, groups: Iterable[int]) -> socket.socket:
    listener = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
    listener.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
    listener.bind((0, 0))
    for group in groups:
        listener.setsockopt(core.SOL_NETLINK, core.NETLINK_ADD_MEMBERSHIP, group)
    return listener


def _drain(listener: socket.socket, ignored_port_id: int | None = None) -> Iterator[tuple[int, bytes] | Overflow]:
    """The type and the bytes of each message that waits."""
    while True:
        try:
            datagram = listener.recv(netlink.LARGEST_DATAGRAM)
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            yield Overflow()
            continue
        for header, data in netlink.split(datagram):
            if header["pid"] != ignored_port_id:
                yield header["type"], data
