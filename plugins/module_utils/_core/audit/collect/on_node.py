"""Audit the node that this runs on. Nothing is written, no lock is taken, and neither the agent nor EC2 is called."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ... import paths, retry
from ...aws_node import state as aws_node_state
from ...datapath import plan
from ...ec2 import metadata
from ...errors import InvalidInput, StoreDamaged, VpcnetError
from ...install.cni.conflist import Conflist
from ...install.cni.declared import Networks, from_variables
from ...install.operations import RunCommand
from ...node import repair
from ...node.session import Session
from ...pool import settings
from ...pool.model import Identity
from ...pool.snapshot import PoolSnapshot
from ...pool.snapshots import take_snapshots
from ...tuning.host import HostTuning
from ...tuning.host import parse as parse_host_tuning
from .. import rules
from ..checks import kernel_state, pool_state, reserved_on_node
from ..records import Node, NodeObservation
from ..symptoms import Symptom, lasting
from . import containers, guards, host, installation, networks, runtimes
from .installation import Digests

# With no agent to wait for, this still outlasts a module's pass or an ADD that is being undone.
_WITHOUT_AGENT = 2.0
_BOOT = 600.0
NOT_INSTALLED = Symptom(rules.NOT_INSTALLED, "", "a pool", f"no {paths.SETTINGS}, and no aws-node")


@dataclass(frozen=True)
class Declared:
    pool: settings.Settings
    state: str | None
    networks: Networks | None  # None holds them to what was last written
    tuning: HostTuning


def declare(given: Mapping[str, Any]) -> Declared:
    """From the roles' variables, without their prefix."""
    return Declared(
        settings.picked_from(given),
        given.get("state"),
        from_variables(given),
        parse_host_tuning(given.get("host_tuning")),
    )


def audit(run: RunCommand, declared: Declared, digests: Digests | None) -> NodeObservation:
    if Session().has_pool:
        observation = pool_node(run, declared, digests)
    elif unfinished := _attempt("takeover", host.unfinished_takeover):
        observation = NodeObservation(Node(), tuple(unfinished))
    elif aws_node_state.is_present():
        observation = NodeObservation(
            _identified(Node(cni="aws-node"), metadata.identify()), aws_node=aws_node_state.read()
        )
    else:
        observation = NodeObservation(Node(), (NOT_INSTALLED,))
    if observation.node.instance_id is None:
        with suppress(VpcnetError):
            observation = replace(observation, node=_identified(observation.node, metadata.identify()))
    if any(symptom.is_problem for symptom in observation.symptoms) and (phase := _transition(run)):
        symptom = Symptom(rules.NODE_IN_TRANSITION, "", "running", f"the system is {phase}")
        return NodeObservation(replace(observation.node, status="in_transition"), (symptom,))
    return observation


def pool_node(
    run: RunCommand, declared: Declared, digests: Digests | None, patience: float = math.inf
) -> NodeObservation:
    """`patience` is as for settle()."""
    wanted = declared.networks
    if wanted:
        steady = _attempt("conflist and allowlist", lambda: networks.as_declared(run, wanted))
    else:
        steady = _attempt("conflist and allowlist", lambda: networks.as_installed(run))
        steady += _attempt("runtimes", runtimes.as_installed)
    steady += [
        *_attempt("disk", host.disk),
        *host.beside_aws_node(),
        *_attempt("takeover", host.unfinished_takeover),
        *_attempt("network managers", lambda: installation.managers(run)),
    ]
    if digests:
        steady += _attempt("installed code", lambda: installation.code(digests))
    network = _network_in_force(wanted, steady)
    observation = settle(lambda: _sample(run, declared, digests, network), patience)
    return replace(observation, symptoms=(*steady, *observation.symptoms))


def _network_in_force(wanted: Networks | None, found: Iterable[Symptom]) -> Conflist | None:
    """What running containers are held to. A conflist that has drifted says nothing of them."""
    if wanted is None:
        return networks.intact_default()
    path = str(wanted.default.path)
    if any(each.rule == rules.CONFLIST_DRIFT and each.subject == path for each in found):
        return None
    return wanted.default.conflist


def settle(sample: Callable[[], NodeObservation], patience: float = math.inf) -> NodeObservation:
    """Sample the node until each symptom has been absent once, or has outlasted its grace period or our `patience`."""
    observation = sample()
    started, waited, samples = time.monotonic(), 0.0, 1
    while (left := min(patience, _grace_seconds(observation)) - waited) > 0:
        time.sleep(min(retry.delay(samples, 0.1, 2), left))
        waited, samples = time.monotonic() - started, samples + 1
        later = sample()
        # A part that could not be read says nothing of its symptoms, either way.
        if _unread(later) < _unread(observation):
            observation, started, waited = later, time.monotonic(), 0.0
        elif _unread(later) == _unread(observation):
            steady = [symptom for symptom in later.symptoms if not symptom.grace_seconds]
            passing = [symptom for symptom in later.symptoms if symptom.grace_seconds]
            observation = replace(later, symptoms=(*steady, *lasting(observation.symptoms, passing)))
    return observation


