"""The links, addresses, routes and rules that a pool needs in the kernel, and the fixes that get there."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Union

from ..ip_addresses import FAMILIES, IPV4, IPV6, family_of, first, is_single, single, within
from ..kernel.links import Link, by_mac
from ..kernel.routes import DEFAULTS, Address, Route, Rule
from ..pool import link_names
from ..pool.addresses import gateway
from ..pool.model import Eni, Lease, NodeState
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
    Claims,
    Fix,
    KernelState,
    LinkUp,
    Sysctl,
    gateway_on,
    route_to,
)

_LAST_RESORT = 4096
_Item = Union[Address[str], Route[str], Rule]


def eni_links(node: NodeState, links: Mapping[str, Link]) -> dict[str, Link]:
    """By MAC, since names depend on the system and the order of attachment."""
    link_of = by_mac(links.values())
    found = {}
    for eni in node.enis.values():
        is_ours = eni.role != "foreign" and eni.state != "deleted"
        if is_ours and eni.mac in link_of and eni.subnet in node.subnets and eni.device >= 0:
            found[eni.id] = link_of[eni.mac]
    return found


def claims_of(node: NodeState, settings: Settings, kernel: KernelState) -> Claims:
    return claims.choose(node, eni_links(node, kernel.links), kernel, settings.mark_mask)


def primary_link(node: NodeState, links: Mapping[str, Link]) -> Link | None:
    if node.primary is None:
        return None
    return eni_links(node, links).get(node.primary.id)


def mtu_of(node: NodeState, settings: Settings, links: Mapping[str, Link]) -> int:
    """Unless one is set, the MTU that the system gave the primary ENI."""
    if settings.mtu:
        return settings.mtu
    if "mtu" in node.originals:
        return int(node.originals["mtu"])
    primary = primary_link(node, links)
    return primary.mtu if primary else 0


def routed(node: NodeState) -> Iterator[tuple[str, str]]:
    """Each CIDR that gets rules, with its ENI. No two overlap, since the older rule would catch the traffic of both.

    Of a block that seems gone only the leased addresses are left. The rest may be on another ENI or host by now.
    """
    for block in node.blocks.values():
        if node.is_whole(block):
            yield block.cidr, block.eni
        else:
            for address in node.leased_from(block):
                yield single(address), block.eni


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
            by_family = {family_of(address): address for address in addresses}
            found.append(link_names.lease_from_link(link.name, link.alias, tuple(by_family.values()), now))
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
    mtu = mtu_of(node, settings, kernel.links)
    found = [Fix(item, remove=True) for item in in_the_way]
    found += [Fix(item) for item in host_settings.wanted(node, kernel, links, mtu)]
    found += [Fix(item) for item in missing]
    found += [Fix(item, remove=True) for item in stale if item not in in_the_way]
    return found


def firewall_fixes(node: NodeState, settings: Settings, kernel: KernelState) -> list[Fix]:
    found = []
    for table in _tables(node, settings, kernel, node.enis):
        if table.digests != kernel.firewall.get(table.family, ()):
            found.append(Fix(table, remove=not table.rules))
    return found


def firewall_serves(node: NodeState, settings: Settings, kernel: KernelState, eni_id: str) -> bool:
    """Whether our tables suit the containers of one ENI, even if they are behind another that has just come or gone."""
    tables = _tables(node, settings, kernel, (eni_id,))
    return all(table.is_part_of(kernel.firewall.get(table.family, ())) for table in tables)


def needing(node: NodeState, kernel: KernelState, unmade: Iterable[Fix]) -> set[str]:
    """The ids of the ENIs and the CIDRs of the blocks that cannot carry traffic without these fixes."""
    enis = {link.name: eni_id for eni_id, link in eni_links(node, kernel.links).items()}
    found: set[str] = set()
    for fix in unmade:
        if fix.remove:
            continue
        item = fix.item
        if isinstance(item, Rule):
            found.add(item.source or item.destination)
        elif fix.family == IPV6:  # the IPv4 blocks work without it
            found.update(_ipv6_blocks_needing(node, fix, enis))
        elif isinstance(item, Sysctl):
            for name, eni_id in enis.items():
                if item.path == FORWARDING or f"/{name}/" in item.path:
                    found.add(eni_id)
        elif isinstance(item, (LinkUp, Address, Route)) and item.link in enis:
            found.add(enis[item.link])
    return found


def _ipv6_blocks_needing(node: NodeState, fix: Fix, eni_of_link: Mapping[str, str]) -> list[str]:
    blocks = [block for block in node.blocks.values() if block.family == IPV6]
    if isinstance(fix.item, Sysctl) and fix.item.path == IPV6_FORWARDING:
        return [block.cidr for block in blocks]
    if isinstance(fix.item, Route):
        return [block.cidr for block in blocks if block.eni == eni_of_link.get(fix.item.link)]
    return []


def removals(node: NodeState | None, kernel: KernelState) -> list[Fix]:
    """All that is ours, taken away, also from an ENI of the pool that could not go back to EC2."""
    found = [Fix(item, remove=True) for item in _ours(node, kernel)]
    if node:
        for eni_id, link in eni_links(node, kernel.links).items():
            address = Address(link.name, node.enis[eni_id].address)
            if node.enis[eni_id].role == "pool" and address in kernel.addresses:
                found.append(Fix(address, remove=True))
    for family in kernel.firewall:
        found.append(Fix(firewall.Table((), family=family), remove=True))
    return found


def _tables(node: NodeState, settings: Settings, kernel: KernelState, enis: Container[str]) -> list[firewall.Table]:
    """For these ENIs and the primary, without whose link there are none. That of an unused family is empty."""
    links = eni_links(node, kernel.links)
    if node.primary is None or node.primary.id not in links:
        return []
    indexes = {eni_id: link.index for eni_id, link in links.items() if eni_id in enis or eni_id == node.primary.id}
    mask = claims_of(node, settings, kernel).mask
    tables = []
    for family in FAMILIES:
        if family in node.families:
            tables.append(firewall.table(family, node, settings, indexes, kernel.metadata, mask))
        else:
            tables.append(firewall.Table((), family=family))
    return tables


def _eni_items(node: NodeState, links: Mapping[str, Link], claimed: Claims) -> Iterator[_Item]:
    with_ipv6 = {eni_id for cidr, eni_id in routed(node) if family_of(cidr) == IPV6}
    for eni_id, link in links.items():
        eni = node.enis[eni_id]
        if eni.role == "pool":
            yield Address(link.name, eni.address)
        yield from _way_out(node, eni, link, claimed, IPV4)
        # Replies to the node's own IPv6 address leave by the primary ENI, even if that serves no container.
        if eni_id in with_ipv6 or (eni.role == "primary" and with_ipv6):
            yield from _way_out(node, eni, link, claimed, IPV6)


def _way_out(node: NodeState, eni: Eni, link: Link, claimed: Claims, family: str) -> Iterator[_Item]:
    """An ENI's default route in one family, and the rules that lead its own address and its mark there."""
    table = claimed.table_of(eni, family) or MAIN
    if table != MAIN:
        router = gateway(node.subnets[eni.subnet].cidr) if family == IPV4 else IPV6_ROUTER
        yield Route(table, DEFAULTS[family], link.name, router, USUAL_METRICS[family])
        if family == IPV4:
            yield Rule(table, FROM_POOL, source=single(eni.address))
    if mark := firewall.mark_of(eni, claimed.mask):
        yield Rule(table, BY_MARK, mark=mark, mask=claimed.mask, family=family)


