"""The node's conflists and allowlist: whether they are as declared or as written, and whether containers can start."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ... import paths
from ...errors import MissingLibrary, VpcnetError
from ...install import entry_points, kubelet, ownership
from ...install.cni import allowlist, conflist, declared, desired_config, directory, installed, obstacles, plan
from ...install.cni.conflist import Conflist
from ...install.cni.declared import Networks
from ...install.cni.desired_config import FILENAME, ROLES_NAMES, DesiredConfig
from ...install.cni.installed import Installed
from ...install.cni.obstacles import Obstacle
from ...install.operations import RunCommand
from ...node import pool_choice
from ...node.networks import in_use
from ...node.session import Session
from ...tuning.apply import allowlist_file
from .. import rules
from ..symptoms import Symptom, of_pool
from . import host, runtimes
from .installation import file_drift

_BY_TASK = "Run the cni_config task that installed it again, or one with state: absent if it is no longer wanted."


def as_declared(run: RunCommand, networks: Networks) -> Iterator[Symptom]:
    """Networks that a cni_config task installed are in no inventory, so they are held to what was written."""
    conflists = []
    networks = declared.with_lingering(networks)
    for wanted in networks.every:
        if wanted.is_lingering:
            conflists.append(wanted.conflist)
            continue
        planned = plan.plan(run, replace(wanted, take_over=False), check=True)
        conflists.append(planned.conflist)
        for symptom in file_drift(rules.CONFLIST_DRIFT, planned.conflist_changes):
            severity = symptom.severity if wanted.path.exists() else "error"
            yield replace(symptom, severity=severity, pool=wanted.conflist.pool)
        yield from file_drift(rules.ALLOWLIST_DRIFT, planned.allowlist_changes)
        yield from _shadowed(wanted)
        place = Installed(wanted.path, wanted.bin_dir, wanted.is_further)
        yield from of_pool(wanted.conflist.pool, _starts(run, place, wanted.conflist))
    dropped = declared.dropped(networks)
    for each in dropped:
        variable = "vpcnet_networks" if each.is_further else "vpcnet_cni_conf_dir"
        if desired_config.is_of_a_pool(each.path):
            variable = "vpcnet_pools or vpcnet_networks"
        message = f"The network in {each.path} is no longer in {variable}."
        yield Symptom(rules.CONFLIST_DRIFT, str(each.path), "no such file", "installed", message=message)
    declared_paths = {wanted.path for wanted in networks.every}
    for each in installed.every():
        if not (each.is_further or each.path.name in ROLES_NAMES or each.path in declared_paths):
            yield from _as_written(run, each)
    yield from runtimes.as_declared(run, networks, conflists)


def as_installed(run: RunCommand) -> Iterator[Symptom]:
    """With no inventory, everything is held to what was last written."""
    every, default = installed.every(), _default()
    for each in every:
        if each == default or each.path.name not in ROLES_NAMES:
            yield from _as_written(run, each)
    if default is None:
        if not any(conflist.MAIN in directory.read(each.path).types for each in every):
            yield replace(_missing(Path(desired_config.CONF_DIR, FILENAME)), severity="error")
        return
    active = default.path.with_name(FILENAME)
    if default.path == active:
        yield from _shadowed(
            DesiredConfig(directory.read(active), False, None, active, default.bin_dir, "present", False)
        )
    if allowlist.installed_with(active) not in (None, allowlist_file.read()):
        message = f"The allowlist {paths.ALLOWLIST} has been changed or deleted since it was installed."
        yield Symptom(rules.ALLOWLIST_DRIFT, str(paths.ALLOWLIST), "as installed", "changed", message=message)


def intact_default() -> Conflist | None:
    """The role's own network, if it is as it was written."""
    default = _default()
    return directory.read(default.path) if default and ownership.is_intact(default.path) else None


def is_active() -> bool:
    """Whether the role's network is the one that pods get."""
    default = _default()
    return default is not None and default.path.name == FILENAME


def of_obstacle(path: Path, bin_dir: Path, obstacle: Obstacle) -> Symptom:
    if obstacle.kind == "untried":
        return Symptom(rules.CHECK_FAILED, str(path), "a trial", obstacle.cause)
    message = f"No container can start on the network in {path}, since {obstacle.cause}."
    if obstacle.kind != "missing_plugin":
        return Symptom(rules.START_FAILS, str(path), "containers can start", obstacle.cause, message=message)
    remedy = "" if obstacle.plugin in (*entry_points.PLUGINS, kubelet.LOOPBACK) else "Install that plugin."
    return Symptom(rules.PLUGIN_MISSING, obstacle.plugin, f"a program in {bin_dir}", "none", remedy, message=message)


def _default() -> Installed | None:
    """One that an earlier run left in another folder may have been deleted since."""
    found = [each for each in installed.every() if each.path.name in ROLES_NAMES]
    return max(found, key=lambda each: each.path.stat().st_mtime if each.path.exists() else 0, default=None)


def _as_written(run: RunCommand, network: Installed) -> Iterator[Symptom]:
    path = network.path
    of_role = network.is_further or path.name in ROLES_NAMES
    remedy = "" if of_role else _BY_TASK
    if not path.exists():
        if not directory.is_moved_aside(path):
            yield replace(_missing(path), remedy=remedy, severity="error" if of_role else None)
        return
    if not ownership.is_intact(path):
        message = f"The file {path} has been changed since it was installed."
        yield Symptom(rules.CONFLIST_DRIFT, str(path), "as installed", "changed", remedy, message=message)
    yield from _starts(run, network, Conflist({}))


def _missing(path: Path) -> Symptom:
    message = f"The file {path} is missing, so no container can start on its network."
    return Symptom(rules.CONFLIST_DRIFT, str(path), "the file, as declared", "missing or empty", message=message)


def _shadowed(wanted: DesiredConfig) -> Iterator[Symptom]:
    ahead = directory.shadowing(wanted) if wanted.state == "present" else {}
    for path, reason in directory.unintended(wanted, ahead).items():
        remedy = host.BY_TAKEOVER if directory.read(path).is_aws_nodes else ""
        found = f"{path.name} {reason}"
        yield Symptom(rules.CONFLIST_SHADOWED, str(path), f"runtimes use {wanted.path.name}", found, remedy)


def _starts(run: RunCommand, place: Installed, wanted: Conflist) -> Iterator[Symptom]:
    """Of the file as it is. Of `wanted`, which is to replace it, only the plugins are looked for."""
    path, bin_dir, is_default = place.path, place.bin_dir, place.path.name in ROLES_NAMES
    network = directory.read(path)
    found: list[Obstacle] = []
    for each in (wanted, network):
        found += obstacles.missing_plugins(each, bin_dir, is_default=is_default, ours_too=True)
    if network.document:
        found += obstacles.find(run, network, bin_dir, is_default=is_default, read_only=True)
        try:
            _require_pool(network)
            allowlist_file.enforce(network.sysctl_keys)
        except MissingLibrary:  # the check of the installed code reports that
            pass
        except VpcnetError as error:
            found.append(Obstacle("tuning", str(error)))
    elif path.exists():
        found.append(Obstacle("tuning", "that file is not a JSON object: install it again"))
    return (of_obstacle(path, bin_dir, obstacle) for obstacle in dict.fromkeys(found))


def _require_pool(network: Conflist) -> None:
    """A removed pool's network is meant to stay for as long as it has containers."""
    if network.pool and network.name not in in_use() and (settings := Session().stored_settings()):
        pool_choice.choose(settings, network.pool)
