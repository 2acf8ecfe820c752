"""Which ready address the next owner gets."""

from __future__ import annotations

import random
from collections import Counter

from .addresses import order
from .model import Block
from .snapshot import Census

_Ready = tuple[Block, list[str]]


def select(census: Census, seed: str) -> str | None:
    """Blocks of the other mode serve last, so that they empty. `seed` makes `random` repeatable, for check mode."""
    ready = [each for each in census.ready if census.fits(each[0])] or census.ready
    if not ready:
        return None
    selection = census.settings.selection
    if selection == "random":
        chance = random.Random(seed)
        eni_id = chance.choice(sorted({block.eni for block, addresses in ready}))
        ready = [each for each in ready if each[0].eni == eni_id]
    elif selection == "spread":
        eni_id = _least_used(census, ready)
        ready = [each for each in ready if each[0].eni == eni_id]
    places = {eni.id: eni.place for eni in census.usable.values()}

    def rank(each: _Ready) -> tuple[object, ...]:
        block, addresses = each
        fullness = len(addresses) if selection == "fullest" else 0
        # While making do with single addresses, what is left of the prefixes goes first.
        return (census.fallback and not block.is_prefix, fullness, places[block.eni], len(addresses), order(block.cidr))

    return min(ready, key=rank)[1][0]


def _least_used(census: Census, ready: list[_Ready]) -> str:
    on_eni: Counter[str] = Counter()
    for block in census.blocks:
        on_eni[block.eni] += sum(address in census.pool.leases for address in block.addresses)
    on_card: Counter[int] = Counter()
    for eni in census.enis:
        on_card[eni.card] += on_eni[eni.id]
    candidates = (census.usable[eni_id] for eni_id in {block.eni for block, addresses in ready})
    return min(candidates, key=lambda eni: (on_eni[eni.id], on_card[eni.card], eni.place)).id
