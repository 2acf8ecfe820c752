"""What it means when the metadata service does not list a block. It can lag for long, so it only ever gives a hint."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...ip_addresses import single
from ..model import READ_LAG, Block, NodeState

# The service normally shows an assignment within seconds. With the agent's poll, this must stay under a minute.
GRACE = 30.0
_LONGEST_PAUSE = 1800.0
_BEHIND = ""  # stands for all the blocks that the service has yet to show


def watched(node: NodeState) -> list[Block]:
    """The blocks that the pool counts on, and those that a hint may have made it doubt. None is a reserved one."""
    reserved = set(map(single, node.custody))
    found = []
    for block in node.blocks.values():
        is_staying = node.enis[block.eni].state == "attached" and not node.is_leaving(block)
        if block.state in ("held", "missing") and is_staying and block.cidr not in reserved:
            found.append(block)
    return found


@dataclass
class Hints:
    """What one agent remembers of the service's answers. `clock` is monotonic."""

    _first_seen: dict[tuple[str, str], float] = field(default_factory=dict)  # in the pool, by CIDR and ENI
    _once_listed: set[tuple[str, str]] = field(default_factory=set)
    _reads: dict[str, tuple[float, float]] = field(default_factory=dict)  # the last one for a difference, and the pause
    _withheld: dict[str, float] = field(default_factory=dict)  # with the time of EC2's last read before that

    def compare(self, blocks: Collection[Block], listed: Collection[str], clock: float) -> tuple[set[str], set[str]]:
        """The blocks that seem to be gone, and those that the service is overdue to show."""
        self._first_seen = {_key(block): self._first_seen.get(_key(block), clock) for block in blocks}
        self._once_listed &= self._first_seen.keys()
        self._once_listed.update(_key(block) for block in blocks if block.cidr in listed)
        # A service that shows a later assignment has caught up with the earlier ones.
        shown = max((block.since for block in blocks if block.cidr in listed), default=-1.0)
        gone, overdue = set(), set()
        for block in blocks:
            if block.cidr not in listed:
                waited = clock - self._first_seen[_key(block)]
                if _key(block) in self._once_listed or block.since <= shown or waited >= READ_LAG:
                    gone.add(block.cidr)
                elif waited >= GRACE:
                    overdue.add(block.cidr)
        return gone, overdue

    def wants_read(self, gone: Collection[str], overdue: Collection[str], clock: float) -> bool:
        """Once for each new difference, and at doubling pauses while it lasts, since EC2's reads can lag too."""
        differences = set(gone)
        if overdue:
            differences.add(_BEHIND)
        self._reads = {
            key: (at, pause) for key, (at, pause) in self._reads.items() if key in differences or clock - at < READ_LAG
        }
        if not any(self._is_due(key, clock) for key in differences):
            return False
        for key in differences:
            pause = 2 * self._reads[key][1] if key in self._reads else GRACE
            self._reads[key] = (clock, min(pause, _LONGEST_PAUSE))
        return True

    def _is_due(self, difference: str, clock: float) -> bool:
        if difference not in self._reads:
            return True
        at, pause = self._reads[difference]
        return clock >= at + pause

    def withhold(self, node: NodeState, gone: Collection[str], listed: Collection[str]) -> NodeState:
        """With no EC2 to ask, a block that seems gone counts as missing from one read. Its leases and routes stay.

        The service can take its own hint back. Once EC2 has been read, that read has the last word.
        """
        changed = []
        for block in watched(node):
            if block.state == "held" and block.cidr in gone and block.cidr not in self._withheld:
                changed.append(replace(block, state="missing"))
            elif block.state == "missing" and block.cidr in listed and self._withheld.get(block.cidr) == node.read_at:
                changed.append(replace(block, state="held"))
        return node.with_blocks(changed) if changed else node

    def note_withheld(self, before: NodeState, after: NodeState, listed: Collection[str]) -> None:
        """Once the store has what withhold() made of `before`."""
        self._withheld = {
            cidr: at for cidr, at in self._withheld.items() if cidr in after.blocks and cidr not in listed
        }
        for cidr, block in after.blocks.items():
            if block.state == "missing" and before.blocks[cidr].state == "held":
                self._withheld[cidr] = after.read_at


def _key(block: Block) -> tuple[str, str]:
    return block.cidr, block.eni
