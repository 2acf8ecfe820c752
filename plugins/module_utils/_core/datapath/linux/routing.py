"""Observe the node's addresses, routes and rules, and apply fixes to them."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ...errors import KernelError, VpcnetError
from ...ip_addresses import FAMILIES, IPV4, IPV6, family_of, within
from ...kernel import links, routes, sysctl
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...kernel.routes import Address, Route, Rule
from .. import firewall
from ..model import (
    GATEWAY,
    GATEWAYS,
    IPV6_MARK,
    LOOPBACK,
    MAIN,
    PROTOCOL,
    Fix,
    KernelState,
    LinkDown,
    LinkUp,
    Mtu,
    Others,
    Sysctl,
)
from . import claims_file, nftables, veth

_OF_EVERY_LINK = ("fe80::/10",)
_LABEL = f"{LOOPBACK}:vpcnet"
# Containers and ENIs come and go while a pass runs.
_OVERTAKEN = frozenset({errno.ENODEV, errno.ENOENT, errno.ESRCH, errno.EADDRNOTAVAIL, errno.ENETDOWN})


def node_links() -> dict[str, Link]:
    with Netlink() as channel:
        return {link.name: link for link in links.every(channel)}


def with_gateway(found: Mapping[str, Link]) -> set[str]:
    """The links on which the node is a gateway, as it is on a container's."""
    names = set()
    for address, has_our_mark in _addresses(found).items():
        if has_our_mark or (address.local == GATEWAY and address.peer):
            names.add(address.link)
    return names


def links_to_owners(found: Mapping[str, Link]) -> KernelState:
    """Just enough to tell which addresses we have routed to which link."""
    with Netlink() as channel:
        return KernelState(found, frozenset(_addresses(found, (IPV4,))), routes=_our_routes(channel, found, (IPV6,)))


def drop_dhcp_lease(link: Link, address: str) -> bool:
    """Take the address off if it has its subnet's length. The kernel then drops the link's routes too."""
    with Netlink() as channel:
        found = [each for each in routes.addresses(channel) if (each.link, each.local) == (link.index, address)]
        leases = [each for each in found if each.length < 32]
        for each in leases:
            routes.delete(channel, each, f"take {address}/{each.length} off {link.name}")
    return bool(leases)


def observe(found: Mapping[str, Link], sysctl_paths: Iterable[str], enis: Iterable[Link] = ()) -> KernelState:
    """All but the firewall, which takes a program to read."""
    addresses = _addresses(found)
    rules: list[Rule] = []
    tables, by_enis = {}, {}
    eni_indexes = {link.index for link in enis}
    with Netlink() as channel:
        our_routes = _our_routes(channel, found)
        throws = frozenset((route.table, route.destination) for route in routes.throws(channel, IPV6))
        for family in FAMILIES:
            rules += routes.rules(channel, family)
            for table, has_default in routes.tables_of_others(channel, PROTOCOL, family).items():
                tables[family, table] = has_default
            destinations = {route.destination for route in routes.routes_by(channel, eni_indexes, family)}
            by_enis[family] = tuple(sorted(cidr for cidr in destinations if not within(cidr, _OF_EVERY_LINK)))
        in_main = _ipv6_in_main(channel) if suppresses_ipv6_routes(rules) else ()
    our_rules = frozenset(replace(rule, protocol=0, takes_all=False) for rule in rules if rule.protocol == PROTOCOL)
    other_rules = tuple(rule for rule in rules if rule.protocol != PROTOCOL)
    others = Others(tables, claims_file.named_tables(), other_rules, by_enis, throws, in_main)
    values = {}
    for path in sysctl_paths:
        with suppress(VpcnetError):  # its link has just gone
            values[path] = sysctl.read(path).strip()
    labelled = frozenset(address for address, is_marked in addresses.items() if is_marked)
    claims = claims_file.load()
    return KernelState(
        found, frozenset(addresses), labelled, our_routes, our_rules, values, claims=claims, others=others
    )


def suppresses_ipv6_routes(rules: Iterable[Rule]) -> bool:
    return any(rule.family == IPV6 and rule.suppress is not None and rule.protocol != PROTOCOL for rule in rules)


