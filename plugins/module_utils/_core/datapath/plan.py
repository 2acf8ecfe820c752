"""The links, addresses, routes and rules that a pool needs in the kernel, and the fixes that get there."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Union

from ..kernel.links import Link
from ..pool.addresses import gateway, single, within
from ..pool.model import LINK_PREFIX, Eni, Lease, Owner, Pool
from ..pool.settings import Settings
from . import firewall
from .model import (
    FORWARDING,
    GATEWAY,
    LOOPBACK,
    MAIN,
    Address,
    Fix,
    KernelState,
    LinkUp,
    Mtu,
    Route,
    Rule,
    Sysctl,
)

# The priorities and table numbers are aws-node's, which operators know.
_TO_POOL, _BY_MARK, _FROM_POOL = 512, 1024, 1536
_LAST_RESORT = 4096


def eni_links(pool: Pool, links: Mapping[str, Link]) -> dict[str, Link]:
    """By MAC, since names depend on the system and the order of attachment. A VLAN repeats its parent's MAC."""
    by_mac = {link.mac: link for link in sorted(links.values(), key=lambda link: -link.index)}
    ours = (eni for eni in pool.enis.values() if eni.role != "foreign" and eni.state != "deleted")
    return {
        eni.id: by_mac[eni.mac] for eni in ours if eni.mac in by_mac and eni.subnet in pool.subnets and eni.device >= 0
    }


def table_of(eni: Eni) -> int:
    if eni.role == "primary":
        return MAIN
    return eni.device + 1 if eni.card == 0 else 10000 + 100 * eni.card + eni.device


def mtu_of(pool: Pool, settings: Settings, links: Mapping[str, Link]) -> int:
    """Unless one is set, the MTU that the system gave the primary ENI."""
    primary = eni_links(pool, links).get(pool.primary.id) if pool.primary else None
    return settings.mtu or int(pool.originals.get("mtu", primary.mtu if primary else 0))


def sysctl_paths(pool: Pool, links: Mapping[str, Link]) -> list[str]:
    """Those that fixes() looks at."""
    names = ["all", *(link.name for link in eni_links(pool, links).values())]
    return [FORWARDING, *(f"net/ipv4/conf/{name}/{key}" for name in names for key in ("rp_filter", "forwarding"))]


def running(kernel: KernelState, now: float) -> list[Lease]:
    """The containers' leases as the kernel alone shows them."""
    found = []
    for address in kernel.addresses:
        link = kernel.links.get(address.link)
        if link and link.name.startswith(LINK_PREFIX) and address.local == GATEWAY and address.peer and link.alias:
            network, name, ifname = [*link.alias.split("/", 2), "", ""][:3]
            found.append(Lease("container", Owner(name, network, ifname), (address.peer,), now, link.name))
    return found


def fixes(pool: Pool, settings: Settings, kernel: KernelState) -> list[Fix]:
    """The fixes, in the order to apply them. There are none until EC2 has been read."""
    links = eni_links(pool, kernel.links)
    if pool.primary is None or pool.primary.id not in links:
        return []
    wanted = [*_eni_items(pool, links), *_block_items(pool), *_lease_items(pool, kernel)]
    table = firewall.table(pool, settings, {eni_id: link.index for eni_id, link in links.items()}, kernel.metadata)
    present = {*kernel.addresses, *kernel.routes, *kernel.rules}
    return [
        *(Fix(item, remove=True) for item in _stale(pool, kernel, set(wanted))),
        *map(Fix, _link_settings(pool, settings, kernel, links)),
        *(Fix(item) for item in dict.fromkeys(wanted) if item not in present),
        *([] if table.digests == kernel.firewall else [Fix(table)]),
    ]


def teardown(pool: Pool | None, kernel: KernelState) -> list[Fix]:
    """All that is ours, taken away, and the host's settings put back."""
    found = [Fix(item, remove=True) for item in _ours(kernel)]
    if kernel.firewall is not None:
        found.append(Fix(firewall.Table(()), remove=True))
    originals = pool.originals if pool else {}
    for key, value in originals.items():
        if kernel.sysctls.get(key, value) != value:
            found.append(Fix(Sysctl(key, value, kernel.sysctls[key])))
    primary = eni_links(pool, kernel.links).get(pool.primary.id) if pool and pool.primary else None
    if primary and int(originals.get("mtu", primary.mtu)) != primary.mtu:
        found.append(Fix(Mtu(primary.name, int(originals["mtu"]), primary.mtu)))
    return found


def originals(pool: Pool, planned: list[Fix], kernel: KernelState) -> Mapping[str, str]:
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
            yield Sysctl(rp_filter, "2", sysctls[rp_filter])
    for lease in pool.leases.values():
        veth = kernel.links.get(lease.link)
        if lease.is_container and veth and veth.alias and not veth.up:
            yield LinkUp(veth.name)


def _eni_items(pool: Pool, links: Mapping[str, Link]) -> Iterator[_Item]:
    for eni_id, link in links.items():
        eni = pool.enis[eni_id]
        if mark := firewall.mark_of(eni):
            yield Rule(_BY_MARK, table_of(eni), mark=mark)
        if eni.role == "pool":
            yield Address(link.name, eni.address)
            yield Route(table_of(eni), "0.0.0.0/0", link.name, gateway(pool.subnets[eni.subnet].cidr))
            yield Rule(_FROM_POOL, table_of(eni), source=single(eni.address))


def _block_items(pool: Pool) -> Iterator[_Item]:
    """A block's rules are set before any of it is leased, so that starting a container adds none."""
    for block in pool.blocks.values():
        eni = pool.enis[block.eni]
        if block.exists or pool.is_leased(block):
            # Without the first, traffic between two containers would leave the node; without the second, a packet to
            # an unused address would bounce back to the VPC.
            yield Rule(_TO_POOL, MAIN, destination=block.cidr)
            yield Route(MAIN, block.cidr, metric=_LAST_RESORT)
            if eni.role == "pool" and eni.device >= 0:
                yield Rule(_FROM_POOL, table_of(eni), source=block.cidr)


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


def _ours(kernel: KernelState) -> list[_Item]:
    """Our rules, routes and addresses, except those on containers' links, which go when the link does."""
    gateways = (each for each in kernel.addresses if each.local == GATEWAY and each.peer)
    on_links: list[Route | Address] = [*kernel.routes, *gateways, *kernel.labelled]
    return [
        *sorted(kernel.rules, key=str),
        *sorted((each for each in on_links if not each.link.startswith(LINK_PREFIX)), key=str, reverse=True),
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
        for item in _ours(kernel)
        if item not in wanted
        and not (isinstance(item, Rule) and serves_unplaced(item))
        and not (isinstance(item, Route) and item.table in tables)
    ]
