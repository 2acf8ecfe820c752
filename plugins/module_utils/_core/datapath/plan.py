"""The links, addresses, routes and rules that a pool needs in the kernel, and the fixes that get there."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Union

from ..ip_addresses import FAMILIES, IPV4, IPV6, family_of, first, is_single, single, within
from ..kernel.links import Link, by_mac
from ..kernel.routes import DEFAULTS, Address, Route, Rule
from ..pool import link_names
from ..pool.addresses import gateway
from ..pool.model import Lease, NodeState
from ..pool.settings import Settings
from . import claims, firewall, host_settings, rule_index
from .isolation import layout, tables
from .isolation import rules as isolating
from .isolation.fence import Fence
from .isolation.layout import Layout
from .model import (
    FORWARDING,
    GATEWAY,
    IPV6_FORWARDING,
    IPV6_ROUTER,
    LOOPBACK,
    MAIN,
    USUAL_METRICS,
    Claims,
    Fix,
    KernelState,
    LinkUp,
    Others,
    Sysctl,
    gateway_on,
    has_route_to,
    route_to,
)
from .rules import Rules, leads_to_neighbours
from .steering import Steering

_LAST_RESORT = 4096
_Item = Union[Address[str], Route[str], Rule]


def eni_links(node: NodeState, links: Mapping[str, Link]) -> dict[str, Link]:
    """By MAC, since names depend on the system and the order of attachment."""
    link_of = by_mac(links.values())
    found = {}
    for eni in node.enis.values():
        is_placed = eni.state != "deleted" and eni.subnet in node.subnets and eni.device >= 0
        if eni.is_ours and is_placed and eni.mac in link_of:
            found[eni.id] = link_of[eni.mac]
    return found


def every_enis_link(node: NodeState, links: Mapping[str, Link]) -> dict[str, Link]:
    """Those of other people's ENIs lead into the VPC too."""
    link_of = by_mac(links.values())
    foreign = {eni.id: link_of[eni.mac] for eni in node.enis.values() if not eni.is_ours and eni.mac in link_of}
    return {**eni_links(node, links), **foreign}


def claims_of(node: NodeState, settings: Settings, kernel: KernelState) -> Claims:
    return claims.choose(node, eni_links(node, kernel.links), kernel, settings.mark_mask)


def would_misread_marks(node: NodeState, settings: Settings, kernel: KernelState) -> bool:
    """Whether the marks move to bits that overlap the recorded ones, so that an old mark could mean another way."""
    old, new = kernel.claims.mask, claims_of(node, settings, kernel).mask
    return old != new and bool(old & new) and primary_link(node, kernel.links) is not None and bool(kernel.rules)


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
                if not node.has_lost(address):
                    yield single(address), block.eni


def layout_of(node: NodeState, kernel: KernelState, claimed: Claims) -> Layout:
    return layout.of(node, kernel, routed(node), every_enis_link(node, kernel.links), claimed)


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
    wanted = [
        *_isolating_items(node, layout_of(node, kernel, claimed), claimed, kernel.others),
        *_pool_items(node, links, claimed, kernel.others),
        *_lease_items(node, kernel),
    ]
    if _unplaced(node):  # a signpost would lead past the rules that they keep
        wanted = [item for item in wanted if not _is_signpost(item)]
    present = {*kernel.addresses, *kernel.routes, *kernel.rules}
    missing = [item for item in dict.fromkeys(wanted) if item not in present]
    stale = _stale(node, kernel, set(wanted))
    in_the_way = [*_in_the_way(stale, missing), *_of_former_entrances(stale, wanted)]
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
    needed = _tables(node, settings, kernel, (eni_id,))
    return all(table.is_part_of(kernel.firewall.get(table.family, ())) for table in needed)


