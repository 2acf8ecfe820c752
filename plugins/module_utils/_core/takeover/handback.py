"""The node's steps of a handback: the agent stops, aws-node gets what it needs, and then what is ours goes.

The controller changes the ENIs' tags before the last. Each step can be cut off and run again.
"""

from __future__ import annotations

import errno
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import paths, retry
from ..aws_node import checkpoint, record
from ..aws_node.record import Takeover
from ..changes import Change, RunResult
from ..datapath.linux import routing
from ..errors import KernelError, VpcnetError
from ..install import operations, uninstall
from ..install.cni import removal
from ..install.operations import RunCommand
from ..install.runtimes import removal as from_runtimes
from ..ip_addresses import IPV6
from ..node import aws_node, repair, teardown
from ..node.session import Session
from ..pool import link_names
from ..pool.calls import jobs
from ..pool.model import NodeState
from ..pool.planning import planner
from ..pool.settings import Settings
from ..pool.steps import DescribedEni, Outcome
from ..pool.tags import DEFAULT_POOL
from ..ports import inspection
from . import pods, their_firewall, their_marks, their_routing
from .pods import Pod

# Long enough for a start that is waiting, or for an ENI that is on its way.
_SECONDS_TO_REST = 40


def look(seen: Sequence[DescribedEni], conf_dir: Path) -> RunResult:
    """Changes nothing, and raises for what aws-node could not carry. `seen` are the instance's ENIs."""
    takeover, session = record.load(), Session()
    if takeover is None:
        if (stored := uninstall.snapshot()) and stored.node.adopted_prefix:
            raise VpcnetError("a takeover was cut off before it had saved the way back: run vpcnet.cni.takeover first")
        if session.has_pool or session.has_store:
            raise VpcnetError(
                "this node was not taken over from aws-node, which could not adopt its containers: "
                "drain it and run vpcnet.cni.remove"
            )
        return RunResult(values={"is_taken_over": False})
    changes = [Change("uninstall the pool, and leave its ENIs and addresses to aws-node")]
    if takeover.phase == record.HANDED_BACK:
        return RunResult(changes, values={"is_taken_over": True})
    aws_node.refuse_if_running()
    removal.refuse_if_needed(removal.survey(conf_dir))
    from_runtimes.refuse_if_needed()
    _node, found = _state(takeover, seen)
    listed = [Change(f"hand back the pod {pod.lease.name} at {pod.lease.address}") for pod in found]
    warnings = [
        f"aws-node will keep {pod.lease.address} until the next boot, since no record names the pod on {pod.link.name}"
        for pod in found
        if not pod.is_known
    ]
    return RunResult([*listed, *changes], warnings, {"is_taken_over": True})


def stop(run: RunCommand, timeout: float) -> RunResult:
    takeover = _record()
    if takeover.phase == record.HANDED_BACK:
        return RunResult()
    steps = uninstall.agent(run, uninstall.snapshot())

    def apply() -> None:
        session = Session(adopts_pods=True)
        for _attempt in retry.attempts(0.2, 2, deadline=time.monotonic() + _SECONDS_TO_REST):
            if takeover.phase == record.STOPPED or _is_at_rest(session.peek()):
                break
        with session.writing(timeout):  # so that no call to EC2 is cut off
            record.save(replace(takeover, phase=record.STOPPED))
            operations.apply(steps)

    if takeover.phase == record.STOPPED and not steps:
        return RunResult()
    return RunResult([Change("stop the agent and delete its units", apply)])


def release(seen: Sequence[DescribedEni]) -> RunResult:
    """The values name the ENIs that must lose our tags."""
    takeover, changes = _record(), []
    if takeover.phase == record.HANDED_BACK:
        node = Session().peek() if Session().has_store else None
    else:
        aws_node.refuse_if_running()
        node, found = _state(takeover, seen)
        leases = [pod.lease for pod in found]
        changes.append(Change(f"list {len(leases)} addresses in {checkpoint.PATH}", partial(checkpoint.write, leases)))
        changes += their_routing.restorations(node, routing.node_links(), found, takeover.service_cidrs)
        changes += their_firewall.restorations(takeover.firewall)
        handed_back = replace(takeover, phase=record.HANDED_BACK)
        changes.append(Change("note that aws-node has all it needs", partial(record.save, handed_back)))
    tagged = []
    if node:
        tagged = [
            eni.id for eni in node.enis.values() if eni.role == "pool" and eni.state == "attached" and eni.configured
        ]
    return RunResult(changes, values={"enis": tagged})


