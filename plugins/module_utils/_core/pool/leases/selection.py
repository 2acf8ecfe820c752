"""Which ready address the next owner gets."""

from __future__ import annotations

import random
from collections import Counter

from ...ip_addresses import address_at
from ..model import Block
from ..snapshot import PoolSnapshot

_Ready = tuple[Block, int]
# aws-node keeps its ENIs in a Go map, and Go walks a small map from a random one of so many slots.
_GO_MAP_SLOTS = 8


def select_ipv6(snapshot: PoolSnapshot, block: Block, seed: str) -> str:
    """At random, so that a scan finds no container, and no address serves two even if the store is lost."""
    chance = random.Random(seed)
    while True:
        address = address_at(block.start + chance.randrange(block.size))
        if address not in snapshot.taken:
            return address


def select(snapshot: PoolSnapshot, seed: str, eni_id: str = "") -> str | None:
    """An IPv4 address, of that ENI if one is named. `seed` lets check mode repeat a draw.

    Blocks that earlier settings left serve last, so that they empty.
    """
    ready = _on_eni(snapshot.ready, eni_id) if eni_id else snapshot.ready
    fitting = [(block, unused) for block, unused in ready if snapshot.fits(block)]
    ready = _placed(snapshot, fitting) or _placed(snapshot, ready) or fitting or ready
    if ready and ready[0][0].eni in snapshot.misplaced and not eni_id and _better_will_come(snapshot):
        return None
    if not ready:
        return None
    selection = snapshot.pool.selection
    if selection == "random":
        ready = _on_eni(ready, random.Random(seed).choice(sorted({block.eni for block, unused in ready})))
    elif selection == "aws_node":
        ready = _on_eni(ready, _as_aws_node(snapshot, ready, random.Random(seed)))
    elif selection == "spread":
        ready = _on_eni(ready, _least_used(snapshot, ready))
    places = {eni.id: eni.place for eni in snapshot.usable.values()}

    def rank(each: _Ready) -> tuple[object, ...]:
        block, unused = each
        if snapshot.pool.auto_mode:  # single addresses first, and then the prefix that is least likely to empty
            return block.is_prefix, -snapshot.leases_in(block), places[block.eni], block.start
        fullness = unused if selection == "fullest" else 0
        # While making do with single addresses, what is left of the prefixes goes first.
        return (
            snapshot.fallback and not block.is_prefix,
            fullness,
            places[block.eni],
            unused,
            block.start,
        )

    best, _unused = min(ready, key=rank)
    return next(snapshot.unused_in(best))


def _placed(snapshot: PoolSnapshot, ready: list[_Ready]) -> list[_Ready]:
    if not snapshot.misplaced:
        return ready
    return [(block, unused) for block, unused in ready if block.eni not in snapshot.misplaced]


def _better_will_come(snapshot: PoolSnapshot) -> bool:
    """A caller waits for an ENI that is as declared, but not through a failure of EC2."""
    if snapshot.settings.refill != "node" or snapshot.backoffs:
        return False
    coming = (block for block, unused in snapshot.unused if snapshot.is_supply(block))
    if snapshot.ordered or any(block.eni not in snapshot.misplaced for block in coming):
        return True
    return bool(snapshot.retiring) and snapshot.for_singles.room > 0


def _on_eni(ready: list[_Ready], eni_id: str) -> list[_Ready]:
    return [(block, unused) for block, unused in ready if block.eni == eni_id]


def _as_aws_node(snapshot: PoolSnapshot, ready: list[_Ready], chance: random.Random) -> str:
    """The first ENI at or after a random slot, wrapping round. With few ENIs, that is mostly the primary one."""
    slots = max(_GO_MAP_SLOTS, 1 + max(eni.device for eni in snapshot.usable.values()))
    start = chance.randrange(slots)
    candidates = (snapshot.usable[eni_id] for eni_id in {block.eni for block, unused in ready})
    return min(candidates, key=lambda eni: ((eni.device - start) % slots, eni.card)).id


def _least_used(snapshot: PoolSnapshot, ready: list[_Ready]) -> str:
    on_eni: Counter[str] = Counter()
    for block in snapshot.blocks:
        on_eni[block.eni] += len(snapshot.node.leased_within.get(block.cidr, ()))
    on_card: Counter[int] = Counter()
    for eni in snapshot.enis:
        on_card[eni.card] += on_eni[eni.id]
    candidates = (snapshot.usable[eni_id] for eni_id in {block.eni for block, unused in ready})
    return min(candidates, key=lambda eni: (on_eni[eni.id], on_card[eni.card], eni.place)).id
