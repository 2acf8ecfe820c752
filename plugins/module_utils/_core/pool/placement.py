"""Where new blocks and ENIs go."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from . import tags
from .model import Pool
from .settings import Settings
from .snapshot import PoolSnapshot
from .steps import Assign, Create, Subnet


def take_snapshot(pool: Pool, settings: Settings, now: float) -> PoolSnapshot:
    """The snapshot to plan with. It counts in single addresses if prefixes are wanted but no subnet has one."""
    snapshot = PoolSnapshot(pool, settings, now)
    if settings.prefixes and settings.prefix_fallback and exhausted_subnets(snapshot):
        return PoolSnapshot(pool, settings, now, fallback=True)
    return snapshot


def place(snapshot: PoolSnapshot, blocks: int) -> Assign | Create | None:
    """The call that adds as many of `blocks` as one call can: on the lowest device with room, else on a new ENI."""
    blocks = min(blocks, snapshot.room)
    for eni in snapshot.usable.values():
        count = min(blocks, snapshot.empty_slots[eni.id], _allowance(snapshot, eni.subnet))
        if count > 0 and eni.state == "attached":
            return Assign(eni.id, count, snapshot.prefixes)
    return new_eni(snapshot, blocks) if blocks > 0 else None


def new_eni(snapshot: PoolSnapshot, blocks: int) -> Create | None:
    """In the first permitted subnet that has at least one block for it."""
    primary = snapshot.pool.primary
    if primary is None or not snapshot.enis_left or any(eni.state == "unattached" for eni in snapshot.enis):
        return None
    for subnet in permitted(snapshot):
        allowance = _allowance(snapshot, subnet.id, own_address=True)
        if allowance > 0:
            settings = snapshot.settings
            ours = tags.ownership("pool", settings.fleet, snapshot.pool.identity.instance_id, snapshot.now)
            count = min(blocks, allowance, snapshot.limits.slots)
            groups = settings.security_groups or primary.groups
            return Create(subnet.id, groups, {**settings.tags, **ours}, count, snapshot.prefixes)
    return None


def permitted(snapshot: PoolSnapshot) -> list[Subnet]:
    """The subnets for new ENIs, in order. Among those that one set of tags matches, the emptiest comes first."""
    pool = snapshot.pool
    selectors = snapshot.settings.subnets or ((pool.primary.subnet,) if pool.primary else ())
    by_room = sorted(pool.subnets.values(), key=lambda subnet: (-subnet.free, subnet.id))
    found: dict[str, Subnet] = {}
    for selector, subnet in itertools.product(selectors, by_room):
        if isinstance(selector, str):
            matches = subnet.id == selector
        else:
            matches = all(key in subnet.tags and fnmatchcase(subnet.tags[key], selector[key]) for key in selector)
        if matches:
            found.setdefault(subnet.id, subnet)
    return list(found.values())


def exhausted_subnets(snapshot: PoolSnapshot) -> list[Subnet]:
    """The subnets that the node could grow in, if not one of them has a block to give."""
    existing = [eni.subnet for eni in snapshot.usable.values() if snapshot.empty_slots[eni.id]]
    new = [subnet.id for subnet in permitted(snapshot)] if snapshot.enis_left else []
    if any(_allowance(snapshot, each) > 0 for each in existing):
        return []
    if any(_allowance(snapshot, each, own_address=True) > 0 for each in new):
        return []
    return [snapshot.pool.subnets[each] for each in dict.fromkeys(existing + new) if each in snapshot.pool.subnets]


def addresses_left(snapshot: PoolSnapshot) -> int | None:
    """Free addresses in the subnets that the pool draws on, as last read."""
    ids = {eni.subnet for eni in snapshot.usable.values()} | {subnet.id for subnet in permitted(snapshot)}
    known = [subnet.free for subnet in snapshot.pool.subnets.values() if subnet.id in ids]
    return sum(known) if known else None


def free_place(
    cards: Sequence[int],
    used: Collection[tuple[int, int]],
    avoid: Collection[tuple[int, int]] = (),
    *,
    spread: bool = False,
) -> tuple[int, int] | None:
    """The lowest free (card, device). With `spread`, on the card that has the fewest ENIs."""
    load = Counter(card for card, device in used)
    open_cards = [card for card, limit in enumerate(cards) if load[card] < limit]
    if not open_cards:
        return None
    card = min(open_cards, key=lambda each: (load[each] if spread else 0, each))
    places = ((card, device) for device in itertools.count(1 if card == 0 else 0))
    return next(each for each in places if each not in used and each not in avoid)


def _allowance(snapshot: PoolSnapshot, subnet_id: str, *, own_address: bool = False) -> int:
    """How many blocks to ask the subnet for. No count of free addresses proves a free /28, so a refusal halves it."""
    subnet = snapshot.pool.subnets.get(subnet_id)
    if subnet is None:
        return snapshot.limits.slots
    allowance = (subnet.free - own_address) // snapshot.size
    for shortage in snapshot.pool.shortages:
        applies = (shortage.subnet, shortage.prefixes) == (subnet_id, snapshot.prefixes)
        if applies and shortage.until > snapshot.now and allowance >= shortage.refused:
            allowance = shortage.refused // 2
    return allowance
