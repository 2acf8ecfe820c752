"""Notice when something takes our routes, rules, links or table away, or starts to use a table or mark of ours."""

from __future__ import annotations

import socket
from collections import deque
from collections.abc import Collection
from contextlib import suppress

from ...errors import KernelError
from ...ip_addresses import IPV6, family_of, short
from ...kernel import events, links, routes
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...kernel.routes import LOCAL_TABLE, Route, Rule
from ...pool import link_names
from ...pool.model import NodeState
from .. import firewall
from ..isolation import tables
from ..model import MAIN, PROTOCOL
from . import claims_file, routing, veth

_REMEMBERED_LINKS = 64
# kube-proxy and portmap change the table nat all the time.
_NOT_FILTERING = frozenset({"nat", "raw", firewall.NAME, firewall.PORTS_NAME})


class FirewallMonitor:
    def __init__(self, ignored_port_id: int | None = None) -> None:
        self._events = events.FirewallEvents(ignored_port_id)
        self.foreign_changes = 0  # grows when disturbed() sees a change of a table that may filter forwarded packets
        self.port_changes = 0  # and this, of the table of published ports

    def disturbed(self) -> bool:
        """Whether our table changed since the last call."""
        changed = set(self._events.drain())
        overflowed = events.Overflow() in changed
        if overflowed or changed - _NOT_FILTERING:
            self.foreign_changes += 1
        if overflowed or firewall.PORTS_NAME in changed:
            self.port_changes += 1
        return overflowed or firewall.NAME in changed


class RoutingMonitor:
    def __init__(self) -> None:
        self._events = events.RoutingEvents()
        self._suspects: set[str] = set()
        self._shared: set[int] = set()  # the tables that others have added a route to
        self._ipv6_changed = False  # among other people's routes in the main table
        # The caller's pool may be older than an ENI whose link has just appeared, so these are asked about again.
        self._unknown_macs: deque[str] = deque(maxlen=_REMEMBERED_LINKS)

    def disturbed(self, node: NodeState) -> bool:
        """Whether anything of the pool's changed since the last call."""
        macs = {eni.mac for eni in node.enis.values()}
        # A container's link loses its route when it is deleted, too. It is damage only if the link is still there.
        found = any(veth.exists(name) for name in self._suspects)
        self._suspects, self._shared = set(), set()
        for mac in macs.intersection(self._unknown_macs):
            self._unknown_macs.remove(mac)
            found = True
        for event in self._events.drain():
            if self._matters(event, node, macs):
                found = True
        return found or self._shares_our_table() or self._moves_a_detour()

    def _moves_a_detour(self) -> bool:
        has_changed, self._ipv6_changed = self._ipv6_changed, False
        if not has_changed:
            return False
        with Netlink() as channel:
            return routing.suppresses_ipv6_routes(routes.rules(channel, IPV6))

    def _shares_our_table(self) -> bool:
        shared = self._shared - {MAIN, LOCAL_TABLE}
        if not shared:
            return False
        return not shared.isdisjoint(claims_file.load().tables.values())

    def _matters(self, event: events.RoutingEvent, node: NodeState, macs: Collection[str]) -> bool:
        if isinstance(event, events.LinkChanged):
            return self._link_matters(event.link, node, macs)
        if isinstance(event, events.RuleChanged):
            return self._rule_matters(event.rule, deleted=event.deleted)
        if isinstance(event, events.RouteChanged):
            return self._route_matters(event.route, node, macs, deleted=event.deleted)
        if isinstance(event, events.SysctlChanged):
            return event.link is None or _is_an_enis(event.link, macs)
        if isinstance(event, events.AddressDeleted):
            self._suspect(event.link)
            return False
        return True  # an overflow

    def _link_matters(self, link: Link, node: NodeState, macs: Collection[str]) -> bool:
        if link_names.prefix_of(link.name):
            if link.alias and not link.up:
                self._suspects.add(link.name)
            return False
        if link.mac in macs:
            return True
        if link.mac not in self._unknown_macs:
            self._unknown_macs.append(link.mac)
        return any(lease.link == link.name for lease in node.leases.values())

    def _rule_matters(self, rule: Rule, *, deleted: bool) -> bool:
        if rule.protocol == PROTOCOL:
            return deleted
        return True  # ours are placed around other people's

    def _route_matters(self, route: Route[int], node: NodeState, macs: Collection[str], *, deleted: bool) -> bool:
        if route.protocol != PROTOCOL:
            self._shared.add(route.table)
            if route.table == LOCAL_TABLE:  # a named pool's nftables rules have the node's IPv6 addresses
                has_named_pool = any(tables.of_eni(eni) != MAIN for eni in node.enis.values())
                return has_named_pool and family_of(route.destination) == IPV6 and _is_an_enis(route.link, macs)
            if route.table != MAIN:
                return route.link == links.LOOPBACK_INDEX  # as an IPv6 throw route has
            # Somebody else's route may have taken the place of ours, or left it.
            is_in_our_place = short(route.destination) in node.holders or route.destination in node.blocks
            self._ipv6_changed |= family_of(route.destination) == IPV6 and not route.destination.startswith("fe80:")
            return is_in_our_place or _is_an_enis(route.link, macs)
        if deleted and route.link:
            self._suspect(route.link)
            return False
        return deleted

    def _suspect(self, index: int) -> None:
        with suppress(OSError):
            self._suspects.add(socket.if_indextoname(index))


def _is_an_enis(index: int, macs: Collection[str]) -> bool:
    with suppress(OSError, OverflowError, KernelError):  # it has gone, or stands for the defaults of new links
        name = socket.if_indextoname(index)
        if not link_names.prefix_of(name):
            with Netlink() as channel:
                return veth.existing(channel, name).mac in macs
    return False
