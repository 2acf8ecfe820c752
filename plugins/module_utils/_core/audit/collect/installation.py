"""What the roles would change on a node, as the audit's symptoms. Each role's own plan says it, and none is applied."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ... import paths
from ...changes import Change
from ...install import agent_units, host, operations, releases, systemctl, tuning_units
from ...install.operations import RunCommand
from ...node.session import Session
from ...tuning.apply import host_tuning
from ...tuning.host import HostTuning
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
        yield Symptom("agent_down", agent_units.SERVICE, "running", fault, _thaw(fault), grace_seconds=grace_seconds)
    elif not socket.active:
        yield Symptom("agent_down", agent_units.SOCKET, "listening", "stopped", grace_seconds=2)
    elif missing := agent_units.missing_sockets():
        message = f"The agent's socket {missing[0]} has been deleted."
        yield Symptom("agent_down", agent_units.SOCKET, "listening", "deleted", grace_seconds=2, message=message)
    elif not service.enabled:
        found, message = "running, but not after a reboot", "The agent is running, but would not start after a reboot."
        yield Symptom("agent_down", "boot", "enabled", found, severity="warning", message=message)
    if not fault and digests:
        environment = operations.text_of(Path(f"/proc/{service.pid}/environ")) or ""
        if digests.units not in environment or not releases.runs_current(service.pid):
            found = "it runs with older code, units or environment"
            yield Symptom("agent_outdated", agent_units.SERVICE, "as declared and installed", found, grace_seconds=2)


def code(digests: Digests) -> Iterator[Symptom]:
    if needed := releases.needs(releases.Release(digests.core, digests.libraries, releases.interpreter())):
        found = f"another version, or damaged: {' and '.join(needed)}"
        wanted = f"the controller's code ({digests.core[:12]})"
        message = f"What is installed in {paths.CURRENT} is damaged or another version: the {' and the '.join(needed)}."
        yield Symptom("agent_outdated", str(paths.CURRENT), wanted, found, message=message)


def managers(run: RunCommand) -> Iterator[Symptom]:
    for conflict in host.conflicts(run):
        remedy = conflict.remedy if conflict.pending else ""
        yield Symptom(
            "network_manager", conflict.manager, "told to leave the pool alone", f"it {conflict.harm}", remedy
        )


def tuning(run: RunCommand, wanted: HostTuning) -> Iterator[Symptom]:
    yield from file_drift("host_tuning_drift", tuning_units.plan(run, wanted))
    for each in host_tuning.drift(wanted, Session()):
        rule = "sysctl_drift" if each.subject.startswith("sysctl ") else "host_tuning_drift"
        # A new ENI is tuned just after its link comes up.
        yield Symptom(rule, each.subject.removeprefix("sysctl "), each.wanted, each.found, grace_seconds=3)


def _fault(service: systemctl.Unit) -> str:
    if not service.active:
        return "not installed" if not service.exists else "failed" if service.failed else "stopped"
    state = (operations.text_of(Path(f"/proc/{service.pid}/stat")) or "").rpartition(") ")[2][:1]
    events = operations.text_of(Path("/sys/fs/cgroup/system.slice", agent_units.SERVICE, "cgroup.events")) or ""
    return "frozen" if state == "T" or "frozen 1" in events else ""


def _thaw(fault: str) -> str:
    return f"Run `systemctl restart {agent_units.SERVICE}` on the node." if fault == "frozen" else ""


def file_drift(rule: str, planned: Sequence[Change]) -> Iterator[Symptom]:
    for change in planned:
        lines = difflib.ndiff(change.before.splitlines(), change.after.splitlines())
        differing = [(line[0], line[2:].strip()) for line in lines if line[0] in "+-"]
        wanted, found = (" ".join([text for mark, text in differing if mark == side][:_SHOWN_LINES]) for side in "+-")
        subject = next((word for word in change.summary.split() if word.startswith("/")), change.summary)
        parts = [f"has `{found}`"] * bool(found) + [f"lacks `{wanted}`"] * bool(wanted)
        message = f"The file {subject} is not as declared: it {' and '.join(parts)}."
        if not change.before and change.after:
            wanted, found, message = (
                "the file, as declared",
                "missing or empty",
                f"The file {subject} is missing or empty.",
            )
        elif not (wanted or found):
            wanted, found, message = change.summary, "not done", f"A step is still to be done: {change.summary}."
        yield Symptom(rule, subject, wanted or "nothing in its place", found or "nothing in its place", message=message)
