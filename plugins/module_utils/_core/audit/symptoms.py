"""What one observation of a node shows. A symptom becomes a finding only when it lasts."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ..pool.tags import DEFAULT_POOL
from .rules import Rule, Severity

_MOST_SENTENCES = 5


@dataclass(frozen=True)
class Symptom:
    """Those with the same rule, subject and pool make one finding."""

    rule: Rule
    subject: str
    wanted: str
    found: str
    remedy: str = ""  # in place of the rule's
    severity: Severity | None = None  # in place of the rule's
    instance_key: str = ""  # two samples show the same symptom only if this is equal in both
    grace_seconds: float = 0  # seconds within which a healthy node would be rid of it
    message: str = ""  # a sentence that says it all, in place of the rule's
    pool: str = ""  # empty if it concerns no single pool
    vpc_id: str = ""  # set if the fault is that of all the VPC's nodes, and one of them only stands for it

    @property
    def key(self) -> tuple[str, ...]:
        return self.rule.name, self.subject, self.pool, self.instance_key

    @property
    def named_pool(self) -> str:
        return "" if self.pool == DEFAULT_POOL else self.pool

    @property
    def effective_severity(self) -> Severity:
        return self.severity or self.rule.severity

    @property
    def effective_remedy(self) -> str:
        return self.remedy or self.rule.remedy

    @property
    def is_problem(self) -> bool:
        return self.effective_severity != "info"

    @property
    def sentence(self) -> str:
        if self.message:
            return self.message
        return self.rule.sentence.format(subject=self.subject, wanted=self.wanted, found=self.found.strip().rstrip("."))


def of_pool(pool: str, symptoms: Iterable[Symptom]) -> list[Symptom]:
    return [replace(symptom, pool=pool) for symptom in symptoms]


def in_words(symptoms: Iterable[Symptom]) -> str:
    sentences = sorted({symptom.sentence for symptom in symptoms})
    more = len(sentences) - _MOST_SENTENCES
    if more < 2:
        return " ".join(sentences)
    return f"{' '.join(sentences[:_MOST_SENTENCES])} The same goes for {more:,} more."


def lasting(earlier: Iterable[Symptom], later: Iterable[Symptom]) -> list[Symptom]:
    keys = {symptom.key for symptom in earlier}
    return [symptom for symptom in later if symptom.key in keys]


def counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{ending}"
