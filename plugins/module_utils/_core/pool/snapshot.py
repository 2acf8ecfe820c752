"""One pool as it stands at one moment under given settings: what is ready, what is in flight, what fits."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ..ip_addresses import IPV4, IPV6, address_at, family_of, overlaps, span, within
from .addresses import PREFIX_SIZE, enclosing, members
from .auto_mode import slots as auto_slots
from .calls import backoff
from .events import links
from .ipv6_snapshot import Ipv6Snapshot
from .model import CONFIRM, Backoff, Block, Eni, Lease, NodeState, PendingAssignment, PoolState, without
from .planning import eni_limits, eni_options, places, subnets
from .reserved import custody
from .settings import PoolSettings, Settings
from .slot_use import SlotUse
from .steps import AssignIpv4, Attach, Create, Delete, Describe, Limits, SetGroups, Subnet
from .tags import DEFAULT_POOL

_NO_LIMITS = Limits(0, 0, (), False)
# A /80 never runs out, so a node without IPv4 needs a limit of its own, unless max_addresses sets one.
IPV6_ONLY_CAPACITY = 4096
# For so long a named pool keeps its ENI after its last container, or for release_delay if that is longer.
LINGER = 600.0
_OF_A_REMOVED_POOL = PoolSettings(warm_ip_target=0)


@dataclass(frozen=True)
class Counts:
    leased: int
    cooling: int
    ready: int
    in_flight: int
    capacity: int

    @property
    def total(self) -> int:
        return self.leased + self.cooling + self.ready + self.in_flight


@dataclass(frozen=True)
class PoolSnapshot:
    """It shows the pool `name`. To that pool, the ENIs of the others are foreign."""

    node: NodeState
    settings: Settings
    now: float
    name: str = DEFAULT_POOL
    fallback: bool = False  # no prefix is to be had, so single addresses may fill every slot
    in_prefixes: bool = False  # auto mode, while it grows by prefixes
    emptying: str = ""  # auto mode: the prefix that is no longer counted on, so that it can go back

    @property
    def pool(self) -> PoolSettings:
        return self.settings.pools.get(self.name, _OF_A_REMOVED_POOL)

    @property
    def is_removed(self) -> bool:
        """The settings no longer have it. Its ENIs stay as they are, serve no new container, and go as they empty."""
        return self.name not in self.settings.pools

    @property
    def is_dormant(self) -> bool:
        """A named pool that neither a container nor a target needs. It is to have no ENI."""
        state = self.pool_state
        if self.name == DEFAULT_POOL or self.pool.keeps_addresses or state.waiting:
            return False
        if state.idle_since is None:
            return not self.has_enis
        return self.now >= state.idle_since + max(LINGER, self.pool.release_delay)

    @property
    def has_enis(self) -> bool:
        return any(eni.is_ours and not eni.leaving for eni in self.enis)

    @property
    def pool_state(self) -> PoolState:
        return self.node.pool(self.name)

    @property
    def backoffs(self) -> Mapping[str, Backoff]:
        return backoff.seen_by(self.node, self.name)

    @property
    def prefixes(self) -> bool:
        """Whether new blocks are prefixes."""
        return (self.pool.prefixes or self.in_prefixes) and not self.fallback

    @property
    def may_mix(self) -> bool:
        """Whether the pool keeps slots for prefixes beside its single addresses."""
        return self.pool.auto_mode and self.limits.prefixes and not self.fallback

    @property
    def for_singles(self) -> PoolSnapshot:
        """With the slots that auto mode keeps for prefixes, which serve any caller who finds no other."""
        return replace(self, fallback=True) if self.may_mix else self

    @property
    def size(self) -> int:
        return PREFIX_SIZE if self.prefixes else 1

    @property
    def limits(self) -> Limits:
        return self.node.limits or _NO_LIMITS

    @property
    def slots(self) -> int:
        """For IPv4 blocks, on a new ENI."""
        if self.settings.ipv6 and self.node.ipv6_takes_slot:
            return max(0, self.limits.slots - 1)
        return self.limits.slots

    @cached_property
    def enis(self) -> list[Eni]:
        """All that exist, other people's too, lowest device first."""
        found = []
        for eni in self.node.enis.values():
            if eni.exists:
                found.append(replace(eni, role="foreign") if eni.id in self._enis_of_other_pools else eni)
        return sorted(found, key=lambda eni: (eni.place, eni.reserved or (), eni.id))

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """The security groups of every new container."""
        primary = self.node.primary
        return () if self.is_removed else eni_options.groups(self.pool, primary.groups if primary else ())

    @cached_property
    def in_other_groups(self) -> frozenset[str]:
        """These ENIs serve no new container. Only an ENI of a forecast has no group at all."""
        if self.is_removed:
            return frozenset()
        return frozenset(eni.id for eni in self.enis if eni.is_ours and eni.groups and eni.groups != self.groups)

    def may_regroup(self, eni: Eni) -> bool:
        """aws-node may have given its pods groups of their own, and they keep those until the settings name others."""
        if eni.role != "pool" or not self.groups:
            return False
        return bool(self.pool.security_groups) or eni.follows_groups or not self.node.is_pinned(eni)

    @cached_property
    def allowed(self) -> dict[str, Eni]:
        """Those that the settings let the pool use, lowest device first."""
        if self.is_removed:
            return {}
        able = [eni for eni in self.enis if subnets.has_families(self.node.subnets.get(eni.subnet), self.settings)]
        able = [eni for eni in able if eni.id not in self.in_other_groups or self._is_regrouping(eni)]
        primary = [eni for eni in able if eni.role == "primary" and self.pool.may_use_primary_eni]
        further = [eni for eni in able if eni.role == "pool" and not eni.leaving]
        if further and len(self.settings.pools) > 1:
            further = [eni for eni in further if eni.id not in self.shares.yielding]
        return {eni.id: eni for eni in primary + further[: self._max_eni.for_pool_enis]}

    @cached_property
    def usable(self) -> dict[str, Eni]:
        """Those of them that the pool has not had to do without."""
        return {key: eni for key, eni in self.allowed.items() if not eni.link_overdue and key not in self.stranded}

    @cached_property
    def stranded(self) -> frozenset[str]:
        """The unattached ENIs that EC2 keeps refusing to attach, or to delete."""
        found = set()
        for eni in self.enis:
            if eni.state == "unattached":
                step = Delete(eni.id) if eni.leaving else Attach(eni.id, "", 0, 0)
                if backoff.is_stalled(self.node, step):
                    found.add(eni.id)
        return frozenset(found)

    @cached_property
    def creations(self) -> list[Create]:
        """The pool's unanswered creations."""
        return [step for step in self.node.creations if step.pool == self.name]

    @cached_property
    def creating_on_node(self) -> list[Create]:
        """The unanswered creations of all pools that are still counted on. Each takes up a place."""
        return [step for step in self.node.creations if not backoff.is_stalled(self.node, step)]

    @cached_property
    def creating(self) -> list[Create]:
        """Those of them that are this pool's."""
        return [step for step in self.creating_on_node if step.pool == self.name]

    @property
    def free_places(self) -> int:
        """The instance's places that have neither an ENI nor a creation."""
        return eni_limits.of_instance(self.node).left(len(self.creating_on_node), self._written_off)

    @cached_property
    def shares(self) -> places.Shares:
        """Of the instance's places, among all pools."""
        creating = [step.pool for step in self.creating_on_node]
        return places.share(self.node, self.settings, self.free_places, creating, self.stranded)

    @property
    def enis_left(self) -> int:
        return min(self.shares.left.get(self.name, 0), self.enis_below_max)

    @property
    def enis_below_max(self) -> int:
        """How many more max_eni allows."""
        return max(0, self._max_eni.left(len(self.creating), self._written_off))

    @cached_property
    def is_blind(self) -> bool:
        """Reads keep failing, so nothing that waits for one is on its way."""
        return backoff.is_stalled(self.node, Describe(""))

    @cached_property
    def permitted(self) -> list[Subnet]:
        """The subnets for new ENIs, in order."""
        return [] if self.is_removed else subnets.permitted(self.node, self.settings, self.pool)

    @cached_property
    def misplaced(self) -> frozenset[str]:
        """The ENIs that lack the declared subnet, timeouts or ENA Express, and cannot be given them.

        It is empty if the settings permit no subnet at all.
        """
        primary = self.node.primary
        is_unsaid = self.pool.use_primary_eni is None
        enis = [eni for eni in self.enis if eni.role == "pool" or (eni.role == "primary" and is_unsaid)]
        if not (primary and enis and self.permitted):
            return frozenset()
        elsewhere = self.node.subnets.keys() - {subnet.id for subnet in self.permitted}
        return frozenset(
            eni.id
            for eni in enis
            if eni.subnet in elsewhere or eni_options.is_beyond_mending(self.settings, eni, primary)
        )

    @cached_property
    def retiring(self) -> frozenset[str]:
        """The misplaced ENIs that can be done without. The others serve on, rather than leave the node short."""
        if not self.misplaced:
            return frozenset()
        if any(self.can_grow(eni) for eni in self.usable.values() if eni.id not in self.misplaced):
            return self.misplaced
        if not self.has_subnet_for_an_eni:
            return frozenset()
        if self.enis_left or self.creating:
            return self.misplaced
        replaceable = (eni_id for eni_id in self.misplaced if self.node.enis[eni_id].role == "pool")
        return frozenset(filter(self.is_idle, replaceable))

    @property
    def has_subnet_for_an_eni(self) -> bool:
        return any(self._can_take_an_eni(subnet) for subnet in self.permitted)

    @cached_property
    def open_slots(self) -> dict[str, int]:
        """The empty slots that the pool would fill before it adds an ENI."""
        return {eni_id: slots for eni_id, slots in self.empty_slots.items() if eni_id not in self.misplaced}

    def can_grow(self, eni: Eni) -> bool:
        has_room = self.slot_use.fillable[eni.id] > 0 and self.allowance(eni.subnet) > 0
        return has_room and not backoff.is_stalled(self.node, AssignIpv4(eni.id, 1))

    def is_idle(self, eni_id: str) -> bool:
        """Whether all that is on the ENI could go back."""
        free = sum(block.eni == eni_id for block in self.free)
        held = sum(block.eni == eni_id for block in self.blocks)
        return free == held and not self.node.is_pinned(self.node.enis[eni_id])

    def keeps_in(self, block: Block) -> bool:
        return any(address in block for address in self.kept)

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
        if self.may_mix and self.in_prefixes:
            spoken_for += auto_slots.ROOMY_SUBNET - PREFIX_SIZE
        if spoken_for:
            subnet = replace(subnet, free=max(0, subnet.free - spoken_for))
        return subnets.allowance(
            self.node, self.settings, subnet, self.now, prefixes=self.prefixes, own_address=own_address
        )

    @cached_property
    def leases(self) -> Mapping[str, Lease]:
        """The pool's, by main address."""
        return without(self.node.leases, *self._of_other_pools(self.node.leases))

    @cached_property
    def cooling(self) -> frozenset[str]:
        """The addresses in their cooldown. Unlike the counts, this includes those that EC2 no longer assigns."""
        horizon = self.now - self.settings.cooldown
        found = frozenset(address for address, released in self.node.cooling.items() if released > horizon)
        return found.difference(self._of_other_pools(found))

    @cached_property
    def withheld(self) -> frozenset[str]:
        """Neither handed out nor returned: excluded, behind an Elastic IP, asked for by name, or reserved."""
        found = {address for eni in self.enis for address in eni.elastic + eni.was_elastic}
        found.update(waiter.address for waiter in self.node.waiters if waiter.address)
        found.update(address for address, each in self.node.custody.items() if each.is_here)
        excluded = self.settings.exclude_addresses
        if excluded:
            for block in self.blocks:
                if overlaps(block.cidr, excluded):
                    found.update(address for address in members(block.cidr) if within(address, excluded))
        return frozenset(found)

    @cached_property
    def kept(self) -> list[str]:
        """The addresses that wait on the node for a container that chooses them, the longest unused first."""
        node, found = self.node, []
        for address in () if node.drained else node.chosen:
            is_spoken_for = address in node.holders or custody.is_reserved(node, self.settings, address)
            block = None if is_spoken_for else node.block_of(address)
            if block and block.exists and block.eni in self.usable and block.family in self.settings.ip_families:
                found.append(address)
        return sorted(found, key=node.chosen.__getitem__)

    @cached_property
    def all_blocks(self) -> list[Block]:
        others = self._enis_of_other_pools
        return [block for block in self.node.blocks.values() if block.exists and block.eni not in others]

    @cached_property
    def blocks(self) -> list[Block]:
        """Those of IPv4, which make up the warm pool."""
        return [block for block in self.all_blocks if block.family == IPV4]

    @cached_property
    def ipv6(self) -> Ipv6Snapshot:
        blocks = [block for block in self.all_blocks if block.family == IPV6]
        return Ipv6Snapshot(self.node, blocks, self.usable, self.settings.ipv6, self.in_other_groups)

    @cached_property
    def taken(self) -> frozenset[str]:
        """The addresses that cannot be handed out."""
        return frozenset((*self.node.holders, *self.cooling, *self.withheld, *self.kept))

    @cached_property
    def unused(self) -> list[tuple[Block, int]]:
        """Each block of the warm pool that has addresses which nobody uses, with their number."""
        found = ((block, block.size - len(self.taken.intersection(members(block.cidr)))) for block in self.blocks)
        return [(block, unused) for block, unused in found if unused]

    def unused_in(self, block: Block) -> Iterator[str]:
        """The lowest first."""
        return (address for address in map(address_at, span(block.cidr)) if address not in self.taken)

    def leases_in(self, block: Block) -> int:
        return len(self.node.leased_within.get(block.cidr, ()))

    def cooling_in(self, block: Block) -> int:
        return self._cooling_within[block.cidr]

    @cached_property
    def wholly_unused(self) -> list[Block]:
        return [block for block, unused in self.unused if unused == block.size]

    @cached_property
    def ready(self) -> list[tuple[Block, int]]:
        """The IPv4 addresses that a new lease can have. With both families, their ENI must have its /80."""
        if not self.settings.ipv4:
            return []
        found = [(block, unused) for block, unused in self.unused if block.cidr not in self.settings.around_reserved]
        return [(block, unused) for block, unused in found if block.eni in self.serving and self.node.is_settled(block)]

    @cached_property
    def serving(self) -> Collection[str]:
        """The ENIs whose IPv4 addresses a new lease can have."""
        return self.ipv6.ready if self.settings.ipv6 else self.usable.keys() - self.in_other_groups

    @cached_property
    def free(self) -> list[Block]:
        """The blocks that could go back to EC2."""
        return [block for block in self.wholly_unused if self.node.is_settled(block) or self._is_cut_off(block)]

    def fits(self, block: Block) -> bool:
        """False for what earlier settings left: blocks of the other mode, and those on an ENI no longer in use."""
        in_use = block.eni in self._enis_in_use and block.size in self._sizes_in_use
        return in_use and block.cidr not in self.settings.around_reserved

    def is_supply(self, block: Block) -> bool:
        """Whether the pool counts on its unused addresses."""
        is_staying = self.fits(block) and not self.node.is_leaving(block) and block.eni not in self.ipv6.denied
        return is_staying and block.cidr != self.emptying and (block.state == "held" or not self.is_blind)

    @cached_property
    def open_assignments(self) -> list[PendingAssignment]:
        """Assignments that reads have not had time to show. An older one no longer counts as supply."""
        ours = [each for each in self.node.pending_assignments if each.eni not in self._enis_of_other_pools]
        return [each for each in ours if self.node.read_at - each.at < 2 * CONFIRM]

    @cached_property
    def ordered(self) -> int:
        """IPv4 addresses asked for, which have no block yet."""
        addresses = sum(step.count * (PREFIX_SIZE if step.prefixes else 1) for step in self.creating)
        if not self.is_blind:
            addresses += sum(each.count * each.size for each in self.open_assignments if not each.ipv6)
        return addresses

    @cached_property
    def supply(self) -> int:
        """Addresses that are ready or on their way in."""
        return self.ordered + sum(unused for block, unused in self.unused if self.is_supply(block))

    @cached_property
    def whole_supply(self) -> int:
        """The same in wholly unused blocks."""
        return self.ordered // self.size + sum(self.is_supply(block) for block in self.wholly_unused)

    @property
    def waiting(self) -> int:
        """The callers who wait for any address."""
        return sum(waiter.until > self.now and not waiter.address for waiter in self.pool_state.waiting.values())

    @cached_property
    def slot_use(self) -> SlotUse:
        return SlotUse(
            self.node,
            self.settings,
            self.name,
            self.slots,
            self.usable,
            self.all_blocks,
            self.open_assignments,
            self.creating,
            self.permitted,
        )

    @cached_property
    def prefix_slot(self) -> str:
        """The ENI on which auto mode keeps a slot empty, so that a burst need not wait for a new ENI."""
        with_slot = (eni_id for eni_id, slots in self.slot_use.fillable.items() if slots)
        return next((eni_id for eni_id in with_slot if eni_id not in self.misplaced), "") if self.may_mix else ""

    @cached_property
    def empty_slots(self) -> dict[str, int]:
        """For each usable ENI, those that the warm pool may fill."""
        kept = "" if self.in_prefixes else self.prefix_slot
        return {eni_id: slots - (eni_id == kept) for eni_id, slots in self.slot_use.fillable.items()}

    @cached_property
    def counts(self) -> Counts:
        """A lease with both families counts once, and so does one that has ended."""
        leased = len(self.leases)
        if not self.settings.ipv4:
            capacity = self.pool.max_addresses or IPV6_ONLY_CAPACITY
            can_serve = self.ipv6.ready and not self.node.drained
            return Counts(leased, 0, max(0, capacity - leased) if can_serve else 0, 0, capacity)
        beyond_slots = 0 if self.is_blind else self.slot_use.ordered_beyond
        held = replace(self._held, in_flight=self._held.in_flight + self.ordered - beyond_slots)
        capacity = held.total + self._fitting(self.enis_left)
        return replace(held, capacity=capacity if self._most_addresses is None else min(capacity, self._most_addresses))

    @property
    def room(self) -> int:
        """Blocks that can still be added; negative when the pool holds more than it may."""
        if not self.settings.ipv4:
            return 0
        allowed = self.allowed_addresses
        if allowed is not None and allowed < 0:
            return allowed // self.size
        empty = self.slot_use.empty_with(self.enis_left)
        if self.may_mix and not self.in_prefixes:
            return self._split(empty).singles
        return empty if allowed is None else min(empty, allowed // self.size)

    @cached_property
    def allowed_addresses(self) -> int | None:
        """How many more max_addresses allows. To stay within that, it takes every order at its word."""
        return None if self._most_addresses is None else self._most_addresses - self._held.total - self.ordered

    def capacity_with(self, new_enis: int) -> int:
        """The pool's capacity for IPv4 if it gets only so many more ENIs."""
        return min(self.counts.capacity, self.counts.total + self._fitting(new_enis))

    @cached_property
    def _enis_in_use(self) -> Collection[str]:
        return self.usable.keys() - self.retiring if self.settings.ipv4 else ()

    @cached_property
    def _sizes_in_use(self) -> tuple[int, ...]:
        return (1, PREFIX_SIZE) if self.fallback or self.pool.auto_mode else (self.size,)

    @cached_property
    def _max_eni(self) -> eni_limits.EniLimit:
        return eni_limits.of_pool(self.node, self.name, self.pool)

    @cached_property
    def _enis_of_other_pools(self) -> frozenset[str]:
        return frozenset(eni.id for eni in self.node.enis.values() if eni.is_ours and eni.pool != self.name)

    @cached_property
    def _written_off(self) -> frozenset[str]:
        """The stranded ENIs that are to be deleted."""
        return frozenset(eni_id for eni_id in self.stranded if self.node.enis[eni_id].leaving)

    @cached_property
    def _cooling_within(self) -> Counter[str]:
        return _count_by_block(self.cooling)

    @cached_property
    def _held(self) -> Counts:
        """The addresses that have a block."""
        cooling = sum(map(self.cooling_in, self.blocks)) if self.cooling else 0
        ready = sum(unused for block, unused in self.ready)
        in_flight = sum(unused for block, unused in self.unused if self._is_in_flight(block))
        return Counts(len(self.leases), cooling, ready, in_flight, 0)

    @cached_property
    def _most_addresses(self) -> int | None:
        if self.pool.max_addresses is None:
            return None
        unit = 1 if self.pool.auto_mode else self.size
        kept = sum(family_of(each) == IPV4 and each not in self.cooling for each in self.kept)
        return max(0, self.pool.max_addresses // unit * unit - kept)

    def _fitting(self, new_enis: int) -> int:
        """The addresses that the empty slots have room for, with those of so many more ENIs."""
        empty = self.slot_use.empty_with(new_enis)
        return self._split(empty).addresses if self.may_mix else empty * self.size

    def _split(self, empty: int) -> auto_slots.Split:
        allowed = self.allowed_addresses
        slots = (len(self.usable) + len(self.creating) + self.enis_left) * self.slots
        owed = max(1, auto_slots.for_prefixes(slots) - self.slot_use.with_prefixes)
        return auto_slots.split(empty, owed, allowed and max(0, allowed))

    def _of_other_pools(self, addresses: Iterable[str]) -> list[str]:
        if self.name == DEFAULT_POOL and not self._enis_of_other_pools:  # spares a start the lookup of every lease
            return []
        return [address for address in addresses if self.node.pool_of(address) != self.name]

    def _is_regrouping(self, eni: Eni) -> bool:
        return self.may_regroup(eni) and not backoff.is_stalled(self.node, SetGroups(eni.id, ()))

    def _can_take_an_eni(self, subnet: Subnet) -> bool:
        has_room = self.allowance(subnet.id, own_address=True) > 0
        return has_room and not backoff.is_stalled(self.node, Create(subnet.id, (), {}, 0, pool=self.name))

    def _is_in_flight(self, block: Block) -> bool:
        awaits_groups = block.eni in self.in_other_groups and block.eni in self.usable
        is_held_up = awaits_groups or self.ipv6.holds_up(block.eni) or not self.node.is_settled(block)
        return is_held_up and block.eni not in self._written_off

    def _is_cut_off(self, block: Block) -> bool:
        is_given_up = self.is_given_up(self.node.enis[block.eni])
        return block.state == "held" and is_given_up and not self.node.is_leaving(block)


def _count_by_block(addresses: Iterable[str]) -> Counter[str]:
    """By the CIDR of each block that they could be in."""
    return Counter(itertools.chain.from_iterable(map(enclosing, addresses)))
