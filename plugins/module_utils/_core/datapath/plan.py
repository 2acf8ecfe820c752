"""The links, addresses, routes and rules that a pool needs in the kernel, and the fixes that get there."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Union

from ..ip_addresses import FAMILIES, IPV4, IPV6, family_of, first, is_single, single, within
from ..kernel.links import Link
from ..kernel.routes import DEFAULTS
from ..pool import link_names
from ..pool.addresses import gateway
from ..pool.model import Lease, NodeState
from ..pool.settings import Settings
from . import claims, firewall, host_settings
from .model import (
    BY_MARK,
    FORWARDING,
    FROM_POOL,
    GATEWAY,
    IPV6_FORWARDING,
    IPV6_ROUTER,
    LOOPBACK,
    MAIN,
    TO_POOL,
    USUAL_METRICS,
    Address,
    Claims,
    Fix,
    KernelState,
    LinkUp,
    Route,
    Rule,
    Sysctl,
    gateway_on,
    route_to,
)

_LAST_RESORT = 4096


def eni_links(node: NodeState, links: Mapping[str, Link]) -> dict[str, Link]:
    """By MAC, since names depend on the system and the order of attachment. A VLAN repeats its parent's MAC."""
    by_mac = {link.mac: link for link in sorted(links.values(), key=lambda link: -link.index)}
    ours = (eni for eni in node.enis.values() if eni.role != "foreign" and eni.state != "deleted")
    return {
        eni.id: by_mac[eni.mac] for eni in ours if eni.mac in by_mac and eni.subnet in node.subnets and eni.device >= 0
    }


def claims_of(node: NodeState, settings: Settings, kernel: KernelState) -> Claims:
    return claims.choose(node, eni_links(node, kernel.links), kernel, settings.mark_mask)


def primary_link(node: NodeState, links: Mapping[str, Link]) -> Link | None:
    return eni_links(node, links).get(node.primary.id) if node.primary else None


def mtu_of(node: NodeState, settings: Settings, links: Mapping[str, Link]) -> int:
    """Unless one is set, the MTU that the system gave the primary ENI."""
    primary = primary_link(node, links)
    return settings.mtu or int(node.originals.get("mtu", primary.mtu if primary else 0))


def routed(node: NodeState) -> Iterator[tuple[str, str]]:
    """Each CIDR that gets rules, with its ENI. No two overlap, since the older rule would catch the traffic of both.

    Of a block that seems gone only the leased addresses are left. The rest may be on another ENI or host by now.
    """
    for block in node.blocks.values():
        if node.is_whole(block):
            yield block.cidr, block.eni
        else:
            yield from ((single(address), block.eni) for address in node.leased_from(block))


def leads(kernel: KernelState) -> dict[str, list[str]]:
    """By link, the addresses that we have routed there.

    IPv4's gateway names its peer, which outlasts the loss of a route. IPv6 has only its route to show.
    """
    found: dict[str, list[str]] = {}
    for address in sorted(kernel.addresses, key=str):
        if address.local == GATEWAY and address.peer:
            found.setdefault(address.link, []).append(address.peer)
    for route in sorted(kernel.routes, key=str):
        if route.link and family_of(route.destination) == IPV6 and is_single(route.destination):
            found.setdefault(route.link, []).append(first(route.destination))
    return found


def running(kernel: KernelState, now: float) -> list[Lease]:
    """The containers' leases as the kernel alone shows them."""
    found = []
    for name, addresses in leads(kernel).items():
        link = kernel.links.get(name)
        if link and link.alias and link_names.is_ours(link.name, link.alias):
            one_of_each = tuple({family_of(address): address for address in addresses}.values())
            found.append(link_names.lease_from_link(link.name, link.alias, one_of_each, now))
    return found


def fixes(node: NodeState, settings: Settings, kernel: KernelState) -> list[Fix]:
    """The fixes, in the order to apply them. There are none until EC2 has been read."""
    return [*routing_fixes(node, settings, kernel), *firewall_fixes(node, settings, kernel)]


