"""A step's life: reserved in the store before the call, recorded after it. What follows a failure is decided here."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...ip_addresses import IPV4, family_of, size
from ..model import Block, Job, PendingAssignment, Pool, Shortage, without
from ..planning import eni_options, vacancies
from ..settings import Settings
from ..steps import (
    READS,
    Assign,
    AssignIpv6,
    Attach,
    Create,
    Delete,
    DeleteOnTermination,
    Describe,
    DescribeSubnets,
    Detach,
    EnaExpress,
    Outcome,
    SetEnaExpress,
    SetGroups,
    SetTimeouts,
    Step,
    Unassign,
)
from . import backoff, resync, shared_slots
from .failures import Failure

# Longer than a call can take before the client gives up on it.
JOB_SECONDS = 45.0
# After so many failures to attach a new ENI, another is tried in its place.
_ATTACH_TRIES = 5


def reserve(pool: Pool, step: Step, job_id: str, now: float, *, remote: bool = False) -> Pool:
    """Note the call before it is made: what it returns is withheld from now on, and what it adds can be found again."""
    repeat = False
    replaced: tuple[Block, ...] = ()
    if isinstance(step, Assign) and step.named:
        replaced = tuple(pool.blocks[cidr] for cidr in step.named if cidr in pool.blocks)
        pool = _awaited(pool, step, now)
        if step.cidrs:
            pool = vacancies.after_asking(pool, pool.enis[step.eni].subnet, step.cidrs)
    elif isinstance(step, Assign):
        pool = _add_assignment(pool, step, now)
    elif isinstance(step, Unassign):
        repeat = any(pool.blocks[cidr].leaving for cidr in step.cidrs)
        pool = pool.with_blocks(replace(pool.blocks[cidr], leaving=True) for cidr in step.cidrs)
    elif isinstance(step, Create):
        repeat = bool(step.token)
        step = replace(step, token=step.token or job_id)
        pool = replace(pool, creations=(*_other_creations(pool, step), step))
    elif isinstance(step, Attach):
        pool = pool.with_eni(step.eni, reserved=(step.card, step.device))
    elif isinstance(step, (Detach, Delete)):
        repeat = pool.enis[step.eni].leaving
        pool = pool.with_eni(step.eni, leaving=True)
    return replace(pool, jobs=(*pool.jobs, Job(job_id, step, now, now + JOB_SECONDS, remote, repeat, replaced)))


def record(pool: Pool, settings: Settings, job_id: str, outcome: Outcome, now: float) -> Pool:
    """An outcome that comes after its job was given up is dropped: reads settle that job."""
    job = next((each for each in pool.jobs if each.id == job_id), None)
    if job is None:
        return replace(pool, read_wanted=True)
    action = job.step.action
    counted = [action, f"{action} {outcome.failure.code}"] if outcome.failure else [action]
    pool = replace(_ended(pool, job), calls={**pool.calls, **{key: pool.calls.get(key, 0) + 1 for key in counted}})
    if outcome.failure:
        return _failed(pool, job, outcome.failure, now)
    return _succeeded(backoff.after_success(pool, job), settings, job, outcome, now)


def abandon(pool: Pool, now: float, which: Iterable[Job] | None = None) -> Pool:
    """The runner of these jobs, or else of all, has died. So each call may or may not have happened."""
    for job in pool.jobs if which is None else which:
        pool = _outcome_unknown(replace(_ended(pool, job), read_wanted=True), job, now)
    return pool


def clear_backoffs(pool: Pool) -> Pool:
    """An operator's run tries again at once, since they may just have fixed what caused the failures."""
    return replace(pool, backoffs={}, shortages=(), throttles=0)


def _ended(pool: Pool, job: Job) -> Pool:
    return replace(pool, jobs=tuple(each for each in pool.jobs if each.id != job.id))


def _other_creations(pool: Pool, step: Create) -> tuple[Create, ...]:
    return tuple(each for each in pool.creations if each.token != step.token)


