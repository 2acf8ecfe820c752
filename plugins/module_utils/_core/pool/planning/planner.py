"""The next step for a pool. The agent, the modules, check mode, the audit and the simulator all ask here."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...ip_addresses import IPV4, IPV6
from ..calls import backoff, resync
from ..events import clock, lifecycle, links
from ..model import CONFIRM, READ_LAG, Backoff, Eni, NodeState, without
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


def next_step(node: NodeState, settings: Settings, now: float) -> Step | Wait | None:
    """None when the pool is settled. Routine reads are due apart from this: see routine_read()."""
    snapshot = placement.take_snapshot(node, settings, now)
    return _first_step(snapshot, targets.need(snapshot))


def plan(node: NodeState, settings: Settings, now: float) -> Plan:
    """tick() and then next_step(), with one snapshot for both."""
    snapshot, need = _tick_and_measure(node, settings, now)
    return Plan(snapshot, need, _first_step(snapshot, need))


def routine_read(node: NodeState, now: float) -> Step | None:
    """A quiet node reads its ENIs and its subnets each a little less than once an hour, out of step with other nodes.

    Its ENIs are read sooner while something is missing that a later read may still show.
    """
    enis_due, subnets_due = (
        last + random.Random(f"{node.identity.instance_id} {kind} {last}").uniform(*_ROUTINE)
        for kind, last in (("enis", node.read_at), ("subnets", node.subnets_read_at))
    )
    if unresolved := _unresolved_times(node):
        enis_due = node.read_at + min(READ_LAG, max(CONFIRM, node.read_at - max(unresolved)))
    reads = ((enis_due, describe(node)), (subnets_due, describe_subnets(node, Settings())))
    return next((step for due, step in reads if now >= due and not _in_backoff(node, step, now)), None)


def tick(node: NodeState, settings: Settings, now: float) -> NodeState:
    """Apply what the passing of time changes. If that is nothing, the same object is returned."""
    return _tick_and_measure(node, settings, now)[0].node


def describe(node: NodeState) -> Describe:
    ours = tuple(sorted(eni.id for eni in node.enis.values() if eni.role == "pool" and eni.state != "deleted"))
    knows_limits = node.limits and node.limits.ena_express is not None
    instance_type = "" if knows_limits else node.identity.instance_type
    return Describe(node.identity.instance_id, ours, instance_type, by_tag=bool(node.unanswered_at))


def describe_subnets(node: NodeState, settings: Settings) -> DescribeSubnets:
    return DescribeSubnets(node.identity.vpc_id, node.identity.zone, vacancies.avoided(node, settings))


def _tick_and_measure(node: NodeState, settings: Settings, now: float) -> tuple[PoolSnapshot, Need]:
    node = lifecycle.follow_settings(node, settings)
    node = links.tick(backoff.forget_old(clock.clamp(node, now), now), now)
    node = resync.drop_expired(node, now, ("returned", "deleted"))  # the next read may be an hour away
    cooled = [address for address, released in node.cooling.items() if released + settings.cooldown <= now]
    gone = [owner for owner, waiter in node.waiting.items() if waiter.until <= now]
    forgotten = [reason for reason, refusal in node.refusals.items() if not refusal.is_recent(now)]
    if cooled or gone or forgotten:
        node = replace(
            node,
            cooling=without(node.cooling, *cooled),
            waiting=without(node.waiting, *gone),
            refusals=without(node.refusals, *forgotten),
        )
    snapshot = placement.take_snapshot(node, settings, now)
    need = targets.need(snapshot)
    surplus_since = None
    if need.blocks < 0 and need.delay:
        surplus_since = now if node.surplus_since is None else node.surplus_since
    is_due = surplus_since is not None and (node.surplus_is_due or now >= surplus_since + need.delay)
    if (surplus_since, is_due) != (node.surplus_since, node.surplus_is_due):
        snapshot = replace(snapshot, node=replace(node, surplus_since=surplus_since, surplus_is_due=is_due))
    return snapshot, need


def _first_step(snapshot: PoolSnapshot, need: Need) -> Step | Wait | None:
    node, now = snapshot.node, snapshot.now
    waits = [Wait(job.expires, "another call to EC2 is under way") for job in node.jobs]
    if any(job.remote for job in node.jobs):  # the controller makes one call at a time
        return waits[0]
    growth_is_next = False
    for option in _candidate_steps(snapshot, need):
        if growth_is_next and isinstance(option, concurrency.RETURNS):
            continue
        found = option if isinstance(option, Wait) else _in_backoff(node, option, now) or option
        if not isinstance(found, Wait) and _needs_fresh_read(node, found, now):
            found = _in_backoff(node, describe(node), now) or describe(node)
        if isinstance(found, Wait):
            waits.append(found)
        elif concurrency.may_start(node, found):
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
    node, now = snapshot.node, snapshot.now
    knows_instance = node.primary is not None and node.limits is not None
    if node.read_wanted:
        yield describe(node)
        if not (snapshot.is_blind and knows_instance):
            return
    if not knows_instance:
        yield _read_at(snapshot, node.read_at + CONFIRM, "EC2 does not list this instance's primary ENI yet")
        return
    read_subnets = describe_subnets(node, snapshot.settings)
    can_read_subnets = not backoff.is_stalled(node, read_subnets)
    if _lacks_subnets(snapshot):
        yield read_subnets
        if can_read_subnets or not node.subnets:
            return
    yield from _confirmations(snapshot)
    stale_subnets = now >= node.subnets_read_at + SUBNETS_FRESH
    for step in itertools.chain(_unfinished(snapshot), sizing.steps(snapshot, need)):
        if isinstance(step, Create) and not step.token and stale_subnets:
            yield read_subnets
            if can_read_subnets:
                continue
        if not node.read_wanted or isinstance(step, (Assign, Create, Attach, DeleteOnTermination)):
            yield step
    if stale_subnets and _is_stuck(snapshot, need):
        yield read_subnets


def _lacks_subnets(snapshot: PoolSnapshot) -> bool:
    node, settings = snapshot.node, snapshot.settings
    unknown = any(eni.subnet not in node.subnets for eni in snapshot.enis if eni.role != "foreign")
    reach = placement.subnets_in_reach(snapshot) if settings.exclude_addresses and not node.drained else ()
    unsearched = any(each.vacant is None and vacancies.needs_names(node, settings, each.id) for each in reach)
    return node.subnets_wanted or unsearched or (unknown and snapshot.now >= node.subnets_read_at + CONFIRM)


def _is_stuck(snapshot: PoolSnapshot, need: Need) -> bool:
    """Whether the pool makes do with less than it wants, for lack of room in a subnet as last read."""
    if snapshot.node.drained:
        return False
    if snapshot.settings.ipv6 and not snapshot.usable:  # a subnet may have got IPv6 since
        return True
    short = need.blocks > 0 and snapshot.room > 0
    options = placement.options(snapshot, 1) if short else ()
    return snapshot.fallback or (short and all(backoff.is_stalled(snapshot.node, step) for step in options))


def _confirmations(snapshot: PoolSnapshot) -> Iterator[Step | Wait]:
    node = snapshot.node
    unsure = any(block.state in ("missing", "sighted") for block in snapshot.all_blocks)
    if unsure or snapshot.open_assignments or any(eni.missed_at for eni in snapshot.enis):
        yield _read_at(snapshot, node.read_at + CONFIRM, "a second read of EC2 must confirm the first")
    for eni in snapshot.enis:
        waited = max(0, node.read_at - eni.since)
        if eni.role != "foreign" and eni.state == "detaching":
            due = max(node.read_at, eni.since) + min(15, max(1, waited / 2))
            yield _read_at(snapshot, due, f"{eni.id} is detaching")
        elif eni.role != "foreign" and eni.state == "attached" and not (eni.configured or eni.leaving):
            due = max(node.read_at, eni.since) + min(READ_LAG, max(links.OVERDUE, waited))
            yield _wait_for_link(snapshot, eni, due)


def _wait_for_link(snapshot: PoolSnapshot, eni: Eni, read_due: float) -> Step | Wait:
    """A read may show that the ENI is not attached after all."""
    node, now = snapshot.node, snapshot.now
    if now >= read_due:
        return describe(node)
    turns = (eni.unlinked_at + links.OVERDUE, links.give_up_at(node, eni))
    until = min([read_due, *(turn for turn in turns if turn > now)])
    if not eni.link_overdue:
        return Wait(until, links.missing(eni))
    return Wait(until, links.overdue(eni), Backoff("NoLink", links.overdue(eni), 1, until))


def _unfinished(snapshot: PoolSnapshot) -> Iterator[Step]:
    """The steps that finish what an earlier one began."""
    node = snapshot.node
    yield from (step for step in node.creations if step not in node.running)
    busy = concurrency.busy_enis(node)
    for eni in snapshot.enis:
        if eni.role == "foreign" or eni.missed_at or eni.id in busy:
            continue
        leaving = [block for block in node.blocks_on(eni.id) if block.leaving and block.state == "held"]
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
            kept = node.is_pinned(eni)
            if eni.leaving or not (kept or (place and eni.id in snapshot.allowed and not node.drained)):
                yield Delete(eni.id)
            elif place:
                yield Attach(eni.id, node.identity.instance_id, *place)


def _attributes(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Step]:
    settings, primary = snapshot.settings, snapshot.node.primary or eni
    if not eni.delete_on_termination:
        yield DeleteOnTermination(eni.id, eni.attachment)
    if snapshot.node.drained and not snapshot.node.is_pinned(eni):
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
    return describe(snapshot.node) if snapshot.now >= due else Wait(due, reason)


def _in_backoff(node: NodeState, step: Step, now: float) -> Wait | None:
    found = backoff.holding(node, step, now)
    return Wait(backoff.retry_at(node, found), found.message, found) if found else None


def _needs_fresh_read(node: NodeState, step: Step, now: float) -> bool:
    """A return must see a new Elastic IP. An assignment on the primary ENI must know what others had put there."""
    is_risky = isinstance(step, (Unassign, Detach)) or (isinstance(step, Assign) and node.enis[step.eni].role != "pool")
    return is_risky and now - node.read_at > _FRESH


def _unresolved_times(node: NodeState) -> list[float]:
    """When each assignment, block or ENI went missing that a later read may still show."""
    moments = [pending.at for pending in node.pending_assignments]
    moments += [node.unanswered_at] if node.unanswered_at else []
    moments += [block.since for block in node.blocks.values() if block.state == "lost"]
    return moments + [eni.since for eni in node.enis.values() if eni.state == "gone"]
