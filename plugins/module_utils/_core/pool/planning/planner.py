"""The next step for a pool. The agent, the modules, check mode, the audit and the simulator all ask here."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...ip_addresses import IPV4, IPV6
from ..calls import backoff, resync
from ..events import clock, lifecycle, links
from ..model import CONFIRM, READ_LAG, Backoff, Eni, Pool, without
from ..settings import Settings
from ..snapshot import PoolSnapshot
from ..steps import (
    Assign,
    Attach,
    Create,
    Delete,
    DeleteOnTermination,
    Describe,
    DescribeSubnets,
    Detach,
    SetEnaExpress,
    SetGroups,
    SetTimeouts,
    Step,
    Unassign,
    UnassignIpv6,
)
from . import concurrency, eni_options, placement, sizing, targets, vacancies
from .targets import Need

# A write that could harm what others put on the ENI needs a read this young.
_FRESH = 5.0
SUBNETS_FRESH = 60.0
_ROUTINE = (3660.0, 4200.0)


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
    """A quiet node reads its ENIs and its subnets each a little less than once an hour, out of step with other nodes.

    Its ENIs are read sooner while something is missing that a later read may still show.
    """
    enis_due, subnets_due = (
        last + random.Random(f"{pool.identity.instance_id} {kind} {last}").uniform(*_ROUTINE)
        for kind, last in (("enis", pool.read_at), ("subnets", pool.subnets_read_at))
    )
    if unresolved := _unresolved_times(pool):
        enis_due = pool.read_at + min(READ_LAG, max(CONFIRM, pool.read_at - max(unresolved)))
    reads = ((enis_due, describe(pool)), (subnets_due, describe_subnets(pool, Settings())))
    return next((step for due, step in reads if now >= due and not _in_backoff(pool, step, now)), None)


def tick(pool: Pool, settings: Settings, now: float) -> Pool:
    """Apply what the passing of time changes. If that is nothing, the same object is returned."""
    return _tick_and_measure(pool, settings, now)[0].pool


def describe(pool: Pool) -> Describe:
    ours = tuple(sorted(eni.id for eni in pool.enis.values() if eni.role == "pool" and eni.state != "deleted"))
    knows_limits = pool.limits and pool.limits.ena_express is not None
    instance_type = "" if knows_limits else pool.identity.instance_type
    return Describe(pool.identity.instance_id, ours, instance_type, by_tag=bool(pool.unanswered_at))


def describe_subnets(pool: Pool, settings: Settings) -> DescribeSubnets:
    return DescribeSubnets(pool.identity.vpc_id, pool.identity.zone, vacancies.avoided(pool, settings))


def _tick_and_measure(pool: Pool, settings: Settings, now: float) -> tuple[PoolSnapshot, Need]:
    pool = lifecycle.follow_settings(pool, settings)
    pool = links.tick(backoff.forget_old(clock.clamp(pool, now), now), now)
    pool = resync.drop_expired(pool, now, ("returned", "deleted"))  # the next read may be an hour away
    cooled = [address for address, released in pool.cooling.items() if released + settings.cooldown <= now]
    gone = [owner for owner, waiter in pool.waiting.items() if waiter.until <= now]
    forgotten = [reason for reason, refusal in pool.refusals.items() if not refusal.is_recent(now)]
    if cooled or gone or forgotten:
        pool = replace(
            pool,
            cooling=without(pool.cooling, *cooled),
            waiting=without(pool.waiting, *gone),
            refusals=without(pool.refusals, *forgotten),
        )
    snapshot = placement.take_snapshot(pool, settings, now)
    need = targets.need(snapshot)
    surplus_since = None
    if need.blocks < 0 and need.delay:
        surplus_since = now if pool.surplus_since is None else pool.surplus_since
    is_due = surplus_since is not None and (pool.surplus_is_due or now >= surplus_since + need.delay)
    if (surplus_since, is_due) != (pool.surplus_since, pool.surplus_is_due):
        snapshot = replace(snapshot, pool=replace(pool, surplus_since=surplus_since, surplus_is_due=is_due))
    return snapshot, need


def _first_step(snapshot: PoolSnapshot, need: Need) -> Step | Wait | None:
    pool, now = snapshot.pool, snapshot.now
    waits = [Wait(job.expires, "another call to EC2 is under way") for job in pool.jobs]
    if any(job.remote for job in pool.jobs):  # the controller makes one call at a time
        return waits[0]
    growth_is_next = False
    for option in _candidate_steps(snapshot, need):
        if growth_is_next and isinstance(option, concurrency.RETURNS):
            continue
        found = option if isinstance(option, Wait) else _in_backoff(pool, option, now) or option
        if not isinstance(found, Wait) and _needs_fresh_read(pool, found, now):
            found = _in_backoff(pool, describe(pool), now) or describe(pool)
        if isinstance(found, Wait):
            waits.append(found)
        elif concurrency.may_start(pool, found):
            return found
        elif isinstance(option, concurrency.RETURNS):
            break  # what comes after it may not be needed once it is done
        else:
            growth_is_next |= isinstance(option, concurrency.GROWTH)
    if not waits:
        return None
    # The worst reason, and the earliest time.
    worst = min(waits, key=lambda wait: (not (wait.backoff and wait.backoff.fatal), wait.until))
    return replace(worst, until=min(wait.until for wait in waits))


def _candidate_steps(snapshot: PoolSnapshot, need: Need) -> Iterator[Step | Wait]:
    """Nothing is written while a read is wanted. But if that read keeps failing, the pool grows without it."""
    pool, now = snapshot.pool, snapshot.now
    knows_instance = pool.primary is not None and pool.limits is not None
    if pool.read_wanted:
        yield describe(pool)
        if not (snapshot.is_blind and knows_instance):
            return
    if not knows_instance:
        yield _read_at(snapshot, pool.read_at + CONFIRM, "EC2 does not list this instance's primary ENI yet")
        return
    read_subnets = describe_subnets(pool, snapshot.settings)
    can_read_subnets = not backoff.is_stalled(pool, read_subnets)
    if _lacks_subnets(snapshot):
        yield read_subnets
        if can_read_subnets or not pool.subnets:
            return
    yield from _confirmations(snapshot)
    stale_subnets = now >= pool.subnets_read_at + SUBNETS_FRESH
    for step in itertools.chain(_unfinished(snapshot), sizing.steps(snapshot, need)):
        if isinstance(step, Create) and not step.token and stale_subnets:
            yield read_subnets
            if can_read_subnets:
                continue
        if not pool.read_wanted or isinstance(step, (Assign, Create, Attach, DeleteOnTermination)):
            yield step
    if stale_subnets and _is_stuck(snapshot, need):
        yield read_subnets


def _lacks_subnets(snapshot: PoolSnapshot) -> bool:
    pool, settings = snapshot.pool, snapshot.settings
    unknown = any(eni.subnet not in pool.subnets for eni in snapshot.enis if eni.role != "foreign")
    reach = placement.subnets_in_reach(snapshot) if settings.exclude_addresses and not pool.drained else ()
    unsearched = any(each.vacant is None and vacancies.needs_names(pool, settings, each.id) for each in reach)
    return pool.subnets_wanted or unsearched or (unknown and snapshot.now >= pool.subnets_read_at + CONFIRM)


def _is_stuck(snapshot: PoolSnapshot, need: Need) -> bool:
    """Whether the pool makes do with less than it wants, for lack of room in a subnet as last read."""
    if snapshot.pool.drained:
        return False
    if snapshot.settings.ipv6 and not snapshot.usable:  # a subnet may have got IPv6 since
        return True
    short = need.blocks > 0 and snapshot.room > 0
    options = placement.options(snapshot, 1) if short else ()
    return snapshot.fallback or (short and all(backoff.is_stalled(snapshot.pool, step) for step in options))


def _confirmations(snapshot: PoolSnapshot) -> Iterator[Step | Wait]:
    pool = snapshot.pool
    unsure = any(block.state in ("missing", "sighted") for block in snapshot.all_blocks)
    if unsure or snapshot.open_assignments or any(eni.missed_at for eni in snapshot.enis):
        yield _read_at(snapshot, pool.read_at + CONFIRM, "a second read of EC2 must confirm the first")
    for eni in snapshot.enis:
        waited = max(0, pool.read_at - eni.since)
        if eni.role != "foreign" and eni.state == "detaching":
            due = max(pool.read_at, eni.since) + min(15, max(1, waited / 2))
            yield _read_at(snapshot, due, f"{eni.id} is detaching")
        elif eni.role != "foreign" and eni.state == "attached" and not (eni.configured or eni.leaving):
            due = max(pool.read_at, eni.since) + min(READ_LAG, max(links.OVERDUE, waited))
            yield _wait_for_link(snapshot, eni, due)


def _wait_for_link(snapshot: PoolSnapshot, eni: Eni, read_due: float) -> Step | Wait:
    """A read may show that the ENI is not attached after all."""
    pool, now = snapshot.pool, snapshot.now
    if now >= read_due:
        return describe(pool)
    turns = (eni.unlinked_at + links.OVERDUE, links.give_up_at(pool, eni))
    until = min([read_due, *(turn for turn in turns if turn > now)])
    if not eni.link_overdue:
        return Wait(until, links.missing(eni))
    return Wait(until, links.overdue(eni), Backoff("NoLink", links.overdue(eni), 1, until))


def _unfinished(snapshot: PoolSnapshot) -> Iterator[Step]:
    """The steps that finish what an earlier one began."""
    pool = snapshot.pool
    yield from (step for step in pool.creations if step not in pool.running)
    busy = concurrency.busy_enis(pool)
    for eni in snapshot.enis:
        if eni.role == "foreign" or eni.missed_at or eni.id in busy:
            continue
        leaving = [block for block in pool.blocks_on(eni.id) if block.leaving and block.state == "held"]
        for family, unassign in ((IPV4, Unassign), (IPV6, UnassignIpv6)) if leaving and not eni.leaving else ():
            if cidrs := tuple(block.cidr for block in leaving if block.family == family):
                yield unassign(eni.id, cidrs)
        if eni.role == "primary":
            continue
        if eni.state == "attached" and eni.leaving:
            yield Detach(eni.id, eni.attachment)
        elif eni.state == "attached":
            yield from _attributes(snapshot, eni)
        elif eni.state == "unattached":
            place = placement.place_for(snapshot, eni)
            kept = pool.is_pinned(eni)
            if eni.leaving or not (kept or (place and eni.id in snapshot.allowed and not pool.drained)):
                yield Delete(eni.id)
            elif place:
                yield Attach(eni.id, pool.identity.instance_id, *place)


def _attributes(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Step]:
    settings, primary = snapshot.settings, snapshot.pool.primary or eni
    if not eni.delete_on_termination:
        yield DeleteOnTermination(eni.id, eni.attachment)
    if snapshot.pool.drained and not snapshot.pool.is_pinned(eni):
        return
    if settings.security_groups not in ((), eni.groups):
        yield SetGroups(eni.id, settings.security_groups)
    timeouts = eni_options.timeouts(settings, primary.timeouts)
    if eni_options.with_timeouts(eni.timeouts, timeouts) != eni.timeouts:
        yield SetTimeouts(eni.id, timeouts)
    ena_express = eni_options.ena_express(settings, primary.ena_express)
    if ena_express and ena_express != eni.ena_express:
        yield SetEnaExpress(eni.id, ena_express)


def _read_at(snapshot: PoolSnapshot, due: float, reason: str) -> Step | Wait:
    return describe(snapshot.pool) if snapshot.now >= due else Wait(due, reason)


def _in_backoff(pool: Pool, step: Step, now: float) -> Wait | None:
    found = backoff.holding(pool, step, now)
    return Wait(backoff.retry_at(pool, found), found.message, found) if found else None


def _needs_fresh_read(pool: Pool, step: Step, now: float) -> bool:
    """A return must see a new Elastic IP. An assignment on the primary ENI must know what others had put there."""
    is_risky = isinstance(step, (Unassign, Detach)) or (isinstance(step, Assign) and pool.enis[step.eni].role != "pool")
    return is_risky and now - pool.read_at > _FRESH


def _unresolved_times(pool: Pool) -> list[float]:
    """When each assignment, block or ENI went missing that a later read may still show."""
    moments = [pending.at for pending in pool.pending_assignments]
    moments += [pool.unanswered_at] if pool.unanswered_at else []
    moments += [block.since for block in pool.blocks.values() if block.state == "lost"]
    return moments + [eni.since for eni in pool.enis.values() if eni.state == "gone"]
