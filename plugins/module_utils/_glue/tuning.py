"""Changes to the kernel's settings, as a module's result."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.tuning.apply.tune import Difference
from .boundary import Result


def result(differences: Sequence[Difference], *, diff: bool) -> Result:
    found: Result = {
        "changed": bool(differences),
        "changes": [f"set {each.subject} from {each.found!r} to {each.wanted!r}" for each in differences],
    }
    if diff and differences:
        before = "".join(f"{each.subject}: {each.found}\n" for each in differences)
        after = "".join(f"{each.subject}: {each.wanted}\n" for each in differences)
        found["diff"] = [{"before": before, "after": after}]
    return found
