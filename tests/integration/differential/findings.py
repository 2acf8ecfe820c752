"""What a comparison found, and how it reads."""

from collections import defaultdict
from dataclasses import dataclass, field

from integration.differential.probes import Probe


@dataclass(frozen=True)
class Finding:
    moment: str
    verdict: str
    subject: str
    detail: str
    probe: Probe | None = None


@dataclass
class Findings:
    scenario: object
    found: list = field(default_factory=list)
    doctor: dict = field(default_factory=dict)  # by moment: the rules that it named, or None where it passed

    def __str__(self):
        ways = defaultdict(lambda: defaultdict(list))
        for one in self.found:
            alike = ways[one.moment, one.verdict][one.subject, one.detail]
            if probe := one.probe:
                alike.append(f"{probe.protocol}{probe.family}" + f" begun {probe.begun}" * (probe.begun != "now"))
        lines = [f"Our network differs from the bridge. Run this scenario alone with --scenario={self.scenario}"]
        for (moment, verdict), subjects in ways.items():
            lines.append(f"{moment.capitalize()}, this {verdict}{self._doctors_word(moment)}:")
            for (subject, detail), alike in subjects.items():
                lines.append(f"    {subject}{f' ({_listed(alike)})' * bool(alike)}: {detail}")
        return "\n".join(lines)

    def _doctors_word(self, moment):
        if moment not in self.doctor:
            return ""
        rules = self.doctor[moment]
        return " (THE DOCTOR PASSES)" if rules is None else f" (the doctor finds {_listed(rules)})"


def _listed(words):
    return ", ".join(words)
