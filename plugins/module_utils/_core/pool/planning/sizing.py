"""The writes that move the pool towards its targets."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from ...ip_addresses import order
from ..addresses import PREFIX_SIZE
from ..calls import backoff
from ..model import Block, Eni, NodeState
from ..snapshot import PoolSnapshot
from ..steps import Assign, Detach, Step, Unassign, UnassignIpv4
from . import auto_policy, by_name, ipv6_prefixes, placement
from .targets import Need


def steps(snapshot: PoolSnapshot, need: Need) -> Iterator[Step]:
    """The possible next steps, the most urgent first.

    Those that add blocks share the need between them. Any other is planned as if none of the others ran.
    """
    yield from ipv6_prefixes.growth(snapshot)
    if snapshot.pool_state.waiting:
        yield from by_name.steps(snapshot.for_singles)
    if snapshot.waiting > snapshot.supply and not any(placement.options(snapshot, 1, urgent=True)):
        yield from by_name.evictions(snapshot, snapshot.usable)
    yield from _unpinning(snapshot)
    if snapshot.in_prefixes and snapshot.room == 0:
        yield from _freeing_a_slot(snapshot)
    obsolete = [block for block in snapshot.free if not snapshot.fits(block)]
    # Returning obsolete blocks may make room. With those, and while it is throttled, the pool plans one call ahead.
    least = need.least or need.blocks
    if obsolete or backoff.is_throttled(snapshot.node):
        least = 1
    growth = list(placement.options(snapshot, need.blocks, least, whole_enis=need.whole_enis))
    assignments = [step for step in growth if isinstance(step, Assign)]
    yield from itertools.takewhile(lambda step: isinstance(step, Assign), growth)
    if need.blocks <= 0:
        yield from _return_blocks(snapshot, need, obsolete)
    elif not assignments and not any(isinstance(step, Unassign) for step in snapshot.node.running):
        yield from _return_blocks(snapshot, need, _in_the_way(snapshot, need, obsolete, can_grow=bool(growth)))
    yield from itertools.dropwhile(lambda step: isinstance(step, Assign), growth)
    yield from _return_blocks(snapshot, need, [block for block in obsolete if _serves_nobody(snapshot, block)])
    if need.blocks < 0 and _surplus_is_due(snapshot, need):
        yield from _return_blocks(snapshot, need, _surplus(snapshot, need))
    for eni in reversed(snapshot.enis):
        if all(step.eni != eni.id for step in assignments) and _is_removable(snapshot, need, eni, ()):
            yield Detach(eni.id, eni.attachment)
    yield from ipv6_prefixes.returns(snapshot)  # after those, since an ENI takes its /80 with it
    if _wants_early_eni(snapshot, need):
        yield from placement.new_enis(snapshot, blocks=max(0, need.early_blocks - sum(snapshot.open_slots.values())))


def _unpinning(snapshot: PoolSnapshot) -> Iterator[UnassignIpv4]:
    """They all leave an ENI that has no lease, if new containers can be as declared only with another in its place."""
    if not (snapshot.misplaced and snapshot.kept) or snapshot.enis_left or snapshot.creating or snapshot.retiring:
        return
    has_room = any(snapshot.open_slots.values()) or any(each.eni not in snapshot.misplaced for each in snapshot.free)
    if has_room or not snapshot.has_subnet_for_an_eni or any(eni.leaving for eni in snapshot.enis):
        return
    for eni in reversed(snapshot.enis):
        going = [
            block for block in by_name.evictable(snapshot) if block.eni == eni.id and snapshot.node.is_settled(block)
        ]
        staying = {block for block in snapshot.blocks if block.eni == eni.id} - {*going, *snapshot.free}
        if going and not staying and eni.role == "pool" and eni.id in snapshot.misplaced:
            yield UnassignIpv4(eni.id, tuple(sorted((block.cidr for block in going), key=order)))
            return


def _freeing_a_slot(snapshot: PoolSnapshot) -> Iterator[UnassignIpv4]:
    """Where single addresses fill every slot, an unused one makes way for auto mode's prefix while containers start."""
    if auto_policy.is_busy(snapshot.pool_state.demand, snapshot.now) and not snapshot.waiting:
        if any(block.leaving for block in snapshot.blocks):
            return
        for block in reversed(snapshot.free):
            eni = snapshot.node.enis[block.eni]
            if not block.is_prefix and eni.id in snapshot.open_slots and snapshot.allowance(eni.subnet) > 0:
                yield UnassignIpv4(eni.id, (block.cidr,))
                return


