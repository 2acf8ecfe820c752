"""What the store keeps about one reserved address."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

_TIMES = ("since", "unlisted_at", "silent_return_at", "doubted_at", "refused_at", "located_at", "restrained_at")


@dataclass(frozen=True)
class Custody:
    """Where a reserved address stands on this node.

    It is `unsure` while EC2 may assign it here and no answer says so, and `moving` until a read shows a reassignment. A
    `lost` one has been taken while it was here.
    """

    state: Literal["away", "unsure", "moving", "here", "lost"] = "away"
    eni: str = ""
    since: float = 0.0  # when it came or went; 0 if it has never been here
    is_repeat: bool = False  # it was here shortly before this stay
    is_listed: bool = False  # by the last read of its ENI
    was_in_metadata: bool = False  # during this stay
    unlisted_at: float = 0.0  # since when the metadata service has omitted it
    silent_return_at: float = 0.0  # when a return began that timed out, and that could still undo a new assignment
    doubted_at: float = 0.0  # EC2 may yet act on a call of that time, so reads look for it
    elastic_ip: str = ""  # the allocation that EC2 has said is on it
    trouble: str = ""  # why a running container lacks its Elastic IP
    refused_at: float = 0.0  # when EC2 last refused the address, or its Elastic IP
    refusal: str = ""
    is_said_associated: bool = False  # by that refusal, of the Elastic IP
    located_at: float = 0.0  # when a read last looked for it in the whole VPC
    is_located: bool = False  # that was after the refusal
    holder: str = ""  # who else had it then, in words
    may_be_taken: bool = False  # that was a node
    brings_elastic_ip: bool = False  # it had one there that its entry does not name, and no read has listed it here yet
    workload: str = ""  # of its last container here
    restrained_at: float = 0.0  # the last sign that this node's old container may start again by itself

    @property
    def is_here(self) -> bool:
        return self.state in ("moving", "here")

    @property
    def times(self) -> dict[str, float]:
        """By field."""
        return {name: getattr(self, name) for name in _TIMES}
