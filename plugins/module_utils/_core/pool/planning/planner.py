"""The next step for a node's pools. The agent, the modules, check mode, the audit and the simulator all ask here."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..calls import backoff
from ..events import expiry, links
from ..model import CONFIRM, LATEST_RETURN, READ_LAG, Backoff, Eni, NodeState
from ..reserved import custody
from ..reserved import planning as reserved
from ..settings import Settings, in_pool
from ..snapshot import PoolSnapshot
from ..snapshots import take_snapshots
from ..steps import (
    RESERVED,
    Assign,
    AssignIpv4,
    Attach,
    Create,
    DeleteOnTermination,
    Describe,
    DescribeSubnets,
    Detach,
    Step,
    Unassign,
    UnassignReserved,
)
from . import concurrency, placement, sizing, targets, unfinished, usage, vacancies
from .targets import Need
from .waits import Wait

# A write that could harm what others put on the ENI needs a read this young.
_FRESH = 5.0
_JUST_READ = 0.5  # for a reserved address, which has no cooldown in which a new Elastic IP would be noticed
SUBNETS_FRESH = 60.0
# EC2 gives a reserved address to anybody who names it, and somebody may have reserved one since the last search.
_SEARCH_FRESH = 300.0
_ROUTINE = (3660.0, 4200.0)


@dataclass(frozen=True)
class Plan:
    node: NodeState  # after its tick
    snapshots: Mapping[str, PoolSnapshot]  # by pool
    needs: Mapping[str, Need]
    step: Step | Wait | None = None


def next_step(node: NodeState, settings: Settings, now: float) -> Step | Wait | None:
    """None when every pool is settled. Routine reads are due apart from this: see routine_read()."""
    return _first_step(_measure(node, take_snapshots(node, settings, now)))


def plan(node: NodeState, settings: Settings, now: float) -> Plan:
    """tick() and then next_step(), with one snapshot of each pool for both."""
    measured = _tick_and_measure(node, settings, now)
    return replace(measured, step=_first_step(measured))


def routine_read(node: NodeState, now: float) -> Step | None:
    """A quiet node reads its ENIs and its subnets each a little less than once an hour, out of step with other nodes.

    Its ENIs are read sooner while something is missing that a later read may still show.
    """
    enis_due = _routine_due(node, "enis", node.read_at)
    if unresolved := _unresolved_times(node):
        enis_due = node.read_at + min(READ_LAG, max(CONFIRM, node.read_at - max(unresolved)))
    if now >= enis_due and not _in_backoff(node, describe(node), now):
        return describe(node)
    read_subnets = describe_subnets(node, Settings())
    if now >= _routine_due(node, "subnets", node.subnets_read_at) and not _in_backoff(node, read_subnets, now):
        return read_subnets
    return None


def tick(node: NodeState, settings: Settings, now: float) -> NodeState:
    """Apply what the passing of time changes. If that is nothing, the same object is returned."""
    return _tick_and_measure(node, settings, now).node


def describe(node: NodeState) -> Describe:
    ours = tuple(sorted(eni.id for eni in node.enis.values() if eni.role == "pool" and eni.state != "deleted"))
    knows_limits = node.limits and node.limits.ena_express is not None
    instance_type = "" if knows_limits else node.identity.instance_type
    return Describe(node.identity.instance_id, ours, instance_type, by_tag=bool(node.unanswered_at))


def describe_subnets(node: NodeState, settings: Settings) -> DescribeSubnets:
    return DescribeSubnets(node.identity.vpc_id, node.identity.zone, vacancies.avoided(node, settings))


def _routine_due(node: NodeState, kind: str, last: float) -> float:
    return last + random.Random(f"{node.identity.instance_id} {kind} {last}").uniform(*_ROUTINE)


def _measure(node: NodeState, snapshots: Mapping[str, PoolSnapshot]) -> Plan:
    return Plan(node, snapshots, {name: targets.need(snapshot) for name, snapshot in snapshots.items()})


def _tick_and_measure(node: NodeState, settings: Settings, now: float) -> Plan:
    node = expiry.tick(node, settings, now)
    snapshots = take_snapshots(node, settings, now)
    if (noted := usage.note(node, snapshots)) is not node:
        node, snapshots = noted, take_snapshots(noted, settings, now)
    measured = _measure(node, snapshots)
    for name, need in measured.needs.items():
        node = sizing.time_surplus(node, name, need, now)
    if node is measured.node:
        return measured
    snapshots = {name: replace(snapshot, node=node) for name, snapshot in measured.snapshots.items()}
    return Plan(node, snapshots, measured.needs)


def _first_step(measured: Plan) -> Step | Wait | None:
    """That of the most urgent pool which has one."""
    jobs = measured.node.jobs
    waits = [Wait(job.expires, "another call to EC2 is under way") for job in jobs]
    if any(job.remote for job in jobs):  # the controller makes one call at a time
        return waits[0]
    for name in sorted(measured.snapshots, key=lambda name: _turn(measured.snapshots[name], measured.needs[name])):
        step, reasons = _step_of_pool(measured.snapshots[name], measured.needs[name])
        if step:
            return step
        waits += [replace(wait, reason=_of_pool(measured.snapshots[name], wait)) for wait in reasons]
    return _combined(waits) if waits else None


def _turn(snapshot: PoolSnapshot, need: Need) -> tuple[float, bool]:
    """The pool whose caller has the least time left goes first, and one that grows before one that shrinks."""
    is_short = snapshot.waiting > snapshot.supply
    waiters = [waiter.until for waiter in snapshot.pool_state.waiting.values() if is_short or waiter.address]
    return min(waiters, default=math.inf), need.blocks <= 0


def _of_pool(snapshot: PoolSnapshot, wait: Wait) -> str:
    is_own = wait.backoff in snapshot.pool_state.backoffs.values()
    return in_pool(snapshot.name, wait.reason) if is_own else wait.reason


def _step_of_pool(snapshot: PoolSnapshot, need: Need) -> tuple[Step | None, list[Wait]]:
    """The first step that may start now, and what holds up those before it."""
    node = snapshot.node
    waits = []
    growth_is_next = False
    for option in _candidate_steps(snapshot, need):
        if growth_is_next and isinstance(option, concurrency.RETURNS):
            continue
        found = option if isinstance(option, Wait) else _prepared(snapshot, option)
        if isinstance(found, Wait):
            waits.append(found)
        elif concurrency.may_start(node, found):
            return found, waits
        elif isinstance(option, concurrency.RETURNS):
            break  # what comes after it may not be needed once it is done
        elif isinstance(option, concurrency.GROWTH):
            growth_is_next = True
    return None, waits


def _prepared(snapshot: PoolSnapshot, step: Step) -> Step | Wait:
    """The step itself, or what has to come first: the end of a pause, or a read."""
    node, now = snapshot.node, snapshot.now
    if pause := _in_backoff(node, step, now):
        return pause
    # After a repeat, EC2 could give the ENI the same block again, and the first call could then take it from a lease.
    if isinstance(step, Unassign) and now < (due := node.enis[step.eni].silent_return_at + LATEST_RETURN):
        return Wait(due, f"EC2 may yet act on an unanswered return from {step.eni}")
    if _needs_fresh_read(snapshot, step):
        return _in_backoff(node, describe(node), now) or describe(node)
    return step


def _combined(waits: Sequence[Wait]) -> Wait:
    """The worst reason, and the earliest time."""
    fatal = [wait for wait in waits if wait.backoff and wait.backoff.fatal]
    worst = min(fatal or waits, key=lambda wait: wait.until)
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
    stale_search = now >= node.searched_at + _SEARCH_FRESH
    for step in _writes(snapshot, need):
        is_by_name = isinstance(step, Assign) and step.cidrs
        if (stale_subnets and _depends_on_subnets(snapshot, step)) or (stale_search and is_by_name):
            yield read_subnets
            if can_read_subnets:
                if isinstance(step, Assign) and _needs_fresh_read(snapshot, step):
                    yield describe(node)  # side by side
                continue
        if not node.read_wanted or isinstance(step, (Assign, Create, Attach, DeleteOnTermination, Wait, *RESERVED)):
            yield step
    if stale_subnets and _is_stuck(snapshot, need):
        yield read_subnets


def _writes(snapshot: PoolSnapshot, need: Need) -> Iterator[Step | Wait]:
    yield from reserved.steps(snapshot)
    yield from unfinished.steps(snapshot)
    yield from sizing.steps(snapshot, need)
    yield from reserved.slot_keeping(snapshot)


def _depends_on_subnets(snapshot: PoolSnapshot, step: Step | Wait) -> bool:
    """What the subnets have free decides where an ENI goes, and whether auto mode takes prefixes."""
    if isinstance(step, AssignIpv4):
        return snapshot.pool.auto_mode and (snapshot.in_prefixes or snapshot.fallback)
    return isinstance(step, Create) and not step.token


def _lacks_subnets(snapshot: PoolSnapshot) -> bool:
    node = snapshot.node
    if node.subnets_wanted or (not (node.drained or snapshot.is_dormant) and placement.lacks_search(snapshot)):
        return True
    unknown = any(eni.subnet not in node.subnets for eni in snapshot.enis if eni.is_ours)
    return unknown and snapshot.now >= node.subnets_read_at + CONFIRM


def _is_stuck(snapshot: PoolSnapshot, need: Need) -> bool:
    """Whether the pool makes do with less than it wants, for lack of room in a subnet as last read."""
    if snapshot.node.drained or snapshot.is_dormant or snapshot.is_removed:
        return False
    if not snapshot.usable and not snapshot.enis_left and len(snapshot.settings.pools) > 1:
        return False  # it lacks a place, and no read of the subnets will bring one
    if snapshot.settings.ipv6 and not snapshot.usable:  # a subnet may have got IPv6 since
        return True
    if snapshot.fallback and snapshot.pool.prefixes:
        return True
    is_short = need.blocks > 0 and snapshot.room > 0
    return is_short and all(backoff.is_stalled(snapshot.node, step) for step in placement.options(snapshot, 1))


def _confirmations(snapshot: PoolSnapshot) -> Iterator[Step | Wait]:
    node = snapshot.node
    unsure = any(block.state in ("missing", "sighted") for block in snapshot.all_blocks)
    if unsure or snapshot.open_assignments or any(eni.missed_at for eni in snapshot.enis):
        yield _read_at(snapshot, node.read_at + CONFIRM, "a second read of EC2 must confirm the first")
    for eni in snapshot.enis:
        waited = max(0, node.read_at - eni.since)
        if eni.is_ours and eni.state == "detaching":
            due = max(node.read_at, eni.since) + min(15, max(1, waited / 2))
            yield _read_at(snapshot, due, f"{eni.id} is detaching")
        elif eni.is_ours and eni.state == "attached" and not (eni.configured or eni.leaving):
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


def _read_at(snapshot: PoolSnapshot, due: float, reason: str) -> Step | Wait:
    return describe(snapshot.node) if snapshot.now >= due else Wait(due, reason)


def _in_backoff(node: NodeState, step: Step, now: float) -> Wait | None:
    found = backoff.holding(node, step, now)
    return Wait(backoff.retry_at(node, found), found.message, found) if found else None


def _needs_fresh_read(snapshot: PoolSnapshot, step: Step) -> bool:
    """A return must see a new Elastic IP. An assignment on the primary ENI must know what others had put there."""
    node = snapshot.node
    age = snapshot.now - node.read_at
    if isinstance(step, UnassignReserved):
        return age > _JUST_READ and not custody.entry_of(snapshot.settings, step.address).elastic_ip
    if age <= _FRESH:
        return False
    if isinstance(step, Assign):
        return node.enis[step.eni].role != "pool"
    return isinstance(step, (Unassign, Detach))


def _unresolved_times(node: NodeState) -> list[float]:
    """When each assignment, block or ENI went missing that a later read may still show."""
    moments = [pending.at for pending in node.pending_assignments]
    moments += [block.since for block in node.blocks.values() if block.state == "lost"]
    moments += [eni.since for eni in node.enis.values() if eni.state == "gone"]
    moments += [each.doubted_at for each in node.custody.values() if each.doubted_at]
    if node.unanswered_at:
        moments.append(node.unanswered_at)
    return moments
