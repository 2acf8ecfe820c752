"""What one observation of a node shows. A symptom becomes a finding only when it lasts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .rules import RULES


@dataclass(frozen=True)
class Symptom:
    """Those with the same rule and subject make one finding."""

    rule: str
    subject: str
    wanted: str
    found: str
    remedy: str = ""  # in place of the rule's
    severity: str = ""  # in place of the rule's
    instance_key: str = ""  # two samples show the same symptom only if this is equal in both
    grace_seconds: float = 0  # seconds within which a healthy node would be rid of it
    message: str = ""  # a sentence that says it all, in place of the rule's

    @property
    def key(self) -> tuple[str, str, str]:
        return self.rule, self.subject, self.instance_key

    @property
    def is_problem(self) -> bool:
        return (self.severity or RULES[self.rule].severity) != "info"


def lasting(earlier: Iterable[Symptom], later: Iterable[Symptom]) -> list[Symptom]:
    keys = {symptom.key for symptom in earlier}
    return [symptom for symptom in later if symptom.key in keys]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"
