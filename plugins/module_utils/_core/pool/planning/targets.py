"""How far the pool is from what its policy wants."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..addresses import PREFIX_SIZE
from ..settings import in_pool
from ..snapshot import PoolSnapshot
from . import auto_policy, placement

# What `policy: fixed` keeps when no target is set, and a prefix target when it must make do with single addresses.
_DEFAULT_TARGET = 3


@dataclass(frozen=True)
class Need:
    blocks: int  # to add; negative for a surplus
    aim: str
    delay: float = 0  # how long a surplus must have lasted
    whole_enis: bool = False
    spare_slots: int = 0  # attach the next ENI when fewer slots are empty
    keep_slots: int = 0  # keep an empty ENI unless this many are empty elsewhere
    least: int = 0  # a further call is made only while fewer blocks are covered; 0 stands for `blocks`
    early_blocks: int = 0  # that ENI brings as many of these as the empty slots would not take
    level: int = 0  # the addresses that it wants ready


def need(snapshot: PoolSnapshot) -> Need:
    pool = snapshot.pool
    if snapshot.node.drained:
        return Need(-len(snapshot.blocks), "nothing: the node is drained")
    if snapshot.is_removed:
        return Need(-len(snapshot.blocks), "nothing: the pool is removed")
    if snapshot.is_dormant:
        return Need(-len(snapshot.blocks), "nothing until a container asks")
    if not snapshot.settings.ipv4:
        return Need(0, "one IPv6 prefix, and no IPv4 address")
    if snapshot.may_mix and snapshot.in_prefixes:
        return _in_prefixes(snapshot, need(replace(snapshot, in_prefixes=False)))
    if pool.auto:
        found = _auto(snapshot)
    elif pool.warm_eni_target is not None and not pool.has_ip_target:
        found = _whole_enis(snapshot, pool.warm_eni_target)
    else:
        found = _fixed(snapshot)
    if snapshot.room < 0:
        return replace(found, blocks=snapshot.room, delay=0, whole_enis=False, spare_slots=0)
    if found.blocks < 0 and snapshot.misplaced:
        return replace(found, blocks=-_lasting_surplus(snapshot, -found.blocks))
    return found


def beyond_capacity(snapshot: PoolSnapshot) -> list[str]:
    """A warning for each target that the node can never meet."""
    unit = {"warm_prefix_target": snapshot.size, "warm_eni_target": snapshot.slots}
    capacity = snapshot.counts.capacity
    warnings = []
    for name in snapshot.pool.targets:
        target = getattr(snapshot.pool, name)
        if target * unit.get(name, 1) > capacity:
            warnings.append(f"{name} {target} passes this node's capacity of {capacity} addresses")
    return [in_pool(snapshot.name, warning) for warning in warnings]


def extra_enis(snapshot: PoolSnapshot) -> int:
    """Each has an address of its own, which no container can use."""
    return sum(eni.role == "pool" for eni in snapshot.enis)


def _in_prefixes(snapshot: PoolSnapshot, singles: Need) -> Need:
    least = _blocks(snapshot, singles.least)
    return replace(singles, blocks=_blocks(snapshot, singles.blocks), least=least, spare_slots=0)


def _with_emptied(snapshot: PoolSnapshot, blocks: int) -> int:
    """A prefix that auto mode has emptied is a surplus once the pool lacks nothing."""
    is_emptied = snapshot.emptying and any(block.cidr == snapshot.emptying for block in snapshot.free)
    return blocks - PREFIX_SIZE if is_emptied and blocks <= 0 else blocks


def _lasting_surplus(snapshot: PoolSnapshot, surplus: int) -> int:
    """A misplaced ENI stops being supply once a slot is empty elsewhere, so it makes no block there a surplus."""
    serving = [(block, unused) for block, unused in snapshot.unused if snapshot.is_supply(block)]
    misplaced = [(block, unused) for block, unused in serving if block.eni in snapshot.misplaced]
    staying = sum(unused for block, unused in misplaced if block not in snapshot.free)
    free = sum(block in snapshot.free for block, unused in misplaced)
    return max(min(surplus, free), surplus - _blocks(snapshot, staying))


def _fixed(snapshot: PoolSnapshot) -> Need:
    pool = snapshot.pool
    by_prefix = None if pool.has_ip_target else pool.warm_prefix_target
    level = 0
    if by_prefix and snapshot.prefixes:
        in_part_used = snapshot.supply - snapshot.whole_supply * snapshot.size
        blocks = by_prefix - snapshot.whole_supply + _blocks(snapshot, max(0, snapshot.waiting - in_part_used))
        aim = f"{by_prefix} free prefixes (warm_prefix_target)"
    else:
        warm = pool.warm_ip_target or 0
        minimum = pool.minimum_ip_target or 0
        if by_prefix or not pool.targets:
            warm = minimum = _DEFAULT_TARGET
        elif pool.prefixes:
            warm = warm or 1
            minimum = minimum or _DEFAULT_TARGET
        blocks = _blocks(snapshot, max(warm + snapshot.waiting - snapshot.supply, minimum - _held(snapshot)))
        level = max(warm, minimum - _held(snapshot) + snapshot.supply)
        aim = f"{warm} ready and at least {minimum} held (fixed targets)"
    tolerated = abs(blocks) * snapshot.size <= pool.max_deviation and snapshot.waiting <= snapshot.supply
    return Need(_with_emptied(snapshot, 0 if tolerated else blocks), aim, pool.release_delay, level=level)


def _whole_enis(snapshot: PoolSnapshot, target: int) -> Need:
    wanted = max(1, target * snapshot.slots)
    lacking = wanted + snapshot.waiting - snapshot.supply
    blocks = snapshot.slots if lacking > 0 else lacking
    aim = f"{wanted} ready, in whole ENIs (warm_eni_target)"
    return Need(blocks, aim, snapshot.pool.release_delay, whole_enis=True, least=lacking)


def _auto(snapshot: PoolSnapshot) -> Need:
    pool = snapshot.pool
    supply = snapshot.supply - snapshot.waiting
    eni_size = snapshot.slots * snapshot.size - snapshot.may_mix  # less the slot that is kept for a prefix
    aim = auto_policy.aim(snapshot.pool_state.demand, snapshot.now, eni_size)
    if (subnet_free := placement.addresses_left(snapshot)) is not None:
        aim = auto_policy.limit_to_subnet(aim, subnet_free + snapshot.supply + extra_enis(snapshot))
    over_cap = 0
    if (cap := pool.max_idle_addresses) is not None:
        aim = auto_policy.limit_to_cap(aim, cap, extra_enis(snapshot), snapshot.size)
        over = supply - auto_policy.ready_under(cap, extra_enis(snapshot))
        over_cap = min(_blocks(snapshot, over), (supply - aim.floor) // snapshot.size)
    least = _blocks(snapshot, aim.floor - supply)
    if least > 0:
        blocks = (aim.level + _still_to_come(snapshot, aim) - supply) // snapshot.size
        if pool.auto_mode and snapshot.fallback:  # prefixes may come back, so their slots are filled only to the floor
            blocks = min(blocks, replace(snapshot, fallback=False).room)
        blocks = max(least, blocks)
    elif over_cap > 0:
        blocks = -over_cap
    else:
        surplus = (supply - aim.level) // snapshot.size if supply > aim.ceiling else 0
        blocks = -max(surplus, _blocks_pinning_last_eni(snapshot, aim))
    words = f"{aim.floor} to {aim.level} ready"
    if pool.minimum_ip_target:
        lacking = _blocks(snapshot, pool.minimum_ip_target - _held(snapshot))
        blocks = max(blocks, lacking)
        least = max(least, lacking)
        words += f" and at least {pool.minimum_ip_target} held"
    blocks = _with_emptied(snapshot, blocks)
    return Need(
        blocks,
        f"{words} (auto): {aim.reason}",
        0 if over_cap > 0 else max(aim.delay(-blocks * snapshot.size), pool.release_delay),
        spare_slots=_blocks(snapshot, aim.room - supply),
        keep_slots=_blocks(snapshot, aim.keep_slots),
        least=least,
        early_blocks=aim.pace // snapshot.size,
        level=max(aim.level, (pool.minimum_ip_target or 0) - _held(snapshot) + snapshot.supply),
    )


def _still_to_come(snapshot: PoolSnapshot, aim: auto_policy.Reserve) -> int:
    """An ENI has one call at a time. So one for prefixes, in the middle of a burst, is also for as many again."""
    takes_prefixes = snapshot.prefixes or snapshot.may_mix
    is_arriving = auto_policy.are_arriving(snapshot.pool_state.demand, snapshot.now)
    return min(snapshot.waiting, aim.pace) if takes_prefixes and is_arriving and snapshot.waiting >= PREFIX_SIZE else 0


def _blocks_pinning_last_eni(snapshot: PoolSnapshot, aim: auto_policy.Reserve) -> int:
    """On a quiet node, the blocks that only pin the last ENI: none is in use, and the others have room enough."""
    if len(snapshot.usable) < 2 or auto_policy.is_busy(snapshot.pool_state.demand, snapshot.now):
        return 0
    *others, last = snapshot.usable
    blocks = snapshot.slots - snapshot.empty_slots[last]
    if not blocks or sum(block.eni == last and block.size == snapshot.size for block in snapshot.free) < blocks:
        return 0
    room = sum(snapshot.empty_slots[eni_id] for eni_id in others)
    fits = snapshot.supply + (room - blocks) * snapshot.size >= aim.floor
    return blocks if fits and room >= _blocks(snapshot, aim.keep_slots) else 0


def _held(snapshot: PoolSnapshot) -> int:
    return snapshot.counts.leased + snapshot.counts.cooling + snapshot.supply


def _blocks(snapshot: PoolSnapshot, addresses: int) -> int:
    return math.ceil(addresses / snapshot.size)
