"""Where new blocks and ENIs go."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from . import tags
from .model import Pool
from .settings import Settings
from .snapshot import Census
from .steps import Assign, Create, Subnet


def take_census(pool: Pool, settings: Settings, now: float) -> Census:
    """The census to plan with: in single addresses, if prefixes are wanted but no subnet has one."""
    census = Census(pool, settings, now)
    if settings.prefixes and settings.prefix_fallback and starved_subnets(census):
        return Census(pool, settings, now, fallback=True)
    return census


def place(census: Census, blocks: int) -> Assign | Create | None:
    """The call that adds as many of `blocks` as one call can: on the lowest device with room, else on a new ENI."""
    blocks = min(blocks, census.room)
    for eni in census.usable.values():
        count = min(blocks, census.empty_slots[eni.id], _allowance(census, eni.subnet))
        if count > 0 and eni.state == "attached":
            return Assign(eni.id, count, census.prefixes)
    return new_eni(census, blocks) if blocks > 0 else None


def new_eni(census: Census, blocks: int) -> Create | None:
    """In the first permitted subnet that has at least one block for it."""
    primary = census.pool.primary
    if primary is None or not census.enis_left or any(eni.state == "unattached" for eni in census.enis):
        return None
    for subnet in permitted(census):
        allowance = _allowance(census, subnet.id, own_address=True)
        if allowance > 0:
            settings = census.settings
            ours = tags.ownership("pool", settings.fleet, census.pool.identity.instance_id, census.now)
            count = min(blocks, allowance, census.limits.slots)
            groups = settings.security_groups or primary.groups
            return Create(subnet.id, groups, {**settings.tags, **ours}, count, census.prefixes)
    return None


def permitted(census: Census) -> list[Subnet]:
    """The subnets for new ENIs, in order. Among those that one set of tags matches, the emptiest comes first."""
    pool = census.pool
    selectors = census.settings.subnets or ((pool.primary.subnet,) if pool.primary else ())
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


def starved_subnets(census: Census) -> list[Subnet]:
    """The subnets that the node could grow in, if not one of them has a block to give."""
    existing = [eni.subnet for eni in census.usable.values() if census.empty_slots[eni.id]]
    new = [subnet.id for subnet in permitted(census)] if census.enis_left else []
    if any(_allowance(census, each) > 0 for each in existing):
        return []
    if any(_allowance(census, each, own_address=True) > 0 for each in new):
        return []
    return [census.pool.subnets[each] for each in dict.fromkeys(existing + new) if each in census.pool.subnets]


def addresses_left(census: Census) -> int | None:
    """Free addresses in the subnets that the pool draws on, as last read."""
    ids = {eni.subnet for eni in census.usable.values()} | {subnet.id for subnet in permitted(census)}
    known = [subnet.free for subnet in census.pool.subnets.values() if subnet.id in ids]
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


def _allowance(census: Census, subnet_id: str, *, own_address: bool = False) -> int:
    """How many blocks to ask the subnet for. No count of free addresses proves a free /28, so a refusal halves it."""
    subnet = census.pool.subnets.get(subnet_id)
    if subnet is None:
        return census.limits.slots
    allowance = (subnet.free - own_address) // census.size
    for shortage in census.pool.shortages:
        applies = (shortage.subnet, shortage.prefixes) == (subnet_id, census.prefixes) and shortage.until > census.now
        if applies and allowance >= shortage.refused:
            allowance = shortage.refused // 2
    return allowance
