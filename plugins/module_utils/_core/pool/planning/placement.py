"""Where new blocks and ENIs go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from .. import tags
from ..addresses import PREFIX_SIZE
from ..calls import backoff
from ..model import Eni, NodeState
from ..snapshot import PoolSnapshot
from ..steps import AssignIpv4, Attach, Create, Step, Subnet
from . import eni_options, vacancies

_Step = TypeVar("_Step", bound=Step)


@dataclass(frozen=True)
class _Order:
    """What is still to be asked for, once the calls that are under way or planned so far have had their share."""

    snapshot: PoolSnapshot
    blocks: int
    least: int
    spoken_for: Counter[str]  # addresses, by subnet

    def allowance(self, subnet_id: str, *, own_address: bool = False) -> int:
        return self.snapshot.allowance(subnet_id, own_address=own_address, spoken_for=self.spoken_for[subnet_id])

    def after(self, subnet_id: str, blocks: int) -> _Order:
        spoken_for = self.spoken_for + Counter({subnet_id: blocks * self.snapshot.size})
        return _Order(self.snapshot, self.blocks - blocks, self.least - blocks, spoken_for)


def has_prefix_to_take(snapshot: PoolSnapshot) -> bool:
    """For a snapshot that counts in prefixes. With every slot filled, it is whether one could be had for a slot."""
    if snapshot.allowed_addresses is not None and snapshot.allowed_addresses < PREFIX_SIZE:
        return False
    if any(snapshot.empty_slots.values()) or (snapshot.enis_left and snapshot.permitted):
        return not lacks_prefixes(snapshot)
    return not snapshot.usable or any(snapshot.allowance(eni.subnet) > 0 for eni in snapshot.usable.values())


def lacks_prefixes(snapshot: PoolSnapshot) -> bool:
    """Single addresses of a declared subnet come before the prefixes of an ENI that is only a last resort."""
    if exhausted_subnets(snapshot):
        return True
    misplaced = snapshot.misplaced
    if not (misplaced and exhausted_subnets(snapshot, without=misplaced)):
        return False
    return not exhausted_subnets(replace(snapshot, fallback=True), without=misplaced)


def options(
    snapshot: PoolSnapshot, blocks: int, least: int = 1, *, urgent: bool = False, whole_enis: bool = False
) -> Iterator[AssignIpv4 | Create]:
    """The calls that add `blocks`, the best first. Each takes as many as one call can, until `least` are covered.

    A call that is stalled covers nothing. A new ENI is a way round one only if that is `urgent` or a caller waits.
    Otherwise a node that IAM refuses its primary ENI would look healthy, and cost an ENI for good.
    """
    node, room = snapshot.node, snapshot.room
    if min(blocks, room) <= 0:
        return
    order = _Order(snapshot, room if whole_enis else min(blocks, room), min(least, room), _on_order(node))
    some_stalled = False
    for eni in snapshot.usable.values():
        if eni.id in snapshot.ipv6.denied:
            some_stalled = True
        elif eni.id not in snapshot.misplaced and (step := _assignment(eni, order)):
            yield step
            if backoff.is_stalled(node, step):
                some_stalled = True
                continue
            order = order.after(eni.subnet, step.count)
            if order.least <= 0:
                return
    may_create = not some_stalled or urgent or snapshot.waiting > 0
    yield from until_one_works(node, _other_ways(order, may_create=may_create))


def new_enis(snapshot: PoolSnapshot, among: Collection[str] | None = None, blocks: int = 0) -> Iterator[Create]:
    """An ENI in the first permitted subnet that has a block for it, and in the next for each that is stalled.

    One that is for an address of the subnets `among` needs only a single address there.
    """
    if is_making_an_eni(snapshot):
        return
    counting = snapshot if among is None else replace(snapshot, fallback=True)
    steps = _creations(_Order(counting, min(blocks, max(0, snapshot.room)), 0, _on_order(snapshot.node)))
    yield from until_one_works(snapshot.node, (step for step in steps if among is None or step.subnet in among))


def wants_place(snapshot: PoolSnapshot) -> bool:
    """Whether callers wait who need a further ENI, and nothing but the other pools could stand in its way."""
    if not snapshot.pool_state.waiting or len(snapshot.settings.pools) == 1 or snapshot.node.drained:
        return False
    if is_making_an_eni(snapshot) or not snapshot.enis_below_max or not snapshot.has_subnet_for_an_eni:
        return False
    counts = snapshot.counts
    if not snapshot.pool.allows_another_lease(counts.leased + counts.cooling + snapshot.size - 1):
        return False
    if not snapshot.usable:
        return True
    is_short = snapshot.settings.ipv4 and snapshot.waiting > snapshot.supply
    return is_short and not any(map(snapshot.can_grow, snapshot.usable.values()))


def until_one_works(node: NodeState, steps: Iterable[_Step]) -> Iterator[_Step]:
    for step in steps:
        yield step
        if not backoff.is_stalled(node, step):
            return


def exhausted_subnets(snapshot: PoolSnapshot, without: Collection[str] = ()) -> list[Subnet]:
    """The subnets that the node could grow in, if not one of them has a block to give. `without` names ENIs."""
    if snapshot.usable and not snapshot.settings.ipv4:
        return []
    enis = [eni for eni in snapshot.usable.values() if eni.id not in without]
    existing = [eni.subnet for eni in enis if snapshot.empty_slots[eni.id]]
    new = [subnet.id for subnet in snapshot.permitted] if snapshot.enis_left else []
    if any(snapshot.allowance(each) > 0 for each in existing):
        return []
    if any(snapshot.allowance(each, own_address=True) > 0 for each in new):
        return []
    return [snapshot.node.subnets[each] for each in dict.fromkeys(existing + new) if each in snapshot.node.subnets]


def subnets_in_reach(snapshot: PoolSnapshot) -> list[Subnet]:
    """Those that the pool draws on."""
    ids = {eni.subnet for eni in snapshot.usable.values()} | {subnet.id for subnet in snapshot.permitted}
    return [subnet for subnet in snapshot.node.subnets.values() if subnet.id in ids]


def lacks_search(snapshot: PoolSnapshot) -> bool:
    """Whether one of them must be asked for blocks by name, and no read has looked for free ones."""
    if not vacancies.avoided(snapshot.node, snapshot.settings):
        return False
    unsearched = [subnet for subnet in subnets_in_reach(snapshot) if subnet.vacant is None]
    return any(vacancies.needs_names(snapshot.node, snapshot.settings, subnet.id) for subnet in unsearched)


def addresses_left(snapshot: PoolSnapshot) -> int | None:
    """Free addresses in the subnets that the pool draws on, as last read."""
    known = subnets_in_reach(snapshot)
    return sum(subnet.free for subnet in known) if known else None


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
    card = min(open_cards, key=lambda each: load[each]) if spread else open_cards[0]
    device = 1 if card == 0 else 0
    while (card, device) in used or (card, device) in avoid:
        device += 1
    return card, device


def place_for(snapshot: PoolSnapshot, eni: Eni | None = None) -> tuple[int, int] | None:
    """Where an unattached ENI, or else the next new one, goes: the lowest place that no other has or is promised."""
    attaching = {step.eni for step in snapshot.node.running if isinstance(step, Attach)}
    used = {step.place for step in snapshot.creating_on_node if step.place}
    for other in snapshot.enis:
        if other is eni:
            continue
        if other.state != "unattached":
            used.add(other.place)
        elif other.reserved and (other.id in snapshot.usable or other.id in attaching or not other.is_ours):
            used.add(other.reserved)
    spread = snapshot.pool.selection == "spread"
    return free_place(snapshot.limits.cards, used, eni.taken if eni else (), spread=spread)


def _on_order(node: NodeState) -> Counter[str]:
    """The addresses that the calls under way will take from each subnet."""
    ordered: Counter[str] = Counter()
    for step in node.running:
        if isinstance(step, AssignIpv4):
            ordered[node.enis[step.eni].subnet] += _addresses(step)
        elif isinstance(step, Create):
            ordered[step.subnet] += _addresses(step) + 1
    return ordered


def _addresses(step: AssignIpv4 | Create) -> int:
    return step.count * (PREFIX_SIZE if step.prefixes else 1)


def _other_ways(order: _Order, *, may_create: bool) -> Iterator[AssignIpv4 | Create]:
    """New ENIs, and as a last resort the misplaced ones that serve on."""
    snapshot = order.snapshot
    if may_create:
        yield from _further_enis(order)
    for eni in snapshot.usable.values():
        if eni.id in snapshot.misplaced and eni.id not in snapshot.retiring and (step := _assignment(eni, order)):
            yield step


def _further_enis(order: _Order) -> Iterator[Create]:
    """For what will not fit on the ENIs that are being made. While any call fails, they are made one at a time."""
    snapshot = order.snapshot
    unattached = (eni for eni in snapshot.usable.values() if eni.state == "unattached")
    coming = [(eni.subnet, snapshot.empty_slots[eni.id]) for eni in unattached]
    coming += [(step.subnet, snapshot.slots - step.count) for step in snapshot.creating]
    for subnet_id, slots in coming:
        order = order.after(subnet_id, min(slots, order.allowance(subnet_id)))
    if order.least > 0 and not (snapshot.backoffs and is_making_an_eni(snapshot)):
        yield from _creations(order)


def is_making_an_eni(snapshot: PoolSnapshot) -> bool:
    """Those that are stalled do not count."""
    unattached = {eni.id for eni in snapshot.enis if eni.is_ours and eni.state == "unattached"}
    return bool(unattached - snapshot.stranded or snapshot.creating)


def _assignment(eni: Eni, order: _Order) -> AssignIpv4 | None:
    snapshot = order.snapshot
    node, settings = snapshot.node, snapshot.settings
    count = min(order.blocks, snapshot.empty_slots[eni.id], order.allowance(eni.subnet))
    # Without reads, only its link shows that an ENI is still on this instance.
    if count <= 0 or eni.state != "attached" or (snapshot.is_blind and not eni.configured):
        return None
    step = AssignIpv4(eni.id, count, snapshot.prefixes)
    if not vacancies.needs_names(node, settings, eni.subnet):
        return step
    # One block that is taken fails the whole call, so each failure halves the next.
    count = max(1, count >> backoff.failures(node, step))
    cidrs = tuple(vacancies.candidates(node, settings, eni.subnet, prefixes=snapshot.prefixes)[:count])
    return replace(step, count=len(cidrs), cidrs=cidrs) if cidrs else None


def _in_order(snapshot: PoolSnapshot) -> list[Subnet]:
    """Auto mode's last ENI has the slots that are kept for prefixes, so it goes where one is to be had."""
    if not snapshot.may_mix or snapshot.enis_left > 1:
        return snapshot.permitted
    prefixes = replace(snapshot, in_prefixes=True)
    return sorted(snapshot.permitted, key=lambda subnet: prefixes.allowance(subnet.id, own_address=True) <= 0)


def _creations(order: _Order) -> Iterator[Create]:
    """One for each subnet, except where an earlier one went unanswered."""
    snapshot = order.snapshot
    node, settings, pool = snapshot.node, snapshot.settings, snapshot.pool
    primary = node.primary
    if primary is None or not snapshot.enis_left:
        return
    ownership = tags.for_pool(snapshot.name, settings.fleet, node.identity.instance_id, snapshot.now)
    first_tries = [job.step for job in node.jobs if not job.repeat]
    unanswered = {step.subnet for step in snapshot.creations if step not in first_tries}
    for subnet in _in_order(snapshot):
        allowance = order.allowance(subnet.id, own_address=True)
        if allowance <= 0 or subnet.id in unanswered:
            continue
        by_name = vacancies.needs_names(node, settings, subnet.id)
        yield Create(
            subnet.id,
            groups=eni_options.groups(pool, primary.groups),
            tags={**pool.tags, **ownership},
            count=0 if by_name else min(order.blocks, allowance, snapshot.slots),
            prefixes=snapshot.prefixes,
            timeouts=eni_options.timeouts(settings, primary.timeouts),
            place=place_for(snapshot),
            ipv6=settings.ipv6,
            pool=snapshot.name,
        )
