"""Whether nodes can reach their targets in the subnets as they are. The pool's own planner says what each takes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..pool import dry_run, placement, targets
from ..pool.addresses import PREFIX_SIZE, span
from ..pool.model import Block, Eni, Pool, Waiter
from ..pool.resync import first_sight
from ..pool.settings import Settings
from ..pool.snapshot import Census
from ..pool.steps import Assign, Create, Limits, SeenEni, Subnet
from . import subnet_map
from .subnet_map import Survey

_NOW = 1e9
_PLENTY = 1 << 16  # the largest subnet
# No instance type has more ENIs, or more addresses on one.
WIDEST = Limits(80, 63, (80,), True)


@dataclass(frozen=True)
class Holding:
    """One ENI of a node. EC2 does not know which addresses are leased, so all count as ready."""

    role: Literal["primary", "pool", "foreign"]
    subnet: str
    addresses: int = 0
    prefixes: int = 0


@dataclass(frozen=True)
class Node:
    settings: Settings
    limits: Limits
    enis: tuple[Holding, ...]  # the primary first
    containers: int = 0


@dataclass(frozen=True)
class Take:
    """What a node takes from one subnet. `own` counts the addresses of its new ENIs."""

    own: int = 0
    addresses: int = 0
    prefixes: int = 0

    @property
    def size(self) -> int:
        return self.own + self.addresses + self.prefixes * PREFIX_SIZE

    def __add__(self, other: Take) -> Take:
        return Take(self.own + other.own, self.addresses + other.addresses, self.prefixes + other.prefixes)


@dataclass
class Stock:
    """What a subnet has left."""

    survey: Survey
    loose: int  # single addresses in /28s that are broken already
    whole: int = 0  # free /28s that single addresses can break
    sheltered: int = 0  # free /28s in a prefix reservation

    @classmethod
    def of(cls, survey: Survey) -> Stock:
        drawn = subnet_map.draw(survey)
        sheltered = min(drawn.free_prefixes, sum(cell.state == "free" and not cell.singles for cell in drawn.cells))
        whole = min(drawn.free_prefixes - sheltered, drawn.free_addresses // PREFIX_SIZE)
        return cls(survey, drawn.free_addresses - whole * PREFIX_SIZE, whole, sheltered)

    @property
    def addresses(self) -> int:
        return self.loose + self.whole * PREFIX_SIZE

    @property
    def prefixes(self) -> int:
        return self.whole + self.sheltered

    def offer(self, prefixes: bool) -> int:
        """As the count of free addresses that the planner goes by, from which it takes whole prefixes."""
        if not prefixes:
            return self.addresses
        return self.prefixes * PREFIX_SIZE + min(self.loose, PREFIX_SIZE - 1) if self.addresses else 0

    def give(self, take: Take, *, scatter: bool) -> None:
        """With `scatter`, EC2 is taken to put each single address where it breaks a free /28."""
        sheltered = min(self.sheltered, take.prefixes)
        self.sheltered -= sheltered
        self.whole = max(0, self.whole - take.prefixes + sheltered)
        singles = take.own + take.addresses
        broken = min(self.whole, singles if scatter else max(0, math.ceil((singles - self.loose) / PREFIX_SIZE)))
        self.whole -= broken
        self.loose = max(0, self.loose + broken * PREFIX_SIZE - singles)


class Ledger:
    """Lets nodes take from the subnets, one after another. Like nodes with like prospects are planned only once."""

    def __init__(self, stocks: Iterable[Stock] = (), *, scatter: bool = False) -> None:
        self.stocks = {stock.survey.id: stock for stock in stocks}
        self._scatter = scatter
        self._plans: dict[object, dict[str, Take]] = {}
        self._reaches: dict[object, list[str]] = {}

    def appetite(self, node: Node) -> Take:
        """What the node would take from subnets without end."""
        unbound = replace(node, settings=replace(node.settings, subnets=()))
        subnets = [Subnet(each, "", _PLENTY) for each in dict.fromkeys(eni.subnet for eni in node.enis)]
        return sum(self._plan(unbound, subnets, ()).values(), Take())

    def reach(self, node: Node) -> list[str]:
        """The subnets that the node may draw on."""
        key = repr(node)
        if key not in self._reaches:
            census = Census(_pool(node, self._near(node)), node.settings, _NOW)
            found = [eni.subnet for eni in census.usable.values()] + [each.id for each in placement.permitted(census)]
            self._reaches[key] = [each for each in dict.fromkeys(found) if each in self.stocks]
        return self._reaches[key]

    def launch(self, node: Node) -> bool:
        """A new instance, which first needs an address of its own."""
        home = self.stocks[node.enis[0].subnet]
        if not home.addresses:
            return False
        home.give(Take(own=1), scatter=self._scatter)
        return not self.fill(node)

    def fill(self, node: Node) -> int:
        """The addresses by which the node stays short of its targets."""
        wanted = self.appetite(node)
        if not wanted.size:
            return 0
        reach = self.reach(node)
        subnets = sorted(
            (each for each in self._near(node) if each.id in reach), key=lambda each: (-each.free, each.id)
        )
        # Beyond this much room, with the auto policy's share of it, only the order of the subnets matters.
        prospects = tuple((each.id, min(each.free, 4 * wanted.size + 64)) for each in subnets)
        takes = self._plan(node, subnets, prospects)
        for subnet_id in takes.keys() & self.stocks.keys():
            self.stocks[subnet_id].give(takes[subnet_id], scatter=self._scatter)
        got = sum(takes.values(), Take())
        if node.settings.auto:
            # It keeps less in a tight subnet by design, and is short only with nothing ready or below its floor.
            wanted = self.appetite(replace(node, settings=replace(node.settings, policy="fixed", warm_ip_target=1)))
        return max(0, (wanted.size - wanted.own) - (got.size - got.own))

    def _near(self, node: Node) -> list[Subnet]:
        home = self.stocks[node.enis[0].subnet].survey
        return [
            Subnet(each.survey.id, each.survey.cidr, each.offer(node.settings.prefixes), each.survey.tags)
            for each in self.stocks.values()
            if (each.survey.vpc_id, each.survey.zone) == (home.vpc_id, home.zone)
        ]

    def _plan(self, node: Node, subnets: Sequence[Subnet], prospects: object) -> dict[str, Take]:
        key = (repr(node), prospects)
        if key not in self._plans:
            self._plans[key] = _rehearse(node, subnets)
        return self._plans[key]


def holdings(enis: Iterable[SeenEni], instance_id: str) -> tuple[Holding, ...]:
    """Empty unless the primary ENI is among them."""
    found = []
    for seen in sorted(enis, key=lambda eni: (eni.card, eni.device)):
        role = first_sight(seen, instance_id).role
        singles = sum(cidr.endswith("/32") for cidr in seen.cidrs)
        counts = (0, 0) if role == "foreign" else (singles, len(seen.cidrs) - singles)
        found.append(Holding(role, seen.subnet, *counts))
    return tuple(found) if found and found[0].role == "primary" else ()


def count_launches(ledger: Ledger, nodes: Sequence[Node]) -> Counter[str]:
    """Launch in turn into each node's subnet, as an Auto Scaling group does, until none has room. By subnet."""
    launched: Counter[str] = Counter()
    while nodes:
        nodes = [node for node in nodes if ledger.launch(node)]
        launched.update(node.enis[0].subnet for node in nodes)
    return launched


