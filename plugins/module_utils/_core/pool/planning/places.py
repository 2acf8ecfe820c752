"""How a node's pools share the instance's places for ENIs, so that none starves another.

A pool *claims* a place while it has no ENI, and while a caller waits for whom its ENIs have no room. A free place is
kept for each claim, in order. For a claim that finds none, an ENI of another pool *yields*: it serves no new
container, and goes once it is empty. So no running container is ever disturbed.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum

from ..addresses import enclosing
from ..model import Eni, NodeState
from ..settings import Settings
from ..tags import DEFAULT_POOL
from . import eni_options, subnets


class _Urgency(IntEnum):
    FIRST_FOR_A_CALLER = 0
    FIRST_FOR_A_TARGET = 1
    FIRST_FOR_LATER = 2
    FURTHER_FOR_A_CALLER = 3


@dataclass(frozen=True)
class Shares:
    left: Mapping[str, int]  # by declared pool, the ENIs that it may add now
    yielding: frozenset[str]
    promised: frozenset[str]  # the pools whose claim has a place that is free, or that no lease keeps from being freed


def share(node: NodeState, settings: Settings, free: int, creating: list[str], stranded: Container[str]) -> Shares:
    """`free` places have neither an ENI nor a creation. `creating` has the pool of each creation.

    EC2 keeps refusing to attach or delete the `stranded` ENIs.
    """
    enis = [eni for eni in node.enis.values() if eni.role == "pool" and eni.exists]
    going = [eni for eni in enis if eni.leaving or (eni.pool not in settings.pools and not node.is_pinned(eni))]
    staying = [eni for eni in enis if eni not in going and eni.pool in settings.pools]
    held = Counter([*(eni.pool for eni in staying), *creating])
    if primary_serves(node, settings):
        held[DEFAULT_POOL] += 1
    claims = {} if node.drained else _claims(node, settings, held)
    met = max(0, free + sum(eni.id not in stranded for eni in going))
    promised, yielding = set(list(claims)[:met]), set()
    unmet = list(claims.items())[met:]
    enis = sorted(staying, key=lambda eni: _cost_of_yielding(node, eni)) if unmet else []
    pinned = {eni.id for eni in enis if node.is_pinned(eni)}
    idle = {eni.id for eni in enis if eni.id not in pinned and not node.pool(eni.pool).waiting}
    for name, urgency in unmet:
        eni = _to_yield([eni for eni in enis if eni.pool != name and eni.id not in yielding], idle, held, urgency)
        if eni is None:
            continue
        yielding.add(eni.id)
        held[eni.pool] -= 1
        if eni.id not in pinned:
            promised.add(name)
    return Shares(_left(settings.pools, claims, free), frozenset(yielding), frozenset(promised))


def primary_serves(node: NodeState, settings: Settings) -> bool:
    """Whether the default pool's containers can be as declared without an ENI of its own."""
    pool, primary = settings.default_pool, node.primary
    if primary is None or not pool.may_use_primary_eni:
        return False
    if primary.groups and eni_options.groups(pool, primary.groups) != primary.groups:
        return False
    if pool.use_primary_eni:
        return True
    is_placed = not pool.subnets or any(subnet.id == primary.subnet for subnet in subnets.matching(node, pool))
    return is_placed and not eni_options.is_beyond_mending(settings, primary, primary)


def _claims(node: NodeState, settings: Settings, held: Counter[str]) -> dict[str, _Urgency]:
    """The most urgent first, and among equals that of the pool with the fewest ENIs."""
    found = {}
    for name, pool in settings.pools.items():
        if node.pool(name).wants_place:
            found[name] = _Urgency.FURTHER_FOR_A_CALLER if held[name] else _Urgency.FIRST_FOR_A_CALLER
        elif not held[name]:
            is_asked_for = name == DEFAULT_POOL or pool.keeps_addresses
            found[name] = _Urgency.FIRST_FOR_A_TARGET if is_asked_for else _Urgency.FIRST_FOR_LATER
    return {name: found[name] for name in sorted(found, key=lambda name: (found[name], held[name]))}


def _left(names: Iterable[str], claims: Mapping[str, _Urgency], free: int) -> dict[str, int]:
    """The place that a pool claims comes after the more urgent claims, and any further one after all."""
    left = dict.fromkeys(names, max(0, free - len(claims)))
    for_callers = sum(urgency == _Urgency.FIRST_FOR_A_CALLER for urgency in claims.values())
    for rank, (name, urgency) in enumerate(claims.items()):
        before = for_callers if urgency == _Urgency.FIRST_FOR_LATER else rank  # an unused pool asks only for a caller
        left[name] = max(0, free - len(claims) + 1, min(1, free - before))
    return left


def _to_yield(enis: list[Eni], idle: Container[str], held: Counter[str], urgency: _Urgency) -> Eni | None:
    """A pool's first ENI comes before another's second, even one in use. Anything else yields only while it is idle."""
    spare = [eni for eni in enis if held[eni.pool] > 1]
    candidates = [eni for eni in spare if eni.id in idle]
    if urgency == _Urgency.FIRST_FOR_A_CALLER:
        candidates += [eni for eni in enis if eni.id in idle]
    if urgency != _Urgency.FURTHER_FOR_A_CALLER:
        candidates += spare
    return candidates[0] if candidates else None


def _cost_of_yielding(node: NodeState, eni: Eni) -> tuple[bool, int, bool, bool, int, int]:
    """The one that will be empty soonest and keeps no chosen address, and of those the highest device."""
    blocks = node.blocks_on(eni.id)
    cidrs = {block.cidr for block in blocks}
    leased = sum(len(node.leased_within.get(cidr, ())) for cidr in cidrs)
    card, device = eni.place
    return bool(eni.elastic), leased, _any_in(node.chosen, cidrs), _any_in(node.cooling, cidrs), -card, -device


def _any_in(addresses: Iterable[str], cidrs: set[str]) -> bool:
    return any(not cidrs.isdisjoint(enclosing(address)) for address in addresses)