def needing(node: NodeState, kernel: KernelState, unmade: Iterable[Fix]) -> set[str]:
    """The ids of the ENIs and the CIDRs of the blocks that cannot carry traffic without these fixes."""
    enis = {link.name: eni_id for eni_id, link in eni_links(node, kernel.links).items()}
    found: set[str] = set()
    for fix in unmade:
        if fix.remove:
            continue
        item = fix.item
        if isinstance(item, Rule) and isolating.is_isolating(item) and (item.iif or not item.source):
            found.update(eni_id for eni_id in enis.values() if tables.of_eni(node.enis[eni_id]) != MAIN)
        elif isinstance(item, Rule):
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
    # The rules for neighbours go first. Without the rule before them, they would send into the VPC by the wrong ENI.
    items = sorted(_ours(node, kernel), key=lambda item: not (isinstance(item, Rule) and leads_to_neighbours(item)))
    found = [Fix(item, remove=True) for item in items]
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
    if node.primary is None or node.primary.id not in eni_links(node, kernel.links):
        return []
    links = every_enis_link(node, kernel.links)
    names = {eni_id: link.name for eni_id, link in links.items() if eni_id in enis or eni_id == node.primary.id}
    steered = {eni_id: name for eni_id, name in names.items() if tables.of_eni(node.enis[eni_id]) == MAIN}
    claimed = claims_of(node, settings, kernel)
    pools = layout_of(node, kernel, claimed)
    left_out = {link.name for eni_id, link in links.items() if eni_id not in names}
    pools = replace(pools, entrances=tuple(each for each in pools.entrances if each.link not in left_out))
    own = {IPV4: [node.primary.address], IPV6: _global_ipv6_on(names[node.primary.id], kernel)}
    found = []
    for family in FAMILIES:
        if family in node.families:
            fence = Fence(family, pools, own[family]).rules()
            steering = Steering(family, node, settings, steered, claimed.mask, pools).rules()
            found.append(firewall.table(family, node, settings, kernel.metadata, [*fence, *steering]))
        else:
            found.append(firewall.Table((), family=family))
    return found


def _global_ipv6_on(link: str, kernel: KernelState) -> list[str]:
    found = (each.local for each in kernel.addresses if each.link == link and family_of(each.local) == IPV6)
    return sorted(address for address in found if not within(address, ("fe80::/10",)))


def _pool_items(node: NodeState, links: Mapping[str, Link], claimed: Claims, others: Others) -> Iterator[_Item]:
    """Every ENI's address and table, and then the default pool's rules, which lead to the tables."""
    for eni_id, link in links.items():
        if node.enis[eni_id].role == "pool":
            yield Address(link.name, node.enis[eni_id].address)
    for family in FAMILIES:
        cidrs = {cidr: node.enis[eni_id] for cidr, eni_id in routed(node) if family_of(cidr) == family}
        if family == IPV6 and not cidrs:
            continue
        enis = [node.enis[eni_id] for eni_id in links]
        if family == IPV6:
            # Replies to the node's own address leave by the primary ENI, even if that serves no container.
            enis = [eni for eni in enis if eni.role == "primary" or eni in cidrs.values()]
        for eni in enis:
            router = gateway(node.subnets[eni.subnet].cidr) if family == IPV4 else IPV6_ROUTER
            yield Route(claimed.tables[eni.place], DEFAULTS[family], links[eni.id].name, router, USUAL_METRICS[family])
        cidrs = {cidr: eni for cidr, eni in cidrs.items() if tables.of_eni(eni) == MAIN}
        enis = [eni for eni in enis if tables.of_eni(eni) == MAIN]
        for cidr in cidrs:
            yield Route(MAIN, cidr, link="", metric=_LAST_RESORT)  # or an unused address would bounce back to the VPC
        yield from Rules(family, node, tuple(enis), cidrs, claimed, others).wanted()


def _isolating_items(node: NodeState, pools: Layout, claimed: Claims, others: Others) -> Iterator[_Item]:
    """They come first, so that no ENI has its address before that is closed."""
    for each in pools.ranges:
        yield Route(each.pool, each.cidr, link="", metric=_LAST_RESORT)
    for family in node.families:
        yield from isolating.wanted(family, pools, others, claimed.mask)


def _lease_items(node: NodeState, kernel: KernelState) -> Iterator[_Item]:
    for lease in node.leases.values():
        link = kernel.links.get(lease.link)
        if link is None or (lease.is_container and not link.alias) or node.is_cut_off(lease):
            continue
        for address in lease.addresses:
            if node.has_lost(address):
                continue
            if link.name == LOOPBACK:
                yield Address(LOOPBACK, address)
                continue
            yield gateway_on(link.name, address)
            if link.up or lease.is_container:
                yield route_to(link.name, address, layout.table_of(node, kernel, address))


