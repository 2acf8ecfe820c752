"""How far the pool is from what its policy wants."""

from __future__ import annotations

from dataclasses import dataclass, replace

from . import auto_policy, placement
from .snapshot import Census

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


def need(census: Census) -> Need:
    settings = census.settings
    if census.pool.drained:
        return Need(-len(census.blocks), "nothing: the node is drained")
    if settings.auto:
        found = _auto(census)
    elif settings.warm_eni_target is not None and not settings.has_ip_target:
        found = _whole_enis(census, settings.warm_eni_target)
    else:
        found = _fixed(census)
    if census.room < 0:
        return replace(found, blocks=census.room, delay=0, whole_enis=False, spare_slots=0)
    return found


def beyond_capacity(census: Census) -> list[str]:
    """A warning for each target that the node can never meet."""
    unit = {"warm_prefix_target": census.size, "warm_eni_target": census.limits.slots}
    capacity = census.counts.capacity
    return [
        f"{name} {getattr(census.settings, name)} passes this node's capacity of {capacity} addresses"
        for name in census.settings.targets
        if getattr(census.settings, name) * unit.get(name, 1) > capacity
    ]


def extra_enis(census: Census) -> int:
    """Each has an address of its own, which no container can use."""
    return sum(eni.role == "pool" for eni in census.enis)


def _fixed(census: Census) -> Need:
    settings = census.settings
    by_prefix = 0 if settings.has_ip_target else settings.warm_prefix_target or 0
    if by_prefix and census.prefixes:
        in_part_used = census.supply - census.whole_supply * census.size
        blocks = by_prefix - census.whole_supply + _blocks(census, max(0, census.waiting - in_part_used))
        aim = f"{by_prefix} free prefixes (warm_prefix_target)"
    else:
        warm, minimum = settings.warm_ip_target or 0, settings.minimum_ip_target or 0
        if by_prefix or not settings.targets:
            warm = minimum = _DEFAULT_TARGET
        elif settings.prefixes:
            warm, minimum = warm or 1, minimum or _DEFAULT_TARGET
        blocks = _blocks(census, max(warm + census.waiting - census.supply, minimum - _held(census)))
        aim = f"{warm} ready and at least {minimum} held (fixed targets)"
    tolerated = abs(blocks) * census.size <= settings.max_deviation and census.waiting <= census.supply
    return Need(0 if tolerated else blocks, aim, settings.release_delay)


def _whole_enis(census: Census, target: int) -> Need:
    wanted = max(1, target * census.limits.slots)
    lacking = wanted + census.waiting - census.supply
    blocks = census.limits.slots if lacking > 0 else lacking
    return Need(blocks, f"{wanted} ready, in whole ENIs (warm_eni_target)", census.settings.release_delay, True)


def _auto(census: Census) -> Need:
    settings, demand = census.settings, census.pool.demand
    supply = census.supply - census.waiting
    aim = auto_policy.aim(demand, census.now)
    if (subnet_free := placement.addresses_left(census)) is not None:
        aim = auto_policy.within_subnet(aim, subnet_free + census.supply + extra_enis(census))
    over_cap = 0
    if (cap := settings.max_idle_addresses) is not None:
        aim = auto_policy.within_cap(aim, cap, extra_enis(census), census.size)
        over = supply - auto_policy.ready_under(cap, extra_enis(census))
        over_cap = min(_blocks(census, over), (supply - aim.floor) // census.size)
    if supply < aim.floor:
        blocks = max(_blocks(census, aim.floor - supply), (aim.level - supply) // census.size)
    elif over_cap > 0:
        blocks = -over_cap
    else:
        blocks = -max((supply - aim.level) // census.size, _stranded(census, aim.floor))
    words = f"{aim.floor} to {aim.level} ready"
    if settings.minimum_ip_target:
        blocks = max(blocks, _blocks(census, settings.minimum_ip_target - _held(census)))
        words += f" and at least {settings.minimum_ip_target} held"
    return Need(
        blocks,
        f"{words} (auto): {aim.reason}",
        0 if over_cap > 0 else max(aim.delay(-blocks * census.size), settings.release_delay),
        spare_slots=_blocks(census, aim.spare_slots),
        keep_slots=_blocks(census, aim.keep_slots),
    )


def _stranded(census: Census, floor: int) -> int:
    """On a quiet node, the blocks that only pin the last ENI: none is in use, and the floor fits on the others."""
    if len(census.usable) < 2 or auto_policy.is_busy(census.pool.demand, census.now):
        return 0
    *others, last = census.usable
    blocks = census.limits.slots - census.empty_slots[last]
    if not blocks or sum(block.eni == last for block in census.free) < blocks:
        return 0
    room = sum(census.empty_slots[eni_id] for eni_id in others)
    return blocks if census.supply + (room - blocks) * census.size >= floor else 0


def _held(census: Census) -> int:
    return census.counts.leased + census.counts.cooling + census.supply


def _blocks(census: Census, addresses: int) -> int:
    return -(-addresses // census.size)
