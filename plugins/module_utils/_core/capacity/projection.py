"""Whether nodes can reach their targets in the subnets as they are. The pool's own planner says what each takes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..ec2.subnet_reads import SubnetDetails, explicit
from ..ip_addresses import span
from ..pool.addresses import PREFIX_SIZE
from ..pool.auto_mode.slots import ROOMY_SUBNET
from ..pool.calls.resync import from_description
from ..pool.model import Block, Eni, NodeState, PoolState, Waiter
from ..pool.planning import dry_run, targets
from ..pool.settings import PoolSettings, Settings, in_pool
from ..pool.snapshot import PoolSnapshot
from ..pool.steps import AssignIpv4, Create, DescribedEni, Limits, Subnet
from ..pool.tags import DEFAULT_POOL
from . import subnet_map

_NOW = 1e9
_PLENTY = 1 << 16  # the largest subnet
_TAKES_NOTHING = PoolSettings(warm_ip_target=0, use_primary_eni=True)
# No instance type has more ENIs, or more addresses on one.
WIDEST = Limits(80, 63, (80,), True)


@dataclass(frozen=True)
class EniBlocks:
    """One ENI of a node. EC2 does not know which addresses are leased, so all count as ready."""

    role: Literal["primary", "pool", "foreign"]
    subnet: str
    addresses: int = 0
    prefixes: int = 0
    groups: tuple[str, ...] = ()  # none if they are not known
    pool: str = DEFAULT_POOL


@dataclass(frozen=True)
class Node:
    """A node as its pool `name` sees it. Projection.by_pool() makes one for each pool of a whole node."""

    settings: Settings
    limits: Limits
    enis: tuple[EniBlocks, ...]  # the primary first
    containers: int = 0  # in that pool
    name: str = DEFAULT_POOL

    @property
    def pool(self) -> PoolSettings:
        return self.settings.pools[self.name]

    def with_pool(self, **changes: Any) -> Node:
        pools = {**self.settings.pools, self.name: replace(self.pool, **changes)}
        return replace(self, settings=replace(self.settings, pools=pools))


@dataclass(frozen=True)
class Allocation:
    """What a node takes from one subnet. `own` counts the addresses of its new ENIs."""

    own: int = 0
    addresses: int = 0
    prefixes: int = 0

    @property
    def size(self) -> int:
        return self.own + self.addresses + self.prefixes * PREFIX_SIZE

    def __add__(self, other: Allocation) -> Allocation:
        return Allocation(self.own + other.own, self.addresses + other.addresses, self.prefixes + other.prefixes)


@dataclass
class FreeSpace:
    """What a subnet has left."""

    details: SubnetDetails
    loose: int  # single addresses in /28s that are broken already
    whole: int = 0  # free /28s that single addresses can break
    reserved: int = 0  # free /28s in a prefix reservation

    @classmethod
    def of(cls, details: SubnetDetails) -> FreeSpace:
        drawn = subnet_map.draw(details)
        reserved = min(drawn.free_prefixes, sum(cell.state == "free" and not cell.singles for cell in drawn.cells))
        whole = min(drawn.free_prefixes - reserved, drawn.free_addresses // PREFIX_SIZE)
        return cls(details, drawn.free_addresses - whole * PREFIX_SIZE, whole, reserved)

    @property
    def addresses(self) -> int:
        return self.loose + self.whole * PREFIX_SIZE

    @property
    def prefixes(self) -> int:
        return self.whole + self.reserved

    def available(self, prefixes: bool) -> int:
        """The count of free addresses to show the planner, which works out whole prefixes from it."""
        if not prefixes:
            return self.addresses
        if not self.addresses:
            return 0
        return self.prefixes * PREFIX_SIZE + min(self.loose, PREFIX_SIZE - 1)

    def subtract(self, allocation: Allocation, *, scatter: bool) -> None:
        """With `scatter`, EC2 is taken to put each single address where it breaks a free /28."""
        reserved = min(self.reserved, allocation.prefixes)
        self.reserved -= reserved
        self.whole = max(0, self.whole - allocation.prefixes + reserved)
        singles = allocation.own + allocation.addresses
        least_broken = max(0, math.ceil((singles - self.loose) / PREFIX_SIZE))
        broken = min(self.whole, singles if scatter else least_broken)
        self.whole -= broken
        self.loose = max(0, self.loose + broken * PREFIX_SIZE - singles)


class Projection:
    """Lets nodes take from the subnets, one after another. Equal nodes with equal room are planned only once."""

    def __init__(self, free_space: Iterable[FreeSpace] = (), *, scatter: bool = False) -> None:
        self.free_space = {space.details.id: space for space in free_space}
        self._scatter = scatter
        self._plans: dict[object, dict[str, Allocation]] = {}
        self._usable: dict[object, list[str]] = {}

    def by_pool(self, node: Node, containers: Mapping[str, int] | None = None) -> list[Node]:
        """Each pool by itself, with the places for ENIs that the others leave it. `containers` are the named pools'."""
        found = []
        for name in node.settings.pools:
            count = node.containers if name == DEFAULT_POOL else (containers or {}).get(name, 0)
            alone = _alone(replace(node, name=name, containers=count))
            found.append(alone)
            if node.settings.named_pools and node.limits != WIDEST:
                added = (EniBlocks("pool", node.enis[0].subnet, pool=name),) * self.addresses_needed(alone).own
                node = replace(node, enis=node.enis + added)
        return found

    def addresses_needed(self, node: Node) -> Allocation:
        """What the node would take from subnets that never run out."""
        unbound = node.with_pool(subnets=())
        return sum(self._plan(unbound, _plenty(node), ()).values(), Allocation())

    def usable_subnets(self, node: Node) -> list[str]:
        """The subnets that the node may draw on."""
        key = repr(node)
        if key not in self._usable:
            snapshot = _snapshot(node, self._near(node))
            found = [eni.subnet for eni in snapshot.usable.values()]
            found += [each.id for each in snapshot.permitted]
            self._usable[key] = [each for each in dict.fromkeys(found) if each in self.free_space]
        return self._usable[key]

    def launch(self, pools: Sequence[Node]) -> bool:
        """A new instance with these pools, which first needs an address of its own."""
        home = self.free_space[pools[0].enis[0].subnet]
        if not home.addresses:
            return False
        home.subtract(Allocation(own=1), scatter=self._scatter)
        return not any(self.fill(each) for each in pools)

    def fill(self, node: Node) -> int:
        """The addresses by which the node stays short of its targets."""
        wanted = self.addresses_needed(node)
        if not wanted.size:
            return 0
        usable = self.usable_subnets(node)
        subnets = [each for each in self._near(node) if each.id in usable]
        subnets.sort(key=lambda each: (-each.free, each.id))
        # Beyond this much room, with the auto policy's share of it, only the order of the subnets matters.
        plenty = 4 * wanted.size + (ROOMY_SUBNET if node.pool.auto_mode else 64)
        prospects = tuple((each.id, min(each.free, plenty)) for each in subnets)
        allocations = self._plan(node, subnets, prospects)
        if node.pool.auto_mode and not self._has_prefixes_for(allocations):
            allocations = self._plan(node.with_pool(mode="secondary"), subnets, prospects)
        for subnet_id in allocations.keys() & self.free_space.keys():
            self.free_space[subnet_id].subtract(allocations[subnet_id], scatter=self._scatter)
        got = sum(allocations.values(), Allocation())
        return max(0, self._least_needed(node) - (got.size - got.own))

    def _least_needed(self, node: Node) -> int:
        """The addresses, without those of the ENIs themselves, that it must get not to be short."""
        if node.pool.auto:
            # It keeps less in a tight subnet by design, and is short only with nothing ready or below its floor.
            node = node.with_pool(policy="fixed", warm_ip_target=1)
        wanted = self.addresses_needed(node)
        if node.pool.auto_mode:  # it needs no more of a prefix than it would take in single addresses
            return min(wanted.size - wanted.own, targets.need(_snapshot(node, _plenty(node))).blocks)
        return wanted.size - wanted.own

    def _has_prefixes_for(self, allocations: Mapping[str, Allocation]) -> bool:
        spaces = self.free_space
        return all(each.prefixes <= spaces[key].prefixes for key, each in allocations.items() if key in spaces)

    def _near(self, node: Node) -> list[Subnet]:
        home = self.free_space[node.enis[0].subnet].details
        near = []
        for space in self.free_space.values():
            details = space.details
            if details.placement == home.placement:
                free = space.available(node.pool.prefixes)
                near.append(Subnet(details.id, details.cidr, free, details.tags, ipv6_cidr=details.ipv6_cidr))
        return near

    def _plan(self, node: Node, subnets: Sequence[Subnet], prospects: object) -> dict[str, Allocation]:
        key = (repr(node), prospects)
        if key not in self._plans:
            self._plans[key] = _predict(node, subnets)
        return self._plans[key]


