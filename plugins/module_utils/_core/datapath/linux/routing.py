"""Observe the node's addresses, routes and rules, and apply fixes to them."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from ...errors import KernelError, VpcnetError
from ...kernel import links, routes, sysctl
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from .. import firewall
from ..model import LOOPBACK, PROTOCOL, Address, Fix, KernelState, LinkUp, Mtu, Others, Route, Rule, Sysctl
from . import claims_file, nftables

_LABEL = f"{LOOPBACK}:vpcnet"
# Containers and ENIs come and go while a pass runs.
_OVERTAKEN = frozenset({errno.ENODEV, errno.ENOENT, errno.ESRCH, errno.EADDRNOTAVAIL, errno.ENETDOWN})


def node_links() -> dict[str, Link]:
    with Netlink() as channel:
        return {link.name: link for link in links.every(channel)}


def peers(found: Mapping[str, Link]) -> frozenset[Address]:
    """The addresses that have a peer, as those on containers' links do."""
    return frozenset(address for address in _addresses(found) if address.peer)


def drop_dhcp_lease(link: Link, address: str) -> bool:
    """Take the address off if it has its subnet's length. The kernel then drops the link's routes too."""
    with Netlink() as channel:
        found = [each for each in routes.addresses(channel) if (each.index, each.local) == (link.index, address)]
        leases = [each for each in found if each.length < 32]
        for each in leases:
            routes.delete(channel, each, f"take {address}/{each.length} off {link.name}")
    return bool(leases)


def observe(found: Mapping[str, Link], sysctl_paths: Iterable[str]) -> KernelState:
    """All but the firewall, which takes a program to read."""
    addresses = _addresses(found)
    with Netlink() as channel:
        our_routes = _our_routes(channel, found)
        rules, tables = routes.rules(channel), routes.tables_of_others(channel, PROTOCOL)
    our_rules = frozenset(
        Rule(each.priority or 0, each.table, each.source, each.destination, each.mark, each.mask)
        for each in rules
        if each.protocol == PROTOCOL
    )
    others = Others(tables, claims_file.named_tables(), tuple(each for each in rules if each.protocol != PROTOCOL))
    values = {}
    for path in sysctl_paths:
        with suppress(VpcnetError):  # its link has just gone
            values[path] = sysctl.read(path).strip()
    labelled = frozenset(address for address, label in addresses.items() if label == _LABEL)
    claims = claims_file.load()
    return KernelState(
        found, frozenset(addresses), labelled, our_routes, our_rules, values, claims=claims, others=others
    )


def apply(fixes: Sequence[Fix], kernel: KernelState) -> tuple[list[Fix], list[Fix], dict[Fix, str]]:
    """Try every fix. Returns those that were made, those whose link went away, and those that failed, with why.

    One that somebody else has just made is in none of the three.
    """
    done, overtaken, failed = [], [], {}
    occupied: list[Route] = []
    with Netlink() as channel:
        for fix in fixes:
            try:
                _apply(channel, fix, kernel)
                done.append(fix)
            except KernelError as error:
                if error.errno == errno.EEXIST:
                    occupied += [fix.item] if isinstance(fix.item, Route) else []
                elif error.errno not in _OVERTAKEN:
                    failed[fix] = str(error)
                elif not fix.remove:
                    overtaken.append(fix)
        ours = {route.place for route in _our_routes(channel, node_links())} if occupied else set()
    for route in occupied:
        if route.place not in ours:
            failed[Fix(route)] = f"cannot set {route}, since somebody else's route is in its place: delete that one"
    return done, overtaken, failed


def _our_routes(channel: Netlink, found: Mapping[str, Link]) -> frozenset[Route]:
    names = {link.index: link.name for link in found.values()}
    return frozenset(
        Route(each.table, each.destination, names.get(each.index, ""), each.gateway, each.metric)
        for each in routes.routes(channel, PROTOCOL)
        if not each.index or each.index in names
    )


def _apply(channel: Netlink, fix: Fix, kernel: KernelState) -> None:
    item = fix.item
    if isinstance(item, firewall.Table):
        nftables.install(item)
    elif isinstance(item, Sysctl):
        sysctl.write(item.path, item.value)
    elif isinstance(item, LinkUp):
        links.change(channel, kernel.links[item.link], up=True)
    elif isinstance(item, Mtu):
        links.change(channel, kernel.links[item.link], mtu=item.mtu)
    elif fix.remove:
        routes.delete(channel, _entry(item, kernel), str(fix))
    else:
        routes.add(channel, _entry(item, kernel), str(fix), replace=isinstance(item, Address))


def _entry(item: Address | Route | Rule, kernel: KernelState) -> routes.Address | routes.Route | routes.Rule:
    if isinstance(item, Rule):
        return routes.Rule(item.table, item.priority, item.source, item.destination, item.mark, item.mask, PROTOCOL)
    index = kernel.links[item.link].index if item.link else 0
    if isinstance(item, Route):
        return routes.Route(item.table, item.destination, PROTOCOL, index, item.gateway, item.metric)
    return routes.Address(index, item.local, item.peer, _LABEL if item.link == LOOPBACK and not item.peer else "")


def _addresses(found: Mapping[str, Link]) -> dict[Address, str]:
    """Each address with its label."""
    names = {link.index: link.name for link in found.values()}
    with Netlink() as channel:
        listed = routes.addresses(channel)
    return {Address(names[each.index], each.local, each.peer): each.label for each in listed if each.index in names}
