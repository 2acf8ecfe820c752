"""Whether another node has taken a reserved address. EC2 tells nobody, and both of its witnesses can lag.

To miss a loss leaves this node's callers with the old container. To see one that is none cuts a live container off. So
the weaker the evidence, the longer it must last, and an address that both witnesses list again is routed again.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ..events.hints import GRACE
from ..model import READ_LAG, Custody, NodeState
from . import custody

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


@dataclass
class _Tenure:
    since: float
    was_listed: bool = False
    doubt: _Doubt | None = None


def watched(node: NodeState) -> list[str]:
    found = node.custody.items()
    return [key for key, each in found if each.is_here or (each.state == "lost" and key in node.holders)]


@dataclass
class Losses:
    """What one agent remembers of the witnesses. `clock` is monotonic."""

    _tenures: dict[tuple[str, float, bool], _Tenure] = field(default_factory=dict)

    def judge(self, node: NodeState, listed: Collection[str] | None, clock: float, now: float) -> NodeState:
        """`listed` has the watched addresses that the metadata service lists, or is None if that does not answer."""
        keys = {address: _key(address, node.custody[address]) for address in watched(node)}
        self._tenures = {key: self._tenures.get(key) or _Tenure(clock) for key in keys.values()}
        for address, key in keys.items():
            has, tenure = node.custody[address], self._tenures[key]
            in_metadata = None if listed is None else address in listed
            # The service may still show the address from its last stay on this node.
            tenure.was_listed |= bool(in_metadata) and (not has.is_repeat or now >= has.since + GRACE)
            if _is_undisputed(node, has, in_metadata):
                tenure.doubt = None
                continue
            doubt = tenure.doubt = _with_read(tenure.doubt or _Doubt(clock, node.read_at), node, has)
            waited = clock - doubt.since
            if has.state == "lost" and _is_back(node, has, doubt, waited):
                node = custody.changed(node, address, state="here", restrained_at=0.0, elastic_ip="")
            elif has.is_here and _is_lost(node, has, tenure, doubt, in_metadata, waited):
                node = replace(custody.lose(node, address, now), read_wanted=True)
            elif (tenure.was_listed or waited >= GRACE) and _is_read_due(doubt, clock):
                doubt.asked_at = clock
                node = replace(node, read_wanted=True)
        return node


def _key(address: str, has: Custody) -> tuple[str, float, bool]:
    return address, has.since, has.is_here


def _is_undisputed(node: NodeState, has: Custody, in_metadata: bool | None) -> bool:
    if has.state == "lost":
        return not in_metadata
    return bool(in_metadata) and (has.is_listed or not _reads_have_caught_up(node, has))


def _with_read(doubt: _Doubt, node: NodeState, has: Custody) -> _Doubt:
    if doubt.read_at == node.read_at:
        return doubt
    omissions = 0 if has.is_listed else doubt.omissions + 1
    return replace(doubt, read_at=node.read_at, reads=doubt.reads + 1, omissions=omissions)


def _is_lost(
    node: NodeState, has: Custody, tenure: _Tenure, doubt: _Doubt, in_metadata: bool | None, waited: float
) -> bool:
    if in_metadata is not False:
        return doubt.omissions >= 2 and _reads_have_caught_up(node, has)
    if tenure.was_listed:
        return bool(doubt.omissions) or waited >= (_CONTRADICTED if doubt.reads else _UNANSWERED)
    return waited >= _NEVER_LISTED and (bool(doubt.omissions) or not doubt.reads)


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
