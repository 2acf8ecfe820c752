"""When a step that failed is tried again, and when the pool stops counting on it.

A failure is kept under its action and the ENI or subnet that it names, so that it holds up no call on another. One that
is about the caller or the account is kept under the action alone.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ... import retry
from ..model import READ_LAG, Backoff, Job, NodeState, without
from ..steps import READS, Assign, Attach, Create, Describe, SetEnaExpress, SetGroups, SetTimeouts, Step, describe_step
from .failures import NO_CREDENTIALS, THROTTLED, Failure

# Not an EC2 action: ENIs were attached, and the node got no link for them.
LINK = "link"

_FAILURES_TO_STALL, _THROTTLES_TO_STALL = 3, 12
_THROTTLE_MEMORY, _LONGEST_THROTTLED_PAUSE = 300.0, 45.0
# While a caller waits, no pause is longer than this. The cause may have been mended since.
_FIRST_PAUSE_FOR_CALLER, _PAUSE_FOR_CALLER = 2.0, 15.0


def in_the_way(node: NodeState, step: Step) -> list[Backoff]:
    """The failures of this step, and of those that it is useless without."""
    if not node.backoffs:
        return []
    keys = [step.action, _key(node, step)]
    if isinstance(step, Create) and not step.token:  # the new ENI would only have to be deleted again
        keys += [Attach.action, f"{Attach.action} {step.subnet}", LINK]
    elif isinstance(step, Assign) and node.enis[step.eni].role == "primary":
        keys.append(Describe.action)
    return [node.backoffs[key] for key in dict.fromkeys(keys) if key in node.backoffs]


def holding(node: NodeState, step: Step, now: float) -> Backoff | None:
    """The failure that the step must still wait for."""
    last = max(in_the_way(node, step), key=lambda each: retry_at(node, each), default=None)
    return last if last and retry_at(node, last) > now else None


def retry_at(node: NodeState, backoff: Backoff) -> float:
    if not (node.waiting and backoff.at) or backoff.code in THROTTLED:
        return backoff.retry_at
    return min(backoff.retry_at, backoff.at + (_FIRST_PAUSE_FOR_CALLER if backoff.count == 1 else _PAUSE_FOR_CALLER))


def is_stalled(node: NodeState, step: Step) -> bool:
    """The step is still tried, but the pool looks for another way meanwhile."""
    for each in in_the_way(node, step):
        # The way round a throttled write takes more calls, from an account that has too few.
        is_patient = each.code in THROTTLED and not isinstance(step, READS)
        if each.fatal or each.count >= (_THROTTLES_TO_STALL if is_patient else _FAILURES_TO_STALL):
            return True
    return False


def is_hopeless(node: NodeState, step: Step, now: float) -> bool:
    """A second try has just shown that waiting will not help."""
    return any(each.fatal and each.count > 1 and now < each.at + _PAUSE_FOR_CALLER for each in in_the_way(node, step))


def links_keep_missing(node: NodeState) -> bool:
    """It has happened more than once, so the next ENI is unlikely to fare better."""
    return LINK in node.backoffs and node.backoffs[LINK].count > 1


def failures(node: NodeState, step: Step) -> int:
    return max((node.backoffs[key].count for key in (step.action, _key(node, step)) if key in node.backoffs), default=0)


def after_failure(node: NodeState, job: Job, failure: Failure, now: float) -> NodeState:
    step = job.step
    # Calls that ran side by side and all failed are one failure.
    count = failures(node, step) + (not _since_start(node, job))
    if failure.throttled:
        earlier = node.throttles if was_throttled(node, now) else 0
        node = replace(node, throttled_at=now, throttles=earlier + (node.throttled_at < job.started))
    message = f"cannot {describe_step(step)}: {failure.with_remedy}"
    key = step.action if failure.general else _key(node, step)
    backoff = Backoff(failure.code, message, count, now + _pause(node, job, failure, count), failure.fatal, now)
    return replace(node, backoffs={**_without_earlier(node, job), key: backoff})


def after_success(node: NodeState, job: Job) -> NodeState:
    throttles = node.throttles if isinstance(job.step, READS) else 0
    return replace(node, backoffs=_without_earlier(node, job), throttles=throttles)


def is_throttled(node: NodeState) -> bool:
    """Whether the last answer to some action was a throttle."""
    return any(each.code in THROTTLED for each in node.backoffs.values())


def was_throttled(node: NodeState, now: float) -> bool:
    return bool(node.throttled_at) and now < node.throttled_at + _THROTTLE_MEMORY


def forget_old(node: NodeState, now: float) -> NodeState:
    """Also those of an ENI that no longer exists."""
    gone = {eni.id for eni in node.enis.values() if not eni.exists}
    old = [
        key for key, each in node.backoffs.items() if each.retry_at + READ_LAG < now or gone.intersection(key.split())
    ]
    return replace(node, backoffs=without(node.backoffs, *old)) if old else node


def _pause(node: NodeState, job: Job, failure: Failure, count: int) -> float:
    if failure.throttled:
        # The node may be one of thousands. So its pauses grow fourfold, and do not start afresh with each action.
        return retry.delay(2 * max(count, node.throttles), 1, _LONGEST_THROTTLED_PAUSE, seed=job.id)
    first, longest = (15, 300) if failure.fatal else (1, 10 if failure.code == NO_CREDENTIALS else 30)
    if failure.eni_cannot_attach and not failure.fatal:
        longest = 300  # each further try would cost a whole ENI
    elif isinstance(job.step, Describe):
        longest = min(longest, 30)  # until a read succeeds, the pool cannot know what it has lost
    return retry.delay(count, first, longest, seed=job.id)


def _without_earlier(node: NodeState, job: Job) -> Mapping[str, Backoff]:
    """An answer says nothing about a failure that came while its call was under way."""
    return without(node.backoffs, *{job.step.action, _key(node, job.step)} - _since_start(node, job))


def _since_start(node: NodeState, job: Job) -> set[str]:
    keys = (job.step.action, _key(node, job.step))
    return {key for key in keys if key in node.backoffs and node.backoffs[key].at >= job.started}


def _key(node: NodeState, step: Step) -> str:
    if isinstance(step, READS):
        return step.action
    if isinstance(step, Create):
        return f"{step.action} {step.subnet}"
    if isinstance(step, (SetGroups, SetTimeouts, SetEnaExpress)):  # these share their action
        return f"{step.action} {step.eni} {type(step).__name__}"
    eni = node.enis[step.eni]
    # A new ENI that cannot be attached is deleted, and the failure must outlast it.
    return f"{step.action} {eni.subnet if isinstance(step, Attach) and not node.is_pinned(eni) else eni.id}"
