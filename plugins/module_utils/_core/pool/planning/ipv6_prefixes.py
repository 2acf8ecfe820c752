"""The writes that give each ENI that serves containers one /80, and that take it back."""

from __future__ import annotations

from collections.abc import Iterator

from ...ip_addresses import order
from ..model import Block
from ..snapshot import PoolSnapshot
from ..steps import AssignIpv6, Step, UnassignIpv4, UnassignIpv6
from . import placement


def serving(snapshot: PoolSnapshot) -> list[str]:
    """The ENIs that should have a /80. Without IPv4, one is enough for any number of containers."""
    if snapshot.node.drained or snapshot.is_dormant or not snapshot.settings.ipv6:
        return []
    enis = [eni_id for eni_id in snapshot.usable if eni_id not in snapshot.retiring]
    if snapshot.settings.ipv4:
        return enis
    found = []
    for eni_id in enis:
        if not _is_leased_in_full(snapshot, eni_id):
            found.append(eni_id)
            if eni_id not in snapshot.ipv6.denied:
                break
    return found


def can_do_without(snapshot: PoolSnapshot, eni_id: str) -> bool:
    """On a node without IPv4. Until an ENI that should serve can, another that has a /80 stands in."""
    enis = serving(snapshot)
    if eni_id in enis:
        return False
    return eni_id not in snapshot.ipv6.ready or not _none_is_ready(snapshot, enis)


def lacking(snapshot: PoolSnapshot) -> list[str]:
    """The attached ones among them that have none, and have not been asked to take one."""
    asked = {pending.eni for pending in snapshot.open_assignments if pending.ipv6}
    attached = [eni_id for eni_id in serving(snapshot) if snapshot.usable[eni_id].state == "attached"]
    return [eni_id for eni_id in attached if eni_id not in snapshot.ipv6.block_of and eni_id not in asked]


def is_full(snapshot: PoolSnapshot, eni_id: str) -> bool:
    """Whether IPv4 has taken the slot that its /80 needs."""
    return snapshot.node.ipv6_takes_slot and snapshot.slot_use.used[eni_id] >= snapshot.limits.slots


def _is_leased_in_full(snapshot: PoolSnapshot, eni_id: str) -> bool:
    """It has no /80, and no IPv4 block that could make room for one."""
    if eni_id in snapshot.ipv6.block_of or not is_full(snapshot, eni_id):
        return False
    return not any(block.eni == eni_id for block in snapshot.free)


def growth(snapshot: PoolSnapshot, *, urgent: bool = False) -> Iterator[Step]:
    for eni_id in lacking(snapshot):
        if not is_full(snapshot, eni_id):
            yield AssignIpv6(eni_id)
        elif spare := [block.cidr for block in snapshot.free if block.eni == eni_id]:
            yield UnassignIpv4(eni_id, (max(spare, key=order),))
    if snapshot.settings.ipv4 or snapshot.node.drained or snapshot.is_dormant:
        return
    enis = serving(snapshot)
    # As with IPv4, a new ENI is a way round a refusal only if that is `urgent` or a caller waits.
    if not enis or ((urgent or snapshot.waiting) and snapshot.ipv6.denied.issuperset(enis)):
        yield from placement.new_enis(snapshot)


def returns(snapshot: PoolSnapshot) -> Iterator[UnassignIpv6]:
    """A /80 goes back once it is unwanted, and no address of it is leased or cooling."""
    if not snapshot.ipv6.blocks:
        return
    enis = serving(snapshot)
    needs_stand_in = not snapshot.settings.ipv4 and _none_is_ready(snapshot, enis)
    for block in snapshot.ipv6.blocks:
        is_wanted = (needs_stand_in or block.eni in enis) and snapshot.ipv6.block_of.get(block.eni) == block
        if block.state == "held" and not (is_wanted or snapshot.node.is_leaving(block) or is_in_use(snapshot, block)):
            yield UnassignIpv6(block.eni, (block.cidr,))


def _none_is_ready(snapshot: PoolSnapshot, enis: list[str]) -> bool:
    return bool(enis) and not any(eni_id in snapshot.ipv6.ready for eni_id in enis)


def is_in_use(snapshot: PoolSnapshot, block: Block) -> bool:
    return snapshot.node.is_leased(block) or bool(snapshot.cooling_in(block)) or snapshot.keeps_in(block)
