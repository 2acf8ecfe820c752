"""When a step that failed is tried again, and when the pool stops counting on it.

A failure is kept under its action and the ENI or subnet that it names, so that it holds up no call on another. One that
is about the caller or the account is kept under the action alone. A failed creation belongs to its pool, whose subnets
or security groups may be the cause, unless it was throttled.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from ... import retry
from ..model import READ_LAG, Backoff, Job, NodeState, without
from ..steps import (
    READS,
    RESERVED,
    Assign,
    Attach,
    Create,
    Describe,
    DescribeSubnets,
    SetEnaExpress,
    SetGroups,
    SetTimeouts,
    Step,
    describe_step,
)
from .failures import NO_CREDENTIALS, THROTTLED, Failure

# Not an EC2 action: ENIs were attached, and the node got no link for them.
LINK = "link"

_FAILURES_TO_STALL, _THROTTLES_TO_STALL = 3, 12
_THROTTLE_MEMORY = 300.0
# The longest pause after each throttle in a row. In the first minute a waiting start gets two more tries, and a fleet
# leaves few of the account's tokens unused. Throttling that lasts longer is that of thousands of nodes.
_THROTTLED_PAUSES = (2.0, 14.0, 14.0, 14.0, 14.0, 60.0)
# While a caller waits, no pause is longer than this. The cause may have been mended since.
_FIRST_PAUSE_FOR_CALLER, _PAUSE_FOR_CALLER = 2.0, 15.0


def seen_by(node: NodeState, pool: str) -> Mapping[str, Backoff]:
    """The node's failures, and those of this pool's creations."""
    own = node.pool(pool).backoffs
    return {**node.backoffs, **own} if own else node.backoffs


def every(node: NodeState) -> list[Backoff]:
    found = list(node.backoffs.values())
    for pool in node.pools.values():
        found += pool.backoffs.values()
    return found


def in_the_way(node: NodeState, step: Step) -> list[Backoff]:
    """The failures of this step, and of those that it is useless without."""
    backoffs = _for_step(node, step)
    if not backoffs:
        return []
    keys = _keys(node, step)
    if isinstance(step, Create) and not step.token:  # the new ENI would only have to be deleted again
        keys += [Attach.action, f"{Attach.action} {step.subnet}", LINK]
    elif isinstance(step, Assign) and node.enis[step.eni].role == "primary":
        keys.append(Describe.action)
    return [backoffs[key] for key in keys if key in backoffs]


def holding(node: NodeState, step: Step, now: float) -> Backoff | None:
    """The failure that the step must still wait for."""
    last = max(in_the_way(node, step), key=lambda each: retry_at(node, each), default=None)
    return last if last and retry_at(node, last) > now else None


def retry_at(node: NodeState, backoff: Backoff) -> float:
    if not (node.waiters and backoff.at) or backoff.code in THROTTLED:
        return backoff.retry_at
    longest = _FIRST_PAUSE_FOR_CALLER if backoff.count == 1 else _PAUSE_FOR_CALLER
    return min(backoff.retry_at, backoff.at + longest)


def is_stalled(node: NodeState, step: Step) -> bool:
    """The step is still tried, but the pool looks for another way meanwhile."""
    for each in in_the_way(node, step):
        # The way round a throttled write takes more calls, from an account that has too few.
        is_patient = each.code in THROTTLED and not isinstance(step, READS)
        tries = _THROTTLES_TO_STALL if is_patient else _FAILURES_TO_STALL
        if each.fatal or each.count >= tries:
            return True
    return False


def is_hopeless(node: NodeState, step: Step, now: float) -> bool:
    """A second try has just shown that waiting will not help."""
    return any(each.fatal and each.count > 1 and now < each.at + _PAUSE_FOR_CALLER for each in in_the_way(node, step))


def links_keep_missing(node: NodeState) -> bool:
    """It has happened more than once, so the next ENI is unlikely to fare better."""
    return LINK in node.backoffs and node.backoffs[LINK].count > 1


def failures(node: NodeState, step: Step) -> int:
    backoffs = _for_step(node, step)
    return max((backoffs[key].count for key in _keys(node, step) if key in backoffs), default=0)


def after_failure(node: NodeState, job: Job, failure: Failure, now: float) -> NodeState:
    step = job.step
    count = failures(node, step)
    if not _since_start(node, job):  # calls that ran side by side and all failed are one failure
        count += 1
    if failure.throttled:
        throttles = node.throttles if was_throttled(node, now) else 0
        if node.throttled_at < job.started:
            throttles += 1
        node = replace(node, throttled_at=now, throttles=throttles)
    message = f"cannot {describe_step(step)}: {failure.with_remedy}"
    backoff = Backoff(failure.code, message, count, now + _pause(node, job, failure, count), failure.fatal, now)
    is_of_one_pool = isinstance(step, SetGroups) and failure.is_about_groups
    key = step.action if failure.general and not is_of_one_pool else _key(node, step)
    node = _without(node, step, [key, *_earlier(node, job)])
    if isinstance(step, Create) and not failure.throttled:
        return node.with_pool(step.pool, backoffs={**node.pool(step.pool).backoffs, key: backoff})
    return replace(node, backoffs={**node.backoffs, key: backoff})


def after_success(node: NodeState, job: Job) -> NodeState:
    node = _without(node, job.step, _earlier(node, job))
    return node if isinstance(job.step, READS) else replace(node, throttles=0)


def forget_all(node: NodeState) -> NodeState:
    return replace(node.with_every_pool(backoffs={}), backoffs={})


def is_throttled(node: NodeState) -> bool:
    """Whether the last answer to some action was a throttle."""
    return any(each.code in THROTTLED for each in node.backoffs.values())


def was_throttled(node: NodeState, now: float) -> bool:
    return bool(node.throttled_at) and now < node.throttled_at + _THROTTLE_MEMORY


def forget_old(node: NodeState, now: float) -> NodeState:
    """Also those of an ENI that no longer exists."""
    gone = {eni.id for eni in node.enis.values() if not eni.exists}

    def is_old(key: str, backoff: Backoff) -> bool:
        return backoff.retry_at + READ_LAG < now or not gone.isdisjoint(key.split())

    old = [key for key, each in node.backoffs.items() if is_old(key, each)]
    if old:
        node = replace(node, backoffs=without(node.backoffs, *old))
    for name, pool in node.pools.items():
        old = [key for key, each in pool.backoffs.items() if is_old(key, each)]
        if old:
            node = node.with_pool(name, backoffs=without(pool.backoffs, *old))
    return node


def _pause(node: NodeState, job: Job, failure: Failure, count: int) -> float:
    if failure.throttled:
        # The pauses do not start afresh with each action.
        longest = _THROTTLED_PAUSES[: max(1, count, node.throttles)][-1]
        return retry.delay(1, longest, longest, seed=job.id)
    if failure.fatal:
        first, longest = 15, 300
    elif failure.eni_cannot_attach:
        first, longest = 1, 300  # each further try would cost a whole ENI
    elif failure.code == NO_CREDENTIALS:
        first, longest = 1, 10
    else:
        first, longest = 1, 30
    if isinstance(job.step, Describe):
        longest = min(longest, 30)  # until a read succeeds, the pool cannot know what it has lost
    return retry.delay(count, first, longest, seed=job.id)


def _for_step(node: NodeState, step: Step) -> Mapping[str, Backoff]:
    return seen_by(node, step.pool) if isinstance(step, Create) else node.backoffs


def _without(node: NodeState, step: Step, keys: Collection[str]) -> NodeState:
    if isinstance(step, Create) and node.pool(step.pool).backoffs:
        node = node.with_pool(step.pool, backoffs=without(node.pool(step.pool).backoffs, *keys))
    return replace(node, backoffs=without(node.backoffs, *keys))


def _earlier(node: NodeState, job: Job) -> list[str]:
    """The keys that the job's answer overrules. It says nothing about a failure that came while it was awaited."""
    later = _since_start(node, job)
    return [key for key in _keys(node, job.step) if key not in later]


def _since_start(node: NodeState, job: Job) -> list[str]:
    backoffs = _for_step(node, job.step)
    return [key for key in _keys(node, job.step) if key in backoffs and backoffs[key].at >= job.started]


def _keys(node: NodeState, step: Step) -> list[str]:
    """Those that a failure of this step can be kept under."""
    return list(dict.fromkeys((step.action, _key(node, step))))


def _key(node: NodeState, step: Step) -> str:
    if isinstance(step, RESERVED):
        return f"{step.action} {step.address}"
    if isinstance(step, (Describe, DescribeSubnets)):
        return step.action
    if isinstance(step, Create):
        return f"{step.action} {step.subnet}"
    if isinstance(step, (SetGroups, SetTimeouts, SetEnaExpress)):  # these share their action
        return f"{step.action} {step.eni} {type(step).__name__}"
    eni = node.enis[step.eni]
    if isinstance(step, Attach) and not node.is_pinned(eni):
        return f"{step.action} {eni.subnet}"  # such an ENI is deleted, and the failure must outlast it
    return f"{step.action} {eni.id}"
