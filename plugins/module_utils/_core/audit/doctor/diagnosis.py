"""What `vpcnet doctor --json` prints: the audit's checks of one node, with no controller. Every key is public."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ... import programs, retry
from ...errors import VpcnetError
from ...node.session import Session
from ...pool.model import CONFIRM
from ...pool.settings import Settings
from ...tuning.apply import host_tuning
from ...tuning.host import parse as parse_host_tuning
from .. import rules
from ..checks import ec2, pool_state
from ..collect import installation, on_node
from ..records import Node, NodeObservation
from ..report import findings
from ..symptoms import Symptom, lasting
from . import ec2_reader, path

# The audit waits 12 s for a fault to pass. The agent usually mends one in under 2 s, and a person is waiting here.
_PATIENCE = 5.0
_PATH_PATIENCE = 2.0
_KEYS = ("rule", "severity", "category", "subject", "pool", "title", "message", "wanted", "found", "remedy")
_COLLECTED_SOON = "Nothing, unless it is still so in a minute: the agent collects such leases by itself."


def of_node() -> dict[str, Any]:
    _require_root()
    session = Session()
    if not session.has_pool:
        return _document([on_node.NOT_INSTALLED])
    settings, tuning, found = Settings(), parse_host_tuning(None), []
    with suppress(VpcnetError):  # the checks report it
        settings = session.settings()
    try:
        tuning = host_tuning.stored()
    except VpcnetError as error:
        message = f"The stored host tuning cannot be used: {error}."
        found.append(
            Symptom(rules.HOST_TUNING_DRIFT, str(host_tuning.STORED), "valid tuning", str(error), message=message)
        )
    declared = on_node.Declared(settings, None, None, tuning)
    observation = on_node.pool_node(_run, declared, installation.own_digests(), _PATIENCE)
    found += [*observation.symptoms, *_against_ec2(session, observation)]
    if not any(each.rule in (rules.AGENT_DOWN, rules.START_FAILS) and each.is_problem for each in found):
        found = [_as_passing(each) if each.rule == rules.LEASE_WITHOUT_CONTAINER else each for each in found]
    return _document(found)


def of_container(address_or_name: str) -> dict[str, Any]:
    _require_root()
    session = Session()
    follower = path.Follower(session, ec2_reader.Reader(session, _run))
    for _attempt in retry.attempts(0.3, 1, deadline=time.monotonic() + _PATH_PATIENCE):
        paths = follower.follow(address_or_name)
        symptoms = [symptom for each in paths for symptom in each.symptoms]
        if not any(symptom.grace_seconds for symptom in symptoms):
            break
    return {**_document(symptoms), "paths": [each.as_entry() for each in paths]}


def _against_ec2(session: Session, observation: NodeObservation) -> list[Symptom]:
    """As in the audit, only what two pairs of reads show counts."""
    stored, instance_id = observation.stored_addresses, observation.node.instance_id or ""
    if stored is None:
        return []
    reader = ec2_reader.Reader(session, _run)
    try:
        enis = reader.enis()
        found = list(ec2.compare(instance_id, stored, enis))
        if found:
            time.sleep(CONFIRM)
            again = pool_state.stored_addresses(path.snapshots_of(session))
            found = lasting(found, ec2.compare(instance_id, again, reader.enis()))
    except VpcnetError as error:
        remedy = "Run vpcnet.cni.audit, which reads EC2 from the controller."
        unread = Symptom(rules.CHECK_FAILED, "EC2", "the instance's ENIs", str(error), remedy, severity="info")
        return [*ec2.known_to_be_lost(stored), unread]
    return [*found, *ec2.public_address_at_risk(instance_id, stored, enis), *_of_groups(reader, observation.node)]


def _of_groups(reader: ec2_reader.Reader, node: Node) -> list[Symptom]:
    existing = None
    with suppress(VpcnetError):
        existing = reader.groups({group for ids in ec2.untried_groups(node).values() for group in ids})
    return list(ec2.unknown_groups(node, existing))


def _as_passing(symptom: Symptom) -> Symptom:
    """A working agent takes longer to collect a lease than we wait."""
    return replace(symptom, severity="info", remedy=_COLLECTED_SOON)


def _document(symptoms: Sequence[Symptom]) -> dict[str, Any]:
    found = findings.of(NodeObservation(Node(), tuple(symptoms)), "")
    return {
        "passed": not any(findings.fails(each, "warning") for each in found),
        "findings": [{key: each[key] for key in _KEYS} for each in found],
    }


def _require_root() -> None:
    if os.geteuid():
        raise VpcnetError("the doctor reads the firewall and the containers' namespaces: run this as root")


def _run(arguments: Sequence[str]) -> tuple[int, str, str]:
    program = programs.installed(arguments[0])
    if program is None:
        return 127, "", f"{arguments[0]} is not installed."
    done = subprocess.run(
        [program, *arguments[1:]],
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    return done.returncode, done.stdout, done.stderr
