"""What a benchmark yields, and how it is printed: as the rows of the table in docs/performance.md."""

from __future__ import annotations

import math
from dataclasses import dataclass

HEADER = "| Measure | Ours | Against | Theirs | Ratio | Goal | Met |\n|---|--:|---|--:|--:|--:|---|"


@dataclass(frozen=True)
class Figure:
    measure: str
    ours: float
    against: str = ""
    theirs: float | None = None
    at_most: float | None = None  # the ratio; or `ours`, where there is nothing to hold it against
    at_least: float | None = None

    def row(self):
        value = self.ours / self.theirs if self.theirs else self.ours
        goal = met = ""
        if self.at_most is not None:
            goal = f"{self.at_least:g} to {self.at_most:g}" if self.at_least else f"≤ {self.at_most:g}"
            met = "yes" if (self.at_least or -math.inf) <= value <= self.at_most else "NO"
        elif self.at_least is not None:
            goal, met = f"≥ {self.at_least:g}", "yes" if value >= self.at_least else "NO"
        ratio = f"{value:.2f}" if self.theirs else ""
        return (
            "| "
            + " | ".join([self.measure, _number(self.ours), self.against, _number(self.theirs), ratio, goal, met])
            + " |"
        )


def _number(value):
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 5 else 2}f}"
