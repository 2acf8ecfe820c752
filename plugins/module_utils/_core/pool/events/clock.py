"""The stored times follow the wall clock, since several processes share them. Here they survive its being set."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..calls import backoff
from ..model import CONFIRM, READ_LAG, NodeState, PoolState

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

    def moved(at: float) -> float:
        return at + step if at else at  # 0 stands for never

    node = _with_past_times(backoff.forget_all(node), moved)  # the wrong clock may have caused the failures
    return replace(
        node,
        clock=reading,
        pools={name: _stepped(pool, step) for name, pool in node.pools.items()},
        jobs=tuple(replace(job, started=job.started + step, expires=job.expires + step) for job in node.jobs),
        shortages=tuple(replace(shortage, until=shortage.until + step) for shortage in node.shortages),
    )


def clamp(node: NodeState, now: float) -> NodeState:
    """For a step back that follow() cannot measure, as across a boot: nothing waits for the old time to come again."""
    horizon = now + 2 * READ_LAG
    backoffs = backoff.every(node)
    past = [node.read_at, node.subnets_read_at, node.throttled_at, *node.cooling.values()]
    past += [each.at for each in backoffs]
    past += [at for eni in node.enis.values() for at in (eni.since, eni.silent_return_at)]
    past += [pending.at for pending in node.pending_assignments]
    for each in node.custody.values():
        past += each.times.values()
    for pool in node.pools.values():
        past += [pool.surplus_since or 0, pool.idle_since or 0]
        past += [refusal.at for refusal in pool.refusals.values()]
    due = [each.retry_at for each in backoffs] + [shortage.until for shortage in node.shortages]
    if max(past) <= now + CONFIRM and max(due, default=0) < horizon:
        return node
    return replace(
        _with_past_times(backoff.forget_all(node), lambda at: min(now, at)),
        shortages=tuple(shortage for shortage in node.shortages if shortage.until < horizon),
        read_wanted=True,
    )


def _stepped(pool: PoolState, step: float) -> PoolState:
    """Those of its times that _with_past_times() leaves."""
    demand = replace(
        pool.demand,
        last_start=pool.demand.last_start + step if pool.demand.last_start else 0.0,
        bursts=tuple((at + step, size) for at, size in pool.demand.bursts),
        batches=tuple((at + step, size) for at, size in pool.demand.batches),
    )
    waiting = {
        owner: replace(waiter, until=waiter.until + step, since=waiter.since + step if waiter.since else 0.0)
        for owner, waiter in pool.waiting.items()
    }
    return replace(pool, demand=demand, waiting=waiting)


def _with_past_times(node: NodeState, moved: Callable[[float], float]) -> NodeState:
    """A lease's start stays as the clock showed it, since it is only reported."""
    enis = {
        key: replace(
            eni,
            since=moved(eni.since),
            missed_at=moved(eni.missed_at),
            unlinked_at=moved(eni.unlinked_at),
            silent_return_at=moved(eni.silent_return_at),
            foreign_blocks={cidr: moved(at) for cidr, at in eni.foreign_blocks.items()},
        )
        for key, eni in node.enis.items()
    }
    pools = {
        name: replace(
            pool,
            refusals={reason: replace(each, at=moved(each.at)) for reason, each in pool.refusals.items()},
            surplus_since=None if pool.surplus_since is None else moved(pool.surplus_since),
            idle_since=None if pool.idle_since is None else moved(pool.idle_since),
        )
        for name, pool in node.pools.items()
    }
    custody = {}
    for address, each in node.custody.items():
        times: dict[str, Any] = {name: moved(at) for name, at in each.times.items()}
        custody[address] = replace(each, **times)
    return replace(
        node,
        enis=enis,
        custody=custody,
        blocks={cidr: replace(block, since=moved(block.since)) for cidr, block in node.blocks.items()},
        cooling={address: moved(released) for address, released in node.cooling.items()},
        chosen={address: moved(used) for address, used in node.chosen.items()},
        pending_assignments=tuple(replace(pending, at=moved(pending.at)) for pending in node.pending_assignments),
        pools=pools,
        unanswered_at=moved(node.unanswered_at),
        throttled_at=moved(node.throttled_at),
        read_at=moved(node.read_at),
        subnets_read_at=moved(node.subnets_read_at),
        searched_at=moved(node.searched_at),
    )