def _succeeded(pool: Pool, settings: Settings, job: Job, outcome: Outcome, now: float) -> Pool:
    step = job.step
    if isinstance(step, READS):
        return record_read(pool, settings, step, outcome, now)
    if isinstance(step, AssignIpv6):
        outcome = replace(outcome, cidrs=_new_prefixes(pool, step, outcome.cidrs))
        if len(outcome.cidrs) != step.count:
            return replace(_outcome_unknown(pool, job, now), read_wanted=True)
    if isinstance(step, Assign):
        pool = _drop_assignment(pool, job).with_blocks(
            Block(each, step.eni, since=now, answered=True) for each in outcome.cidrs
        )
        pool = resync.reject_excluded(resync.supersede(pool, outcome.cidrs, now), settings, outcome.cidrs)
        # Older pending assignments could take a foreign address for ours. A read that shows these blocks ends them.
        pool = replace(pool, read_wanted=pool.read_wanted or bool(pool.pending_on(step.eni)))
        return _count_against_subnet(pool, job, pool.enis[step.eni].subnet, _size(outcome.cidrs))
    if isinstance(step, Unassign):
        pool = _returned(pool, step.cidrs, now)
        return _count_against_subnet(pool, job, pool.enis[step.eni].subnet, -_size(step.cidrs))
    if isinstance(step, Create):
        seen = outcome.enis[0]
        eni = replace(
            resync.from_description(seen, pool.identity.instance_id), role="pool", since=now, reserved=step.place
        )
        pool = replace(pool, creations=_other_creations(pool, step), enis={**pool.enis, eni.id: eni})
        pool = pool.with_blocks(Block(cidr, eni.id, since=now) for cidr in seen.blocks)
        pool = resync.reject_excluded(resync.supersede(pool, seen.cidrs, now), settings, seen.cidrs)
        return _count_against_subnet(pool, job, step.subnet, 1 + _size(seen.cidrs))
    if isinstance(step, Attach):
        place = {"card": step.card, "device": step.device, "attachment": outcome.attachment}
        defaults = {"delete_on_termination": False, "ena_express": EnaExpress()}
        return pool.with_eni(step.eni, state="attached", since=now, taken=(), reserved=None, **place, **defaults)
    if isinstance(step, DeleteOnTermination):
        return pool.with_eni(step.eni, delete_on_termination=True)
    if isinstance(step, SetGroups):
        return pool.with_eni(step.eni, groups=step.groups)
    if isinstance(step, SetTimeouts):
        return pool.with_eni(step.eni, timeouts=eni_options.with_timeouts(pool.enis[step.eni].timeouts, step.timeouts))
    if isinstance(step, SetEnaExpress):
        return pool.with_eni(step.eni, ena_express=step.ena_express)
    if isinstance(step, Detach):
        return pool.with_eni(step.eni, state="detaching", since=now)
    cidrs = [block.cidr for block in pool.blocks_on(step.eni) if block.exists]
    pool = _returned(resync.vanish(pool, step.eni, now), cidrs, now).with_eni(step.eni, state="deleted")
    return _count_against_subnet(pool, job, pool.enis[step.eni].subnet, -1 - _size(cidrs))


def _new_prefixes(pool: Pool, step: AssignIpv6, answered: tuple[str, ...]) -> tuple[str, ...]:
    """AWS does not say whether its answer also lists the prefixes that the ENI had before."""
    if len(answered) <= step.count:
        return answered
    known = {*pool.enis[step.eni].foreign_blocks, *(each.cidr for each in pool.blocks_on(step.eni) if each.exists)}
    return tuple(cidr for cidr in answered if cidr not in known)