def eni_blocks(enis: Iterable[DescribedEni], instance_id: str) -> tuple[EniBlocks, ...]:
    """Empty unless the primary ENI is among them."""
    found = []
    for seen in sorted(enis, key=lambda eni: (eni.card, eni.device)):
        eni = from_description(seen, instance_id)
        cidrs = () if eni.role == "foreign" else seen.cidrs
        singles = sum(cidr.endswith("/32") for cidr in cidrs)
        found.append(EniBlocks(eni.role, seen.subnet, singles, len(cidrs) - singles, seen.groups, eni.pool))
    return tuple(found) if found and found[0].role == "primary" else ()


def count_launches(projected: Projection, nodes: Sequence[Sequence[Node]]) -> Counter[str]:
    """Launch in turn into each node's subnet, as an Auto Scaling group does, until none has room. By subnet."""
    launched: Counter[str] = Counter()
    while nodes:
        nodes = [pools for pools in nodes if projected.launch(pools)]
        launched.update(pools[0].enis[0].subnet for pools in nodes)
    return launched


def upper_bound(node: Node) -> Allocation:
    """The most that the node could take, whatever its type. At worst each block needs an ENI of its own."""
    need = targets.need(_snapshot(replace(node, limits=WIDEST), _plenty(node)))
    blocks = max(0, need.blocks)
    if need.whole_enis:
        blocks *= 1 + (node.pool.warm_eni_target or 0)
    if node.pool.prefixes:
        return Allocation(own=blocks, prefixes=blocks)
    if node.pool.auto_mode and blocks:  # a small instance type may need prefixes for all of them
        return Allocation(own=blocks, addresses=blocks + ROOMY_SUBNET, prefixes=math.ceil(blocks / PREFIX_SIZE))
    return Allocation(own=blocks, addresses=blocks)


