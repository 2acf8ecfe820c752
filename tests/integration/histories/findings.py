"""What a history has found, and how to see it again."""

import itertools
from dataclasses import dataclass, field

from integration.histories.draw import History
from integration.histories.state import FILES

ONLY_WITH_HISTORY, ONLY_FRESH = "only the node with the history has", "only the fresh node has"
_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    step: int
    part: str  # of the state, or a variable, or a promise
    text: str
    side: str = ""

    def __str__(self):
        return f"step {self.step}, {self.part}: {f'{self.side} {self.text}'.strip()}"


@dataclass
class Findings:
    history: History
    found: list[Finding] = field(default_factory=list)

    def add(self, step, part, text, side=""):
        """A difference that lasts is listed for the step that made it."""
        if not any((one.part, one.text, one.side) == (part, text, side) for one in self.found):
            self.found.append(Finding(self.history.steps.index(step) + 1, part, text, side))

    def __str__(self):
        steps = (f"  step {number}:\n{step}" for number, step in enumerate(self.history.steps, 1))
        alone = f"To run this history alone: pytest tests/integration/histories {self.history.options}"
        return "\n".join([f"{len(self.found)} findings", *self._folded(), alone, *steps])

    def _folded(self):
        """A file that only one node has differs in each of its lines."""
        for _file, group in itertools.groupby(self.found, lambda one: (one.step, one.side, one.text.split(": ")[0])):
            alike = list(group)
            shown = _SHOWN if alike[0].part == FILES else len(alike)
            yield from map(str, alike[:shown])
            if alike[shown:]:
                yield f"    and {len(alike) - shown} more lines of that file"
