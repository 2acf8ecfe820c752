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
from ..model import LOOPBACK, PROTOCOL, Address, Fix, KernelState, LinkUp, Mtu, Route, Rule, Sysctl
from . import nftables

_LABEL = f"{LOOPBACK}:vpcnet"
# Containers and ENIs come and go while a pass runs.
_OVERTAKEN = frozenset({errno.ENODEV, errno.ENOENT, errno.ESRCH, errno.EADDRNOTAVAIL, errno.ENETDOWN})


def node_links() -> dict[str, Link]:
    with Netlink() as channel:
        return {link.name: link for link in links.every(channel)}


def peers(found: Mapping[str, Link]) -> frozenset[Address]:
    """The addresses that have a peer, as those on containers' links do."""
    return frozenset(address for address in _addresses(found) if address.peer)


def observe(found: Mapping[str, Link], sysctl_paths: Iterable[str], metadata: tuple[str, int] | None) -> KernelState:
    names = {link.index: link.name for link in found.values()}
    addresses = _addresses(found)
    with Netlink() as channel:
        our_routes = frozenset(
            Route(each.table, each.destination, names.get(each.index, ""), each.gateway, each.metric)
            for each in routes.routes(channel, PROTOCOL)
            if not each.index or each.index in names
        )
        our_rules = frozenset(
            Rule(each.priority or 0, each.table, each.source, each.destination, each.mark)
            for each in routes.rules(channel)
            if each.protocol == PROTOCOL
        )
    values = {}
    for path in sysctl_paths:
        with suppress(VpcnetError):  # its link has just gone
            values[path] = sysctl.read(path).strip()
    labelled = frozenset(address for address, label in addresses.items() if label == _LABEL)
    return KernelState(
        found, frozenset(addresses), labelled, our_routes, our_rules, values, nftables.digests(), metadata
    )


def apply(fixes: Sequence[Fix], kernel: KernelState) -> list[Fix]:
    """Returns those that could not be applied because their link went away. Any other failure is raised at the end."""
    overtaken, failure = [], None
    with Netlink() as channel:
        for fix in fixes:
            try:
                _apply(channel, fix, kernel)
            except KernelError as error:
                if error.errno in _OVERTAKEN:
                    overtaken.append(fix)
                elif error.errno != errno.EEXIST:
                    failure = failure or error
    if failure:
        raise failure
    return overtaken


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
        # The kernel cannot replace a rule: it would add a second one.
        routes.add(channel, _entry(item, kernel), str(fix), replace=not isinstance(item, Rule))


def _entry(item: Address | Route | Rule, kernel: KernelState) -> routes.Address | routes.Route | routes.Rule:
    if isinstance(item, Rule):
        mask = firewall.MASK if item.mark else 0
        return routes.Rule(item.table, item.priority, item.source, item.destination, item.mark, mask, PROTOCOL)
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