def upper_bound(node: Node) -> Take:
    """The most that the node could take, whatever its type. At worst each block needs an ENI of its own."""
    plenty = [Subnet(eni.subnet, "", _PLENTY) for eni in node.enis]
    need = targets.need(Census(_pool(replace(node, limits=WIDEST), plenty), node.settings, _NOW))
    blocks = max(0, need.blocks)
    if need.whole_enis:
        blocks *= 1 + (node.settings.warm_eni_target or 0)
    return Take(blocks, 0, blocks) if node.settings.prefixes else Take(blocks, blocks)


def surely_fit(ledger: Ledger, wants: Iterable[tuple[Node, Take]]) -> bool:
    """From EC2's counts alone: true if each subnet could serve, by itself, all the nodes that may ask it."""
    claims: dict[str, Take] = {}
    for node, take in wants:
        if not ledger.reach(replace(node, enis=node.enis[:1], settings=replace(node.settings, use_primary_eni=False))):
            return False  # no subnet takes a new ENI
        for subnet_id in ledger.reach(node):
            claims[subnet_id] = claims.get(subnet_id, Take()) + take
    return all(_surely_gives(ledger.stocks[subnet_id].survey, take) for subnet_id, take in claims.items())


def limitations(node: Node) -> list[str]:
    """What the instance type rules out, whatever the subnets have."""
    census = Census(_pool(node, ()), node.settings, _NOW)
    found = targets.beyond_capacity(census)
    if node.containers > census.counts.capacity:
        found.append(f"containers {node.containers} passes this node's capacity of {census.counts.capacity} addresses")
    return found


def capacity(node: Node) -> int:
    return Census(_pool(node, ()), node.settings, _NOW).counts.capacity


def _surely_gives(survey: Survey, take: Take) -> bool:
    """The first and the last /28 are never free, and each address in use breaks at most one more."""
    size = len(span(survey.cidr))
    broken = 2 + (size - 5 - survey.available) + take.own + take.addresses
    return take.size <= survey.available and (not take.prefixes or take.prefixes <= size // PREFIX_SIZE - broken)


def _rehearse(node: Node, subnets: Sequence[Subnet]) -> dict[str, Take]:
    """Falling back to single addresses does not count as meeting a target in prefixes."""
    start = _pool(node, subnets)
    end, writes = dry_run.rehearse(start, replace(node.settings, prefix_fallback=False), _NOW)
    takes: dict[str, Take] = {}
    for write in writes:
        if isinstance(write, (Assign, Create)):
            subnet_id = write.subnet if isinstance(write, Create) else {**start.enis, **end.enis}[write.eni].subnet
            counts = (0, write.count) if write.prefixes else (write.count, 0)
            takes[subnet_id] = takes.get(subnet_id, Take()) + Take(int(isinstance(write, Create)), *counts)
    return takes


def _pool(node: Node, subnets: Sequence[Subnet]) -> Pool:
    """Containers stand as callers that wait, which every policy counts as demand."""
    enis: dict[str, Eni] = {}
    blocks = []
    for device, held in enumerate(node.enis):
        eni = Eni(f"eni-{device}", held.role, "", "", held.subnet, device=device, delete_on_termination=True)
        enis[eni.id] = replace(eni, groups=node.settings.security_groups)
        blocks += [Block(f"241.{device}.0.{index}/32", eni.id) for index in range(held.addresses)]
        blocks += [Block(f"242.{device}.{index}.0/28", eni.id) for index in range(held.prefixes)]
    known: Mapping[str, Subnet] = {
        **{held.subnet: Subnet(held.subnet, "", 0) for held in node.enis},
        **{subnet.id: subnet for subnet in subnets},
    }
    pool = replace(
        dry_run.blank_pool(node.limits),
        enis=enis,
        subnets=known,
        waiting={str(number): Waiter(math.inf) for number in range(node.containers)},
        read_at=_NOW,
        subnets_read_at=_NOW,
    )
    return dry_run.wire(pool.with_blocks(blocks))