def time_surplus(node: NodeState, name: str, need: Need, now: float) -> NodeState:
    """Note since when the pool has had a surplus, and when that has lasted long enough."""
    pool = node.pool(name)
    since, is_due = None, False
    if need.blocks < 0 and need.delay:
        since = now if pool.surplus_since is None else pool.surplus_since
        is_due = pool.surplus_is_due or now >= since + need.delay
    if since == pool.surplus_since and is_due == pool.surplus_is_due:
        return node
    return node.with_pool(name, surplus_since=since, surplus_is_due=is_due)


def _wants_early_eni(snapshot: PoolSnapshot, need: Need) -> bool:
    """It never takes the instance's last place, nor a call that a throttled account could use better."""
    if need.blocks > 0:
        return False
    empty = sum(snapshot.open_slots.values())
    is_short = empty < need.spare_slots and empty < snapshot.room
    return is_short and snapshot.enis_left > 1 and not backoff.was_throttled(snapshot.node, snapshot.now)


def _in_the_way(snapshot: PoolSnapshot, need: Need, obsolete: list[Block], *, can_grow: bool) -> list[Block]:
    """Just enough to free slots, which saves a new ENI, or else an ENI's place. The rest serve on meanwhile."""
    in_slots = [block for block in obsolete if block.eni not in snapshot.retiring and not _is_unlinked(snapshot, block)]
    if in_slots or can_grow or snapshot.enis_left or any(eni.leaving for eni in snapshot.enis):
        return sorted(in_slots, key=lambda block: order(block.cidr))[: need.blocks]
    idle = [eni.id for eni in snapshot.enis if eni.id in snapshot.retiring and snapshot.is_idle(eni.id)]
    return [block for block in obsolete if block.eni in idle[-1:]]


def _is_unlinked(snapshot: PoolSnapshot, block: Block) -> bool:
    return snapshot.node.enis[block.eni].link_overdue


def _serves_nobody(snapshot: PoolSnapshot, block: Block) -> bool:
    """Its ENI has no link, or lacks a /80 and is not going to get one."""
    lacks_ipv6 = snapshot.settings.ipv6 and block.eni not in snapshot.ipv6.block_of
    return _is_unlinked(snapshot, block) or (lacks_ipv6 and block.eni in snapshot.retiring)


def _surplus_is_due(snapshot: PoolSnapshot, need: Need) -> bool:
    pool = snapshot.pool_state
    is_old = pool.surplus_since is not None and snapshot.now >= pool.surplus_since + need.delay
    return not need.delay or is_old or pool.surplus_is_due


def _surplus(snapshot: PoolSnapshot, need: Need) -> list[Block]:
    is_any_size = snapshot.node.drained or snapshot.pool.auto_mode
    free = [block for block in snapshot.free if is_any_size or block.is_prefix == snapshot.prefixes]
    if need.whole_enis:
        for eni in reversed(snapshot.enis):
            blocks = [block for block in free if block.eni == eni.id]
            if 0 < len(blocks) <= -need.blocks and _is_removable(snapshot, need, eni, blocks):
                return blocks
        return []
    # A block that is not ready yet keeps its turn. If a lower one went in its place, it would pin its ENI for good.
    coming = {block for block in snapshot.wholly_unused if snapshot.is_supply(block)} - set(snapshot.free)
    places = {eni.id: (eni.id in snapshot.misplaced, eni.place) for eni in snapshot.enis}
    in_turn = sorted([*free, *coming], key=lambda block: (places[block.eni], order(block.cidr)), reverse=True)
    going = _of_both_sizes(snapshot, in_turn, -need.blocks) if snapshot.pool.auto_mode else in_turn[: -need.blocks]
    return [block for block in going if block not in coming]


