"""A step's life: reserved in the store before the call, recorded after it. What follows a failure is decided here."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...ip_addresses import IPV4, family_of, size
from ..model import Block, Job, NodeState, PendingAssignment, Shortage, without
from ..planning import eni_options, vacancies
from ..reserved import calls as reserved
from ..settings import Settings
from ..steps import (
    READS,
    RESERVED,
    Assign,
    AssignIpv4,
    AssignIpv6,
    Attach,
    Create,
    Delete,
    DeleteOnTermination,
    Describe,
    DescribedEni,
    DescribeSubnets,
    Detach,
    EnaExpress,
    Outcome,
    RemoveTags,
    SetEnaExpress,
    SetGroups,
    SetTags,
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


def reserve(node: NodeState, step: Step, job_id: str, now: float, *, remote: bool = False) -> NodeState:
    """Note the call before it is made: what it returns is withheld from now on, and what it adds can be found again."""
    repeat = False
    replaced: tuple[Block, ...] = ()
    if isinstance(step, RESERVED):
        node = reserved.reserve(node, step, now)
    elif isinstance(step, Assign) and step.named:
        replaced = tuple(node.blocks[cidr] for cidr in step.named if cidr in node.blocks)
        node = _awaited(node, step, now)
        if step.cidrs:
            node = vacancies.after_asking(node, node.enis[step.eni].subnet, step.cidrs)
    elif isinstance(step, Assign):
        node = _add_assignment(node, step, now)
    elif isinstance(step, Unassign):
        repeat = any(node.blocks[cidr].leaving for cidr in step.cidrs)
        node = node.with_blocks(replace(node.blocks[cidr], leaving=True) for cidr in step.cidrs)
    elif isinstance(step, Create):
        repeat = bool(step.token)
        step = replace(step, token=step.token or job_id)
        node = replace(node, creations=(*_other_creations(node, step), step))
    elif isinstance(step, Attach):
        node = node.with_eni(step.eni, reserved=(step.card, step.device))
    elif isinstance(step, (Detach, Delete)):
        repeat = node.enis[step.eni].leaving
        node = node.with_eni(step.eni, leaving=True)
    return replace(node, jobs=(*node.jobs, Job(job_id, step, now, now + JOB_SECONDS, remote, repeat, replaced)))


def record(node: NodeState, settings: Settings, job_id: str, outcome: Outcome, now: float) -> NodeState:
    """An outcome that comes after its job was given up is dropped: reads settle that job."""
    job = next((each for each in node.jobs if each.id == job_id), None)
    if job is None:
        return replace(node, read_wanted=True)
    node = _count_call(_ended(node, job), job.step, outcome.failure)
    if isinstance(job.step, RESERVED):
        return reserved.record(node, settings, job, job.step, outcome, now)
    if outcome.failure:
        return _failed(node, job, outcome.failure, now)
    return _succeeded(backoff.after_success(node, job), settings, job, outcome, now)


def abandon(node: NodeState, now: float, which: Iterable[Job] | None = None) -> NodeState:
    """The runner of these jobs, or else of all, has died. So each call may or may not have happened."""
    if which is None:
        which = node.jobs
    for job in which:
        node = _outcome_unknown(replace(_ended(node, job), read_wanted=True), job, now)
    return node


def clear_backoffs(node: NodeState) -> NodeState:
    """An operator's run tries again at once, since they may just have fixed what caused the failures."""
    return replace(backoff.forget_all(node), shortages=(), throttles=0)


def _ended(node: NodeState, job: Job) -> NodeState:
    return replace(node, jobs=tuple(each for each in node.jobs if each.id != job.id))


def _count_call(node: NodeState, step: Step, failure: Failure | None) -> NodeState:
    calls = Counter(node.calls)
    calls[step.action] += 1
    if failure:
        calls[f"{step.action} {failure.code}"] += 1
    return replace(node, calls=dict(calls))


def _other_creations(node: NodeState, step: Create) -> tuple[Create, ...]:
    return tuple(each for each in node.creations if each.token != step.token)


