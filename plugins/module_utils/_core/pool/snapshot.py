"""The pool as it stands at one moment under given settings: what is ready, what is in flight, what fits."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from . import backoff, links, subnets
from .addresses import PREFIX_SIZE, within
from .model import CONFIRM, Block, Eni, PendingAssignment, Pool
from .settings import Settings
from .steps import Assign, Attach, Create, Delete, Describe, Limits, Subnet

_NO_LIMITS = Limits(0, 0, (), False)
# So many ENIs that can be neither used nor deleted may lie about before they count against the instance's limit.
_MOST_STRANDED = 2


@dataclass(frozen=True)
class Counts:
    leased: int
    cooling: int
    ready: int
    in_flight: int
    capacity: int


@dataclass(frozen=True)
class PoolSnapshot:
    pool: Pool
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
        return self.pool.limits or _NO_LIMITS

    @cached_property
    def enis(self) -> list[Eni]:
        """All that exist, other people's too, lowest device first."""
        existing = (eni for eni in self.pool.enis.values() if eni.exists)
        return sorted(existing, key=lambda eni: (eni.place, eni.reserved or (), eni.id))

    @cached_property
    def allowed(self) -> dict[str, Eni]:
        """Those that the settings let the pool use, lowest device first."""
        allowed = self._eni_limit - sum(eni.role != "pool" for eni in self.enis)
        ours = [eni for eni in self.enis if eni.role == "pool" and not eni.leaving][: max(0, allowed)]
        primary = [eni for eni in self.enis if eni.role == "primary" and self.settings.use_primary_eni]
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
            and backoff.is_stalled(self.pool, Delete(eni.id) if eni.leaving else Attach(eni.id, "", 0, 0))
        )

    @cached_property
    def creating(self) -> list[Create]:
        """The unanswered creations that the pool still counts on."""
        return [step for step in self.pool.creations if not backoff.is_stalled(self.pool, step)]

    @property
    def enis_left(self) -> int:
        leaving = sum(self.pool.enis[eni_id].leaving for eni_id in self.stranded)
        return max(0, self._eni_limit - len(self.enis) + min(leaving, _MOST_STRANDED) - len(self.creating))

    @cached_property
    def is_blind(self) -> bool:
        """Reads keep failing, so nothing that waits for one is on its way."""
        return backoff.is_stalled(self.pool, Describe(""))

    @cached_property
    def permitted(self) -> list[Subnet]:
        """The subnets for new ENIs, in order."""
        return subnets.permitted(self.pool, self.settings)

    @cached_property
    def misplaced(self) -> frozenset[str]:
        """The pool's ENIs in subnets that the settings no longer permit. Empty if they permit none at all."""
        ours = [eni for eni in self.enis if eni.role == "pool" and eni.subnet in self.pool.subnets]
        ids = {subnet.id for subnet in self.permitted} if ours else ()
        return frozenset(eni.id for eni in ours if ids and eni.subnet not in ids)

    @cached_property
    def retiring(self) -> frozenset[str]:
        """The misplaced ENIs that can be done without. The others serve on, rather than leave the node short."""
        if not self.misplaced:
            return frozenset()
        replaceable = any(
            self.allowance(subnet.id, own_address=True) > 0
            and not backoff.is_stalled(self.pool, Create(subnet.id, (), {}, 0))
            for subnet in self.permitted
        )
        room_elsewhere = any(
            self.empty_slots[eni.id] and self.allowance(eni.subnet) > 0
            for eni in self.usable.values()
            if eni.id not in self.misplaced and not backoff.is_stalled(self.pool, Assign(eni.id, 1))
        )
        if room_elsewhere or (replaceable and self.enis_left):
            return self.misplaced
        return frozenset(eni_id for eni_id in self.misplaced if replaceable and self.is_idle(eni_id))

    def is_idle(self, eni_id: str) -> bool:
        """Whether all that is on the ENI could go back."""
        pool = self.pool
        free = sum(block.eni == eni_id for block in self.free)
        return free == sum(block.eni == eni_id for block in self.blocks) and not pool.is_pinned(pool.enis[eni_id])

    def is_given_up(self, eni: Eni) -> bool:
        """The pool has stopped waiting for its link."""
        return eni.link_overdue and self.now >= links.give_up_at(self.pool, eni)

    def allowance(self, subnet_id: str, *, own_address: bool = False, spoken_for: int = 0) -> int:
        """How many blocks to ask the subnet for, once `spoken_for` addresses are gone.

        With `own_address`, for a new ENI.
        """
        subnet = self.pool.subnets.get(subnet_id)
        if subnet is None:
            return self.limits.slots
        if spoken_for:
            subnet = replace(subnet, free=max(0, subnet.free - spoken_for))
        return subnets.allowance(
            self.pool, self.settings, subnet, self.now, prefixes=self.prefixes, own_address=own_address
        )

    @cached_property
    def cooling(self) -> frozenset[str]:
        """The addresses in their cooldown. Unlike the counts, this includes those that EC2 no longer assigns."""
        horizon = self.now - self.settings.cooldown
        return frozenset(address for address, released in self.pool.cooling.items() if released > horizon)

    @cached_property
    def withheld(self) -> frozenset[str]:
        """Neither handed out nor returned: excluded, behind an Elastic IP, or asked for by name."""
        found = {address for eni in self.enis for address in eni.elastic + eni.was_elastic}
        found.update(waiter.address for waiter in self.pool.waiting.values() if waiter.address)
        if excluded := self.settings.exclude_addresses:
            found.update(address for block in self.blocks for address in block.addresses if within(address, excluded))
        return frozenset(found)

    @cached_property
    def blocks(self) -> list[Block]:
        return [block for block in self.pool.blocks.values() if block.exists]

    @cached_property
    def unused(self) -> list[tuple[Block, list[str]]]:
        """Each block that has addresses which nobody uses, with those."""
        taken = {*self.pool.leases, *self.cooling, *self.withheld}
        return [
            (block, [address for address in block.addresses if address not in taken])
            for block in self.blocks
            if not taken.issuperset(block.addresses)
        ]

    @cached_property
    def wholly_unused(self) -> list[Block]:
        return [block for block, unused in self.unused if len(unused) == len(block.addresses)]

    @cached_property
    def ready(self) -> list[tuple[Block, list[str]]]:
        return [each for each in self.unused if each[0].eni in self.usable and self._is_settled(each[0])]

    @cached_property
    def free(self) -> list[Block]:
        """The blocks that could go back to EC2."""
        return [block for block in self.wholly_unused if self._is_settled(block) or self._is_cut_off(block)]

    def fits(self, block: Block) -> bool:
        """False for what earlier settings left: blocks of the other mode, and those on an ENI no longer in use."""
        in_use = block.eni in self.usable and block.eni not in self.retiring
        return in_use and (self.fallback or block.is_prefix == self.prefixes)

    def is_supply(self, block: Block) -> bool:
        """Whether the pool counts on its unused addresses."""
        return self.fits(block) and not self.is_leaving(block) and (block.state == "held" or not self.is_blind)

    def is_leaving(self, block: Block) -> bool:
        return block.leaving or self.pool.enis[block.eni].leaving

    @cached_property
    def open_assignments(self) -> list[PendingAssignment]:
        """Assignments that reads have not had time to show. An older one no longer counts as supply."""
        return [pending for pending in self.pool.pending_assignments if self.pool.read_at - pending.at < 2 * CONFIRM]

    @cached_property
    def ordered(self) -> int:
        """Addresses asked for, which have no block yet."""
        orders = [(pending.count, pending.prefixes) for pending in self.open_assignments if not self.is_blind]
        orders += [(step.count, step.prefixes) for step in self.creating]
        return sum(count * (PREFIX_SIZE if prefixes else 1) for count, prefixes in orders)

    @cached_property
    def supply(self) -> int:
        """Addresses that are ready or on their way in."""
        staying = (unused for block, unused in self.unused if self.is_supply(block))
        return sum(map(len, staying)) + self.ordered

    @cached_property
    def whole_supply(self) -> int:
        """The same in wholly unused blocks."""
        return sum(map(self.is_supply, self.wholly_unused)) + self.ordered // self.size

    @property
    def waiting(self) -> int:
        return sum(waiter.until > self.now and not waiter.address for waiter in self.pool.waiting.values())

    @cached_property
    def empty_slots(self) -> dict[str, int]:
        """For each usable ENI."""
        used = Counter(block.eni for block in self.blocks)
        for pending in self.open_assignments:
            used[pending.eni] += pending.count
        for eni in self.usable.values():
            used[eni.id] += sum(listed == self.pool.read_at for listed in eni.foreign_blocks.values())
        return {eni_id: max(0, self.limits.slots - used[eni_id]) for eni_id in self.usable}

    @cached_property
    def counts(self) -> Counts:
        leased = len(self.pool.leases)
        cooling = (
            sum(address in self.cooling for block in self.blocks for address in block.addresses) if self.cooling else 0
        )
        ready = sum(len(unused) for block, unused in self.ready)
        written_off = {eni_id for eni_id in self.stranded if self.pool.enis[eni_id].leaving}
        unsettled = (
            unused for block, unused in self.unused if not (self._is_settled(block) or block.eni in written_off)
        )
        in_flight = sum(map(len, unsettled)) + self.ordered
        slots = sum(self.empty_slots.values()) + self.enis_left * self.limits.slots
        slots += sum(self.limits.slots - step.count for step in self.creating)
        capacity = leased + cooling + ready + in_flight + slots * self.size
        if self.settings.max_addresses is not None:
            capacity = min(capacity, self.settings.max_addresses // self.size * self.size)
        return Counts(leased, cooling, ready, in_flight, capacity)

    @property
    def room(self) -> int:
        """Blocks that can still be added; negative when the pool holds more than it may."""
        counts = self.counts
        left = counts.capacity - counts.leased - counts.cooling - counts.ready - counts.in_flight
        return left // self.size

    @property
    def _eni_limit(self) -> int:
        return min(self.limits.enis, self.settings.max_eni or self.limits.enis)

    def _is_cut_off(self, block: Block) -> bool:
        return block.state == "held" and self.is_given_up(self.pool.enis[block.eni]) and not self.is_leaving(block)

    def _is_settled(self, block: Block) -> bool:
        eni = self.pool.enis[block.eni]
        return block.state == "held" and block.configured and eni.state == "attached" and not self.is_leaving(block)