def withdraw() -> RunResult:
    """Without a store, the removal leaves the ENIs' addresses and the host's forwarding as they are."""
    takeover = _record()
    if takeover.phase != record.HANDED_BACK:
        raise VpcnetError("aws-node does not have this node's pods yet: run vpcnet.cni.handback again")

    def apply() -> None:
        for path in (paths.SETTINGS, *sorted(set(paths.STATE_DIR.iterdir()) - {paths.TAKEOVER})):
            operations.apply(operations.delete(path))
        for pod in pods.of_ours(takeover.link_prefix):
            try:
                their_routing.give_link_back(pod)
            except KernelError as error:
                if error.errno != errno.ENODEV:  # the pod has just ended
                    raise
        their_marks.restore()
        teardown.remove_datapath(force=False, check=False)
        operations.apply([*operations.delete(paths.TAKEOVER), operations.delete_if_empty(paths.STATE_DIR)])

    return RunResult([Change("delete the pool's store, settings, routes, rules and firewall table", apply)])


def _record() -> Takeover:
    if takeover := record.load():
        return takeover
    raise VpcnetError(f"{paths.TAKEOVER} has gone: run vpcnet.cni.handback again")


def _state(takeover: Takeover, seen: Sequence[DescribedEni]) -> tuple[NodeState, list[Pod]]:
    """The store knows more than a read that trails, and the read more than a store that was lost."""
    stored = uninstall.snapshot()
    node = stored.node if stored else Session().preview()
    node = repair.with_running(node, repair.observe_routing(None))
    step, outcome = planner.describe(node), Outcome(enis=tuple(seen))
    node = jobs.record_read(jobs.abandon(node, time.time()), Settings(), step, outcome, time.time())
    found = pods.find(takeover.network, takeover.link_prefix, pods.checkpoints()[0])
    _refuse(node, takeover)
    leases = {(lease.link, lease.owner): lease for lease in node.leases.values()}
    named = []
    for pod in found:
        lease = leases.get((pod.link.name, pod.lease.owner))
        named.append(replace(pod, lease=lease) if lease and lease.label else pod)
    return node, named


def _refuse(node: NodeState, takeover: Takeover) -> None:
    if IPV6 in node.families:
        raise VpcnetError(
            "aws-node could not carry this node's IPv6: take ipv6 out of vpcnet_ip_families, run vpcnet.cni.site, and "
            "restart the pods that have such an address first"
        )
    for eni in node.enis.values():
        if eni.role == "pool" and eni.exists and eni.pool != DEFAULT_POOL:
            raise VpcnetError(
                f"aws-node would give any pod the security groups of {eni.id}, of the pool {eni.pool}: stop that "
                "pool's containers, take it out of vpcnet_pools and run vpcnet.cni.site first"
            )
    links = routing.node_links()
    for lease in node.leases.values():
        if not lease.is_container:  # aws-node would hand its address out after the next boot
            raise VpcnetError(f"aws-node could not keep {lease.address} for {lease.holder}: release that lease first")
        if lease.link not in links:
            continue
        if (link_names.prefix_of(lease.link), lease.owner.network) != (takeover.link_prefix, takeover.network):
            raise VpcnetError(f"aws-node could not carry {lease.holder} on {lease.link}: stop that container first")
        if lease.link in inspection.of_live_links():
            raise VpcnetError(
                f"the ports of {lease.holder} would close, since not portmap publishes them: stop it first"
            )
    if far := [eni.id for eni in node.enis.values() if eni.role == "pool" and eni.card and node.has_leases_on(eni.id)]:
        raise VpcnetError(f"aws-node would not use {far[0]}, which is on another network card: stop its pods first")
    if taken := their_routing.in_its_tables(node, links):
        raise VpcnetError(f"aws-node needs route table {taken[0]}, which somebody else uses: move those routes first")


def _is_at_rest(node: NodeState | None) -> bool:
    if node is None:
        return True
    ours = [eni for eni in node.enis.values() if eni.role == "pool" and eni.exists]
    is_finished = all(eni.state == "attached" and eni.delete_on_termination and not eni.leaving for eni in ours)
    return is_finished and not (node.jobs or node.creations or node.waiters)