def _succeeded(node: NodeState, settings: Settings, job: Job, outcome: Outcome, now: float) -> NodeState:
    step = job.step
    if isinstance(step, (Describe, DescribeSubnets)):
        return record_read(node, settings, step, outcome, now)
    if isinstance(step, AssignIpv4):
        return _assigned(node, settings, job, step, outcome.cidrs, now)
    if isinstance(step, AssignIpv6):
        prefixes = _new_prefixes(node, step, outcome.cidrs)
        if len(prefixes) != step.count:
            return replace(_outcome_unknown(node, job, now), read_wanted=True)
        return _assigned(node, settings, job, step, prefixes, now)
    if isinstance(step, Unassign):
        node = _returned(node, step.cidrs, now)
        return _count_against_subnet(node, job, node.enis[step.eni].subnet, -_size(step.cidrs))
    if isinstance(step, Create):
        return _created(node, settings, job, step, outcome.enis[0], now)
    if isinstance(step, Attach):
        return node.with_eni(
            step.eni,
            state="attached",
            since=now,
            card=step.card,
            device=step.device,
            attachment=outcome.attachment,
            taken=(),
            reserved=None,
            delete_on_termination=False,
            ena_express=EnaExpress(),
        )
    if isinstance(step, DeleteOnTermination):
        return node.with_eni(step.eni, delete_on_termination=True)
    if isinstance(step, SetGroups):
        return node.with_eni(step.eni, groups=step.groups, follows_groups=True)
    if isinstance(step, SetTimeouts):
        return node.with_eni(step.eni, timeouts=eni_options.with_timeouts(node.enis[step.eni].timeouts, step.timeouts))
    if isinstance(step, SetEnaExpress):
        return node.with_eni(step.eni, ena_express=step.ena_express)
    if isinstance(step, SetTags):
        return node.with_eni(step.eni, tags={**node.enis[step.eni].tags, **step.tags})
    if isinstance(step, RemoveTags):
        return node.with_eni(step.eni, tags=without(node.enis[step.eni].tags, *step.keys))
    if isinstance(step, Detach):
        return node.with_eni(step.eni, state="detaching", since=now)
    return _deleted(node, job, step, now) if isinstance(step, Delete) else node


def _deleted(node: NodeState, job: Job, step: Delete, now: float) -> NodeState:
    cidrs = [block.cidr for block in node.blocks_on(step.eni) if block.exists]
    node = _returned(resync.vanish(node, step.eni, now), cidrs, now).with_eni(step.eni, state="deleted")
    return _count_against_subnet(node, job, node.enis[step.eni].subnet, -1 - _size(cidrs))


def _assigned(
    node: NodeState, settings: Settings, job: Job, step: Assign, cidrs: tuple[str, ...], now: float
) -> NodeState:
    node = _drop_assignment(node, job)
    node = node.with_blocks(Block(cidr, step.eni, since=now, answered=True) for cidr in cidrs)
    node = resync.reject_excluded(resync.supersede(node, cidrs, now), settings, cidrs)
    if node.pending_on(step.eni):
        # Older pending assignments could take a foreign address for ours. A read that shows these blocks ends them.
        node = replace(node, read_wanted=True)
    return _count_against_subnet(node, job, node.enis[step.eni].subnet, _size(cidrs))


def _created(node: NodeState, settings: Settings, job: Job, step: Create, seen: DescribedEni, now: float) -> NodeState:
    eni = resync.from_description(seen, node.identity.instance_id)
    eni = replace(eni, role="pool", pool=step.pool, since=now, reserved=step.place, tags=step.tags, follows_groups=True)
    node = replace(node, creations=_other_creations(node, step), enis={**node.enis, eni.id: eni})
    node = node.with_blocks(Block(cidr, eni.id, since=now) for cidr in seen.blocks)
    node = resync.reject_excluded(resync.supersede(node, seen.cidrs, now), settings, seen.cidrs)
    return _count_against_subnet(node, job, step.subnet, 1 + _size(seen.cidrs))


def _new_prefixes(node: NodeState, step: AssignIpv6, answered: tuple[str, ...]) -> tuple[str, ...]:
    """AWS does not say whether its answer also lists the prefixes that the ENI had before."""
    if len(answered) <= step.count:
        return answered
    known = {*node.enis[step.eni].foreign_blocks, *(each.cidr for each in node.blocks_on(step.eni) if each.exists)}
    return tuple(cidr for cidr in answered if cidr not in known)


