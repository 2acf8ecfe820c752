"""The writes that give each ENI that serves containers one /80, and that take it back."""

from __future__ import annotations

from collections.abc import Iterator

from ...ip_addresses import order
from ..model import Block
from ..snapshot import PoolSnapshot
from ..steps import AssignIpv6, Step, Unassign, UnassignIpv6
from . import placement


def serving(snapshot: PoolSnapshot) -> list[str]:
    """The ENIs that should have a /80. Without IPv4, one is enough for any number of containers."""
    if snapshot.node.drained or not snapshot.settings.ipv6:
        return []
    enis = [eni_id for eni_id in snapshot.usable if eni_id not in snapshot.retiring]
    if snapshot.settings.ipv4:
        return enis
    enis = [eni_id for eni_id in enis if not _is_leased_in_full(snapshot, eni_id)]
    first_able = next((place for place, eni_id in enumerate(enis) if eni_id not in snapshot.denied_ipv6), len(enis))
    return enis[: first_able + 1]


def lacking(snapshot: PoolSnapshot) -> list[str]:
    """The attached ones among them that have none, and have not been asked to take one."""
    asked = {pending.eni for pending in snapshot.open_assignments if pending.ipv6}
    without = (eni_id for eni_id in serving(snapshot) if eni_id not in snapshot.ipv6_block_of and eni_id not in asked)
    return [eni_id for eni_id in without if snapshot.usable[eni_id].state == "attached"]


def is_full(snapshot: PoolSnapshot, eni_id: str) -> bool:
    """Whether IPv4 has taken the slot that its /80 needs."""
    return snapshot.node.ipv6_takes_slot and snapshot.used_slots[eni_id] >= snapshot.limits.slots


def _is_leased_in_full(snapshot: PoolSnapshot, eni_id: str) -> bool:
    """It has no /80, and no IPv4 block that could make room for one."""
    if eni_id in snapshot.ipv6_block_of or not is_full(snapshot, eni_id):
        return False
    return not any(block.eni == eni_id for block in snapshot.free)


def growth(snapshot: PoolSnapshot, *, urgent: bool = False) -> Iterator[Step]:
    for eni_id in lacking(snapshot):
        if not is_full(snapshot, eni_id):
            yield AssignIpv6(eni_id)
        elif spare := [block.cidr for block in snapshot.free if block.eni == eni_id]:
            yield Unassign(eni_id, (max(spare, key=order),))
    enis = serving(snapshot)
    # As with IPv4, a new ENI is a way round a refusal only if that is `urgent` or a caller waits.
    needs_eni = not enis or ((urgent or snapshot.waiting) and snapshot.denied_ipv6.issuperset(enis))
    if needs_eni and not (snapshot.settings.ipv4 or snapshot.node.drained):
        yield from placement.new_enis(snapshot)


def returns(snapshot: PoolSnapshot) -> Iterator[UnassignIpv6]:
    """A /80 goes back once it is unwanted, and no address of it is leased or cooling."""
    if not snapshot.ipv6_blocks:
        return
    enis = serving(snapshot)
    # Until the ENI that should serve can, another that has a /80 stands in.
    is_short = bool(enis) and not snapshot.settings.ipv4 and not any(each in snapshot.ipv6_ready for each in enis)
    for block in snapshot.ipv6_blocks:
        is_wanted = (is_short or block.eni in enis) and snapshot.ipv6_block_of.get(block.eni) == block
        if block.state == "held" and not (is_wanted or snapshot.is_leaving(block) or is_in_use(snapshot, block)):
            yield UnassignIpv6(block.eni, (block.cidr,))


def is_in_use(snapshot: PoolSnapshot, block: Block) -> bool:
    return snapshot.node.is_leased(block) or bool(snapshot.cooling_in(block))
