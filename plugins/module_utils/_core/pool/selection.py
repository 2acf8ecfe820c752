"""Which ready address the next owner gets."""

from __future__ import annotations

import random
from collections import Counter

from .addresses import order
from .model import Block
from .snapshot import PoolSnapshot

_Ready = tuple[Block, list[str]]
# aws-node keeps its ENIs in a Go map, and Go walks a small map from a random one of so many slots.
_GO_MAP_SLOTS = 8


def select(snapshot: PoolSnapshot, seed: str) -> str | None:
    """Blocks that earlier settings left serve last, so that they empty. `seed` lets check mode repeat a draw."""
    ready = [each for each in snapshot.ready if snapshot.fits(each[0])] or snapshot.ready
    if not ready:
        return None
    selection = snapshot.settings.selection
    if selection == "random":
        chance = random.Random(seed)
        eni_id = chance.choice(sorted({block.eni for block, addresses in ready}))
        ready = [each for each in ready if each[0].eni == eni_id]
    elif selection == "aws_node":
        eni_id = _as_aws_node(snapshot, ready, random.Random(seed))
        ready = [each for each in ready if each[0].eni == eni_id]
    elif selection == "spread":
        eni_id = _least_used(snapshot, ready)
        ready = [each for each in ready if each[0].eni == eni_id]
    places = {eni.id: eni.place for eni in snapshot.usable.values()}

    def rank(each: _Ready) -> tuple[object, ...]:
        block, addresses = each
        fullness = len(addresses) if selection == "fullest" else 0
        # While making do with single addresses, what is left of the prefixes goes first.
        return (
            block.eni in snapshot.misplaced,
            snapshot.fallback and not block.is_prefix,
            fullness,
            places[block.eni],
            len(addresses),
            order(block.cidr),
        )

    return min(ready, key=rank)[1][0]


def _as_aws_node(snapshot: PoolSnapshot, ready: list[_Ready], chance: random.Random) -> str:
    """The first ENI at or after a random slot, wrapping round. With few ENIs, that is mostly the primary one."""
    slots = max(_GO_MAP_SLOTS, 1 + max(eni.device for eni in snapshot.usable.values()))
    start = chance.randrange(slots)
    candidates = (snapshot.usable[eni_id] for eni_id in {block.eni for block, addresses in ready})
    return min(candidates, key=lambda eni: ((eni.device - start) % slots, eni.card)).id


def _least_used(snapshot: PoolSnapshot, ready: list[_Ready]) -> str:
    on_eni: Counter[str] = Counter()
    for block in snapshot.blocks:
        on_eni[block.eni] += sum(address in snapshot.pool.leases for address in block.addresses)
    on_card: Counter[int] = Counter()
    for eni in snapshot.enis:
        on_card[eni.card] += on_eni[eni.id]
    candidates = (snapshot.usable[eni_id] for eni_id in {block.eni for block, addresses in ready})
    return min(candidates, key=lambda eni: (on_eni[eni.id], on_card[eni.card], eni.place)).id
