"""Where new blocks and ENIs go."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from . import backoff, eni_options, tags, vacancies
from .model import Eni, Pool
from .settings import Settings
from .snapshot import PoolSnapshot
from .steps import Assign, Create, Step, Subnet

_Step = TypeVar("_Step", bound=Step)


def take_snapshot(pool: Pool, settings: Settings, now: float) -> PoolSnapshot:
    """The snapshot to plan with. It counts in single addresses if prefixes are wanted but no subnet has one."""
    snapshot = PoolSnapshot(pool, settings, now)
    if settings.prefixes and settings.prefix_fallback and exhausted_subnets(snapshot):
        return PoolSnapshot(pool, settings, now, fallback=True)
    return snapshot


def options(snapshot: PoolSnapshot, blocks: int, *, urgent: bool = False) -> Iterator[Assign | Create]:
    """The calls that each add as many of `blocks` as one call can: the best, and the next for each that is stalled.

    A new ENI is a way round a stalled assignment only if that is `urgent` or a caller waits. Otherwise a node that IAM
    refuses its primary ENI would look healthy, and cost an ENI for good.
    """
    pool, blocks = snapshot.pool, min(blocks, snapshot.room)
    if blocks <= 0:
        return
    assignments = [step for eni in snapshot.usable.values() if (step := _assignment(snapshot, eni, blocks))]
    best = [step for step in assignments if step.eni not in snapshot.misplaced]
    creations = _creations(snapshot, blocks) if not best or urgent or snapshot.waiting else ()
    last_resort = [step for step in assignments if step.eni in snapshot.misplaced - snapshot.retiring]
    ways: Iterator[Assign | Create] = itertools.chain(best, creations, last_resort)
    yield from until_one_works(pool, ways)


def new_enis(snapshot: PoolSnapshot) -> Iterator[Create]:
    """An empty ENI in the first permitted subnet that has a block for it, and in the next for each that is stalled."""
    return until_one_works(snapshot.pool, _creations(snapshot, 0))


def until_one_works(pool: Pool, steps: Iterable[_Step]) -> Iterator[_Step]:
    for step in steps:
        yield step
        if not backoff.is_stalled(pool, step):
            return


def exhausted_subnets(snapshot: PoolSnapshot) -> list[Subnet]:
    """The subnets that the node could grow in, if not one of them has a block to give."""
    existing = [eni.subnet for eni in snapshot.usable.values() if snapshot.empty_slots[eni.id]]
    new = [subnet.id for subnet in snapshot.permitted] if snapshot.enis_left else []
    if any(snapshot.allowance(each) > 0 for each in existing):
        return []
    if any(snapshot.allowance(each, own_address=True) > 0 for each in new):
        return []
    return [snapshot.pool.subnets[each] for each in dict.fromkeys(existing + new) if each in snapshot.pool.subnets]


def subnets_in_reach(snapshot: PoolSnapshot) -> list[Subnet]:
    """Those that the pool draws on."""
    ids = {eni.subnet for eni in snapshot.usable.values()} | {subnet.id for subnet in snapshot.permitted}
    return [subnet for subnet in snapshot.pool.subnets.values() if subnet.id in ids]


def addresses_left(snapshot: PoolSnapshot) -> int | None:
    """Free addresses in the subnets that the pool draws on, as last read."""
    known = subnets_in_reach(snapshot)
    return sum(subnet.free for subnet in known) if known else None


def free_place(
    cards: Sequence[int],
    used: Collection[tuple[int, int]],
    avoid: Collection[tuple[int, int]] = (),
    *,
    spread: bool = False,
) -> tuple[int, int] | None:
    """The lowest free (card, device). With `spread`, on the card that has the fewest ENIs."""
    load = Counter(card for card, device in used)
    open_cards = [card for card, limit in enumerate(cards) if load[card] < limit]
    if not open_cards:
        return None
    card = min(open_cards, key=lambda each: (load[each] if spread else 0, each))
    places = ((card, device) for device in itertools.count(1 if card == 0 else 0))
    return next(each for each in places if each not in used and each not in avoid)


def _assignment(snapshot: PoolSnapshot, eni: Eni, blocks: int) -> Assign | None:
    pool, settings = snapshot.pool, snapshot.settings
    count = min(blocks, snapshot.empty_slots[eni.id], snapshot.allowance(eni.subnet))
    # Without reads, only its link shows that an ENI is still on this instance.
    if count <= 0 or eni.state != "attached" or (snapshot.is_blind and not eni.configured):
        return None
    step = Assign(eni.id, count, snapshot.prefixes)
    if not vacancies.needs_names(pool, settings, eni.subnet):
        return step
    # One block that is taken fails the whole call, so each failure halves the next.
    count = max(1, count >> backoff.failures(pool, step))
    cidrs = tuple(vacancies.candidates(pool, settings, eni.subnet, prefixes=snapshot.prefixes)[:count])
    return replace(step, count=len(cidrs), cidrs=cidrs) if cidrs else None


def _creations(snapshot: PoolSnapshot, blocks: int) -> Iterator[Create]:
    """One ENI is made at a time, not counting those that are stalled."""
    pool, settings, primary = snapshot.pool, snapshot.settings, snapshot.pool.primary
    under_way = any(eni.state == "unattached" and eni.id not in snapshot.stranded for eni in snapshot.enis)
    if primary is None or not snapshot.enis_left or under_way or snapshot.creating:
        return
    ours = tags.ownership("pool", settings.fleet, pool.identity.instance_id, snapshot.now)
    groups, timeouts = settings.security_groups or primary.groups, eni_options.timeouts(settings, primary.timeouts)
    for subnet in snapshot.permitted:
        allowance = snapshot.allowance(subnet.id, own_address=True)
        if allowance > 0 and all(step.subnet != subnet.id for step in pool.creations):
            by_count = not vacancies.needs_names(pool, settings, subnet.id)
            count = min(blocks, allowance, snapshot.limits.slots) if by_count else 0
            yield Create(subnet.id, groups, {**settings.tags, **ours}, count, snapshot.prefixes, timeouts=timeouts)