def record_read(pool: Pool, settings: Settings, step: Describe | DescribeSubnets, outcome: Outcome, now: float) -> Pool:
    """Take in the answer to a read."""
    if isinstance(step, Describe):
        read = resync.resync(replace(pool, limits=outcome.limits or pool.limits), settings, outcome.enis, now)
        return shared_slots.reconsider(pool, read)
    # The kernel's routes need the CIDR of each ENI's subnet, even if this read missed it.
    kept = (pool.subnets[eni.subnet] for eni in pool.enis.values() if eni.subnet in pool.subnets)
    subnets = {subnet.id: replace(subnet, vacant=subnet.vacant or ()) if step.exclude else subnet for subnet in kept}
    for subnet in outcome.subnets:
        known = pool.subnets.get(subnet.id, subnet)
        vacant = subnet.vacant if step.exclude else known.vacant
        subnets[subnet.id] = replace(subnet, gave_excluded=known.gave_excluded, vacant=vacant)
    shortages = tuple(shortage for shortage in pool.shortages if shortage.until > now)
    return replace(pool, subnets=subnets, shortages=shortages, subnets_read_at=now, subnets_wanted=False)


def _failed(pool: Pool, job: Job, failure: Failure, now: float) -> Pool:
    step = job.step
    if not isinstance(step, READS) and not failure.not_processed:
        pool = replace(pool, read_wanted=True)
    if failure.unknown:
        return _back_off(_outcome_unknown(pool, job, now), job, failure, now)
    if isinstance(step, Assign):
        pool = _withdraw_assignment(pool, job, step)
    if isinstance(step, Assign) and step.address:
        return _named_address_refused(pool, job, step, failure, now)
    if isinstance(step, Assign) and step.cidrs and not failure.not_processed:
        pool = pool.with_subnet(pool.enis[step.eni].subnet, vacant=None)  # somebody may have taken one since
    elif isinstance(step, Create) and not (job.repeat and failure.not_processed):
        unanswered_at = now if job.repeat else pool.unanswered_at
        pool = replace(pool, creations=_other_creations(pool, step), unanswered_at=unanswered_at)
    elif isinstance(step, Unassign):
        # After a refusal of the only try, the blocks may serve again once a read has confirmed them.
        pool = pool.with_blocks(
            replace(pool.blocks[cidr], state="sighted", since=now, leaving=job.repeat, answered=False)
            for cidr in step.cidrs
        )
    elif isinstance(step, Attach):
        pool = _attach_refused(pool, step, failure)
    elif isinstance(step, Detach) and failure.attachment_not_found:
        pool = pool.with_eni(step.eni, state="detaching")
    elif isinstance(step, Detach) and not job.repeat and (failure.not_processed or failure.fatal):
        pool = pool.with_eni(step.eni, leaving=False)
    elif isinstance(step, Delete) and failure.eni_not_found:
        return resync.vanish(pool, step.eni, now)
    if isinstance(step, (Assign, Create, Attach)) and failure.eni_full and shared_slots.are_shown_by(pool, step):
        return replace(pool, ipv6_takes_slot=True)
    if isinstance(step, (Assign, Create)) and failure.subnet_full and _may_lack_ipv4(step, failure):
        return _note_shortage(pool, job, step, now)
    if failure.subnet_not_found:
        pool = replace(pool, subnets_wanted=True)
    return _back_off(pool, job, failure, now)


def _may_lack_ipv4(step: Assign | Create, failure: Failure) -> bool:
    """A subnet that has no /80 left gives the same code as one that has no /28."""
    if isinstance(step, Create) and step.ipv6 and failure.no_free_prefix:
        return step.prefixes and step.count > 0
    return not isinstance(step, AssignIpv6)


def _outcome_unknown(pool: Pool, job: Job, now: float) -> Pool:
    """The call may have happened. A creation keeps its token, and an assignment is pending from now on."""
    step = job.step
    if isinstance(step, Unassign):
        return pool.with_blocks(
            replace(pool.blocks[cidr], state="missing", since=now, answered=False) for cidr in step.cidrs
        )
    if isinstance(step, Assign) and step.named:
        return _awaited(pool, step, now)
    if isinstance(step, Assign):
        return _add_assignment(_drop_assignment(pool, job), step, now)
    return pool


