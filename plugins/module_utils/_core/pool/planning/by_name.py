"""Where an address that a caller asks for by name can go, and what makes room for it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ...ip_addresses import overlaps, within
from ..model import Block
from ..snapshot import PoolSnapshot
from ..steps import AssignIpv4, Step, UnassignIpv4
from . import placement


def steps(snapshot: PoolSnapshot) -> Iterator[Step]:
    """Bring each chosen address onto an ENI in its subnet. The reserved ones have steps of their own."""
    node = snapshot.node
    for waiter in snapshot.pool_state.waiting.values():
        if not waiter.address or waiter.refusal or waiter.address in node.custody:
            continue
        if here := next((block for block in snapshot.blocks if waiter.address in block), None):
            if here.eni not in snapshot.allowed and _can_move(snapshot, here):
                yield UnassignIpv4(here.eni, (here.cidr,))
            continue
        enis = enis_for(snapshot, waiter.address)
        allowed = snapshot.room > 0 or waiter.address in node.leases  # a lease counts against the limits already
        roomy = [eni_id for eni_id in enis if snapshot.empty_slots[eni_id] and allowed]
        if roomy:
            yield from placement.until_one_works(node, (AssignIpv4(each, 1, address=waiter.address) for each in roomy))
        else:
            yield from making_room(snapshot, waiter.address, enis, may_add_eni=allowed)


def cidrs_in_reach(snapshot: PoolSnapshot) -> tuple[str, ...]:
    """Of the subnets in which the pool has an ENI, or could make one."""
    node = snapshot.node
    subnets = [node.subnets[eni.subnet] for eni in snapshot.usable.values() if eni.subnet in node.subnets]
    if snapshot.enis_left or not snapshot.usable:
        subnets += snapshot.permitted
    return tuple(subnet.cidr for subnet in subnets)


def enis_for(snapshot: PoolSnapshot, address: str) -> list[str]:
    subnets = _subnets_of(snapshot, address)
    return [eni.id for eni in snapshot.usable.values() if eni.subnet in subnets and eni.state == "attached"]


def making_room(snapshot: PoolSnapshot, address: str, enis: Collection[str], *, may_add_eni: bool) -> Iterator[Step]:
    """For an address that finds these ENIs full."""
    if step := spare_return(snapshot, enis):
        yield step
    elif may_add_eni and snapshot.enis_left:
        yield from placement.new_enis(snapshot, _subnets_of(snapshot, address))
    else:
        yield from evictions(snapshot, enis)


def spare_return(snapshot: PoolSnapshot, enis: Collection[str]) -> UnassignIpv4 | None:
    """It empties a slot of one of these ENIs, at the cost of an unused block."""
    spare = [block for block in snapshot.free if block.eni in enis]
    return UnassignIpv4(spare[-1].eni, (spare[-1].cidr,)) if spare else None


def evictable(snapshot: PoolSnapshot) -> Iterator[Block]:
    """The blocks that only keep a chosen address, the longest unused first."""
    for address in snapshot.kept:
        block = snapshot.node.block_of(address)
        if block and not block.is_prefix and address not in snapshot.cooling and address not in snapshot.withheld:
            yield block


def evictions(snapshot: PoolSnapshot, enis: Collection[str]) -> Iterator[UnassignIpv4]:
    """On a node that is full, one of those gives its slot to a caller who waits."""
    if any(block.leaving for block in snapshot.blocks):
        return
    for block in evictable(snapshot):
        if block.eni in enis and snapshot.node.is_settled(block):
            yield UnassignIpv4(block.eni, (block.cidr,))
            return


def _subnets_of(snapshot: PoolSnapshot, address: str) -> set[str]:
    return {subnet.id for subnet in snapshot.node.subnets.values() if within(address, (subnet.cidr,))}


def _can_move(snapshot: PoolSnapshot, block: Block) -> bool:
    """Off an ENI that serves no new container, so that another ENI can get the address that is asked for."""
    node = snapshot.node
    is_used = node.is_leased(block) or snapshot.cooling_in(block) or overlaps(block.cidr, node.enis[block.eni].elastic)
    return node.is_settled(block) and not is_used and not overlaps(block.cidr, snapshot.settings.exclude_addresses)