def surely_fit(projected: Projection, demands: Iterable[tuple[Node, Allocation]]) -> bool:
    """From counts and reservations alone: true if each subnet could serve, by itself, all that may ask it."""
    asked: dict[str, Allocation] = {}
    for node, allocation in demands:
        without_enis = replace(node.with_pool(use_primary_eni=False), enis=node.enis[:1])
        if not projected.usable_subnets(without_enis):
            return False  # no subnet takes a new ENI
        for subnet_id in projected.usable_subnets(node):
            asked[subnet_id] = asked.get(subnet_id, Allocation()) + allocation
    return all(_surely_gives(projected.free_space[key].details, total) for key, total in asked.items())


def limitations(node: Node) -> list[str]:
    """What the instance type rules out, whatever the subnets have."""
    snapshot = _snapshot(node, ())
    found = targets.beyond_capacity(snapshot)
    if node.containers > snapshot.counts.capacity:
        message = f"containers {node.containers} passes this node's capacity of {snapshot.counts.capacity} addresses"
        found.append(in_pool(node.name, message))
    return found


def capacity(node: Node) -> int:
    return _snapshot(node, ()).counts.capacity


def _alone(node: Node) -> Node:
    """Without the other pools, and without the places that they hold or that are kept for them."""
    if not node.settings.named_pools and all(eni.pool == DEFAULT_POOL for eni in node.enis):
        return node
    primary, *further = node.enis
    pools = {node.name: node.pool}
    if node.name != DEFAULT_POOL:
        primary = replace(primary, addresses=0, prefixes=0)
        pools = {DEFAULT_POOL: _TAKES_NOTHING, **pools}
    enis = (primary, *(eni for eni in further if eni.role == "foreign" or eni.pool == node.name))
    places = len(enis) + _snapshot(node, ()).shares.left[node.name]
    settings = replace(node.settings, pools=pools)
    return replace(node, settings=settings, enis=enis, limits=replace(node.limits, enis=places))