def _block_items(node: NodeState, claimed: Claims) -> Iterator[_Item]:
    """A block's rules are set before any of it is leased, so that starting a container adds none."""
    for cidr, eni_id in routed(node):
        family = family_of(cidr)
        # Without the first, traffic between two containers would leave the node; without the second, a packet to an
        # unused address would bounce back to the VPC.
        yield Rule(MAIN, TO_POOL, destination=cidr, family=family)
        yield Route(MAIN, cidr, link="", metric=_LAST_RESORT)
        table = claimed.table_of(node.enis[eni_id], family)
        if table and table != MAIN:
            yield Rule(table, FROM_POOL, source=cidr, family=family)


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
    gateways = [address for address in kernel.addresses if _is_our_gateway(address, node, kernel)]
    on_links: list[Route[str] | Address[str]] = [*kernel.routes, *gateways, *kernel.labelled]
    on_other_links = [each for each in on_links if not link_names.prefix_of(each.link)]
    return [*sorted(kernel.rules, key=str), *sorted(on_other_links, key=str, reverse=True)]


def _is_our_gateway(address: Address[str], node: NodeState | None, kernel: KernelState) -> bool:
    """Other software uses the same gateway, with peers of its own."""
    if address.local != GATEWAY or not address.peer:
        return False
    if route_to(address.link, address.peer) in kernel.routes:
        return True
    return node is not None and node.block_of(address.peer) is not None


def _stale(node: NodeState, kernel: KernelState, wanted: set[_Item]) -> list[_Item]:
    """A container whose block no read has shown yet keeps its rules, and the routes that they lead to."""
    unplaced = [address for address in node.holders if node.block_of(address) is None]

    def serves_unplaced(rule: Rule) -> bool:
        cidr = rule.source or rule.destination
        return bool(cidr) and any(within(address, (cidr,)) for address in unplaced)

    kept_rules = {rule for rule in kernel.rules if serves_unplaced(rule)}
    kept_tables = {rule.table for rule in kept_rules} - {MAIN}
    kept_routes = {route for route in kernel.routes if route.table in kept_tables}
    kept = {*wanted, *kept_rules, *kept_routes}
    return [item for item in _ours(node, kernel) if item not in kept]
