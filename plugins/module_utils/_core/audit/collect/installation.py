"""What the roles would change on a node, as the audit's symptoms. Each role's own plan says it, and none is applied."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ... import paths
from ...changes import Change
from ...install import agent_units, holder_units, host, operations, releases, systemctl, tuning_units
from ...install.operations import RunCommand
from ...node.session import Session
from ...tuning.apply import host_tuning
from ...tuning.host import HostTuning
from .. import rules
from ..checks.pool_state import REACTION_SECONDS
from ..symptoms import Symptom

_SHOWN_LINES = 12


@dataclass(frozen=True)
class Digests:
    """Of what the controller would install. The agent's environment may hold secrets, so it stays there."""

    core: str
    libraries: str
    units: str


def own_digests() -> Digests:
    """Of what was last installed, for a check without a controller."""
    release = releases.installed() or releases.Release("", "", "")
    return Digests(release.core, release.libraries, agent_units.installed_digest())


def agent(run: RunCommand, digests: Digests | None) -> Iterator[Symptom]:
    service, socket = systemctl.show(run, agent_units.SERVICE, agent_units.SOCKET)
    fault = _fault(service)
    if fault:
        # systemd starts an agent again that has died, and it has a process before it is ready.
        grace_seconds = REACTION_SECONDS if service.pid and not service.active else 2
        yield Symptom(
            rules.AGENT_DOWN, agent_units.SERVICE, "running", fault, _thaw(fault), grace_seconds=grace_seconds
        )
    elif not socket.active:
        yield Symptom(rules.AGENT_DOWN, agent_units.SOCKET, "listening", "stopped", grace_seconds=2)
    elif missing := agent_units.missing_sockets():
        message = f"The agent's socket {missing[0]} has been deleted."
        yield Symptom(rules.AGENT_DOWN, agent_units.SOCKET, "listening", "deleted", grace_seconds=2, message=message)
    elif holder_units.is_closed():
        yield Symptom(rules.AGENT_DOWN, holder_units.SOCKET, "listening", "stopped", grace_seconds=2)
    elif not service.enabled:
        found, message = "running, but not after a reboot", "The agent is running, but would not start after a reboot."
        yield Symptom(rules.AGENT_DOWN, "boot", "enabled", found, severity="warning", message=message)
    if not fault and digests:
        environment = operations.text_of(Path(f"/proc/{service.pid}/environ")) or ""
        if digests.units not in environment or not releases.runs_current(service.pid):
            found = "it runs with older code, units or environment"
            yield Symptom(
                rules.AGENT_OUTDATED, agent_units.SERVICE, "as declared and installed", found, grace_seconds=2
            )


def code(digests: Digests) -> Iterator[Symptom]:
    if needed := releases.needs(releases.Release(digests.core, digests.libraries, releases.interpreter())):
        found = f"another version, or damaged: {' and '.join(needed)}"
        wanted = f"the controller's code ({digests.core[:12]})"
        message = f"What is installed in {paths.CURRENT} is damaged or another version: the {' and the '.join(needed)}."
        yield Symptom(rules.AGENT_OUTDATED, str(paths.CURRENT), wanted, found, message=message)


def managers(run: RunCommand) -> Iterator[Symptom]:
    for conflict in host.conflicts(run):
        remedy = conflict.remedy if conflict.pending else ""
        yield Symptom(
            rules.NETWORK_MANAGER, conflict.manager, "told to leave the pool alone", f"it {conflict.harm}", remedy
        )


def tuning(run: RunCommand, wanted: HostTuning) -> Iterator[Symptom]:
    yield from file_drift(rules.HOST_TUNING_DRIFT, tuning_units.plan(run, wanted))
    for each in host_tuning.drift(wanted, Session()):
        rule = rules.SYSCTL_DRIFT if each.subject.startswith("sysctl ") else rules.HOST_TUNING_DRIFT
        # A new ENI is tuned just after its link comes up.
        yield Symptom(rule, each.subject.removeprefix("sysctl "), each.wanted, each.found, grace_seconds=3)


def _fault(service: systemctl.Unit) -> str:
    if not service.active:
        if not service.exists:
            return "not installed"
        return "failed" if service.failed else "stopped"
    state = (operations.text_of(Path(f"/proc/{service.pid}/stat")) or "").rpartition(") ")[2][:1]
    events = operations.text_of(Path("/sys/fs/cgroup/system.slice", agent_units.SERVICE, "cgroup.events")) or ""
    return "frozen" if state == "T" or "frozen 1" in events else ""


def _thaw(fault: str) -> str:
    return f"Run `systemctl restart {agent_units.SERVICE}` on the node." if fault == "frozen" else ""


def file_drift(rule: rules.Rule, planned: Sequence[Change]) -> list[Symptom]:
    return [_of_change(rule, change) for change in planned]


def _of_change(rule: rules.Rule, change: Change) -> Symptom:
    paths = [word for word in change.summary.split() if word.startswith("/")]
    subject = paths[0] if paths else change.summary
    if change.after and not change.before:
        message = f"The file {subject} is missing or empty."
        return Symptom(rule, subject, "the file, as declared", "missing or empty", message=message)
    lines = list(difflib.ndiff(change.before.splitlines(), change.after.splitlines()))
    wanted, found = _marked(lines, "+"), _marked(lines, "-")
    if not (wanted or found):
        message = f"A step is still to be done: {change.summary}."
        return Symptom(rule, subject, change.summary, "not done", message=message)
    differences = []
    if found:
        differences.append(f"has `{found}`")
    if wanted:
        differences.append(f"lacks `{wanted}`")
    message = f"The file {subject} is not as declared: it {' and '.join(differences)}."
    return Symptom(rule, subject, wanted or "nothing in its place", found or "nothing in its place", message=message)


def _marked(diff: Sequence[str], mark: str) -> str:
    lines = [line[2:].strip() for line in diff if line.startswith(mark)]
    return " ".join(lines[:_SHOWN_LINES])