def _of_both_sizes(snapshot: PoolSnapshot, in_turn: list[Block], addresses: int) -> list[Block]:
    """Auto mode counts a surplus in addresses, and gives prefixes back first."""
    if snapshot.node.drained or snapshot.is_dormant:
        return in_turn
    prefixes = sorted((block for block in in_turn if block.is_prefix), key=lambda each: each.cidr != snapshot.emptying)
    singles = [block for block in in_turn if not block.is_prefix]
    whole = min(len(prefixes), addresses // PREFIX_SIZE)
    if snapshot.room < 0 and addresses > whole * PREFIX_SIZE + len(singles):
        whole += 1  # nothing less brings the pool within max_addresses
    return prefixes[:whole] + singles[: max(0, addresses - whole * PREFIX_SIZE)]


def _return_blocks(snapshot: PoolSnapshot, need: Need, blocks: Sequence[Block]) -> Iterator[Step]:
    """From the highest device down. An ENI that would be left empty goes with its blocks, which saves a call."""
    for eni in reversed(snapshot.enis):
        going = [block for block in blocks if block.eni == eni.id]
        if not going:
            continue
        unwanted = need.blocks <= 0 or eni.id not in snapshot.usable or eni.id in snapshot.retiring
        if unwanted and _is_removable(snapshot, need, eni, going):
            yield Detach(eni.id, eni.attachment)
        else:
            yield UnassignIpv4(eni.id, tuple(sorted((block.cidr for block in going), key=order)))


def _is_removable(snapshot: PoolSnapshot, need: Need, eni: Eni, going: Sequence[Block]) -> bool:
    """Whether an ENI is ours to remove once the blocks `going` have left it."""
    if eni.role != "pool" or eni.state != "attached" or eni.leaving or eni.missed_at:
        return False
    if eni.link_overdue and not snapshot.is_given_up(eni):
        return False
    if not _is_empty(snapshot, eni, going) or _is_awaited(snapshot, eni):
        return False
    if not snapshot.settings.ipv4:
        return ipv6_prefixes.can_do_without(snapshot, eni.id)
    if eni.id not in snapshot.usable or eni.id in snapshot.retiring:
        return True
    elsewhere = sum(slots for eni_id, slots in snapshot.open_slots.items() if eni_id != eni.id)
    return elsewhere >= need.keep_slots


def _is_empty(snapshot: PoolSnapshot, eni: Eni, going: Sequence[Block]) -> bool:
    """Whether nothing but `going` is on the ENI, or may yet turn out to be."""
    node = snapshot.node
    if sum(block.eni == eni.id for block in snapshot.blocks) > len(going):
        return False
    if eni.address in snapshot.withheld or node.has_leases_on(eni.id):
        return False
    for block in node.blocks_on(eni.id):
        # EC2 may still assign a lost block here.
        may_be_here = block.state == "lost" or block in snapshot.ipv6.blocks
        if may_be_here and (snapshot.cooling_in(block) or snapshot.keeps_in(block)):
            return False
    return not any(pending.eni == eni.id for pending in snapshot.open_assignments)


def _is_awaited(snapshot: PoolSnapshot, eni: Eni) -> bool:
    """A caller's address may have to come to this ENI, once another node has given it back."""
    named = (waiter.address for waiter in snapshot.pool_state.waiting.values() if waiter.address)
    return any(eni.id in by_name.enis_for(snapshot, address) for address in named)
