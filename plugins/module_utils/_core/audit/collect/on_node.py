"""Audit the node that this runs on. Nothing is written, no lock is taken, and neither the agent nor EC2 is called."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ... import paths
from ...aws_node import state as audit_aws_node
from ...datapath import plan
from ...ec2 import metadata
from ...errors import InvalidInput, StoreDamaged, VpcnetError
from ...install.changes import Run
from ...install.cni import desired_config
from ...install.cni.conflist import Conflist
from ...node import aws_node, repair, session
from ...pool import placement, settings
from ...pool.model import Identity
from ...pool.snapshot import Census
from ...store import settings_file
from ...store.database import Store
from ...tuning import host
from ..checks import forwarding, pool_state
from ..records import Look, Node
from ..symptoms import Symptom, lasting
from . import containers, forward_chains, installation
from .installation import Digests

# With no agent to wait for, this still outlasts a module's pass or an ADD that is being undone.
_WITHOUT_AGENT = 2.0
_BOOT = 600.0


@dataclass(frozen=True)
class Declared:
    pool: settings.Settings
    state: str | None
    network: desired_config.Wanted
    tuning: host.HostTuning


def declare(given: Mapping[str, Any]) -> Declared:
    """From the roles' variables, without their prefix."""
    return Declared(
        settings.parse({name: given.get(name) for name in settings.OPTIONS}),
        given.get("state"),
        desired_config.from_variables(given),
        host.parse(given.get("host_tuning")),
    )


def audit(run: Run, declared: Declared, digests: Digests | None) -> Look:
    if paths.SETTINGS.exists():
        look = _pool_node(run, declared, digests)
    elif audit_aws_node.is_present():
        look = Look(_identified(Node(cni="aws-node"), metadata.identify()), aws_node=audit_aws_node.read())
    else:
        look = Look(Node(), (Symptom("not_installed", "", "a pool", f"no {paths.SETTINGS}, and no aws-node"),))
    if look.node.instance_id is None:
        with suppress(VpcnetError):
            look = replace(look, node=_identified(look.node, metadata.identify()))
    if any(symptom.is_problem for symptom in look.symptoms) and (phase := _transition(run)):
        symptom = Symptom("node_in_transition", "", "running", f"the system is {phase}")
        return Look(replace(look.node, status="in_transition"), (symptom,))
    return look


def _pool_node(run: Run, declared: Declared, digests: Digests | None) -> Look:
    steady = [
        *_attempt("conflist and allowlist", lambda: installation.cni(run, declared.network)),
        *_attempt("network managers", lambda: installation.managers(run)),
        *_attempt("installed code", lambda: installation.code(digests) if digests else ()),
    ]
    if aws_node.aws_node_is_running():
        steady.append(Symptom("aws_node_running", "", "only one owner of the addresses", "aws-node is running"))
    network = None if any(each.rule == "conflist_drift" for each in steady) else declared.network.conflist
    look = settle(lambda: _glance(run, declared, digests, network))
    return replace(look, symptoms=(*steady, *look.symptoms))


def settle(glance: Callable[[], Look]) -> Look:
    """Look again until each symptom has gone once, or has outlasted all that a healthy node could be doing."""
    look = glance()
    started, waited, pause = time.monotonic(), 0.0, 0.1
    while (left := _patience(look) - waited) > 0:
        time.sleep(min(pause, left))
        waited, pause = time.monotonic() - started, min(2, pause * 2)
        later = glance()
        # A part that could not be read says nothing of its symptoms, either way.
        if _unread(later) < _unread(look):
            look, started, waited = later, time.monotonic(), 0.0
        elif _unread(later) == _unread(look):
            steady = [symptom for symptom in later.symptoms if not symptom.patience]
            passing = [symptom for symptom in later.symptoms if symptom.patience]
            look = replace(later, symptoms=(*steady, *lasting(look.symptoms, passing)))
    return look


def _unread(look: Look) -> set[tuple[str, str, str]]:
    return {symptom.key for symptom in look.symptoms if symptom.rule in ("check_failed", "store_damaged")}


def _patience(look: Look) -> float:
    down = [each.patience for each in look.symptoms if each.rule == "agent_down" and each.patience]
    return max(_WITHOUT_AGENT, *down) if down else max((each.patience for each in look.symptoms), default=0)


def _glance(run: Run, declared: Declared, digests: Digests | None, network: Conflist | None) -> Look:
    node = Node(cni="vpcnet")
    found = _attempt("agent", lambda: installation.agent(run, digests))
    agent_works = not any(each.rule == "agent_down" and each.patience for each in found)
    found += _attempt("host tuning", lambda: installation.tuning(declared.tuning))
    try:
        stored = settings_file.load(paths.SETTINGS) or declared.pool
        pool = session.preview(Store(paths.STORE, read_only=True))
    except InvalidInput as error:
        return Look(node, (*found, Symptom("settings_drift", str(paths.SETTINGS), "valid settings", str(error))))
    except StoreDamaged as error:
        damage = Symptom("store_damaged", "", "a sound store", str(error), patience=pool_state.REACTION)
        return Look(node, (*found, damage))
    except VpcnetError as error:
        return Look(node, (*found, _failed("pool", error)))
    # The node is held to the settings that it has, so that one wrong setting is one finding.
    census = placement.take_census(pool, stored, time.time())
    found += [
        *pool_state.settings_drift(declared.pool, stored),
        *pool_state.drain(pool, declared.state),
        *pool_state.off_target(census, agent_works=agent_works),
        *pool_state.advice(census),
        *_attempt("kernel", lambda: _kernel(run, census, network)),
    ]
    node = pool_state.usage(_identified(node, pool.identity), census)
    return Look(node, tuple(found), pool_state.holdings(census))


def _kernel(run: Run, census: Census, network: Conflist | None) -> Iterable[Symptom]:
    pool = census.pool
    kernel = repair.observe(pool)
    yield from pool_state.lease_drift(pool, kernel, census.now)
    yield from pool_state.kernel_drift(replace(census, pool=repair.with_running(pool, kernel)), kernel)
    if mtu := plan.mtu_of(pool, census.settings, kernel.links):
        yield from containers.drift(pool, kernel, mtu, network)
    if tables := list(forward_chains.tables(run)):
        yield from forwarding.blocked(tables, forward_chains.packets(pool, kernel))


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
    return Symptom("check_failed", part, "readable", str(error), patience=1)


def _identified(node: Node, identity: Identity) -> Node:
    names = ("instance_id", "instance_type", "account", "region", "zone")
    return replace(node, **{name: getattr(identity, name) for name in names})


def _transition(run: Run) -> str:
    """One unit that hangs keeps systemd starting for ever, so that excuse runs out."""
    phase = run(["systemctl", "is-system-running"])[1].strip()
    just_booted = float(Path("/proc/uptime").read_text().split()[0]) < _BOOT
    return phase if phase == "stopping" or (phase in ("initializing", "starting") and just_booted) else ""
