"""The links, addresses, routes and rules that a pool needs in the kernel, and the fixes that get there."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Union

from ..kernel.links import Link
from ..pool import link_names
from ..pool.addresses import gateway, single, within
from ..pool.model import Lease, Owner, Pool
from ..pool.settings import Settings
from . import claims, firewall
from .model import (
    BY_MARK,
    DEFAULT,
    FORWARDING,
    FROM_POOL,
    GATEWAY,
    LOOPBACK,
    MAIN,
    TO_POOL,
    Address,
    Claims,
    Fix,
    KernelState,
    LinkUp,
    Mtu,
    Route,
    Rule,
    Sysctl,
)

_LAST_RESORT = 4096
_LOOSE = "2"


def eni_links(pool: Pool, links: Mapping[str, Link]) -> dict[str, Link]:
    """By MAC, since names depend on the system and the order of attachment. A VLAN repeats its parent's MAC."""
    by_mac = {link.mac: link for link in sorted(links.values(), key=lambda link: -link.index)}
    ours = (eni for eni in pool.enis.values() if eni.role != "foreign" and eni.state != "deleted")
    return {
        eni.id: by_mac[eni.mac] for eni in ours if eni.mac in by_mac and eni.subnet in pool.subnets and eni.device >= 0
    }


def claims_of(pool: Pool, settings: Settings, kernel: KernelState) -> Claims:
    return claims.choose(pool, eni_links(pool, kernel.links), kernel, settings.mark_mask)


def mtu_of(pool: Pool, settings: Settings, links: Mapping[str, Link]) -> int:
    """Unless one is set, the MTU that the system gave the primary ENI."""
    primary = eni_links(pool, links).get(pool.primary.id) if pool.primary else None
    return settings.mtu or int(pool.originals.get("mtu", primary.mtu if primary else 0))


def sysctl_paths(pool: Pool, links: Mapping[str, Link]) -> list[str]:
    """Those that fixes() looks at."""
    names = ["all", *(link.name for link in eni_links(pool, links).values())]
    return [FORWARDING, *(f"net/ipv4/conf/{name}/{key}" for name in names for key in ("rp_filter", "forwarding"))]


def routed(pool: Pool) -> Iterator[tuple[str, str]]:
    """Each CIDR that gets rules, with its ENI. No two overlap, since the older rule would catch the traffic of both.

    Of a block that seems gone only the leased addresses are left. The rest may be on another ENI or host by now.
    """
    for block in pool.blocks.values():
        if pool.is_whole(block):
            yield block.cidr, block.eni
        else:
            yield from ((single(address), block.eni) for address in pool.leased_from(block))


def running(kernel: KernelState, now: float) -> list[Lease]:
    """The containers' leases as the kernel alone shows them."""
    found = []
    for address in kernel.addresses:
        link = kernel.links.get(address.link)
        if (
            link
            and link.alias
            and link_names.is_ours(link.name, link.alias)
            and address.local == GATEWAY
            and address.peer
        ):
            network, name, ifname = [*link.alias.split("/", 2), "", ""][:3]
            found.append(Lease("container", Owner(name, network, ifname), (address.peer,), now, link.name))
    return found


def fixes(pool: Pool, settings: Settings, kernel: KernelState) -> list[Fix]:
    """The fixes, in the order to apply them. There are none until EC2 has been read."""
    return [*routing_fixes(pool, settings, kernel), *firewall_fixes(pool, settings, kernel)]


def routing_fixes(pool: Pool, settings: Settings, kernel: KernelState) -> list[Fix]:
    """What is new comes before what is stale goes, so that a move to another table loses no packet."""
    links = eni_links(pool, kernel.links)
    if pool.primary is None or pool.primary.id not in links:
        return []
    claimed = claims_of(pool, settings, kernel)
    wanted = [*_eni_items(pool, links, claimed), *_block_items(pool, claimed), *_lease_items(pool, kernel)]
    present = {*kernel.addresses, *kernel.routes, *kernel.rules}
    missing = [item for item in dict.fromkeys(wanted) if item not in present]
    stale = _stale(pool, kernel, set(wanted))
    # No route is ever replaced, since the one in its place may be somebody else's.
    places = {item.place for item in missing if isinstance(item, Route)}
    in_the_way = [item for item in stale if isinstance(item, Route) and item.place in places]
    return [
        *(Fix(item, remove=True) for item in in_the_way),
        *map(Fix, _link_settings(pool, settings, kernel, links)),
        *map(Fix, missing),
        *(Fix(item, remove=True) for item in stale if item not in in_the_way),
    ]


