"""Take our networks out of podman, Docker and Nomad."""

from __future__ import annotations

from functools import partial

from ...changes import Change
from ...errors import VpcnetError
from ...runtimes import record
from ...runtimes.docker import engine
from ...runtimes.docker import networks as docker
from ...runtimes.docker.protocol import DRIVER
from .. import operations, ownership
from ..operations import RunCommand
from . import nomad, podman


def refuse_if_needed() -> None:
    """A network whose driver has gone can be neither used nor, in Docker, deleted."""
    written = record.read()
    if written.docker and docker.was_created() and not engine.running_pid():
        raise VpcnetError(
            f"Docker is stopped, so its network {written.docker[0]} cannot be deleted: start Docker, "
            "or set vpcnet_force to true to leave that network behind"
        )
    others = [f"podman's network {path.stem}" for path in podman.using_our_driver() if not ownership.is_ours(path)]
    others += [f"Docker's network {each.name}" for each in _in_docker() if not each.is_ours]
    if others:
        raise VpcnetError(
            f"{' and '.join(others)} needs the driver {DRIVER}: remove it, or set vpcnet_force to true to break it"
        )


def of_role(run: RunCommand) -> list[Change]:
    """Containers that are running keep their network, and podman keeps the plugin that will take theirs down."""
    written = record.read()
    steps = []
    for path in written.files:
        steps += ownership.give_back(path)
    steps += operations.delete(record.PATH)
    steps += [_deletion(each) for each in _in_docker() if each.is_ours and not docker.containers_on(each)]
    if any(ownership.is_for_nomad(path) for path in written.files):
        steps += nomad.reload(run)
    return steps


def before_the_agent_goes() -> list[Change]:
    """No lease is left by now, so a container that is still on one of these has been cut off by force."""
    steps = operations.delete(record.PATH)
    return steps + [_deletion(each, disconnect=True) for each in _in_docker() if each.is_ours]


def _in_docker() -> list[docker.Network]:
    if not (docker.was_created() or record.read().docker):  # a Docker that never had one may well hang
        return []
    return [each for each in docker.networks() if each.driver == DRIVER]


def _deletion(network: docker.Network, *, disconnect: bool = False) -> Change:
    return Change(
        f"delete Docker's network {network.name}", partial(docker.delete, network.name, disconnect=disconnect)
    )
