"""The pool as it stands at one moment under given settings: what is ready, what is in flight, what fits."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ..ip_addresses import IPV4, IPV6, address_at, family_of, order, overlaps, span, within
from .addresses import PREFIX_SIZE, enclosing, members
from .calls import backoff
from .events import links
from .model import CONFIRM, Block, Eni, NodeState, PendingAssignment
from .planning import subnets
from .settings import Settings
from .steps import Assign, AssignIpv6, Attach, Create, Delete, Describe, Limits, Subnet

_NO_LIMITS = Limits(0, 0, (), False)
# So many ENIs that can be neither used nor deleted may lie about before they count against the instance's limit.
_MOST_STRANDED = 2
# A /80 never runs out, so a node without IPv4 needs a limit of its own, unless max_addresses sets one.
IPV6_ONLY_CAPACITY = 4096


@dataclass(frozen=True)
class Counts:
    leased: int
    cooling: int
    ready: int
    in_flight: int
    capacity: int


@dataclass(frozen=True)
class PoolSnapshot:
    node: NodeState
    settings: Settings
    now: float
    fallback: bool = False  # prefix mode, making do with single addresses

    @property
    def prefixes(self) -> bool:
        """Whether new blocks are prefixes."""
        return self.settings.prefixes and not self.fallback

    @property
    def size(self) -> int:
        return PREFIX_SIZE if self.prefixes else 1

    @property
    def limits(self) -> Limits:
        return self.node.limits or _NO_LIMITS

    @property
    def slots(self) -> int:
        """For IPv4 blocks, on a new ENI."""
        return max(0, self.limits.slots - (self.settings.ipv6 and self.node.ipv6_takes_slot))

    @cached_property
    def enis(self) -> list[Eni]:
        """All that exist, other people's too, lowest device first."""
        existing = (eni for eni in self.node.enis.values() if eni.exists)
        return sorted(existing, key=lambda eni: (eni.place, eni.reserved or (), eni.id))

    @cached_property
    def allowed(self) -> dict[str, Eni]:
        """Those that the settings let the pool use, lowest device first."""
        allowed = self._eni_limit - sum(eni.role != "pool" for eni in self.enis)
        able = [eni for eni in self.enis if subnets.has_families(self.node.subnets.get(eni.subnet), self.settings)]
        ours = [eni for eni in able if eni.role == "pool" and not eni.leaving][: max(0, allowed)]
        primary = [eni for eni in able if eni.role == "primary" and self.settings.use_primary_eni]
        return {eni.id: eni for eni in primary + ours}

    @cached_property
    def usable(self) -> dict[str, Eni]:
        """Those of them that the pool has not had to do without."""
        return {key: eni for key, eni in self.allowed.items() if not eni.link_overdue and key not in self.stranded}

    @cached_property
    def stranded(self) -> frozenset[str]:
        """The unattached ENIs that EC2 keeps refusing to attach, or to delete."""
        return frozenset(
            eni.id
            for eni in self.enis
            if eni.state == "unattached"
            and backoff.is_stalled(self.node, Delete(eni.id) if eni.leaving else Attach(eni.id, "", 0, 0))
        )

    @cached_property
    def creating(self) -> list[Create]:
        """The unanswered creations that the pool still counts on."""
        return [step for step in self.node.creations if not backoff.is_stalled(self.node, step)]

    @property
    def enis_left(self) -> int:
        leaving = sum(self.node.enis[eni_id].leaving for eni_id in self.stranded)
        return max(0, self._eni_limit - len(self.enis) + min(leaving, _MOST_STRANDED) - len(self.creating))

    @cached_property
    def is_blind(self) -> bool:
        """Reads keep failing, so nothing that waits for one is on its way."""
        return backoff.is_stalled(self.node, Describe(""))

    @cached_property
    def permitted(self) -> list[Subnet]:
        """The subnets for new ENIs, in order."""
        return subnets.permitted(self.node, self.settings)

    @cached_property
    def misplaced(self) -> frozenset[str]:
        """The pool's ENIs in subnets that the settings no longer permit. Empty if they permit none at all."""
        ours = [eni for eni in self.enis if eni.role == "pool" and eni.subnet in self.node.subnets]
        ids = {subnet.id for subnet in self.permitted} if ours else ()
        return frozenset(eni.id for eni in ours if ids and eni.subnet not in ids)

    @cached_property
    def retiring(self) -> frozenset[str]:
        """The misplaced ENIs that can be done without. The others serve on, rather than leave the node short."""
        if not self.misplaced:
            return frozenset()
        replaceable = any(
            self.allowance(subnet.id, own_address=True) > 0
            and not backoff.is_stalled(self.node, Create(subnet.id, (), {}, 0))
            for subnet in self.permitted
        )
        room_elsewhere = any(
            self.empty_slots[eni.id] and self.allowance(eni.subnet) > 0
            for eni in self.usable.values()
            if eni.id not in self.misplaced and not backoff.is_stalled(self.node, Assign(eni.id, 1))
        )
        if room_elsewhere or (replaceable and self.enis_left):
            return self.misplaced
        return frozenset(eni_id for eni_id in self.misplaced if replaceable and self.is_idle(eni_id))

    def is_idle(self, eni_id: str) -> bool:
        """Whether all that is on the ENI could go back."""
        node = self.node
        free = sum(block.eni == eni_id for block in self.free)
        return free == sum(block.eni == eni_id for block in self.blocks) and not node.is_pinned(node.enis[eni_id])

    def is_given_up(self, eni: Eni) -> bool:
        """The pool has stopped waiting for its link."""
        return eni.link_overdue and self.now >= links.give_up_at(self.node, eni)

    def allowance(self, subnet_id: str, *, own_address: bool = False, spoken_for: int = 0) -> int:
        """How many blocks to ask the subnet for, once `spoken_for` addresses are gone.

        With `own_address`, for a new ENI.
        """
        subnet = self.node.subnets.get(subnet_id)
        if subnet is None:
            return self.slots
        if not self.settings.ipv4:  # only the ENI itself needs an address
            return min(1, subnet.free)
        if spoken_for:
            subnet = replace(subnet, free=max(0, subnet.free - spoken_for))
        return subnets.allowance(
            self.node, self.settings, subnet, self.now, prefixes=self.prefixes, own_address=own_address
        )

    @cached_property
    def cooling(self) -> frozenset[str]:
        """The addresses in their cooldown. Unlike the counts, this includes those that EC2 no longer assigns."""
        horizon = self.now - self.settings.cooldown
        return frozenset(address for address, released in self.node.cooling.items() if released > horizon)

    @cached_property
    def withheld(self) -> frozenset[str]:
        """Neither handed out nor returned: excluded, behind an Elastic IP, or asked for by name."""
        found = {address for eni in self.enis for address in eni.elastic + eni.was_elastic}
        found.update(waiter.address for waiter in self.node.waiting.values() if waiter.address)
        if excluded := self.settings.exclude_addresses:
            touched = (block.cidr for block in self.blocks if overlaps(block.cidr, excluded))
            found.update(address for cidr in touched for address in members(cidr) if within(address, excluded))
        return frozenset(found)

    @cached_property
    def all_blocks(self) -> list[Block]:
        return [block for block in self.node.blocks.values() if block.exists]

    @cached_property
    def blocks(self) -> list[Block]:
        """Those of IPv4, which make up the warm pool."""
        return [block for block in self.all_blocks if block.family == IPV4]

    @cached_property
    def ipv6_blocks(self) -> list[Block]:
        return [block for block in self.all_blocks if block.family == IPV6]

    @cached_property
    def ipv6_block_of(self) -> dict[str, Block]:
        """By ENI, the /80 that new leases are to come from. A lost reply can leave an ENI with two."""
        staying = (block for block in self.ipv6_blocks if not self.is_leaving(block))
        ranked = sorted(staying, key=lambda each: (each.state == "held", self.node.is_leased(each), -order(each.cidr)))
        return {block.eni: block for block in ranked}

    @cached_property
    def ipv6_ready(self) -> dict[str, Block]:
        """Those of them that can be leased from now, lowest device first."""
        blocks = (self.ipv6_block_of[eni_id] for eni_id in self.usable if eni_id in self.ipv6_block_of)
        return {block.eni: block for block in blocks if self._is_settled(block)}

    @cached_property
    def denied_ipv6(self) -> frozenset[str]:
        """The ENIs that need a /80 and are not getting one, so that their IPv4 addresses serve nobody."""
        lacking = (eni_id for eni_id in self.usable if eni_id not in self.ipv6_block_of) if self.settings.ipv6 else ()
        return frozenset(eni_id for eni_id in lacking if backoff.is_stalled(self.node, AssignIpv6(eni_id)))

    @cached_property
    def taken(self) -> frozenset[str]:
        """The addresses that cannot be handed out."""
        return frozenset((*self.node.holders, *self.cooling, *self.withheld))

    @cached_property
    def unused(self) -> list[tuple[Block, int]]:
        """Each block of the warm pool that has addresses which nobody uses, with their number."""
        taken = Counter(itertools.chain.from_iterable(map(enclosing, self.taken)))
        return [(block, unused) for block in self.blocks if (unused := block.size - taken.get(block.cidr, 0))]

    def unused_in(self, block: Block) -> Iterator[str]:
        """The lowest first."""
        return (address for address in map(address_at, span(block.cidr)) if address not in self.taken)

    def cooling_in(self, block: Block) -> int:
        return self._cooling_within[block.cidr]

    @cached_property
    def wholly_unused(self) -> list[Block]:
        return [block for block, unused in self.unused if unused == block.size]

    @cached_property
    def ready(self) -> list[tuple[Block, int]]:
        """The IPv4 addresses that a new lease can have. With both families, their ENI must have its /80."""
        enis = self.ipv6_ready if self.settings.ipv6 else self.usable
        return [
            each for each in self.unused if self.settings.ipv4 and each[0].eni in enis and self._is_settled(each[0])
        ]

    @cached_property
    def free(self) -> list[Block]:
        """The blocks that could go back to EC2."""
        return [block for block in self.wholly_unused if self._is_settled(block) or self._is_cut_off(block)]

    def fits(self, block: Block) -> bool:
        """False for what earlier settings left: blocks of the other mode, and those on an ENI no longer in use."""
        in_use = self.settings.ipv4 and block.eni in self.usable and block.eni not in self.retiring
        return in_use and (self.fallback or block.is_prefix == self.prefixes)

    def is_supply(self, block: Block) -> bool:
        """Whether the pool counts on its unused addresses."""
        is_staying = self.fits(block) and not self.is_leaving(block) and block.eni not in self.denied_ipv6
        return is_staying and (block.state == "held" or not self.is_blind)

    def is_leaving(self, block: Block) -> bool:
        return block.leaving or self.node.enis[block.eni].leaving

    @cached_property
    def open_assignments(self) -> list[PendingAssignment]:
        """Assignments that reads have not had time to show. An older one no longer counts as supply."""
        return [pending for pending in self.node.pending_assignments if self.node.read_at - pending.at < 2 * CONFIRM]

    @cached_property
    def ordered(self) -> int:
        """IPv4 addresses asked for, which have no block yet."""
        orders = [(each.count, each.prefixes) for each in self.open_assignments if not (self.is_blind or each.ipv6)]
        orders += [(step.count, step.prefixes) for step in self.creating]
        return sum(count * (PREFIX_SIZE if prefixes else 1) for count, prefixes in orders)

    @cached_property
    def supply(self) -> int:
        """Addresses that are ready or on their way in."""
        staying = (unused for block, unused in self.unused if self.is_supply(block))
        return sum(staying) + self.ordered

    @cached_property
    def whole_supply(self) -> int:
        """The same in wholly unused blocks."""
        return sum(map(self.is_supply, self.wholly_unused)) + self.ordered // self.size

    @property
    def waiting(self) -> int:
        return sum(waiter.until > self.now and not waiter.address for waiter in self.node.waiting.values())

    @cached_property
    def used_slots(self) -> Counter[str]:
        """By ENI, the IPv4 blocks that it has or has been asked to take, other people's too."""
        used = Counter(block.eni for block in self.blocks)
        for pending in self.open_assignments:
            used[pending.eni] += 0 if pending.ipv6 else pending.count
        for eni in self.usable.values():
            used[eni.id] += sum(family_of(cidr) == IPV4 for cidr in self.foreign_blocks(eni))
        return used

    @cached_property
    def empty_slots(self) -> dict[str, int]:
        """For each usable ENI."""
        used = self.used_slots.copy()
        for eni in self.usable.values() if self.node.ipv6_takes_slot else ():
            ours = max(self.settings.ipv6, sum(block.eni == eni.id for block in self.ipv6_blocks))
            used[eni.id] += ours + sum(family_of(cidr) == IPV6 for cidr in self.foreign_blocks(eni))
        return {eni_id: max(0, self.limits.slots - used[eni_id]) for eni_id in self.usable}

    def foreign_blocks(self, eni: Eni) -> list[str]:
        """Those that the last read showed."""
        return [cidr for cidr, listed in eni.foreign_blocks.items() if listed == self.node.read_at]

    @cached_property
    def counts(self) -> Counts:
        """A lease with both families counts once, and so does one that has ended."""
        leased = len(self.node.leases)
        if not self.settings.ipv4:
            capacity = self.settings.max_addresses or IPV6_ONLY_CAPACITY
            can_serve = self.ipv6_ready and not self.node.drained
            return Counts(leased, 0, max(0, capacity - leased) if can_serve else 0, 0, capacity)
        cooling = sum(map(self.cooling_in, self.blocks)) if self.cooling else 0
        ready = sum(unused for block, unused in self.ready)
        written_off = {eni_id for eni_id in self.stranded if self.node.enis[eni_id].leaving}
        in_flight = self.ordered + sum(
            unused for block, unused in self.unused if self._is_in_flight(block) and block.eni not in written_off
        )
        slots = sum(self.empty_slots.values()) + self.enis_left * self.slots
        slots += sum(max(0, self.slots - step.count) for step in self.creating)
        capacity = leased + cooling + ready + in_flight + slots * self.size
        if self.settings.max_addresses is not None:
            capacity = min(capacity, self.settings.max_addresses // self.size * self.size)
        return Counts(leased, cooling, ready, in_flight, capacity)

    @property
    def room(self) -> int:
        """Blocks that can still be added; negative when the pool holds more than it may."""
        if not self.settings.ipv4:
            return 0
        counts = self.counts
        left = counts.capacity - counts.leased - counts.cooling - counts.ready - counts.in_flight
        return left // self.size

    @property
    def _eni_limit(self) -> int:
        return min(self.limits.enis, self.settings.max_eni or self.limits.enis)

    @cached_property
    def _cooling_within(self) -> Counter[str]:
        return Counter(itertools.chain.from_iterable(map(enclosing, self.cooling)))

    def _is_in_flight(self, block: Block) -> bool:
        lacks_ipv6 = self.settings.ipv6 and block.eni in self.usable and block.eni not in self.ipv6_ready
        return lacks_ipv6 or not self._is_settled(block)

    def _is_cut_off(self, block: Block) -> bool:
        return block.state == "held" and self.is_given_up(self.node.enis[block.eni]) and not self.is_leaving(block)

    def _is_settled(self, block: Block) -> bool:
        eni = self.node.enis[block.eni]
        return block.state == "held" and block.configured and eni.state == "attached" and not self.is_leaving(block)