def _plenty(node: Node) -> list[Subnet]:
    return [_endless(each) for each in dict.fromkeys(eni.subnet for eni in node.enis)]


def _endless(subnet_id: str) -> Subnet:
    return Subnet(subnet_id, "", _PLENTY, ipv6_cidr=dry_run.IPV6_PLACEHOLDERS)


def _surely_gives(details: SubnetDetails, allocation: Allocation) -> bool:
    """The first and the last /28 are never free, and each address in use or reserved breaks at most one more."""
    size = len(span(details.cidr))
    # EC2 counts an explicitly reserved address as available until it is assigned.
    available = details.available - sum(len(span(cidr)) for cidr in explicit(details.reservations))
    broken = 2 + (size - 5 - available) + allocation.own + allocation.addresses
    has_prefixes = not allocation.prefixes or allocation.prefixes <= size // PREFIX_SIZE - broken
    return allocation.size <= available and has_prefixes


def _predict(node: Node, subnets: Sequence[Subnet]) -> dict[str, Allocation]:
    """Falling back to single addresses does not count as meeting a target in prefixes."""
    start = _state_of(node, subnets)
    end, writes = dry_run.predict_run(start, node.with_pool(prefix_fallback=False).settings, _NOW)
    enis = {**start.enis, **end.enis}
    allocations: dict[str, Allocation] = {}
    for write in writes:
        if isinstance(write, Create):
            subnet_id, own = write.subnet, 1
        elif isinstance(write, AssignIpv4):
            subnet_id, own = enis[write.eni].subnet, 0
        else:
            continue
        added = Allocation(own, prefixes=write.count) if write.prefixes else Allocation(own, addresses=write.count)
        allocations[subnet_id] = allocations.get(subnet_id, Allocation()) + added
    return allocations


def _snapshot(node: Node, subnets: Sequence[Subnet]) -> PoolSnapshot:
    return PoolSnapshot(_state_of(node, subnets), node.settings, _NOW, node.name)


def _state_of(node: Node, subnets: Sequence[Subnet]) -> NodeState:
    """The node's containers are entered as waiting callers, which every policy counts as demand."""
    enis: dict[str, Eni] = {}
    blocks = []
    for device, held in enumerate(node.enis):
        eni = Eni(f"eni-{device}", held.role, "", "", held.subnet, device=device, delete_on_termination=True)
        enis[eni.id] = replace(eni, groups=held.groups, follows_groups=True, pool=held.pool)
        blocks += [Block(f"241.{device}.0.{index}/32", eni.id) for index in range(held.addresses)]
        blocks += [Block(f"242.{device}.{index}.0/28", eni.id) for index in range(held.prefixes)]
    known = {held.subnet: replace(_endless(held.subnet), free=0) for held in node.enis}
    known.update({subnet.id: subnet for subnet in subnets})
    waiting = {str(number): Waiter(math.inf) for number in range(node.containers)}
    state = replace(
        dry_run.new_node_pool(node.limits),
        enis=enis,
        subnets=known,
        pools={node.name: PoolState(waiting=waiting)},
        read_at=_NOW,
        subnets_read_at=_NOW,
    )
    return dry_run.assume_configured(state.with_blocks(blocks))
