"""The writes that move the pool towards its targets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from . import placement
from .addresses import order, within
from .model import Block, Eni
from .snapshot import PoolSnapshot
from .steps import Assign, Create, Detach, Step, Unassign
from .targets import Need


def steps(snapshot: PoolSnapshot, need: Need) -> Iterator[Step]:
    """The possible next steps, the most urgent first. Each is planned as if none of the others ran."""
    yield from _named_addresses(snapshot)
    growth = placement.place(snapshot, need.blocks)
    if isinstance(growth, Assign):
        yield growth
    obsolete = [block for block in snapshot.free if not snapshot.fits(block)]
    if need.blocks <= 0:
        yield from _return_blocks(snapshot, need, obsolete)
    elif not isinstance(growth, Assign):
        # Return just enough to free slots, which saves a new ENI. The rest serve until new blocks are ready.
        yield from _return_blocks(snapshot, need, sorted(obsolete, key=lambda block: order(block.cidr))[: need.blocks])
    if isinstance(growth, Create):
        yield growth
    if need.blocks < 0 and _surplus_is_due(snapshot, need):
        yield from _return_blocks(snapshot, need, _surplus(snapshot, need))
    for eni in reversed(snapshot.enis):
        wanted = isinstance(growth, Assign) and growth.eni == eni.id
        if not wanted and _is_removable(snapshot, need, eni, ()):
            yield Detach(eni.id, eni.attachment)
    if need.blocks <= 0 and snapshot.room > sum(snapshot.empty_slots.values()) < need.spare_slots:
        spare = placement.new_eni(snapshot, 0)
        if spare:
            yield spare


def _named_addresses(snapshot: PoolSnapshot) -> Iterator[Step]:
    """Bring an address that ip_lease asked for onto an ENI in its subnet, making room if need be."""
    pool = snapshot.pool
    for waiter in pool.waiting.values():
        if not waiter.address or waiter.refusal or any(waiter.address in block.addresses for block in snapshot.blocks):
            continue
        subnets = {subnet.id for subnet in pool.subnets.values() if within(waiter.address, (subnet.cidr,))}
        enis = [eni.id for eni in snapshot.usable.values() if eni.subnet in subnets and eni.state == "attached"]
        roomy = [eni_id for eni_id in enis if snapshot.empty_slots[eni_id] and snapshot.room > 0]
        spare = [block for block in snapshot.free if block.eni in enis]
        if roomy:
            yield Assign(roomy[0], 1, address=waiter.address)
        elif spare:
            yield Unassign(spare[-1].eni, (spare[-1].cidr,))
        elif (create := placement.new_eni(snapshot, 0)) and create.subnet in subnets and snapshot.room > 0:
            yield create


def _surplus_is_due(snapshot: PoolSnapshot, need: Need) -> bool:
    since = snapshot.pool.surplus_since
    return not need.delay or (since is not None and snapshot.now >= since + need.delay)


def _surplus(snapshot: PoolSnapshot, need: Need) -> list[Block]:
    free = [block for block in snapshot.free if snapshot.pool.drained or block.is_prefix == snapshot.prefixes]
    if need.whole_enis:
        for eni in reversed(snapshot.enis):
            blocks = [block for block in free if block.eni == eni.id]
            if 0 < len(blocks) <= -need.blocks and _is_removable(snapshot, need, eni, blocks):
                return blocks
        return []
    free.sort(key=lambda block: (snapshot.pool.enis[block.eni].place, order(block.cidr)), reverse=True)
    return free[: -need.blocks]


def _return_blocks(snapshot: PoolSnapshot, need: Need, blocks: Sequence[Block]) -> Iterator[Step]:
    """From the highest device down. An ENI that would be left empty goes with its blocks, which saves a call."""
    for eni in reversed(snapshot.enis):
        going = [block for block in blocks if block.eni == eni.id]
        if not going:
            continue
        if _is_removable(snapshot, need, eni, going) and (need.blocks <= 0 or eni.id not in snapshot.usable):
            yield Detach(eni.id, eni.attachment)
        else:
            yield Unassign(eni.id, tuple(sorted((block.cidr for block in going), key=order)))


def _is_removable(snapshot: PoolSnapshot, need: Need, eni: Eni, going: Sequence[Block]) -> bool:
    """Whether an ENI is ours to remove once the blocks `going` have left it."""
    pool = snapshot.pool
    if (
        eni.role != "pool"
        or eni.state != "attached"
        or eni.leaving
        or eni.missed_at
        or eni.address in snapshot.withheld
    ):
        return False
    if sum(block.eni == eni.id for block in snapshot.blocks) > len(going) or pool.has_leases_on(eni.id):
        return False
    lost = (block for block in pool.blocks_on(eni.id) if block.state == "lost")
    if any(not snapshot.cooling.isdisjoint(block.addresses) for block in lost):  # EC2 may still assign it here
        return False
    if any(pending.eni == eni.id for pending in snapshot.open_assignments):
        return False
    elsewhere = sum(slots for eni_id, slots in snapshot.empty_slots.items() if eni_id != eni.id)
    return eni.id not in snapshot.usable or elsewhere >= need.keep_slots
