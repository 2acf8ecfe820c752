"""What a task changed, or in check mode would change. Every module reports it with these two types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Change:
    summary: str  # such as "write /etc/vpcnet/pool.json"
    apply: Callable[[], object] | None = None  # None if it has been made already, or is only predicted
    before: str = ""  # the text of what it changes, for --diff
    after: str = ""
    warning: str = ""  # what the user must hear of it, even without --diff


@dataclass
class RunResult:
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)  # the module's own return values
    # The state of the whole resource. Where it is given, --diff shows it in place of the single changes.
    before: Mapping[str, Any] | None = None
    after: Mapping[str, Any] | None = None
    # What follows the changes, also if there are none, and is not reported: records to keep, old code to delete.
    afterwards: Callable[[], object] | None = None