def record_read(
    node: NodeState, settings: Settings, step: Describe | DescribeSubnets, outcome: Outcome, now: float
) -> NodeState:
    """Take in the answer to a read."""
    if isinstance(step, Describe):
        read = resync.resync(replace(node, limits=outcome.limits or node.limits), settings, outcome.enis, now)
        return shared_slots.reconsider(node, read)
    subnets = {}
    # The kernel's routes need the CIDR of each ENI's subnet, even if this read missed it.
    for eni in node.enis.values():
        kept = node.subnets.get(eni.subnet)
        if kept and step.exclude and kept.vacant is None:
            subnets[kept.id] = replace(kept, vacant=())
        elif kept:
            subnets[kept.id] = kept
    for subnet in outcome.subnets:
        known = node.subnets.get(subnet.id, subnet)
        vacant = subnet.vacant if step.exclude else known.vacant
        subnets[subnet.id] = replace(subnet, gave_excluded=known.gave_excluded, vacant=vacant)
    shortages = tuple(shortage for shortage in node.shortages if shortage.until > now)
    node = replace(node, searched_at=now) if step.exclude else node
    return replace(node, subnets=subnets, shortages=shortages, subnets_read_at=now, subnets_wanted=False)


def _failed(node: NodeState, job: Job, failure: Failure, now: float) -> NodeState:
    step = job.step
    if not isinstance(step, READS) and not failure.not_processed:
        node = replace(node, read_wanted=True)
    if failure.unknown:
        return _back_off(_outcome_unknown(node, job, now), job, failure, now)
    if isinstance(step, Assign):
        node = _withdraw_assignment(node, job, step)
    if isinstance(step, Assign) and step.address:
        return _named_address_refused(node, job, step, failure, now)
    if isinstance(step, Assign) and step.cidrs and not failure.not_processed:
        node = node.with_subnet(node.enis[step.eni].subnet, vacant=None)  # somebody may have taken one since
    elif isinstance(step, Create) and not (job.repeat and failure.not_processed and not failure.fatal):
        unanswered_at = now if job.repeat else node.unanswered_at
        node = replace(node, creations=_other_creations(node, step), unanswered_at=unanswered_at)
    elif isinstance(step, Unassign):
        # After a refusal of the only try, the blocks may serve again once a read has confirmed them.
        node = node.with_blocks(
            replace(node.blocks[cidr], state="sighted", since=now, leaving=job.repeat, answered=False)
            for cidr in step.cidrs
        )
    elif isinstance(step, Attach):
        node = _attach_refused(node, step, failure)
    elif isinstance(step, Detach) and failure.attachment_not_found:
        node = node.with_eni(step.eni, state="detaching")
    elif isinstance(step, Detach) and not job.repeat and (failure.not_processed or failure.fatal):
        node = node.with_eni(step.eni, leaving=False)
    elif isinstance(step, Delete) and failure.eni_not_found:
        return resync.vanish(node, step.eni, now)
    if isinstance(step, (Assign, Create, Attach)) and failure.eni_full and shared_slots.are_shown_by(node, step):
        return replace(node, ipv6_takes_slot=True)
    if isinstance(step, (AssignIpv4, Create)) and failure.subnet_full and _may_lack_ipv4(step, failure):
        return _note_shortage(node, job, step, now)
    if failure.subnet_not_found:
        node = replace(node, subnets_wanted=True)
    return _back_off(node, job, failure, now)


def _may_lack_ipv4(step: AssignIpv4 | Create, failure: Failure) -> bool:
    """A subnet that has no /80 left gives the same code as one that has no /28."""
    if isinstance(step, Create) and step.ipv6 and failure.no_free_prefix:
        return step.prefixes and step.count > 0
    return True


def _outcome_unknown(node: NodeState, job: Job, now: float) -> NodeState:
    """The call may have happened. A creation keeps its token, and an assignment is pending from now on."""
    step = job.step
    if isinstance(step, RESERVED):
        return reserved.unanswered(node, job, now)
    if isinstance(step, Unassign):
        if job.has_timed_out(now):
            node = node.with_eni(step.eni, silent_return_at=job.started)
        return node.with_blocks(
            replace(node.blocks[cidr], state="missing", since=now, answered=False) for cidr in step.cidrs
        )
    if isinstance(step, Assign) and step.named:
        return _awaited(node, step, now)
    if isinstance(step, Assign):
        return _add_assignment(_drop_assignment(node, job), step, now, timed_out=job.has_timed_out(now))
    return node