def apply(fixes: Sequence[Fix], kernel: KernelState) -> tuple[list[Fix], list[Fix], dict[Fix, str]]:
    """Try every fix. Returns those that were made, those whose link went away, and those that failed, with why.

    One that somebody else has just made is in none of the three.
    """
    done, overtaken, failed = [], [], {}
    occupied: list[Route[str]] = []
    with Netlink() as channel:
        for fix in fixes:
            try:
                _apply(channel, fix, kernel)
                done.append(fix)
            except KernelError as error:
                if error.errno == errno.EEXIST:
                    if isinstance(fix.item, Route):
                        occupied.append(fix.item)
                elif error.errno not in _OVERTAKEN:
                    failed[fix] = str(error)
                elif not fix.remove:
                    overtaken.append(fix)
        ours = {route.place for route in _our_routes(channel, node_links())} if occupied else set()
    for route in occupied:
        if route.place not in ours:
            failed[Fix(route)] = f"cannot set {route}, since somebody else's route is in its place: delete that one"
    return done, overtaken, failed


def _ipv6_in_main(channel: Netlink) -> tuple[str, ...]:
    listed = routes.routes(channel, family=IPV6)
    found = {route.destination for route in listed if route.table == MAIN and route.protocol != PROTOCOL}
    return tuple(sorted(cidr for cidr in found if cidr != routes.DEFAULTS[IPV6] and not within(cidr, _OF_EVERY_LINK)))


def _our_routes(
    channel: Netlink, found: Mapping[str, Link], families: Iterable[str] = FAMILIES
) -> frozenset[Route[str]]:
    names = {link.index: link.name for link in found.values()}
    names[0] = ""  # an unreachable route has no link
    ours = set()
    for family in families:
        for route in routes.routes(channel, PROTOCOL, family):
            if route.link in names:
                ours.add(Route(route.table, route.destination, names[route.link], route.gateway, route.metric))
    return frozenset(ours)


def _apply(channel: Netlink, fix: Fix, kernel: KernelState) -> None:
    item = fix.item
    if isinstance(item, firewall.Table):
        nftables.install(item)
    elif isinstance(item, Sysctl):
        sysctl.write(item.path, item.value)
        if item.path.endswith("/accept_ra") and item.value == "0":
            _drop_advertised_routes(channel, kernel.links[item.path.split("/")[-2]])
    elif isinstance(item, (LinkUp, LinkDown)):
        links.change(channel, kernel.links[item.link], up=isinstance(item, LinkUp))
    elif isinstance(item, Mtu):
        links.change(channel, kernel.links[item.link], mtu=item.mtu)
    elif fix.remove:
        routes.delete(channel, _entry(item, kernel), str(fix))
    else:
        routes.add(channel, _entry(item, kernel), str(fix), replace=isinstance(item, Address))


def _drop_advertised_routes(channel: Netlink, link: Link) -> None:
    """The kernel would keep those that a router has given until they expire."""
    if not link.up:
        return
    for route in routes.routes(channel, family=IPV6):
        if route.table != MAIN or route.link != link.index:
            continue
        is_from_router = route.protocol == routes.protocol_named("ra")
        is_on_link = route.protocol == routes.protocol_named("kernel") and not within(route.destination, _OF_EVERY_LINK)
        if is_from_router or is_on_link:
            routes.delete(channel, route, f"take the route to {route.destination} off {link.name}")


def _entry(item: Address[str] | Route[str] | Rule, kernel: KernelState) -> routes.Entry:
    """As the kernel takes it: with its link's index, and with what marks it as ours."""
    if isinstance(item, Rule):
        return replace(item, protocol=PROTOCOL)
    index = kernel.links[item.link].index if item.link else 0
    if isinstance(item, Route):
        return Route(item.table, item.destination, index, item.gateway, item.metric, PROTOCOL)
    if item.local == GATEWAYS[IPV6]:
        return veth.ipv6_gateway(index)
    if family_of(item.local) == IPV6:
        return Address(index, item.local, metric=IPV6_MARK)
    if item.link == LOOPBACK and not item.peer:
        return Address(index, item.local, label=_LABEL)
    return Address(index, item.local, item.peer)


def _addresses(found: Mapping[str, Link], families: Iterable[str] = FAMILIES) -> dict[Address[str], bool]:
    """Each address, and whether it has our mark."""
    names = {link.index: link.name for link in found.values()}
    has_our_mark = {}
    with Netlink() as channel:
        for family in families:
            for listed in routes.addresses(channel, family):
                if listed.link in names:
                    address = Address(names[listed.link], listed.local, listed.peer)
                    has_our_mark[address] = listed.label == _LABEL or listed.metric == IPV6_MARK
    return has_our_mark