def firewall_fixes(pool: Pool, settings: Settings, kernel: KernelState) -> list[Fix]:
    table = _table(pool, settings, kernel, pool.enis)
    return [] if table is None or table.digests == kernel.firewall else [Fix(table)]


def firewall_serves(pool: Pool, settings: Settings, kernel: KernelState, eni_id: str) -> bool:
    """Whether our table suits the containers of one ENI, even if it is behind another that has just come or gone."""
    table = _table(pool, settings, kernel, (eni_id,))
    return table is None or table.is_part_of(kernel.firewall or ())


def needing(pool: Pool, kernel: KernelState, unmade: Iterable[Fix]) -> set[str]:
    """The ids of the ENIs and the CIDRs of the blocks that cannot carry traffic without these fixes."""
    enis = {link.name: eni_id for eni_id, link in eni_links(pool, kernel.links).items()}
    found: set[str] = set()
    for item in (fix.item for fix in unmade if not fix.remove):
        if isinstance(item, Sysctl):
            found.update(eni_id for name, eni_id in enis.items() if item.path == FORWARDING or f"/{name}/" in item.path)
        elif isinstance(item, (LinkUp, Address, Route)) and item.link in enis:
            found.add(enis[item.link])
        elif isinstance(item, Rule):
            found.add(item.source or item.destination)
    return found


def removals(pool: Pool | None, kernel: KernelState) -> list[Fix]:
    """All that is ours, taken away, also from an ENI of the pool that could not go back to EC2."""
    found = [Fix(item, remove=True) for item in _ours(pool, kernel)]
    if pool:
        for eni_id, link in eni_links(pool, kernel.links).items():
            address = Address(link.name, pool.enis[eni_id].address)
            if pool.enis[eni_id].role == "pool" and address in kernel.addresses:
                found.append(Fix(address, remove=True))
    return found if kernel.firewall is None else [*found, Fix(firewall.Table(()), remove=True)]


def restorations(pool: Pool, kernel: KernelState) -> Iterator[tuple[Sysctl | Mtu, bool]]:
    """What puts each of the host's settings back, and whether the setting still has the value that we gave it."""
    for path, value in pool.originals.items():
        if (found := kernel.sysctls.get(path, value)) != value:
            yield Sysctl(path, value, found), found == (_LOOSE if path.endswith("/rp_filter") else "1")
    primary = eni_links(pool, kernel.links).get(pool.primary.id) if pool.primary else None
    if primary and int(pool.originals.get("mtu", primary.mtu)) != primary.mtu:
        yield Mtu(primary.name, int(pool.originals["mtu"]), primary.mtu), primary.mtu == pool.mtu


def originals(pool: Pool, planned: Iterable[Fix], kernel: KernelState) -> Mapping[str, str]:
    """The pool's record of the host's settings, with those that `planned` is the first to change."""
    primary = eni_links(pool, kernel.links).get(pool.primary.id) if pool.primary else None
    found = {}
    for item in (fix.item for fix in planned):
        if isinstance(item, Sysctl):
            found[item.path] = item.found
        elif isinstance(item, Mtu) and primary and item.link == primary.name:
            found["mtu"] = str(item.found)
    return {**found, **pool.originals}


_Item = Union[Address, Route, Rule]


def _table(pool: Pool, settings: Settings, kernel: KernelState, enis: Container[str]) -> firewall.Table | None:
    """For these ENIs and the primary, without whose link there is none."""
    links = eni_links(pool, kernel.links)
    if pool.primary is None or pool.primary.id not in links:
        return None
    indexes = {eni_id: link.index for eni_id, link in links.items() if eni_id in enis or eni_id == pool.primary.id}
    return firewall.table(pool, settings, indexes, kernel.metadata, claims_of(pool, settings, kernel).mask)


