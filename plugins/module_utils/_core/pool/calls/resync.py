"""Bring the node's state in line with one read of EC2, which may be stale or partial."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...ip_addresses import IPV6, first, is_single, overlaps, size, within
from .. import tags
from ..addresses import IPV6_PREFIX_SIZE, PREFIX_SIZE, other_sizes
from ..model import CONFIRM, READ_LAG, Block, Eni, NodeState, PendingAssignment, without
from ..planning import eni_options
from ..reserved import custody
from ..settings import Settings
from ..steps import DescribedEni

# For this long, our own confirmed write to an ENI outweighs a read that contradicts it.
_GRACE = 60.0
# For this long after a call has timed out, its blocks may still appear. Later ones may be somebody else's.
_LATE = 30.0
_BLOCK_SIZES = (1, PREFIX_SIZE, IPV6_PREFIX_SIZE)


def resync(node: NodeState, settings: Settings, read: Iterable[DescribedEni], now: float) -> NodeState:
    instance_id = node.identity.instance_id
    listed = {seen.id: seen for seen in read if seen.instance_id in ("", instance_id)}
    if settings.ipv6 or IPV6 in node.families:  # any other node has nothing to do with the /80s on its ENIs
        listed = {key: replace(seen, cidrs=seen.blocks) for key, seen in listed.items()}
    enis = {key: eni for key, eni in node.enis.items() if eni.is_ours}
    for seen in listed.values():
        if seen.id not in enis and seen.instance_id == instance_id:
            enis[seen.id] = from_description(seen, instance_id)
        elif seen.id not in enis and _is_stray(node, seen):
            enis[seen.id] = replace(from_description(seen, instance_id), leaving=True)
    known = set(node.enis)
    node = replace(node, enis=enis, read_wanted=False)
    if not node.creations and now - node.unanswered_at > READ_LAG:  # the search by tag has gone on long enough
        node = replace(node, unanswered_at=0.0)
    for eni in enis.values():
        just_gone = eni.state == "gone" and eni.leaving and now - eni.since < _GRACE
        if not eni.is_ours or eni.state == "deleted" or just_gone:
            continue
        if eni.id in listed:
            node = _listed(node, settings, eni, listed[eni.id], now, new=eni.id not in known)
        else:
            node = _omitted(node, eni, now)
    node = custody.after_read(_note_pool_enis(node, settings, listed.values()), settings, listed, now)
    return drop_expired(replace(node, read_at=now, remnants=()), now, ("lost", "returned", "gone", "deleted"))


def _note_pool_enis(node: NodeState, settings: Settings, listed: Iterable[DescribedEni]) -> NodeState:
    for seen in listed:
        eni = node.enis.get(seen.id)
        if eni and eni.role == "pool":
            pool = settings.pools.get(eni.pool)
            has_them = bool(pool and node.primary and seen.groups == eni_options.groups(pool, node.primary.groups))
            follows = eni.follows_groups or has_them or not seen.description.startswith(tags.AWS_NODE_DESCRIPTION)
            node = node.with_eni(eni.id, tags=seen.tags, follows_groups=follows)
    return node


def from_description(seen: DescribedEni, instance_id: str) -> Eni:
    eni = Eni(seen.id, "foreign", seen.mac, seen.address, seen.subnet, groups=seen.groups, timeouts=seen.timeouts)
    if seen.is_primary:
        eni = replace(eni, role="primary")
    elif tags.of_pool(seen.tags, instance_id):
        eni = replace(eni, role="pool", pool=tags.pool_name(seen.tags))
    return _attached_as(eni, seen)


def reject_excluded(node: NodeState, settings: Settings, cidrs: Iterable[str]) -> NodeState:
    """Of blocks that EC2 chose for the pool, those with an excluded address go back. Their subnet is asked by name."""
    for cidr in cidrs:
        if overlaps(cidr, settings.exclude_addresses):
            block = node.blocks[cidr]
            node = node.with_blocks([replace(block, leaving=True)])
            node = node.with_subnet(node.enis[block.eni].subnet, gave_excluded=True)
        elif cidr in settings.around_reserved or (first(cidr) in node.chosen and is_single(cidr)):
            # It is not to come again once it has gone.
            node = node.with_subnet(node.enis[node.blocks[cidr].eni].subnet, gave_excluded=True)
    return node


def supersede(node: NodeState, cidrs: Iterable[str], now: float) -> NodeState:
    """EC2 has just given these, so a block of the other size that shares an address with one is gone for good."""
    gone = [node.blocks[other] for cidr in cidrs for other in other_sizes(cidr) if other in node.blocks]
    return node.with_blocks(Block(block.cidr, block.eni, "returned", now) for block in gone) if gone else node


def _is_superseded(node: NodeState, cidr: str) -> bool:
    """Whether a read that lists it contradicts a block of the other size that the pool holds."""
    known = node.blocks.get(cidr)
    if known and known.state == "held":
        return False
    return any(node.blocks[other].state == "held" for other in other_sizes(cidr) if other in node.blocks)


def _is_stray(node: NodeState, seen: DescribedEni) -> bool:
    """Whether it came of a creation that was never answered. One that is still open may yet claim it."""
    return bool(node.unanswered_at) and not node.creations and tags.of_pool(seen.tags, node.identity.instance_id)


def _attached_as(eni: Eni, seen: DescribedEni) -> Eni:
    return replace(
        eni,
        state=seen.state,
        card=seen.card,
        device=seen.device,
        attachment=seen.attachment,
        delete_on_termination=seen.delete_on_termination,
        ena_express=seen.ena_express,
    )


def _is_stale(eni: Eni, seen: DescribedEni, now: float) -> bool:
    """Whether the read is from before the ENI's last attachment or detachment."""
    is_young = now - eni.since < _GRACE
    if eni.state == "attached" and seen.state != "attached":
        return is_young or eni.configured  # a link on the node proves an attachment better than any read
    return eni.state == "detaching" and seen.state == "attached" and is_young


