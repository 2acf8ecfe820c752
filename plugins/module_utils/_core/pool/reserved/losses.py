"""Whether another node has taken a reserved address. EC2 tells nobody, and both of its witnesses can lag.

To miss a loss leaves this node's callers with the old container. To see one that is none cuts a live container off. So
the weaker the evidence, the longer it must last, and an address that both witnesses list again is routed again.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ..events.hints import GRACE
from ..model import READ_LAG, NodeState
from . import custody
from .state import Custody

# Seconds for which the metadata service must omit an address that it has listed: if no read of EC2 answers, and if
# reads go on listing it. The third is for one that it has never listed, and that no read lists either.
_UNANSWERED, _CONTRADICTED, _NEVER_LISTED = 10.0, 30.0, 40.0
_LONGEST_PAUSE = 20.0


@dataclass
class _Doubt:
    since: float
    read_at: float  # of the last read that it has taken in
    reads: int = 0
    omissions: int = 0  # by the latest reads in a row
    asked_at: float | None = None


def watched(node: NodeState) -> list[str]:
    found = node.custody.items()
    return [key for key, each in found if each.is_here or (each.state == "lost" and key in node.holders)]


@dataclass
class Losses:
    """What one agent remembers of EC2's reads, by the monotonic `clock`.

    What the metadata service has said is in the store, so that no restart of the agent puts a loss off.
    """

    _doubts: dict[tuple[str, float, bool], _Doubt] = field(default_factory=dict)

    def judge(self, node: NodeState, listed: Collection[str] | None, clock: float, now: float) -> NodeState:
        """`listed` has the watched addresses that the metadata service lists, or is None if that does not answer."""
        earlier, self._doubts = self._doubts, {}
        for address in watched(node):
            in_metadata = None if listed is None else address in listed
            node = _with_metadata(node, address, in_metadata, now)
            has = node.custody[address]
            if _is_undisputed(node, has, in_metadata):
                continue
            key = address, has.since, has.is_here
            doubt = self._doubts[key] = _with_read(earlier.get(key) or _Doubt(clock, node.read_at), node, has)
            is_overdue = now - has.unlisted_at >= GRACE if has.unlisted_at else clock - doubt.since >= GRACE
            if has.state == "lost" and _is_back(node, has, doubt, clock - doubt.since):
                node = custody.changed(node, address, state="here", restrained_at=0.0, elastic_ip="")
            elif has.is_here and _is_lost(node, has, doubt, in_metadata, now):
                node = replace(custody.lose(node, address, now), read_wanted=True)
            elif (has.was_in_metadata or is_overdue or has.state == "lost") and _is_read_due(doubt, clock):
                doubt.asked_at = clock
                node = replace(node, read_wanted=True)
        return node


def _with_metadata(node: NodeState, address: str, in_metadata: bool | None, now: float) -> NodeState:
    """The same object if the service says nothing new."""
    has = node.custody[address]
    if in_metadata is None or not has.is_here:
        return node
    # It may still show the address from its last stay on this node.
    was_in_metadata = has.was_in_metadata or (in_metadata and (not has.is_repeat or now >= has.since + GRACE))
    unlisted_at = 0.0 if in_metadata else has.unlisted_at or now
    if (was_in_metadata, unlisted_at) == (has.was_in_metadata, has.unlisted_at):
        return node
    return custody.changed(node, address, was_in_metadata=was_in_metadata, unlisted_at=unlisted_at)


def _is_undisputed(node: NodeState, has: Custody, in_metadata: bool | None) -> bool:
    if has.state == "lost":
        return not in_metadata
    return bool(in_metadata) and (has.is_listed or not _reads_have_caught_up(node, has))


def _with_read(doubt: _Doubt, node: NodeState, has: Custody) -> _Doubt:
    if doubt.read_at == node.read_at:
        return doubt
    omissions = 0 if has.is_listed else doubt.omissions + 1
    return replace(doubt, read_at=node.read_at, reads=doubt.reads + 1, omissions=omissions)


def _is_lost(node: NodeState, has: Custody, doubt: _Doubt, in_metadata: bool | None, now: float) -> bool:
    if in_metadata is not False:
        return doubt.omissions >= 2 and _reads_have_caught_up(node, has)
    waited, was_read = now - has.unlisted_at, bool(doubt.reads) or node.read_at > has.unlisted_at
    is_omitted = was_read and not has.is_listed
    if has.was_in_metadata:
        return is_omitted or waited >= (_CONTRADICTED if was_read else _UNANSWERED)
    return waited >= _NEVER_LISTED and (is_omitted or not was_read)


def _is_back(node: NodeState, has: Custody, doubt: _Doubt, waited: float) -> bool:
    """The metadata service lists it."""
    if not node.enis[has.eni].exists:
        return False
    return has.is_listed if doubt.reads else waited >= _UNANSWERED


def _reads_have_caught_up(node: NodeState, has: Custody) -> bool:
    return node.read_at > has.since + READ_LAG


def _is_read_due(doubt: _Doubt, clock: float) -> bool:
    if doubt.asked_at is None:
        return True
    return clock >= doubt.asked_at + min(_LONGEST_PAUSE, 2.0 * max(1, doubt.reads))
