"""Whether podman, Docker and Nomad have our networks, ports are published, and kubelet knows the node's capacity."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...install import kubelet, ownership
from ...install.cni import registry
from ...install.cni.conflist import Conflist
from ...install.cni.declared import Networks
from ...install.operations import RunCommand
from ...install.runtimes import plan, podman
from ...node import status
from ...pool.snapshot import PoolSnapshot
from ...ports import inspection
from ...ports import record as ports_record
from ...runtimes import record
from ...runtimes.docker import forward_policy, pruning
from ...runtimes.docker import networks as docker
from .. import rules
from ..checks.pool_state import REACTION_SECONDS
from ..symptoms import Symptom
from .installation import file_drift


def as_declared(run: RunCommand, networks: Networks, conflists: Sequence[Conflist]) -> Iterator[Symptom]:
    planned = plan.plan(run, networks.runtimes, replace(networks.default, take_over=False), conflists)
    yield from file_drift(rules.RUNTIME_DRIFT, [*planned.changes, *registry.drift()])
    for runtime, obstacle in planned.obstacles:
        cause, remedy = obstacle.rsplit(": ", 1)
        remedy = f"To mend it, {remedy}. Or leave {runtime} out of vpcnet_runtimes."
        yield Symptom(rules.RUNTIME_DRIFT, runtime, "our networks", cause, remedy, message=f"{cause}.")


def as_installed() -> Iterator[Symptom]:
    yield from file_drift(rules.RUNTIME_DRIFT, registry.drift())
    written = record.read()
    plugin = [podman.PLUGIN] if any(path.suffix == ".json" for path in written.files) else []
    for path in (*written.files, *plugin):
        if not (path.exists() and ownership.is_intact(path)):
            message = f"The file {path} has been changed or deleted since it was installed."
            yield Symptom(rules.RUNTIME_DRIFT, str(path), "as installed", "changed", message=message)
    yield from _dockers_policy()
    if not written.docker:
        return
    present = docker.networks()
    if not present:  # Docker is not running
        return
    for name in written.docker:
        if not any(each.name == name and each.is_ours for each in present):
            yield Symptom(
                rules.RUNTIME_DRIFT,
                "docker",
                f"our network {name}",
                "none",
                message=f"Docker lacks our network {name}.",
            )
    for container, name in pruning.stranded():
        yield Symptom(
            rules.RUNTIME_DRIFT,
            "docker",
            f"containers on our network {name}",
            f"{container.name} is on an earlier one",
            f"The agent mends this when it starts. Or run `docker network connect {name} {container.name}`.",
            grace_seconds=REACTION_SECONDS,
            message=f"Docker's container {container.name} cannot start, since its network {name} was made anew.",
        )


def _dockers_policy() -> Iterator[Symptom]:
    if forward_policy.is_overdue():
        yield Symptom(
            rules.FIREWALL_DRIFT,
            "Docker's FORWARD policy",
            "DROP",
            "ACCEPT",
            "The agent mends this. If it lasts, read `journalctl -u vpcnet-agent` on the node.",
            grace_seconds=REACTION_SECONDS,
            message="Docker has left its bridges' unpublished ports open, since we turned forwarding on before it.",
        )


def ports() -> Iterator[Symptom]:
    if ports_record.SINGLE_FILE.exists():  # an earlier release's agent runs, and has rules of its own
        return
    published = inspection.of_live_links()
    for link, cause in inspection.not_held(published):
        yield Symptom(
            rules.PORT_NOT_HELD, published[link].name, "held", cause, instance_key=link, grace_seconds=REACTION_SECONDS
        )
    for link in inspection.closed_to_localhost(published):
        name = inspection.localhost_switch(link).replace("/", ".")
        yield Symptom(rules.SYSCTL_DRIFT, name, "1", "0", severity="error", grace_seconds=REACTION_SECONDS)
    for table in inspection.wrong_tables():
        message = f"Our {table} does not publish the ports that containers asked for."
        yield Symptom(
            rules.FIREWALL_DRIFT,
            "published ports",
            "as containers asked",
            "other ports",
            instance_key=table,
            grace_seconds=REACTION_SECONDS,
            message=message,
        )


def max_pods(run: RunCommand, snapshot: PoolSnapshot) -> Iterator[Symptom]:
    found = kubelet.max_pods(run)
    if not (found and snapshot.node.primary and snapshot.node.limits):
        return
    admitted, place = found
    most = status.max_pods(snapshot)
    if admitted > most:
        holds = most - status.HOST_NETWORK_PODS
        yield Symptom(
            rules.MAX_PODS_TOO_HIGH,
            "",
            f"at most {most}",
            str(admitted),
            f"Set maxPods to {most} in {place}, and restart kubelet. `vpcnet max-pods` prints that value.",
            message=f"kubelet's maxPods is {admitted}, but the node has addresses for {holds} pods. More would hang.",
        )