def _link_settings(
    pool: Pool, settings: Settings, kernel: KernelState, links: Mapping[str, Link]
) -> Iterator[LinkUp | Mtu | Sysctl]:
    sysctls, mtu = kernel.sysctls, mtu_of(pool, settings, kernel.links)
    if sysctls.get(FORWARDING) == "0":
        yield Sysctl(FORWARDING, "1", "0")
    for link in links.values():
        if link.mtu != mtu:
            yield Mtu(link.name, mtu, link.mtu)
        if not link.up:
            yield LinkUp(link.name)
        forwarding, rp_filter = (f"net/ipv4/conf/{link.name}/{key}" for key in ("forwarding", "rp_filter"))
        if sysctls.get(FORWARDING) != "0" and sysctls.get(forwarding) == "0":
            yield Sysctl(forwarding, "1", "0")
        # Translated traffic arrives on another ENI than its container's, which the strict check would drop.
        if max(sysctls.get(rp_filter, "2"), sysctls.get("net/ipv4/conf/all/rp_filter", "0")) == "1":
            yield Sysctl(rp_filter, _LOOSE, sysctls[rp_filter])
    for lease in pool.leases.values():
        veth = kernel.links.get(lease.link)
        if lease.is_container and veth and veth.alias and not veth.up:
            yield LinkUp(veth.name)


def _eni_items(pool: Pool, links: Mapping[str, Link], claimed: Claims) -> Iterator[_Item]:
    for eni_id, link in links.items():
        eni = pool.enis[eni_id]
        table = claimed.table_of(eni) or MAIN
        if eni.role == "pool":
            yield Address(link.name, eni.address)
            yield Route(table, DEFAULT, link.name, gateway(pool.subnets[eni.subnet].cidr))
            yield Rule(FROM_POOL, table, source=single(eni.address))
        if mark := firewall.mark_of(eni, claimed.mask):
            yield Rule(BY_MARK, table, mark=mark, mask=claimed.mask)


def _block_items(pool: Pool, claimed: Claims) -> Iterator[_Item]:
    """A block's rules are set before any of it is leased, so that starting a container adds none."""
    for cidr, eni_id in routed(pool):
        eni = pool.enis[eni_id]
        # Without the first, traffic between two containers would leave the node; without the second, a packet to an
        # unused address would bounce back to the VPC.
        yield Rule(TO_POOL, MAIN, destination=cidr)
        yield Route(MAIN, cidr, metric=_LAST_RESORT)
        if eni.role == "pool" and (table := claimed.table_of(eni)):
            yield Rule(FROM_POOL, table, source=cidr)


def _lease_items(pool: Pool, kernel: KernelState) -> Iterator[_Item]:
    for lease in pool.leases.values():
        link = kernel.links.get(lease.link)
        if link is None or (lease.is_container and not link.alias):
            continue
        for address in lease.addresses:
            if link.name == LOOPBACK:
                yield Address(LOOPBACK, address)
                continue
            yield Address(link.name, GATEWAY, address)
            if link.up or lease.is_container:
                yield Route(MAIN, single(address), link.name)


def _ours(pool: Pool | None, kernel: KernelState) -> list[_Item]:
    """Our rules, routes and addresses, except those on containers' links, which go when the link does."""
    # Other software uses the same gateway, with peers of its own.
    gateways = [
        each
        for each in kernel.addresses
        if each.local == GATEWAY and each.peer and not link_names.prefix_of(each.link)
        if Route(MAIN, single(each.peer), each.link) in kernel.routes or (pool and pool.block_of(each.peer))
    ]
    on_links: list[Route | Address] = [*kernel.routes, *gateways, *kernel.labelled]
    return [
        *sorted(kernel.rules, key=str),
        *sorted((each for each in on_links if not link_names.prefix_of(each.link)), key=str, reverse=True),
    ]


def _stale(pool: Pool, kernel: KernelState, wanted: set[_Item]) -> list[_Item]:
    """A container whose block no read has shown yet keeps its rules, and the routes that they lead to."""
    placed = {address for block in pool.blocks.values() for address in block.addresses}
    unplaced = [address for address in pool.leases if address not in placed]

    def serves_unplaced(rule: Rule) -> bool:
        cidr = rule.source or rule.destination
        return bool(cidr) and any(within(address, (cidr,)) for address in unplaced)

    tables = {rule.table for rule in kernel.rules if serves_unplaced(rule)} - {MAIN}
    return [
        item
        for item in _ours(pool, kernel)
        if item not in wanted
        and not (isinstance(item, Rule) and serves_unplaced(item))
        and not (isinstance(item, Route) and item.table in tables)
    ]
