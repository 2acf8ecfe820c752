"""The pool as it stands at one moment under given settings: what is ready, what is in flight, what fits."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from .addresses import PREFIX_SIZE, within
from .model import CONFIRM, Block, Eni, PendingAssignment, Pool
from .settings import Settings
from .steps import Limits

_NO_LIMITS = Limits(0, 0, (), False)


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
        return sorted((eni for eni in self.pool.enis.values() if eni.exists), key=lambda eni: (eni.place, eni.id))

    @cached_property
    def usable(self) -> dict[str, Eni]:
        """Those that the settings let the pool use, lowest device first."""
        allowed = self._eni_limit - sum(eni.role != "pool" for eni in self.enis)
        ours = [eni for eni in self.enis if eni.role == "pool" and not eni.leaving][: max(0, allowed)]
        primary = [eni for eni in self.enis if eni.role == "primary" and self.settings.use_primary_eni]
        return {eni.id: eni for eni in primary + ours}

    @property
    def enis_left(self) -> int:
        return max(0, self._eni_limit - len(self.enis) - (self.pool.creating is not None))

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
    def ready(self) -> list[tuple[Block, list[str]]]:
        return [each for each in self.unused if each[0].eni in self.usable and self._is_settled(each[0])]

    @cached_property
    def free(self) -> list[Block]:
        """The blocks that could go back to EC2."""
        whole = (block for block, unused in self.unused if len(unused) == len(block.addresses))
        return [block for block in whole if self._is_settled(block)]

    def fits(self, block: Block) -> bool:
        """False for what earlier settings left: blocks of the other mode, and those on an ENI no longer in use."""
        return block.eni in self.usable and (self.fallback or block.is_prefix == self.prefixes)

    def is_leaving(self, block: Block) -> bool:
        return block.leaving or self.pool.enis[block.eni].leaving

    @cached_property
    def open_assignments(self) -> list[PendingAssignment]:
        """Assignments that reads have not had time to show. An older one no longer counts as supply."""
        return [pending for pending in self.pool.pending_assignments if self.pool.read_at - pending.at < 2 * CONFIRM]

    @cached_property
    def ordered(self) -> int:
        """Addresses asked for, which have no block yet."""
        orders = [(pending.count, pending.prefixes) for pending in self.open_assignments]
        if self.pool.creating:
            orders.append((self.pool.creating.count, self.pool.creating.prefixes))
        return sum(count * (PREFIX_SIZE if prefixes else 1) for count, prefixes in orders)

    @cached_property
    def supply(self) -> int:
        """Addresses that are ready or on their way in."""
        staying = (unused for block, unused in self.unused if self.fits(block) and not self.is_leaving(block))
        return sum(map(len, staying)) + self.ordered

    @cached_property
    def whole_supply(self) -> int:
        """The same in wholly unused blocks."""
        whole = (block for block, unused in self.unused if len(unused) == len(block.addresses))
        return sum(self.fits(block) and not self.is_leaving(block) for block in whole) + self.ordered // self.size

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
        in_flight = sum(len(unused) for block, unused in self.unused if not self._is_settled(block)) + self.ordered
        slots = sum(self.empty_slots.values()) + self.enis_left * self.limits.slots
        if self.pool.creating:
            slots += self.limits.slots - self.pool.creating.count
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

    def _is_settled(self, block: Block) -> bool:
        eni = self.pool.enis[block.eni]
        return block.state == "held" and block.configured and eni.state == "attached" and not self.is_leaving(block)