def routing_fixes(node: NodeState, settings: Settings, kernel: KernelState) -> list[Fix]:
    """What is new comes before what is stale goes, so that a move to another table loses no packet."""
    links = eni_links(node, kernel.links)
    if node.primary is None or node.primary.id not in links:
        return []
    claimed = claims_of(node, settings, kernel)
    wanted = [*_eni_items(node, links, claimed), *_block_items(node, claimed), *_lease_items(node, kernel)]
    present = {*kernel.addresses, *kernel.routes, *kernel.rules}
    missing = [item for item in dict.fromkeys(wanted) if item not in present]
    stale = _stale(node, kernel, set(wanted))
    # No route is ever replaced, since the one in its place may be somebody else's.
    places = {item.place for item in missing if isinstance(item, Route)}
    in_the_way = [item for item in stale if isinstance(item, Route) and item.place in places]
    return [
        *(Fix(item, remove=True) for item in in_the_way),
        *map(Fix, host_settings.wanted(node, kernel, links, mtu_of(node, settings, kernel.links))),
        *map(Fix, missing),
        *(Fix(item, remove=True) for item in stale if item not in in_the_way),
    ]


def firewall_fixes(node: NodeState, settings: Settings, kernel: KernelState) -> list[Fix]:
    tables = _tables(node, settings, kernel, node.enis)
    differing = (table for table in tables if table.digests != kernel.firewall.get(table.family, ()))
    return [Fix(table, remove=not table.rules) for table in differing]


def firewall_serves(node: NodeState, settings: Settings, kernel: KernelState, eni_id: str) -> bool:
    """Whether our tables suit the containers of one ENI, even if they are behind another that has just come or gone."""
    tables = _tables(node, settings, kernel, (eni_id,))
    return all(table.is_part_of(kernel.firewall.get(table.family, ())) for table in tables)


def needing(node: NodeState, kernel: KernelState, unmade: Iterable[Fix]) -> set[str]:
    """The ids of the ENIs and the CIDRs of the blocks that cannot carry traffic without these fixes."""
    enis = {link.name: eni_id for eni_id, link in eni_links(node, kernel.links).items()}
    found: set[str] = set()
    for fix in (each for each in unmade if not each.remove):
        item = fix.item
        if fix.family == IPV6 and not isinstance(item, Rule):  # the IPv4 blocks work without it
            is_general = isinstance(item, Sysctl) and item.path == IPV6_FORWARDING
            eni_id = enis.get(item.link) if isinstance(item, Route) else None
            of_ipv6 = (block for block in node.blocks.values() if block.family == IPV6)
            found.update(block.cidr for block in of_ipv6 if is_general or block.eni == eni_id)
        elif isinstance(item, Sysctl):
            found.update(eni_id for name, eni_id in enis.items() if item.path == FORWARDING or f"/{name}/" in item.path)
        elif isinstance(item, (LinkUp, Address, Route)) and item.link in enis:
            found.add(enis[item.link])
        elif isinstance(item, Rule):
            found.add(item.source or item.destination)
    return found


def removals(node: NodeState | None, kernel: KernelState) -> list[Fix]:
    """All that is ours, taken away, also from an ENI of the pool that could not go back to EC2."""
    found = [Fix(item, remove=True) for item in _ours(node, kernel)]
    if node:
        for eni_id, link in eni_links(node, kernel.links).items():
            address = Address(link.name, node.enis[eni_id].address)
            if node.enis[eni_id].role == "pool" and address in kernel.addresses:
                found.append(Fix(address, remove=True))
    return [*found, *(Fix(firewall.Table((), family=family), remove=True) for family in kernel.firewall)]


_Item = Union[Address, Route, Rule]


def _tables(node: NodeState, settings: Settings, kernel: KernelState, enis: Container[str]) -> list[firewall.Table]:
    """For these ENIs and the primary, without whose link there are none. That of an unused family is empty."""
    links = eni_links(node, kernel.links)
    if node.primary is None or node.primary.id not in links:
        return []
    indexes = {eni_id: link.index for eni_id, link in links.items() if eni_id in enis or eni_id == node.primary.id}
    mask = claims_of(node, settings, kernel).mask
    return [
        firewall.table(family, node, settings, indexes, kernel.metadata, mask)
        if family in node.families
        else firewall.Table((), family=family)
        for family in FAMILIES
    ]


