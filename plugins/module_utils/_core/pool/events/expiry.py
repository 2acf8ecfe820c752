"""What the passing of time alone changes."""

from __future__ import annotations

from dataclasses import replace

from ..calls import backoff, resync
from ..leases import chosen
from ..model import NodeState, without
from ..reserved import custody
from ..settings import Settings
from . import clock, lifecycle, links


def tick(node: NodeState, settings: Settings, now: float) -> NodeState:
    """The same object if nothing changes."""
    node = lifecycle.follow_settings(node, settings)
    node = clock.clamp(node, now)
    node = backoff.forget_old(node, now)
    node = links.tick(node, now)
    node = resync.drop_expired(node, now, ("returned", "deleted"))  # the next read may be an hour away
    node = custody.tick(chosen.tick(node, now), settings, now)
    cooled = [address for address, released in node.cooling.items() if released + settings.cooldown <= now]
    if cooled:
        node = replace(node, cooling=without(node.cooling, *cooled))
    for name, pool in node.pools.items():
        gone = [owner for owner, waiter in pool.waiting.items() if waiter.until <= now]
        forgotten = [reason for reason, refusal in pool.refusals.items() if not refusal.is_recent(now)]
        if gone or forgotten:
            waiting = without(pool.waiting, *gone)
            node = node.with_pool(name, waiting=waiting, refusals=without(pool.refusals, *forgotten))
    return node