def _attach_refused(node: NodeState, step: Attach, failure: Failure) -> NodeState:
    eni = node.enis[step.eni]
    if failure.eni_cannot_attach and not node.is_pinned(eni):
        return node.with_eni(eni.id, leaving=True)
    if failure.device_index_taken:
        return node.with_eni(eni.id, taken=(*eni.taken, (step.card, step.device)))
    return node


def _named_address_refused(node: NodeState, job: Job, step: Assign, failure: Failure, now: float) -> NodeState:
    if failure.not_processed or failure.eni_full:
        return _back_off(node, job, failure, now)
    pool = node.enis[step.eni].pool
    waiting = dict(node.pool(pool).waiting)
    for owner, waiter in waiting.items():
        if waiter.address == step.address:
            waiting[owner] = replace(waiter, refusal=failure.message)
    return node.with_pool(pool, waiting=waiting)


def _note_shortage(node: NodeState, job: Job, step: AssignIpv4 | Create, now: float) -> NodeState:
    subnet = step.subnet if isinstance(step, Create) else node.enis[step.eni].subnet
    noted = Shortage(subnet, step.prefixes, max(1, step.count), now + random.Random(job.id).uniform(45, 75))
    others = (each for each in node.shortages if (each.subnet, each.prefixes) != (subnet, step.prefixes))
    return replace(node, shortages=(*others, noted), subnets_wanted=True)


def _back_off(node: NodeState, job: Job, failure: Failure, now: float) -> NodeState:
    step = job.step
    node = backoff.after_failure(node, job, failure, now)
    if not isinstance(step, Attach) or failure.general or node.is_pinned(node.enis[step.eni]):
        return node
    if backoff.failures(node, step) % _ATTACH_TRIES == 0:
        return node.with_eni(step.eni, leaving=True)
    return node


def _add_assignment(node: NodeState, step: Assign, now: float, *, timed_out: bool = False) -> NodeState:
    pending = PendingAssignment(step.eni, step.count, step.prefixes, now, isinstance(step, AssignIpv6), timed_out)
    return replace(node, pending_assignments=(*node.pending_assignments, pending))


def _drop_assignment(node: NodeState, job: Job) -> NodeState:
    """An ENI has one call at a time, so the job's pending assignment is the last on its ENI."""
    step = job.step
    if not isinstance(step, Assign) or step.named:
        return node
    pending = list(node.pending_assignments)
    on_eni = [index for index, each in enumerate(pending) if each.eni == step.eni]
    if on_eni:
        del pending[on_eni[-1]]
    return replace(node, pending_assignments=tuple(pending))


def _awaited(node: NodeState, step: Assign, now: float) -> NodeState:
    """Blocks that were asked for by name are the pool's if reads show them."""
    return node.with_blocks(Block(cidr, step.eni, "missing", now) for cidr in step.named)


def _withdraw_assignment(node: NodeState, job: Job, step: Assign) -> NodeState:
    node = replace(_drop_assignment(node, job), blocks=without(node.blocks, *step.named))
    return node.with_blocks(job.replaced) if job.replaced else node


def _returned(node: NodeState, cidrs: Collection[str], now: float) -> NodeState:
    return node.with_blocks(Block(cidr, node.blocks[cidr].eni, "returned", now) for cidr in cidrs)


def _count_against_subnet(node: NodeState, job: Job, subnet_id: str, addresses: int) -> NodeState:
    """Keep the subnet's count of free addresses current between reads.

    A read during the call may have seen it already. Then the count errs upwards, which EC2's next refusal corrects.
    """
    subnet = node.subnets.get(subnet_id)
    if subnet is None or (addresses > 0 and node.subnets_read_at > job.started):
        return node
    return node.with_subnet(subnet_id, free=max(0, subnet.free - addresses))


def _size(cidrs: Iterable[str]) -> int:
    """In IPv4 addresses, which are what a subnet runs out of."""
    return sum(size(cidr) for cidr in cidrs if family_of(cidr) == IPV4)
