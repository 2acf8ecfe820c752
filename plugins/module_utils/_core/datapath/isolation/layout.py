"""Which links and addresses belong to each named pool. The store says so, or the kernel for what that has lost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ...ip_addresses import IPV4, family_of, within
from ...kernel.links import Link
from ...pool.model import Lease, NodeState
from ..model import FROM_POOL, LOOPBACK, MAIN, Claims, KernelState
from . import tables


@dataclass(frozen=True)
class Range:
    """A block of a named pool, or a leased address that is left of one."""

    cidr: str
    pool: int
    way_out: int  # its ENI's table; 0 while that ENI has no link


@dataclass(frozen=True)
class Entrance:
    """The link of a named pool's ENI."""

    link: str
    pool: int
    address: str  # the ENI's own; empty if that is not known


@dataclass(frozen=True)
class Member:
    """An address of a named lease: a guest's behind its link, or the node's own on lo."""

    link: str
    address: str
    pool: int


@dataclass(frozen=True)
class Layout:
    """Each pool goes by its number. All is empty on a node without a named pool."""

    ranges: tuple[Range, ...] = ()
    entrances: tuple[Entrance, ...] = ()
    members: tuple[Member, ...] = ()
    other_enis: tuple[str, ...] = ()  # the links of the default pool's, and of other people's

    @property
    def pools(self) -> list[int]:
        return sorted({each.pool for each in self.ranges} | {each.pool for each in self.entrances})

    def ranges_in(self, family: str) -> list[Range]:
        return [each for each in self.ranges if family_of(each.cidr) == family]


def of(
    node: NodeState, kernel: KernelState, routed: Iterable[tuple[str, str]], links: Mapping[str, Link], claims: Claims
) -> Layout:
    """`routed` has each CIDR that gets rules with its ENI, and `links` the link of each ENI, whoever's it is."""
    ranges = []
    for cidr, eni_id in routed:
        eni = node.enis[eni_id]
        if (pool := tables.of_eni(eni)) != MAIN:
            ranges.append(Range(cidr, pool, claims.tables[eni.place] if eni_id in links else 0))
    unread = list(_unread_ranges(node, kernel))
    if not ranges and not unread and all(tables.of_eni(node.enis[eni_id]) == MAIN for eni_id in links):
        return Layout()
    entrances, other_enis = [], []
    for eni in sorted((node.enis[eni_id] for eni_id in links), key=lambda eni: eni.place):
        if (pool := tables.of_eni(eni)) == MAIN:
            other_enis.append(links[eni.id].name)
        else:
            entrances.append(Entrance(links[eni.id].name, pool, eni.address))
    unknown_links = kernel.links.keys() - {link.name for link in links.values()} - {LOOPBACK}
    unread_pools = {each.pool for each in unread}
    kept = {(rule.iif, rule.table) for rule in kernel.rules if rule.iif in unknown_links and rule.table in unread_pools}
    own = {each.link: each.local for each in kernel.addresses if family_of(each.local) == IPV4}
    entrances += [Entrance(link, pool, own.get(link, "")) for link, pool in sorted(kept)]
    members = sorted(_members(node, kernel), key=str)
    return Layout((*ranges, *unread), tuple(entrances), tuple(members), tuple(other_enis))


def table_of(node: NodeState, kernel: KernelState, address: str) -> int:
    """The table that has the route to a leased address."""
    if node.block_of(address) is None:
        for route in kernel.routes:
            if tables.is_a_named_pools(route.table) and within(address, (route.destination,)):
                return route.table
    link = kernel.links.get(node.holders[address].link) if address in node.holders else None
    return tables.of_address(node, address, link.group if link else 0)


def _unread_ranges(node: NodeState, kernel: KernelState) -> Iterator[Range]:
    """Those that the kernel has, with a lease whose block no read has shown yet."""
    unplaced = [address for address in node.holders if node.block_of(address) is None]
    if not unplaced:
        return
    ways_out = {rule.source: rule.table for rule in kernel.rules if rule.priority == FROM_POOL}
    for route in sorted(kernel.routes, key=str):
        is_a_blocks = tables.is_a_named_pools(route.table) and not route.link
        if is_a_blocks and any(within(address, (route.destination,)) for address in unplaced):
            yield Range(route.destination, route.table, ways_out.get(route.destination, 0))


def _members(node: NodeState, kernel: KernelState) -> Iterator[Member]:
    named: list[Lease] = [lease for lease in node.leases.values() if lease.link and not lease.is_container]
    for lease in named:
        for address in lease.addresses:
            if (pool := table_of(node, kernel, address)) != MAIN:
                yield Member(lease.link, address, pool)
