"""What a named pool's use means for its ENIs: since when it has been idle, and whether it claims a further one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..model import NodeState, without
from ..snapshot import PoolSnapshot
from ..tags import DEFAULT_POOL
from . import placement


def note(node: NodeState, snapshots: Mapping[str, PoolSnapshot]) -> NodeState:
    """The same object if nothing changes. `snapshots` are of this node."""
    if gone := node.pools.keys() - snapshots.keys():
        node = replace(node, pools=without(node.pools, *gone))
    for name, snapshot in snapshots.items():
        state = snapshot.pool_state
        idle_since, wants_place = _idle_since(snapshot), placement.wants_place(snapshot)
        if (idle_since, wants_place) != (state.idle_since, state.wants_place):
            node = node.with_pool(name, idle_since=idle_since, wants_place=wants_place)
    return node


def _idle_since(snapshot: PoolSnapshot) -> float | None:
    state = snapshot.pool_state
    if snapshot.name == DEFAULT_POOL or not snapshot.has_enis:
        return None
    if snapshot.leases or snapshot.cooling or snapshot.kept or state.waiting:
        return None
    return snapshot.now if state.idle_since is None else state.idle_since