def _listed(node: NodeState, settings: Settings, eni: Eni, seen: DescribedEni, now: float, *, new: bool) -> NodeState:
    if not _is_stale(eni, seen, now):
        eni = _attached_as(eni, seen)
    eni = replace(
        eni, missed_at=0.0, groups=seen.groups, timeouts=seen.timeouts, elastic=seen.elastic, was_elastic=eni.elastic
    )
    node = replace(node, enis={**node.enis, eni.id: eni})
    shielded = custody.shielded(node, now)
    reserved = shielded.intersection(seen.cidrs)
    seen = replace(
        seen, cidrs=tuple(cidr for cidr in seen.cidrs if not (cidr in reserved or _is_superseded(node, cidr)))
    )
    node = _update_blocks(node, eni, seen.cidrs, shielded, now)
    # A pending assignment may get an address that we have just returned, and a stale read looks the same.
    # Returning it once more is right either way.
    reassigned = [cidr for cidr in seen.cidrs if _may_be_reassigned(node, node.blocks.get(cidr), eni)]
    node = node.with_blocks(Block(cidr, eni.id, "sighted", now, leaving=True) for cidr in reassigned)
    unknown = [cidr for cidr in seen.cidrs if _is_new(node, node.blocks.get(cidr), eni)]
    ours = unknown if eni.role == "pool" else _ours_on_primary(node, settings, seen, unknown, reserved)
    # Without the store's memory of what was returned lately, one read is not enough.
    doubtful = {cidr for cidr in ours if cidr in node.blocks or cidr in node.remnants or (new and eni.role == "pool")}
    node = node.with_blocks(Block(cidr, eni.id, "sighted" if cidr in doubtful else "held", now) for cidr in ours)
    if eni.role == "pool" and node.pending_on(eni.id):
        node = reject_excluded(node, settings, ours)
    foreign_blocks = {
        cidr: at for cidr, at in eni.foreign_blocks.items() if now - at < READ_LAG and cidr not in node.blocks
    }
    foreign_blocks.update((cidr, now) for cidr in unknown if cidr not in ours)
    return _close_assignments(node.with_eni(eni.id, foreign_blocks=foreign_blocks), seen, ours, now)


def _is_new(node: NodeState, known: Block | None, eni: Eni) -> bool:
    if known is None:
        return True
    if known.state != "lost" or known.eni == eni.id:
        return False
    # A read from before our own assignment shows the block on the ENI that had it earlier. That is no move, unless an
    # assignment to this ENI may have got it since.
    may_be_assigned = not node.is_leased(known) and bool(node.pending_on(eni.id))
    return not known.answered or may_be_assigned


def _may_be_reassigned(node: NodeState, known: Block | None, eni: Eni) -> bool:
    if known is None or not (known.state == "returned" or (known.leaving and known.eni != eni.id)):
        return False
    since = known.since if known.state == "returned" else 0.0
    return any(pending.at >= since for pending in node.pending_on(eni.id))


