"""The slots that a pool keeps empty, so that a reserved address finds room on a node that is full."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...ip_addresses import order, span
from ..model import Eni, NodeState
from ..settings import Settings
from ..steps import Subnet


@dataclass(frozen=True)
class KeptSlots:
    node: NodeState
    settings: Settings
    pool: str
    usable: Mapping[str, Eni]  # lowest device first
    unfilled: Mapping[str, int]  # the slots of each that have no block

    @cached_property
    def enis(self) -> frozenset[str]:
        """In each subnet that expects an address, the first ENI that has an empty slot keeps one."""
        by_subnet: dict[str, str] = {}
        for eni in self.usable.values():
            if eni.subnet in self._expecting and self.unfilled[eni.id]:
                by_subnet.setdefault(eni.subnet, eni.id)
        return frozenset(by_subnet.values())

    @property
    def full_subnets(self) -> frozenset[str]:
        """Those that expect an address, and in which the pool has ENIs but no empty slot."""
        return self._expecting - self._subnets

    def lacks_one(self, among: Iterable[Subnet]) -> bool:
        """Whether a new ENI in one of these subnets would keep a slot that none keeps yet."""
        return bool(self._expecting_among(among) - self._subnets)

    @cached_property
    def _subnets(self) -> frozenset[str]:
        return frozenset(self.usable[eni_id].subnet for eni_id in self.enis)

    @cached_property
    def _expecting(self) -> frozenset[str]:
        used = {eni.subnet for eni in self.usable.values()}
        return self._expecting_among(each for each in self.node.subnets.values() if each.id in used)

    def _expecting_among(self, among: Iterable[Subnet]) -> frozenset[str]:
        """The ids of those with an address of this pool that is not on the node."""
        numbers = self.settings.reserved_by_pool.get(self.pool)
        if not numbers or self.node.drained:
            return frozenset()
        entries = self.settings.reserved
        with_slot = [address for address, each in self.node.custody.items() if each.state not in ("away", "lost")]
        here = [order(each) for each in with_slot if each in entries and entries[each].pool == self.pool]
        found = set()
        for subnet in among:
            whole = span(subnet.cidr)
            reserved = bisect_left(numbers, whole.stop) - bisect_left(numbers, whole.start)
            if reserved > sum(each in whole for each in here):
                found.add(subnet.id)
        return frozenset(found)
