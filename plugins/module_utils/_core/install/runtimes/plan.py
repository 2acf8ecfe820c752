"""Offer the role's networks to podman, Docker and Nomad, which choose a network by its name."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ... import paths, programs
from ...changes import Change
from ...errors import InvalidInput, VpcnetError
from ...runtimes import record
from ...runtimes.docker import networks as docker
from ...runtimes.podman.protocol import DRIVER
from .. import operations, ownership
from ..cni import conflist
from ..cni.conflist import Conflist
from ..cni.desired_config import DesiredConfig
from ..operations import RunCommand
from . import containerd, nomad, podman

RUNTIMES = ("podman", "docker", "nomad")


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    obstacles: list[tuple[str, str]] = field(default_factory=list)  # a runtime, and why it cannot have a network
    warnings: list[str] = field(default_factory=list)
    clashes: list[str] = field(default_factory=list)  # those obstacles that would give a pool's name to another network

    def note_namesake(self, runtime: str, network: Conflist, obstacle: str) -> None:
        self.obstacles.append((runtime, obstacle))
        if network.pool:
            self.clashes.append(obstacle)


def parse_choice(given: object) -> tuple[str, ...] | None:
    """None stands for those that the node has."""
    if given is None:
        return None
    if not (isinstance(given, list) and all(each in RUNTIMES for each in given)):
        raise InvalidInput(f"vpcnet_runtimes is {given!r}: list any of {', '.join(RUNTIMES)}")
    return tuple(given)


def plan(run: RunCommand, chosen: Collection[str] | None, default: DesiredConfig, networks: Sequence[Conflist]) -> Plan:
    """Read-only. `networks` are the conflists as they will be written, the role's own first."""
    runtimes = _found() if chosen is None else chosen
    made, before = Plan(), record.read()
    ours = [each for each in networks if each.main_type == conflist.MAIN]
    for_podman = _for_podman(run, made, default, ours) if "podman" in runtimes else {}
    for_nomad = _for_nomad(made, default, networks) if "nomad" in runtimes else {}
    names, in_docker = _for_docker(made, ours if "docker" in runtimes else [], had_any=bool(before.docker))
    files = {**containerd.files(default.active_path.parent, ours), **for_podman, **for_nomad}
    for path in before.files:
        if path not in files:
            made.changes += ownership.give_back(path)
    if for_podman:
        made.changes += ownership.link(podman.PLUGIN, default.bin_dir / conflist.MAIN)
    else:
        made.changes += ownership.give_back(podman.PLUGIN)
    # The agent must know what is wanted before Docker tells it of a deletion.
    made.changes += _put_record(record.Record(names, files))
    for path, text in files.items():
        is_surely_ours = path not in for_podman or podman.driver_of(path) == DRIVER
        made.changes += ownership.put(path, text, ours=True if is_surely_ours else None)
    made.changes += in_docker
    in_nomad = {path for path in before.files if ownership.is_for_nomad(path)}
    if in_nomad != set(for_nomad):
        made.changes += nomad.reload(run, has_new_network=not in_nomad.issuperset(for_nomad))
    return made


def adopt() -> None:
    """After the plan has been applied, note as ours the files that needed no change."""
    ownership.adopt(*record.read().files)


def _put_record(wanted: record.Record) -> list[Change]:
    if wanted == record.Record():
        return operations.delete(record.PATH)
    return operations.put(record.PATH, record.render(wanted), shown=False)


def _found() -> list[str]:
    present = {
        "podman": programs.is_installed("podman"),
        "docker": programs.is_present("dockerd"),
        "nomad": programs.is_present("nomad"),
    }
    return [name for name in RUNTIMES if present[name]]


def _for_podman(run: RunCommand, made: Plan, default: DesiredConfig, ours: Sequence[Conflist]) -> dict[Path, str]:
    version = podman.netavark_version(run) if programs.is_installed("podman") else podman.HAS_PLUGINS_SINCE
    if version is None:
        return {}
    if obstacle := podman.obstacle(version, default.active_path.parent):
        made.obstacles.append(("podman", obstacle))
        return {}
    files = {}
    for network in ours:
        path = podman.path_of(network.name)
        is_taken = os.path.lexists(path) and podman.driver_of(path) != DRIVER and not ownership.is_ours(path)
        had_taken_over = os.path.lexists(ownership.saved(path))
        if is_taken and network.pool:
            made.note_namesake("podman", network, f"podman has another network called {network.name}: remove that")
        elif default.state == "staged" and (is_taken or had_taken_over):
            made.warnings.append(f"podman's own network {network.name} stays in use while ours is staged")
        elif is_taken and not default.take_over:
            remedy = "remove that, or set vpcnet_take_over to true"
            made.obstacles.append(("podman", f"podman has another network called {network.name}: {remedy}"))
        else:
            files[path] = podman.text_of(network.name)
            made.warnings += _unchained("podman with netavark", network)
    return files


def _for_nomad(made: Plan, default: DesiredConfig, networks: Sequence[Conflist]) -> dict[Path, str]:
    if not any(folder.resolve() == default.bin_dir.resolve() for folder in nomad.plugin_folders()):
        made.obstacles.append(("nomad", f"Nomad does not look for plugins in {default.bin_dir}: add that to cni_path"))
        return {}
    if nomad.folder().resolve() == default.active_path.parent.resolve():
        return {}
    files = {}
    for network in networks:
        if others := nomad.namesakes(network.name):
            made.note_namesake("nomad", network, f"Nomad has a network {network.name} in {others[0]}: delete that file")
        else:
            files[nomad.path_of(network.name)] = network.render()
    return files


def _for_docker(made: Plan, ours: Sequence[Conflist], *, had_any: bool) -> tuple[tuple[str, ...], list[Change]]:
    """The names of our networks there, and the changes. If Docker is stopped, the agent makes them later."""
    for network in ours:
        made.warnings += _unchained("Docker", network)
    names = [network.name for network in ours]
    try:
        present = docker.networks() if names or had_any else []
        unwanted = {
            each.name: docker.containers_on(each) for each in present if each.is_ours and each.name not in names
        }
    except VpcnetError as error:
        made.obstacles.append(("docker", str(error)))
        return tuple(names), []
    for network in ours:
        if any(each.name == network.name and not each.is_ours for each in present):
            obstacle = f"Docker has another network called {network.name}: remove it with docker network rm"
            made.note_namesake("docker", network, obstacle)
    for name, containers in unwanted.items():
        if containers:
            raise VpcnetError(
                f"Docker's network {name} is no longer wanted, but {min(containers)} is on it: "
                "stop that container first"
            )
    changes = [Change(f"delete Docker's network {name}", partial(docker.delete, name)) for name in unwanted]
    if present and paths.DOCKER_PLUGIN_SOCKET.is_socket():
        create = partial(docker.create_missing, lambda: names)
        taken = {each.name for each in present}
        changes += [Change(f"create Docker's network {name}", create) for name in names if name not in taken]
    return tuple(names), changes


def _unchained(runtime: str, network: Conflist) -> list[str]:
    left_out = [kind for kind in network.types[1:] if kind != conflist.PORTMAP]
    if not left_out:
        return []
    return [
        f"{runtime} runs no CNI plugin, so its containers on the network {network.name} do without "
        f"{', '.join(left_out)}: unless that is fine, leave it out of vpcnet_runtimes"
    ]