def _ours_on_primary(
    node: NodeState, settings: Settings, seen: DescribedEni, unknown: list[str], reserved: Collection[str]
) -> list[str]:
    """Which new blocks of the primary ENI are ours. Any other may be someone's failover address."""
    eni = node.enis[seen.id]
    # These may have come back as part of an assignment.
    unsure = [
        block
        for block in node.blocks_on(eni.id)
        if block.cidr in seen.cidrs and (block.leaving or block.state != "held")
    ]
    ours = [cidr for cidr in unknown if within(cidr, settings.adopt_addresses) or cidr in node.leased_within]
    ours += [cidr for cidr in unknown if cidr in node.remnants and cidr not in ours]
    for block_size in _BLOCK_SIZES:
        fresh = [
            cidr
            for cidr in unknown
            if cidr not in ours
            and cidr not in eni.foreign_blocks
            and size(cidr) == block_size
            and not within(cidr, settings.exclude_addresses)
        ]
        # EC2 assigns all that was asked for or nothing, so they must add up to whole pending assignments.
        sums = {0}
        for pending in node.pending_on(eni.id):
            if pending.size == block_size:
                sums |= {total + pending.count for total in sums}
        slack = sum(block.size == block_size for block in unsure)
        slack += sum(size(cidr) == block_size and cidr not in node.blocks for cidr in reserved)
        if any(len(fresh) <= total <= len(fresh) + slack for total in sums):
            ours += fresh
    return ours


def _close_assignments(node: NodeState, seen: DescribedEni, found: Collection[str], now: float) -> NodeState:
    """An assignment stops pending when its blocks are found, or when a read shows a later one without them."""
    answered = [block.since for block in node.blocks_on(seen.id) if block.answered and block.cidr in seen.cidrs]
    proven = max([now - READ_LAG, *answered])
    recent = [pending for pending in node.pending_on(seen.id) if pending.at >= proven or _may_be_late(pending, now)]
    arrived = Counter(map(size, found))
    asked: Counter[int] = Counter()
    for pending in recent:
        asked[pending.size] += pending.count
    # Where the blocks match only some of several assignments, there is no telling which: all stay open.
    still_open = [pending for pending in recent if asked[pending.size] > arrived[pending.size]]
    kept = tuple(pending for pending in node.pending_assignments if pending.eni != seen.id or pending in still_open)
    return replace(node, pending_assignments=kept)


def _may_be_late(pending: PendingAssignment, now: float) -> bool:
    return pending.timed_out and now < pending.at + _LATE


def _omitted(node: NodeState, eni: Eni, now: float) -> NodeState:
    if eni.role == "primary" or eni.configured or eni.state == "gone" or now - eni.since < _GRACE:
        return node
    node = _update_blocks(node, eni, (), custody.shielded(node, now), now)
    if not eni.missed_at:
        return node.with_eni(eni.id, missed_at=now)
    return vanish(node, eni.id, now) if now - eni.missed_at >= CONFIRM else node


def vanish(node: NodeState, eni_id: str, now: float) -> NodeState:
    """The ENI no longer counts, but comes back if a later read lists it."""
    lost = (replace(block, state="lost", since=now, answered=False) for block in node.blocks_on(eni_id) if block.exists)
    elsewhere = tuple(pending for pending in node.pending_assignments if pending.eni != eni_id)
    node = replace(node.with_blocks(lost), pending_assignments=elsewhere)
    return node.with_eni(eni_id, state="gone", since=now, missed_at=0.0, configured=False)


def _update_blocks(
    node: NodeState, eni: Eni, listed: Collection[str], shielded: Collection[str], now: float
) -> NodeState:
    blocks = [block for block in node.blocks_on(eni.id) if block.cidr not in shielded]
    return node.with_blocks(_update_block(block, block.cidr in listed, node.read_at, now) for block in blocks)


def _update_block(block: Block, listed: bool, previous_read: float, now: float) -> Block:
    """A block counts as held or as lost only when two reads, some time apart, agree.

    While a read can be older than the block's assignment, the block keeps the time of that assignment.
    """
    if block.state == "returned" or (listed and block.state == "held"):
        return block
    if block.answered and now - block.since > READ_LAG:
        block = replace(block, since=now, answered=False)
    if block.state == "lost" and not listed:
        return block
    since = block.since if block.answered else now
    if listed and block.state != "sighted":
        return replace(block, state="sighted", since=since)
    if not listed and block.state != "missing":
        return replace(block, state="missing", since=since)
    first_read = previous_read if block.answered else block.since
    if now - first_read < CONFIRM:
        return block
    return replace(block, state="held" if listed else "lost", since=since)


def drop_expired(node: NodeState, now: float, states: Collection[str]) -> NodeState:
    """Drop what has been in one of these states for longer than reads can lag, unless a lease still points at it."""
    blocks = [
        block.cidr
        for block in node.blocks.values()
        if block.state in states and now - block.since > READ_LAG and not node.is_leased(block)
    ]
    if blocks:
        node = replace(node, blocks=without(node.blocks, *blocks))
    enis = [
        eni.id
        for eni in node.enis.values()
        if eni.state in states and now - eni.since > READ_LAG and not node.blocks_on(eni.id)
    ]
    return replace(node, enis=without(node.enis, *enis)) if enis else node