def _ours(node: NodeState | None, kernel: KernelState) -> list[_Item]:
    """Our rules, routes and addresses, except those on containers' links, which go when the link does."""
    gateways = [address for address in kernel.addresses if _is_our_gateway(address, node, kernel)]
    on_links: list[Route[str] | Address[str]] = [*kernel.routes, *gateways, *kernel.labelled]
    on_other_links = [each for each in on_links if not link_names.prefix_of(each.link)]
    rules = sorted(kernel.rules, key=lambda rule: (rule.family, rule.priority, str(rule)))
    return [
        *(rule for rule in rules if not isolating.is_isolating(rule)),  # they may be ahead of where the others go
        *sorted(filter(isolating.is_isolating, rules), key=isolating.removal_order),
        *sorted(on_other_links, key=str, reverse=True),
    ]


def _is_our_gateway(address: Address[str], node: NodeState | None, kernel: KernelState) -> bool:
    """Other software uses the same gateway, with peers of its own."""
    if address.local != GATEWAY or not address.peer:
        return False
    if has_route_to(kernel, address.link, address.peer):
        return True
    return node is not None and node.block_of(address.peer) is not None


def _in_the_way(stale: Sequence[_Item], missing: Sequence[_Item]) -> list[_Item]:
    """No route is ever replaced, since the one in its place may be somebody else's.

    The kernel takes two rules for the same if they differ only in where they go to. A stale signpost hides new rules.
    """
    places = {item.place for item in missing if isinstance(item, Route)}
    alike = {replace(item, goto=0) for item in missing if isinstance(item, Rule) and item.goto}
    found: list[_Item] = []
    for item in stale:
        is_in_a_routes_place = isinstance(item, Route) and item.place in places
        is_in_a_rules_place = isinstance(item, Rule) and bool(item.goto) and replace(item, goto=0) in alike
        if is_in_a_routes_place or is_in_a_rules_place or _is_signpost(item):
            found.append(item)
    return found


def _of_former_entrances(stale: Sequence[_Item], wanted: Sequence[_Item]) -> list[_Item]:
    """A link's name may have gone to an ENI of another pool, which must not come up under the rules for the last."""
    meant = {isolating.meaning(item) for item in wanted if isinstance(item, Rule) and item.iif}
    of_links = [item for item in stale if isinstance(item, Rule) and item.iif not in ("", LOOPBACK)]
    return [rule for rule in of_links if isolating.meaning(rule) not in meant]


def _misplaced(kernel: KernelState, wanted: set[_Item]) -> Iterator[_Item]:
    """The routes that containers have in another pool's table, once somebody has changed their ENI's tag."""
    right = {(item.link, item.destination) for item in wanted if isinstance(item, Route)}
    for route in sorted(kernel.routes - wanted, key=str):
        if link_names.prefix_of(route.link) and (route.link, route.destination) in right:
            yield route


def _unplaced(node: NodeState) -> list[str]:
    return [address for address in node.holders if node.block_of(address) is None]


def _is_signpost(item: _Item) -> bool:
    return isinstance(item, Rule) and rule_index.is_signpost(item)


def _stale(node: NodeState, kernel: KernelState, wanted: set[_Item]) -> list[_Item]:
    """A container whose block no read has shown yet keeps its rules, and the routes that they lead to."""
    unplaced = _unplaced(node)

    def serves_unplaced(rule: Rule) -> bool:
        cidr = rule.source or rule.destination
        is_of_a_block = bool(cidr) and not (rule.goto or rule.mark or isolating.is_isolating(rule))
        return is_of_a_block and any(within(address, (cidr,)) for address in unplaced)

    kept_rules = {rule for rule in kernel.rules if serves_unplaced(rule)}
    kept_tables = {rule.table for rule in kept_rules} - {MAIN}
    kept_routes = {route for route in kernel.routes if route.table in kept_tables}
    kept = {*wanted, *kept_rules, *kept_routes}
    return [*(item for item in _ours(node, kernel) if item not in kept), *_misplaced(kernel, wanted)]