def _attach_refused(pool: Pool, step: Attach, failure: Failure) -> Pool:
    eni = pool.enis[step.eni]
    if failure.eni_cannot_attach and not pool.is_pinned(eni):
        return pool.with_eni(eni.id, leaving=True)
    if failure.device_index_taken:
        return pool.with_eni(eni.id, taken=(*eni.taken, (step.card, step.device)))
    return pool


def _named_address_refused(pool: Pool, job: Job, step: Assign, failure: Failure, now: float) -> Pool:
    if failure.not_processed or failure.eni_full:
        return _back_off(pool, job, failure, now)
    waiting = {
        owner: replace(waiter, refusal=failure.message) if waiter.address == step.address else waiter
        for owner, waiter in pool.waiting.items()
    }
    return replace(pool, waiting=waiting)


def _note_shortage(pool: Pool, job: Job, step: Assign | Create, now: float) -> Pool:
    subnet = step.subnet if isinstance(step, Create) else pool.enis[step.eni].subnet
    noted = Shortage(subnet, step.prefixes, max(1, step.count), now + random.Random(job.id).uniform(45, 75))
    others = (each for each in pool.shortages if (each.subnet, each.prefixes) != (subnet, step.prefixes))
    return replace(pool, shortages=(*others, noted), subnets_wanted=True)


def _back_off(pool: Pool, job: Job, failure: Failure, now: float) -> Pool:
    pool, step = backoff.after_failure(pool, job, failure, now), job.step
    if not isinstance(step, Attach) or failure.general or pool.is_pinned(pool.enis[step.eni]):
        return pool
    return pool if backoff.failures(pool, step) % _ATTACH_TRIES else pool.with_eni(step.eni, leaving=True)


def _add_assignment(pool: Pool, step: Assign, now: float) -> Pool:
    pending = PendingAssignment(step.eni, step.count, step.prefixes, now, isinstance(step, AssignIpv6))
    return replace(pool, pending_assignments=(*pool.pending_assignments, pending))


def _drop_assignment(pool: Pool, job: Job) -> Pool:
    """An ENI has one call at a time, so the job's pending assignment is the last on its ENI."""
    step, pending = job.step, pool.pending_assignments
    if not isinstance(step, Assign) or step.named:
        return pool
    own = max((index for index, each in enumerate(pending) if each.eni == step.eni), default=None)
    return replace(pool, pending_assignments=tuple(each for index, each in enumerate(pending) if index != own))


def _awaited(pool: Pool, step: Assign, now: float) -> Pool:
    """Blocks that were asked for by name are the pool's if reads show them."""
    return pool.with_blocks(Block(cidr, step.eni, "missing", now) for cidr in step.named)


def _withdraw_assignment(pool: Pool, job: Job, step: Assign) -> Pool:
    pool = replace(_drop_assignment(pool, job), blocks=without(pool.blocks, *step.named))
    return pool.with_blocks(job.replaced) if job.replaced else pool


def _returned(pool: Pool, cidrs: Collection[str], now: float) -> Pool:
    return pool.with_blocks(Block(cidr, pool.blocks[cidr].eni, "returned", now) for cidr in cidrs)


def _count_against_subnet(pool: Pool, job: Job, subnet_id: str, addresses: int) -> Pool:
    """Keep the subnet's count of free addresses current between reads.

    A read during the call may have seen it already. Then the count errs upwards, which EC2's next refusal corrects.
    """
    subnet = pool.subnets.get(subnet_id)
    if subnet is None or (addresses > 0 and pool.subnets_read_at > job.started):
        return pool
    return pool.with_subnet(subnet_id, free=max(0, subnet.free - addresses))


def _size(cidrs: Iterable[str]) -> int:
    """In IPv4 addresses, which are what a subnet runs out of."""
    return sum(size(cidr) for cidr in cidrs if family_of(cidr) == IPV4)
