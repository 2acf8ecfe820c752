"""What the planner answers when it has a step, but not yet."""

from __future__ import annotations

from dataclasses import dataclass

from ..model import Backoff


@dataclass(frozen=True)
class Wait:
    """The pool is not settled, but has nothing to do before `until`."""

    until: float
    reason: str
    backoff: Backoff | None = None
