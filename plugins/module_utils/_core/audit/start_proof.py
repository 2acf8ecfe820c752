"""End a play by proving that a container can start. No address is leased, and nothing is written in EC2."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Any

from ..changes import RunResult
from ..errors import VpcnetError
from ..install import agent_units, releases, systemctl
from ..install.cni import binaries, directory, installed, obstacles
from ..install.cni.conflist import MAIN
from ..install.cni.desired_config import DesiredConfig
from ..install.operations import RunCommand
from ..kernel import netns
from ..node import dry_start, leases, repair
from ..node.session import Session
from ..pool.leases import outlook
from ..pool.snapshot import PoolSnapshot
from ..pool.snapshots import take_snapshot, take_snapshots
from ..pool.tags import DEFAULT_POOL
from ..verify import chain
from . import preflight, refill_proof, reserved_proof
from .collect import host, installation, networks
from .doctor.ec2_reader import Reader


def prove(
    run: RunCommand,
    wanted: DesiredConfig,
    *,
    pools: Collection[str],
    open_firewall: bool,
    agent_wanted: bool,
    start: bool,
    check: bool,
) -> RunResult:
    """Raises if the node is broken. The value `outcome` is ready, full, drained or unproved.

    `open_firewall` counts only in check mode, where the pool's settings may not have been stored. Without `start`,
    only the agent's way to EC2 is proved. `pools` are the inventory's. The outcome is the default pool's.
    """
    session = Session()
    service, socket = systemctl.show(run, agent_units.SERVICE, agent_units.SOCKET)
    frozen = [] if check else [each for each in installation.agent(run, None) if each.found == "frozen"]
    if not start:
        if not (check or frozen):
            refill_proof.prove(run, session, service)
        return _result("unproved", "No start was tried, as vpcnet_prove_start is off.")
    if not (socket.active or agent_wanted):
        return _result("unproved", "No start was tried, since the agent is not to be started.")
    if check:
        predicted = _result("unproved", "No start was tried in check mode.")
        if wanted.active_path.exists() or wanted.staged_path.exists() or wanted.state == "staged":
            closed = preflight.closed_firewalls(open_firewall=open_firewall, once_opened=True)
            predicted.warnings += preflight.refuse(closed)
        return predicted
    if not (wanted.active_path.exists() or wanted.staged_path.exists()):
        if not frozen:
            refill_proof.prove(run, session, service)
        return _result("unproved", "No start was tried, since the role cni has not run yet.")
    if not (session.has_pool and (socket.active or session.has_store)):
        message = "No container can start on this node until the roles agent and pool have run."
        return _result("unproved", message, is_warning=True)
    network = directory.installed(wanted)
    path = wanted.active_path if wanted.active_path.exists() else wanted.staged_path
    missing = obstacles.missing_plugins(network, wanted.bin_dir, is_default=True, ours_too=True)
    snapshot = take_snapshot(session.preview(), session.settings(), time.time())
    kernel = repair.observe_routing(snapshot.node)
    warnings = preflight.refuse(
        [
            *frozen,
            *(networks.of_obstacle(path, wanted.bin_dir, each) for each in missing),
            *host.disk(),
            *host.captured_addresses(snapshot, kernel),
            *host.closed_services(snapshot.settings, kernel),
            *preflight.closed_firewalls(open_firewall=session.settings().open_firewall, once_opened=False),
        ]
    )
    if service.active and not releases.runs_current(service.pid):  # It might take a dry start for a real one.
        message = "No start was tried, since the agent still runs older code: run the role agent."
        return _result("unproved", message, is_warning=True)
    _dry_start(wanted, network.document, "on this node")
    of_pools = [each for each in installed.on_pools() if each.pool in pools]
    for each in of_pools:
        _dry_start(wanted, each.document, f"on the network {each.name}")
    if not service.active:  # its socket has just started it
        (service,) = systemctl.show(run, agent_units.SERVICE)
    refill_proof.prove(run, session, service)
    node, settings, now = session.preview(), session.settings(), time.time()
    proof = _supply(take_snapshot(node, settings, now), "The node", "on this node")
    for name in settings.named_pools:
        snapshot = take_snapshot(node, settings, now, name)
        warnings += _supply(snapshot, f"The pool {name}", f"in the pool {name}").warnings
    if settings.reserved:
        of_entries = reserved_proof.symptoms(take_snapshots(node, settings, now), Reader(session, run))
        warnings += preflight.refuse(list(of_entries))
    proof.warnings += warnings
    return proof


def _dry_start(wanted: DesiredConfig, conflist: dict[str, Any], where: str) -> None:
    plugins = [{**each, dry_start.KEY: True} if each["type"] == MAIN else each for each in conflist["plugins"]]
    dry = {**conflist, "plugins": plugins}
    try:
        with netns.throwaway() as namespace:
            chain.add_and_delete(chain.Runtime([wanted.bin_dir, *binaries.USUAL_FOLDERS], namespace), dry)
    except VpcnetError as error:
        raise VpcnetError(f"no container can start {where}: {error}. `vpcnet doctor` may say more") from None


def _supply(snapshot: PoolSnapshot, subject: str, where: str) -> RunResult:
    """The plugins work. Whether a container would also get an address is read from the pool."""
    counts = snapshot.counts
    if snapshot.node.drained:
        return _result("drained", "The node works, but it is drained, and takes no container until it is undrained.")
    if leases.is_servable(snapshot):
        return _result("ready", "A container can start.")
    refusal = outlook.refusal(snapshot)
    is_used_up = snapshot.settings.refill == "controller" and refusal.reason == "empty"
    is_crowded_out = snapshot.name != DEFAULT_POOL and not counts.capacity and outlook.crowded_out(snapshot)
    if (counts.leased or counts.cooling or is_crowded_out) and (
        refusal.reason in ("at_capacity", "cooling") or is_used_up
    ):
        return _result("full", f"{subject} works, but it is full: {refusal.detail}.", is_warning=True)
    raise VpcnetError(f"no container can start {where}, since {refusal}")


def _result(outcome: str, message: str, *, is_warning: bool = False) -> RunResult:
    warnings = [message] if is_warning else []
    return RunResult(warnings=warnings, values={"outcome": outcome, "msg": message})
