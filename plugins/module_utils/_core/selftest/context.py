"""What the steps of a self-test share: the node as it was found, EC2, the journal, and ways to wait."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from .. import retry
from ..ec2 import calls, metadata
from ..ec2.client import UNAUTHORIZED, Client, Ec2Error, repeat
from ..errors import VpcnetError
from ..pool.calls.failures import Failure
from ..pool.model import NodeState
from ..pool.settings import Settings
from ..pool.steps import Create, DescribedEni, Limits, Outcome, Step
from .journal import Journal

NO_SUCH_GROUP = "InvalidGroup.NotFound"

_Value = TypeVar("_Value")


@dataclass
class Context:
    client: Client
    settings: Settings
    patience: float  # seconds for each wait
    journal: Journal
    node: NodeState  # what a pool would learn from its first reads
    primary: DescribedEni
    limits: Limits

    def note(self, **changes: Any) -> None:
        self.journal = self.journal.with_note(**changes)

    def call(self, step: Step, again_if: Callable[[Failure], bool] = lambda failure: False) -> Outcome:
        """EC2 may not know yet what it has just done, and `again_if` tells such a failure."""
        return repeat(lambda: calls.call(self.client, step), self.attempts(), again_if)

    def create(self, step: Create) -> DescribedEni:
        """A run makes at most two ENIs, and the second only once reads show the first."""
        earlier = self.journal.eni
        self.note(has_eni=True, eni="", earlier_eni=earlier)
        try:
            made = self.call(step, lambda failure: bool(self.journal.groups) and failure.code == NO_SUCH_GROUP).enis[0]
        except Ec2Error as error:
            if not error.failure.unknown:
                self.note(has_eni=bool(earlier), eni=earlier, earlier_eni="")
            raise
        self.note(eni=made.id)
        return made

    def expect_refusal(self, step: Step, is_understood: Callable[[Failure], bool]) -> str:
        """EC2 must refuse, in words that the pool understands. IAM comes first, so this also proves the permission."""
        try:
            calls.call(self.client, step)
        except Ec2Error as error:
            if error.code == UNAUTHORIZED or not is_understood(error.failure):
                raise
            return f"EC2 said {error.code}."
        raise VpcnetError(f"EC2 granted ec2:{step.action}")

    def wait(self, look: Callable[[], _Value | None], otherwise: str) -> _Value:
        for _attempt in self.attempts():
            if found := look():
                return found
        raise VpcnetError(f"after {self.patience:.0f} s, {otherwise}")

    def read(self, eni_id: str) -> DescribedEni | None:
        found = calls.find_enis(self.client, {"network-interface-id": [eni_id]})
        return found[0] if found else None

    def wait_for_read(self, eni_id: str, shows: Callable[[DescribedEni], bool]) -> None:
        def is_shown() -> bool:
            eni = self.read(eni_id)
            return eni is not None and shows(eni)

        self.wait(is_shown, f"reads of {eni_id} do not show it")

    def wait_for_metadata(self, eni: DescribedEni, cidr: str, *, listed: bool) -> None:
        verb = "does not list" if listed else "still lists"
        self.wait(lambda: (cidr in metadata.blocks_of(eni.mac)) == listed, f"the metadata service {verb} {cidr}")

    def attempts(self) -> Iterator[int]:
        return retry.attempts(0.1, 1, deadline=time.monotonic() + self.patience)
