"""One pool's /80s at one moment. They never run out, so they have no part in the warm pool's arithmetic."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from ..ip_addresses import order
from .calls import backoff
from .model import Block, NodeState
from .steps import AssignIpv6


@dataclass(frozen=True)
class Ipv6Snapshot:
    node: NodeState
    blocks: list[Block]
    usable: Collection[str]  # the ids of the pool's usable ENIs, lowest device first
    is_wanted: bool  # whether new leases get IPv6
    in_other_groups: Collection[str]

    @cached_property
    def block_of(self) -> dict[str, Block]:
        """By ENI, the /80 that new leases are to come from. A lost reply can leave an ENI with two."""
        staying = [block for block in self.blocks if not self.node.is_leaving(block)]
        return {block.eni: block for block in sorted(staying, key=self._rank)}

    @cached_property
    def ready(self) -> dict[str, Block]:
        """Those of them that can be leased from now, lowest device first."""
        found = {}
        for eni_id in self.usable:
            block = self.block_of.get(eni_id)
            if block and self.node.is_settled(block) and eni_id not in self.in_other_groups:
                found[eni_id] = block
        return found

    @cached_property
    def denied(self) -> frozenset[str]:
        """The ENIs that need a /80 and are not getting one, so that their IPv4 addresses serve nobody."""
        if not self.is_wanted:
            return frozenset()
        lacking = [eni_id for eni_id in self.usable if eni_id not in self.block_of]
        return frozenset(eni_id for eni_id in lacking if backoff.is_stalled(self.node, AssignIpv6(eni_id)))

    def holds_up(self, eni_id: str) -> bool:
        """Whether the ENI's IPv4 addresses must wait for its /80."""
        return self.is_wanted and eni_id in self.usable and eni_id not in self.ready

    def _rank(self, block: Block) -> tuple[bool, bool, int]:
        """The best sorts last."""
        return block.state == "held", self.node.is_leased(block), -order(block.cidr)
