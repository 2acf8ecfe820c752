"""The next step for a pool. The agent, the modules, check mode, the audit and the simulator all ask here."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import placement, sizing, targets
from .model import CONFIRM, READ_LAG, Backoff, Pool, without
from .settings import Settings
from .snapshot import PoolSnapshot
from .steps import (
    Assign,
    Attach,
    Create,
    Delete,
    DeleteOnTermination,
    Describe,
    DescribeSubnets,
    Detach,
    SetGroups,
    Step,
    Unassign,
)
from .targets import Need

# A write that could harm what others put on the ENI needs a read this young.
_FRESH = 5.0
_SUBNETS_FRESH = 60.0
_SUBNETS_ROUTINE = 1800.0
_HOT_PLUG = 10.0


@dataclass(frozen=True)
class Wait:
    """The pool is not settled, but has nothing to do before `until`."""

    until: float
    reason: str
    backoff: Backoff | None = None


@dataclass(frozen=True)
class Plan:
    snapshot: PoolSnapshot  # of the pool after its tick
    need: Need
    step: Step | Wait | None


def next_step(pool: Pool, settings: Settings, now: float) -> Step | Wait | None:
    """None when the pool is settled. Routine reads are due apart from this: see routine_read()."""
    snapshot = placement.take_snapshot(pool, settings, now)
    return _first_step(snapshot, targets.need(snapshot))


def plan(pool: Pool, settings: Settings, now: float) -> Plan:
    """tick() and then next_step(), with one snapshot for both."""
    snapshot, need = _tick_and_measure(pool, settings, now)
    return Plan(snapshot, need, _first_step(snapshot, need))


def routine_read(pool: Pool, now: float) -> Step | None:
    """The read that a quiet node makes now and then: never two in five minutes, and out of step with other nodes."""
    last = max(pool.read_at, pool.subnets_read_at)
    step: Step = describe(pool)
    unresolved = _unresolved_times(pool)
    if unresolved and now >= pool.read_at + min(READ_LAG, max(CONFIRM, pool.read_at - max(unresolved))):
        return None if _in_backoff(pool, step, now) else step
    if now < last + READ_LAG + random.Random(f"{pool.identity.instance_id} {last}").uniform(10, 70):
        return None
    if pool.read_at - pool.subnets_read_at > _SUBNETS_ROUTINE:
        step = describe_subnets(pool)
    return None if _in_backoff(pool, step, now) else step


def tick(pool: Pool, settings: Settings, now: float) -> Pool:
    """Apply what the passing of time changes. If that is nothing, the same object is returned."""
    return _tick_and_measure(pool, settings, now)[0].pool


def describe(pool: Pool) -> Describe:
    ours = tuple(sorted(eni.id for eni in pool.enis.values() if eni.role == "pool" and eni.state != "deleted"))
    return Describe(pool.identity.instance_id, ours, "" if pool.limits else pool.identity.instance_type)


def describe_subnets(pool: Pool) -> DescribeSubnets:
    return DescribeSubnets(pool.identity.vpc_id, pool.identity.zone)


def _tick_and_measure(pool: Pool, settings: Settings, now: float) -> tuple[PoolSnapshot, Need]:
    pool = _clamp_to_clock(pool, now)
    cooled = [address for address, released in pool.cooling.items() if released + settings.cooldown <= now]
    gone = [owner for owner, waiter in pool.waiting.items() if waiter.until <= now]
    forgotten = [action for action, backoff in pool.backoffs.items() if backoff.retry_at + READ_LAG < now]
    if cooled or gone or forgotten:
        pool = replace(
            pool,
            cooling=without(pool.cooling, *cooled),
            waiting=without(pool.waiting, *gone),
            backoffs=without(pool.backoffs, *forgotten),
        )
    snapshot = placement.take_snapshot(pool, settings, now)
    need = targets.need(snapshot)
    surplus_since = None
    if need.blocks < 0 and need.delay:
        surplus_since = now if pool.surplus_since is None else pool.surplus_since
    if surplus_since != pool.surplus_since:
        snapshot = replace(snapshot, pool=replace(pool, surplus_since=surplus_since))
    return snapshot, need


def _first_step(snapshot: PoolSnapshot, need: Need) -> Step | Wait | None:
    pool, now = snapshot.pool, snapshot.now
    if pool.job is not None:
        return Wait(pool.job.expires, "another call to EC2 is under way")
    waits = []
    for option in _candidate_steps(snapshot, need):
        found = option if isinstance(option, Wait) else _in_backoff(pool, option, now) or option
        if not isinstance(found, Wait) and _needs_fresh_read(pool, found, now):
            found = _in_backoff(pool, describe(pool), now) or describe(pool)
        if not isinstance(found, Wait):
            return found
        waits.append(found)
    return min(waits, key=lambda wait: (not (wait.backoff and wait.backoff.fatal), wait.until), default=None)


def _candidate_steps(snapshot: PoolSnapshot, need: Need) -> Iterator[Step | Wait]:
    pool, now = snapshot.pool, snapshot.now
    if pool.read_wanted:
        yield describe(pool)
        return
    if pool.primary is None or pool.limits is None:
        yield _read_at(snapshot, pool.read_at + CONFIRM, "EC2 does not list this instance's primary ENI yet")
        return
    unknown = any(eni.subnet not in pool.subnets for eni in snapshot.enis if eni.role != "foreign")
    if pool.subnets_wanted or (unknown and now >= pool.subnets_read_at + CONFIRM):
        yield describe_subnets(pool)
        return
    yield from _confirmations(snapshot)
    yield from _unfinished(snapshot)
    stale_subnets = now >= pool.subnets_read_at + _SUBNETS_FRESH
    for step in sizing.steps(snapshot, need):
        yield describe_subnets(pool) if isinstance(step, Create) and stale_subnets else step
    if stale_subnets and (snapshot.fallback or (need.blocks > 0 and snapshot.room > 0)) and _is_stuck(snapshot):
        yield describe_subnets(pool)


def _is_stuck(snapshot: PoolSnapshot) -> bool:
    return not snapshot.pool.drained and (snapshot.fallback or placement.place(snapshot, 1) is None)


def _confirmations(snapshot: PoolSnapshot) -> Iterator[Step | Wait]:
    pool = snapshot.pool
    unsure = any(block.state in ("missing", "sighted") for block in snapshot.blocks)
    if unsure or snapshot.open_assignments or any(eni.missed_at for eni in snapshot.enis):
        yield _read_at(snapshot, pool.read_at + CONFIRM, "a second read of EC2 must confirm the first")
    for eni in snapshot.enis:
        waited = max(0, pool.read_at - eni.since)
        if eni.role != "foreign" and eni.state == "detaching":
            due = max(pool.read_at, eni.since) + min(15, max(1, waited / 2))
            yield _read_at(snapshot, due, f"{eni.id} is detaching")
        elif eni.role != "foreign" and eni.state == "attached" and not (eni.configured or eni.leaving):
            due = max(pool.read_at, eni.since) + min(READ_LAG, max(_HOT_PLUG, waited))
            yield _read_at(snapshot, due, f"the link of {eni.id} ({eni.mac}) has not appeared on the node")


def _unfinished(snapshot: PoolSnapshot) -> Iterator[Step]:
    """The steps that finish what an earlier one began."""
    pool, settings = snapshot.pool, snapshot.settings
    if pool.creating:
        yield pool.creating
    for eni in snapshot.enis:
        if eni.role == "foreign" or eni.missed_at:
            continue
        leaving = [block for block in pool.blocks_on(eni.id) if block.leaving and block.state == "held"]
        if leaving and not eni.leaving:
            yield Unassign(eni.id, tuple(block.cidr for block in leaving))
        if eni.role == "primary":
            continue
        if eni.state == "attached" and eni.leaving:
            yield Detach(eni.id, eni.attachment)
        elif eni.state == "attached" and not eni.delete_on_termination:
            yield DeleteOnTermination(eni.id, eni.attachment)
        elif eni.state == "attached" and settings.security_groups not in ((), eni.groups):
            yield SetGroups(eni.id, settings.security_groups)
        elif eni.state == "unattached":
            used = [other.place for other in snapshot.enis if other.state != "unattached"]
            place = placement.free_place(snapshot.limits.cards, used, eni.taken, spread=settings.selection == "spread")
            kept = pool.has_leases_on(eni.id) or eni.elastic
            if eni.leaving or not (kept or (place and eni.id in snapshot.usable and not pool.drained)):
                yield Delete(eni.id)
            elif place:
                yield Attach(eni.id, pool.identity.instance_id, *place)


def _read_at(snapshot: PoolSnapshot, due: float, reason: str) -> Step | Wait:
    return describe(snapshot.pool) if snapshot.now >= due else Wait(due, reason)


def _in_backoff(pool: Pool, step: Step, now: float) -> Wait | None:
    # Create no ENI while attaching is backed off: it would only have to be deleted again.
    actions = (step.action, Attach.action) if isinstance(step, Create) else (step.action,)
    for action in actions:
        backoff = pool.backoffs.get(action)
        if backoff and backoff.retry_at > now:
            return Wait(backoff.retry_at, backoff.message, backoff)
    return None


def _needs_fresh_read(pool: Pool, step: Step, now: float) -> bool:
    """A return must see a new Elastic IP. An assignment on the primary ENI must know what others had put there."""
    is_risky = isinstance(step, (Unassign, Detach)) or (isinstance(step, Assign) and pool.enis[step.eni].role != "pool")
    return is_risky and now - pool.read_at > _FRESH


def _unresolved_times(pool: Pool) -> list[float]:
    """When each assignment, block or ENI went missing that a later read may still show."""
    moments = [pending.at for pending in pool.pending_assignments]
    moments += [block.since for block in pool.blocks.values() if block.state == "lost"]
    return moments + [eni.since for eni in pool.enis.values() if eni.state == "gone"]


def _clamp_to_clock(pool: Pool, now: float) -> Pool:
    """After the clock was set back, nothing may wait for the old time to come round again."""
    horizon = now + 2 * READ_LAG
    if max(pool.read_at, pool.subnets_read_at, pool.surplus_since or 0, *pool.cooling.values()) <= now + CONFIRM:
        return pool
    return replace(
        pool,
        cooling={address: min(now, released) for address, released in pool.cooling.items()},
        blocks={cidr: replace(block, since=min(now, block.since)) for cidr, block in pool.blocks.items()},
        enis={
            key: replace(eni, since=min(now, eni.since), missed_at=min(now, eni.missed_at))
            for key, eni in pool.enis.items()
        },
        pending_assignments=tuple(replace(pending, at=min(now, pending.at)) for pending in pool.pending_assignments),
        shortages=tuple(shortage for shortage in pool.shortages if shortage.until < horizon),
        backoffs={},
        surplus_since=None,
        read_at=min(now, pool.read_at),
        subnets_read_at=min(now, pool.subnets_read_at),
        read_wanted=True,
    )
