"""The steps that bring a reserved address to a caller who waits for it, and that give it back afterwards."""

from __future__ import annotations

from collections.abc import Iterator

from ..calls import backoff
from ..calls.failures import THROTTLED
from ..model import LATEST_RETURN, Waiter
from ..planning import by_name, placement
from ..planning.waits import Wait
from ..snapshot import PoolSnapshot
from ..steps import RESERVED, AssignReserved, AssociateElasticIp, Locate, Step, UnassignIpv4, UnassignReserved
from . import calls, custody
from .state import Custody

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0


def steps(snapshot: PoolSnapshot) -> Iterator[Step | Wait]:
    """An address has one call at a time. It is the business of its ENI's pool, or else of its caller's."""
    node = snapshot.node
    if not node.custody:
        return
    busy = {step.address for step in node.running if isinstance(step, RESERVED)}
    waiters = {each.address: each for each in reversed(list(snapshot.pool_state.waiting.values())) if not each.refusal}
    own = {eni.id for eni in snapshot.enis if eni.is_ours}
    for address, has in node.custody.items():
        waiter = waiters.get(address)
        if address in busy:
            continue
        if has.state == "away":
            if waiter and address not in node.holders and not node.drained:
                yield from _fetching(snapshot.for_singles, address, has, waiter)
        elif has.eni in own:
            yield from _keeping(snapshot, address, has, waiter is not None and has.eni in snapshot.usable)
        if waiter and has.refused_at >= waiter.since and not (has.is_here or has.holder):
            # While the steps above pause, reads go on until they show who has it, which its caller is to be told.
            due = max(has.located_at, has.refused_at) + 2 * _LONGEST_PAUSE
            yield _at(snapshot, due, _locate(snapshot, address), has.refusal)


def slot_keeping(snapshot: PoolSnapshot) -> Iterator[UnassignIpv4]:
    """Where all ENIs are full, an unused block makes way, so that an address finds a slot even on a node that fills."""
    if snapshot.waiting or any(block.leaving for block in snapshot.blocks):
        return
    for subnet_id in sorted(snapshot.slot_use.kept.full_subnets):
        enis = {eni.id for eni in snapshot.usable.values() if eni.subnet == subnet_id}
        if step := by_name.spare_return(snapshot, enis):
            yield step


def _keeping(snapshot: PoolSnapshot, address: str, has: Custody, is_awaited: bool) -> Iterator[Step | Wait]:
    node, settings = snapshot.node, snapshot.settings
    is_leased = address in node.holders
    elastic_ip = custody.entry_of(settings, address).elastic_ip
    if has.state == "moving":
        due = max(has.located_at, has.since) + _SHORTEST_PAUSE
        yield _at(snapshot, due, _locate(snapshot, address), f"EC2 is moving {address} to this node")
    elif has.is_here and (is_leased or is_awaited):
        if elastic_ip and has.elastic_ip != elastic_ip and not has.trouble:
            yield _associating(snapshot, has, AssociateElasticIp(has.eni, address, elastic_ip), is_awaited)
    elif is_leased:
        if not has.holder and has.located_at < node.read_at and settings.refill == "node":
            yield Locate(node.identity.vpc_id, address)
    elif not (has.is_here and custody.has_foreign_elastic_ip(node, settings, address)):
        yield UnassignReserved(has.eni, address)


def _associating(snapshot: PoolSnapshot, has: Custody, step: AssociateElasticIp, is_awaited: bool) -> Step | Wait:
    """A read explains each refusal. While a caller waits, reads also look for what an unanswered call has done."""
    failed = backoff.holding(snapshot.node, step, snapshot.now)
    if is_awaited and failed and failed.code not in THROTTLED:
        due = max(has.located_at, failed.at) + _LONGEST_PAUSE
        if due < backoff.retry_at(snapshot.node, failed):
            return _at(snapshot, due, _locate(snapshot, step.address), failed.message)
    if not has.refused_at:
        return step
    if not has.is_located:
        return _locate(snapshot, step.address)
    return _at(snapshot, has.refused_at + _pause(has.refused_at - has.since), step, has.refusal)


def _fetching(snapshot: PoolSnapshot, address: str, has: Custody, waiter: Waiter) -> Iterator[Step | Wait]:
    """EC2 refuses a second holder. Only a caller who may take the address asks first who has it."""
    if snapshot.now < has.silent_return_at + LATEST_RETURN:
        yield Wait(has.silent_return_at + LATEST_RETURN, f"EC2 may yet act on an unanswered return of {address}")
        return
    was_refused, was_located = has.refused_at >= waiter.since, has.located_at >= waiter.since
    is_last = has.refused_at >= waiter.since + calls.HANDOVER
    may_take = calls.may_take(waiter, snapshot.now)
    is_curious = may_take or (was_refused and (is_last or not was_located))
    if is_curious and not (was_located and has.is_located):
        yield _locate(snapshot, address)
        return
    reassign = may_take and has.may_be_taken
    due = has.refused_at + _pause(has.refused_at - waiter.since) if was_refused else 0.0
    if snapshot.now < due:
        yield Wait(due, has.refusal)
        return
    enis = [eni_id for eni_id in by_name.enis_for(snapshot, address) if eni_id not in snapshot.ipv6.denied]
    roomy = [eni_id for eni_id in enis if snapshot.empty_slots[eni_id] or eni_id in snapshot.slot_use.kept.enis]
    if roomy:
        roomy.sort(key=lambda eni_id: (not snapshot.node.enis[eni_id].configured, eni_id in snapshot.misplaced))
        yield from placement.until_one_works(snapshot.node, (AssignReserved(each, address, reassign) for each in roomy))
    else:
        yield from by_name.making_room(snapshot, address, enis, may_add_eni=True)


def _pause(waited: float) -> float:
    return min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, waited / 4))


def _locate(snapshot: PoolSnapshot, address: str) -> Locate:
    return Locate(snapshot.node.identity.vpc_id, address, custody.entry_of(snapshot.settings, address).elastic_ip)


def _at(snapshot: PoolSnapshot, due: float, step: Step, reason: str) -> Step | Wait:
    return step if snapshot.now >= due else Wait(due, reason)