def _eni_items(node: NodeState, links: Mapping[str, Link], claimed: Claims) -> Iterator[_Item]:
    with_ipv6 = {eni_id for cidr, eni_id in routed(node) if family_of(cidr) == IPV6}
    for eni_id, link in links.items():
        eni = node.enis[eni_id]
        if eni.role == "pool":
            yield Address(link.name, eni.address)
        # Replies to the node's own IPv6 address leave by the primary ENI, even if that serves no container.
        has_ipv6 = eni_id in with_ipv6 or (eni.role == "primary" and with_ipv6)
        for family in FAMILIES if has_ipv6 else (IPV4,):
            table = claimed.table_of(eni, family) or MAIN
            if table != MAIN:
                router = gateway(node.subnets[eni.subnet].cidr) if family == IPV4 else IPV6_ROUTER
                yield Route(table, DEFAULTS[family], link.name, router, USUAL_METRICS[family])
            if table != MAIN and family == IPV4:
                yield Rule(FROM_POOL, table, source=single(eni.address))
            if mark := firewall.mark_of(eni, claimed.mask):
                yield Rule(BY_MARK, table, mark=mark, mask=claimed.mask, family=family)


def _block_items(node: NodeState, claimed: Claims) -> Iterator[_Item]:
    """A block's rules are set before any of it is leased, so that starting a container adds none."""
    for cidr, eni_id in routed(node):
        family = family_of(cidr)
        # Without the first, traffic between two containers would leave the node; without the second, a packet to an
        # unused address would bounce back to the VPC.
        yield Rule(TO_POOL, MAIN, destination=cidr, family=family)
        yield Route(MAIN, cidr, metric=_LAST_RESORT)
        if (table := claimed.table_of(node.enis[eni_id], family)) and table != MAIN:
            yield Rule(FROM_POOL, table, source=cidr, family=family)


def _lease_items(node: NodeState, kernel: KernelState) -> Iterator[_Item]:
    for lease in node.leases.values():
        link = kernel.links.get(lease.link)
        if link is None or (lease.is_container and not link.alias):
            continue
        for address in lease.addresses:
            if link.name == LOOPBACK:
                yield Address(LOOPBACK, address)
                continue
            yield gateway_on(link.name, address)
            if link.up or lease.is_container:
                yield route_to(link.name, address)


def _ours(node: NodeState | None, kernel: KernelState) -> list[_Item]:
    """Our rules, routes and addresses, except those on containers' links, which go when the link does."""
    # Other software uses the same gateway, with peers of its own.
    gateways = [
        each
        for each in kernel.addresses
        if each.local == GATEWAY and each.peer and not link_names.prefix_of(each.link)
        if route_to(each.link, each.peer) in kernel.routes or (node and node.block_of(each.peer))
    ]
    on_links: list[Route | Address] = [*kernel.routes, *gateways, *kernel.labelled]
    return [
        *sorted(kernel.rules, key=str),
        *sorted((each for each in on_links if not link_names.prefix_of(each.link)), key=str, reverse=True),
    ]


def _stale(node: NodeState, kernel: KernelState, wanted: set[_Item]) -> list[_Item]:
    """A container whose block no read has shown yet keeps its rules, and the routes that they lead to."""
    unplaced = [address for address in node.holders if node.block_of(address) is None]

    def serves_unplaced(rule: Rule) -> bool:
        cidr = rule.source or rule.destination
        return bool(cidr) and any(within(address, (cidr,)) for address in unplaced)

    tables = {rule.table for rule in kernel.rules if serves_unplaced(rule)} - {MAIN}
    return [
        item
        for item in _ours(node, kernel)
        if item not in wanted
        and not (isinstance(item, Rule) and serves_unplaced(item))
        and not (isinstance(item, Route) and item.table in tables)
    ]
