"""Auto mode's rule: which size of block the pool takes next, and which prefix it lets go.

docs/explanation/auto-mode.md gives it in words.
"""

from __future__ import annotations

from dataclasses import replace

from ...ip_addresses import order
from ..addresses import PREFIX_SIZE
from ..calls import backoff
from ..calls.failures import THROTTLED
from ..model import Block
from ..planning import auto_policy, placement, targets
from ..planning.targets import Need
from ..snapshot import PoolSnapshot

# For so long after a burst the pool counts on all its prefixes.
_CALM = 120.0


def apply(singles: PoolSnapshot) -> PoolSnapshot:
    """The snapshot to plan with, in place of one that counts in single addresses."""
    prefixes = replace(singles, in_prefixes=True)
    if not placement.has_prefix_to_take(prefixes):
        return _with_one_emptying(replace(singles, fallback=True))
    need = targets.need(singles)
    if need.blocks > 0 and (_is_burst(singles, need) or _is_full(singles)):
        return prefixes
    return _with_one_emptying(singles)


def calm_at(snapshot: PoolSnapshot) -> float:
    return auto_policy.last_burst(snapshot.pool_state.demand, snapshot.now) + _CALM


def _is_burst(singles: PoolSnapshot, need: Need) -> bool:
    """Whether starts come so fast that a prefix will be used at once, or would have to wait for a new ENI."""
    cap = singles.pool.max_idle_addresses
    if cap is not None and cap < PREFIX_SIZE:
        return False
    if any(each.code not in THROTTLED for each in singles.backoffs.values()):
        return False  # prefixes may be what EC2 refuses
    is_waiting = singles.waiting > singles.supply
    if not (is_waiting or auto_policy.is_bursting(singles.pool_state.demand, singles.now)):
        return False
    if need.blocks >= PREFIX_SIZE:
        return True
    return bool(singles.prefix_slot) and (need.least or need.blocks) > sum(singles.open_slots.values())


def _is_full(singles: PoolSnapshot) -> bool:
    """Whether no single address can be added, now or on an ENI that is being made."""
    if singles.room <= 0:
        return True
    if placement.is_making_an_eni(singles):
        return False
    return all(backoff.is_stalled(singles.node, step) for step in placement.options(singles, 1, urgent=True))


def _with_one_emptying(singles: PoolSnapshot) -> PoolSnapshot:
    """Once it is calm, the pool stops counting on its emptiest prefix, if single addresses can take its place."""
    prefixes = [block for block in singles.blocks if block.is_prefix and singles.is_supply(block)]
    if not prefixes or singles.waiting or singles.now < calm_at(singles):
        return singles
    block = min(prefixes, key=lambda each: (singles.leases_in(each), -order(each.cidr)))
    if not _is_worth_emptying(singles, block):
        return singles
    without = replace(singles, emptying=block.cidr)
    need = targets.need(without)
    # Neither side changes as single addresses come and go, so the answer does not either.
    has_room = without.room + without.supply >= need.level + singles.leases_in(block)
    return without if has_room and not (need.blocks > 0 and _is_full(without)) else singles


def _is_worth_emptying(singles: PoolSnapshot, block: Block) -> bool:
    """Until its last container ends, its unused addresses are idle on top of the reserve."""
    if singles.fallback or singles.pool.max_idle_addresses is not None:
        return not singles.leases_in(block)
    return singles.leases_in(block) <= PREFIX_SIZE // 2
