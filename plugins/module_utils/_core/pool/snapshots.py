"""The snapshots to plan with: each counts in the size of block that its pool would take next."""

from __future__ import annotations

from dataclasses import replace

from .auto_mode import rule
from .model import NodeState
from .planning import placement
from .settings import Settings
from .snapshot import PoolSnapshot
from .tags import DEFAULT_POOL


def take_snapshot(node: NodeState, settings: Settings, now: float, name: str = DEFAULT_POOL) -> PoolSnapshot:
    snapshot = PoolSnapshot(node, settings, now, name)
    if not settings.ipv4:
        return snapshot
    if snapshot.may_mix:
        return rule.apply(snapshot)
    if snapshot.pool.prefixes and snapshot.pool.prefix_fallback and placement.lacks_prefixes(snapshot):
        return replace(snapshot, fallback=True)
    return snapshot


def take_snapshots(node: NodeState, settings: Settings, now: float) -> dict[str, PoolSnapshot]:
    """Of each declared pool, and of each removed one of which something is left."""
    enis = (eni for eni in node.enis.values() if eni.role == "pool")
    left = {eni.pool for eni in enis if eni.exists or node.has_leases_on(eni.id)}
    left.update(step.pool for step in node.creations)
    names = [*settings.pools, *sorted(left.difference(settings.pools))]
    return {name: take_snapshot(node, settings, now, name) for name in names}