def _unread(observation: NodeObservation) -> set[tuple[str, ...]]:
    unreadable = (rules.CHECK_FAILED, rules.STORE_DAMAGED)
    return {symptom.key for symptom in observation.symptoms if symptom.rule in unreadable}


def _grace_seconds(observation: NodeObservation) -> float:
    down = [each.grace_seconds for each in observation.symptoms if each.rule == rules.AGENT_DOWN and each.grace_seconds]
    if down:
        return max(_WITHOUT_AGENT, *down)
    return max((each.grace_seconds for each in observation.symptoms), default=0)


def _sample(run: RunCommand, declared: Declared, digests: Digests | None, network: Conflist | None) -> NodeObservation:
    record = Node(cni="vpcnet")
    found = _attempt("agent", lambda: installation.agent(run, digests))
    agent_works = not any(each.rule == rules.AGENT_DOWN and each.grace_seconds for each in found)
    found += _attempt("host tuning", lambda: installation.tuning(run, declared.tuning))
    try:
        session = Session()
        stored = session.stored_settings() or declared.pool
        node = session.preview()
    except InvalidInput as error:
        message = f"The pool's settings cannot be used: {error}."
        invalid = Symptom(rules.SETTINGS_DRIFT, str(paths.SETTINGS), "valid settings", str(error), message=message)
        return NodeObservation(record, (*found, invalid))
    except StoreDamaged as error:
        damage = Symptom(
            rules.STORE_DAMAGED, "", "a sound store", str(error), grace_seconds=pool_state.REACTION_SECONDS
        )
        return NodeObservation(record, (*found, damage))
    except VpcnetError as error:
        return NodeObservation(record, (*found, _failed("pool", error)))
    # The node is held to the settings that it has, so that one wrong setting is one finding.
    snapshots = list(take_snapshots(node, stored, time.time()).values())
    snapshot = snapshots[0]
    found += [
        *pool_state.settings_drift(declared.pool, stored),
        *pool_state.drain(node, declared.state),
        *pool_state.of_each_pool(snapshots, agent_works=agent_works),
        *pool_state.advice(node, stored),
        *_attempt("kernel", lambda: _kernel(snapshot, network)),
        *_attempt("published ports", runtimes.ports),
        *_attempt("kubelet", lambda: _kubelet(run, snapshot)),
    ]
    record = pool_state.usage(_identified(record, node.identity), snapshots)
    reserving = reserved_on_node.part_in_fleet(snapshots, declared.pool)
    return NodeObservation(record, tuple(found), pool_state.stored_addresses(snapshots), reserving=reserving)


def _kernel(snapshot: PoolSnapshot, network: Conflist | None) -> Iterable[Symptom]:
    node = snapshot.node
    kernel = repair.observe(node)
    yield from kernel_state.lease_drift(node, kernel, snapshot.now)
    yield from kernel_state.kernel_drift(replace(snapshot, node=repair.with_running(node, kernel)), kernel)
    if mtu := plan.mtu_of(node, snapshot.settings, kernel.links):
        yield from containers.drift(node, kernel, mtu, network)
    yield from guards.drift(snapshot, kernel, node.leases.values())
    yield from host.diverting_rules(node, kernel)
    yield from host.closed_services(snapshot.settings, kernel)
    yield from host.captured_addresses(snapshot, kernel)
    yield from host.unfinished_selftest()
    yield from host.firewalls(node, open_firewall=snapshot.settings.open_firewall)


def _kubelet(run: RunCommand, snapshot: PoolSnapshot) -> Iterable[Symptom]:
    if networks.is_active():
        yield from runtimes.max_pods(run, snapshot)


def _attempt(part: str, check: Callable[[], Iterable[Symptom]]) -> list[Symptom]:
    """One part that cannot be read hides nothing of the others."""
    found: list[Symptom] = []
    try:
        found.extend(check())
    except (VpcnetError, OSError) as error:
        found.append(_failed(part, error))
    return found


def _failed(part: str, error: Exception) -> Symptom:
    # A link or a process may have gone in the middle of a read.
    return Symptom(rules.CHECK_FAILED, part, "readable", str(error), grace_seconds=1)


def _identified(record: Node, identity: Identity) -> Node:
    names = ("instance_id", "instance_type", "account", "region", "zone")
    return replace(record, **{name: getattr(identity, name) for name in names})


def _transition(run: RunCommand) -> str:
    """One unit that hangs keeps systemd starting for ever, so that counts only in the first minutes after boot."""
    phase = run(["systemctl", "is-system-running"])[1].strip()
    just_booted = float(Path("/proc/uptime").read_text().split()[0]) < _BOOT
    return phase if phase == "stopping" or (phase in ("initializing", "starting") and just_booted) else ""
