"""What the slots of one pool's ENIs hold, and which are left. A slot takes one IPv4 block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..ip_addresses import IPV4, IPV6, family_of
from .addresses import PREFIX_SIZE
from .model import Block, Eni, NodeState, PendingAssignment
from .reserved.slots import KeptSlots
from .settings import Settings
from .steps import Create, Subnet


@dataclass(frozen=True)
class SlotUse:
    """Its fields are as the pool's snapshot has them."""

    node: NodeState
    settings: Settings
    pool: str
    of_new_eni: int
    usable: Mapping[str, Eni]
    blocks: Sequence[Block]  # of both families
    open_assignments: Sequence[PendingAssignment]
    creating: Sequence[Create]
    permitted: Sequence[Subnet]

    @cached_property
    def used(self) -> Counter[str]:
        """By ENI, the IPv4 blocks that it has or has been asked to take, other people's too."""
        used = Counter(block.eni for block in self.blocks if block.family == IPV4)
        for pending in self.open_assignments:
            if not pending.ipv6:
                used[pending.eni] += pending.count
        for eni in self.usable.values():
            used[eni.id] += sum(each.state == "unsure" and each.eni == eni.id for each in self.node.custody.values())
            used[eni.id] += sum(family_of(cidr) == IPV4 for cidr in self.node.foreign_blocks(eni))
        return used

    @cached_property
    def with_prefixes(self) -> int:
        """The slots that have a prefix of the pool's, or have been asked to take one."""
        held = sum(block.size == PREFIX_SIZE for block in self.blocks)
        asked = sum(each.count for each in self.open_assignments if each.size == PREFIX_SIZE)
        return held + asked + sum(each.count for each in self.creating if each.prefixes)

    @cached_property
    def kept(self) -> KeptSlots:
        return KeptSlots(self.node, self.settings, self.pool, self.usable, self._unfilled)

    @cached_property
    def fillable(self) -> dict[str, int]:
        """For each usable ENI, the empty slots that are not kept for a reserved address."""
        return {eni_id: slots - (eni_id in self.kept.enis) for eni_id, slots in self._unfilled.items()}

    def empty_with(self, new_enis: int) -> int:
        """All that can be filled, with those of the ENIs that are being made and of so many more."""
        slots = sum(self.fillable.values()) + new_enis * self.of_new_eni
        slots += sum(max(0, self.of_new_eni - step.count) for step in self.creating)
        return max(0, slots - 1) if (new_enis or self.creating) and self._new_eni_keeps_one else slots

    @cached_property
    def ordered_beyond(self) -> int:
        """Addresses of open assignments that their ENI has no slot for, since its blocks may be the answer already."""
        if not self.open_assignments:
            return 0
        lacking = {eni_id: used - self._of_any_eni for eni_id, used in self.used.items()}
        addresses = 0
        for pending in sorted(self.open_assignments, key=lambda each: each.size, reverse=True):
            blocks = min(pending.count, lacking.get(pending.eni, 0))
            if not pending.ipv6 and blocks > 0:
                lacking[pending.eni] -= blocks
                addresses += blocks * pending.size
        return addresses

    @property
    def _of_any_eni(self) -> int:
        return self.node.limits.slots if self.node.limits else 0

    @cached_property
    def _unfilled(self) -> dict[str, int]:
        found = {}
        for eni in self.usable.values():
            found[eni.id] = max(0, self._of_any_eni - self.used[eni.id] - self._for_ipv6(eni))
        return found

    @cached_property
    def _new_eni_keeps_one(self) -> bool:
        return bool(self.settings.reserved) and self.kept.lacks_one(self.permitted[:1])

    def _for_ipv6(self, eni: Eni) -> int:
        """The slots that its /80s take, or that the one which it lacks will take."""
        if not self.node.ipv6_takes_slot:
            return 0
        ours = sum(block.eni == eni.id and block.family == IPV6 for block in self.blocks)
        if self.settings.ipv6:
            ours = max(1, ours)
        return ours + sum(family_of(cidr) == IPV6 for cidr in self.node.foreign_blocks(eni))
