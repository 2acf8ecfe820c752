"""The pool's times follow the wall clock, since several processes share them. Here they survive its being set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..model import CONFIRM, READ_LAG, NodeState

Reading = tuple[str, float]  # the boot's id, and when it began by the wall clock of this moment

_SMALLEST_STEP = 2.0


def follow(node: NodeState, reading: Reading) -> NodeState:
    """When the clock has stepped, move every time by that step: no cooldown is cut short, and no wait grows."""
    boot, began = node.clock
    if boot != reading[0]:
        return replace(node, clock=reading)
    step = reading[1] - began
    if abs(step) < _SMALLEST_STEP:
        return node
    demand = replace(
        node.demand,
        last_start=node.demand.last_start and node.demand.last_start + step,
        bursts=tuple((at + step, size) for at, size in node.demand.bursts),
        batches=tuple((at + step, size) for at, size in node.demand.batches),
    )
    return replace(
        _with_past_times(node, lambda at: at and at + step),
        clock=reading,
        demand=demand,
        jobs=tuple(replace(job, started=job.started + step, expires=job.expires + step) for job in node.jobs),
        waiting={owner: replace(waiter, until=waiter.until + step) for owner, waiter in node.waiting.items()},
        shortages=tuple(replace(shortage, until=shortage.until + step) for shortage in node.shortages),
        backoffs={},  # the wrong clock may have been their cause
    )


def clamp(node: NodeState, now: float) -> NodeState:
    """For a step back that follow() cannot measure, as across a boot: nothing waits for the old time to come again."""
    horizon = now + 2 * READ_LAG
    past = [node.read_at, node.subnets_read_at, node.throttled_at, node.surplus_since or 0, *node.cooling.values()]
    past += [backoff.at for backoff in node.backoffs.values()] + [refusal.at for refusal in node.refusals.values()]
    past += [eni.since for eni in node.enis.values()] + [pending.at for pending in node.pending_assignments]
    due = [backoff.retry_at for backoff in node.backoffs.values()] + [shortage.until for shortage in node.shortages]
    if max(past) <= now + CONFIRM and max(due, default=0) < horizon:
        return node
    return replace(
        _with_past_times(node, lambda at: min(now, at)),
        shortages=tuple(shortage for shortage in node.shortages if shortage.until < horizon),
        backoffs={},
        read_wanted=True,
    )


def _with_past_times(node: NodeState, moved: Callable[[float], float]) -> NodeState:
    """A lease's start stays as the clock showed it, since it is only reported."""
    enis = {
        key: replace(
            eni,
            since=moved(eni.since),
            missed_at=moved(eni.missed_at),
            unlinked_at=moved(eni.unlinked_at),
            foreign_blocks={cidr: moved(at) for cidr, at in eni.foreign_blocks.items()},
        )
        for key, eni in node.enis.items()
    }
    return replace(
        node,
        enis=enis,
        blocks={cidr: replace(block, since=moved(block.since)) for cidr, block in node.blocks.items()},
        cooling={address: moved(released) for address, released in node.cooling.items()},
        pending_assignments=tuple(replace(pending, at=moved(pending.at)) for pending in node.pending_assignments),
        refusals={reason: replace(refusal, at=moved(refusal.at)) for reason, refusal in node.refusals.items()},
        surplus_since=node.surplus_since and moved(node.surplus_since),
        unanswered_at=moved(node.unanswered_at),
        throttled_at=moved(node.throttled_at),
        read_at=moved(node.read_at),
        subnets_read_at=moved(node.subnets_read_at),
    )
