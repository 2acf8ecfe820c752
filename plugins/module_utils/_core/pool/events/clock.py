"""The pool's times follow the wall clock, since several processes share them. Here they survive its being set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..model import CONFIRM, READ_LAG, Pool

Reading = tuple[str, float]  # the boot's id, and when it began by the wall clock of this moment

_SMALLEST_STEP = 2.0


def follow(pool: Pool, reading: Reading) -> Pool:
    """When the clock has stepped, move every time by that step: no cooldown is cut short, and no wait grows."""
    boot, began = pool.clock
    if boot != reading[0]:
        return replace(pool, clock=reading)
    step = reading[1] - began
    if abs(step) < _SMALLEST_STEP:
        return pool
    demand = replace(
        pool.demand,
        last_start=pool.demand.last_start and pool.demand.last_start + step,
        bursts=tuple((at + step, size) for at, size in pool.demand.bursts),
        batches=tuple((at + step, size) for at, size in pool.demand.batches),
    )
    return replace(
        _with_past_times(pool, lambda at: at and at + step),
        clock=reading,
        demand=demand,
        jobs=tuple(replace(job, started=job.started + step, expires=job.expires + step) for job in pool.jobs),
        waiting={owner: replace(waiter, until=waiter.until + step) for owner, waiter in pool.waiting.items()},
        shortages=tuple(replace(shortage, until=shortage.until + step) for shortage in pool.shortages),
        backoffs={},  # the wrong clock may have been their cause
    )


def clamp(pool: Pool, now: float) -> Pool:
    """For a step back that follow() cannot measure, as across a boot: nothing waits for the old time to come again."""
    horizon = now + 2 * READ_LAG
    past = [pool.read_at, pool.subnets_read_at, pool.throttled_at, pool.surplus_since or 0, *pool.cooling.values()]
    past += [backoff.at for backoff in pool.backoffs.values()] + [refusal.at for refusal in pool.refusals.values()]
    past += [eni.since for eni in pool.enis.values()] + [pending.at for pending in pool.pending_assignments]
    due = [backoff.retry_at for backoff in pool.backoffs.values()] + [shortage.until for shortage in pool.shortages]
    if max(past) <= now + CONFIRM and max(due, default=0) < horizon:
        return pool
    return replace(
        _with_past_times(pool, lambda at: min(now, at)),
        shortages=tuple(shortage for shortage in pool.shortages if shortage.until < horizon),
        backoffs={},
        read_wanted=True,
    )


def _with_past_times(pool: Pool, moved: Callable[[float], float]) -> Pool:
    """A lease's start stays as the clock showed it, since it is only reported."""
    enis = {
        key: replace(
            eni,
            since=moved(eni.since),
            missed_at=moved(eni.missed_at),
            unlinked_at=moved(eni.unlinked_at),
            foreign_blocks={cidr: moved(at) for cidr, at in eni.foreign_blocks.items()},
        )
        for key, eni in pool.enis.items()
    }
    return replace(
        pool,
        enis=enis,
        blocks={cidr: replace(block, since=moved(block.since)) for cidr, block in pool.blocks.items()},
        cooling={address: moved(released) for address, released in pool.cooling.items()},
        pending_assignments=tuple(replace(pending, at=moved(pending.at)) for pending in pool.pending_assignments),
        refusals={reason: replace(refusal, at=moved(refusal.at)) for reason, refusal in pool.refusals.items()},
        surplus_since=pool.surplus_since and moved(pool.surplus_since),
        unanswered_at=moved(pool.unanswered_at),
        throttled_at=moved(pool.throttled_at),
        read_at=moved(pool.read_at),
        subnets_read_at=moved(pool.subnets_read_at),
    )
