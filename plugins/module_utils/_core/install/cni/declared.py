"""The networks that the role cni declares: ours, the further ones of vpcnet_networks, and one for each pool."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...changes import RunResult
from ...errors import InvalidInput, VpcnetError
from ...interface_names import FIRST_INTERFACE
from ...node import networks as of_node
from ...node import pool_choice
from ...pool import settings
from ...pool.settings import Settings
from ...pool.tags import DEFAULT_POOL
from ...tuning.apply import allowlist_file
from .. import ownership
from ..operations import RunCommand
from ..runtimes import plan as runtimes
from . import allowlist, conflist, desired_config, directory, installed, plan, refusal, registry
from .desired_config import FILENAME, DesiredConfig, unless_library_is_missing

VARIABLES = (
    *("network_name", "container_tuning", "chained_plugins", "tuning_allowlist", "networks"),
    *("cni_conf_dir", "cni_bin_dir", "cni_state", "take_over", "runtimes", "pools"),
)
_PARTS = ("name", "pool", "tuning", "chained_plugins")
_KEYS = (*_PARTS, "config", "filename")


@dataclass(frozen=True)
class Networks:
    default: DesiredConfig
    further: tuple[DesiredConfig, ...]
    runtimes: tuple[str, ...] | None  # None for those that the node has
    pools: Settings  # of these, only the named pools count

    @property
    def every(self) -> tuple[DesiredConfig, ...]:
        return (self.default, *self.further)


def from_variables(given: Mapping[str, Any]) -> Networks:
    """The variables are those of the role cni, without their prefix."""
    pools = settings.parse({"pools": given.get("pools") or None})
    first = replace(desired_config.from_variables(given, by_namespace=pool_choice.has_namespaces(pools)), is_first=True)
    networks = Networks(first, (), runtimes.parse_choice(given.get("runtimes")), pools)
    entries = given.get("networks") or []
    if not isinstance(entries, list):
        raise InvalidInput(f"vpcnet_networks is {entries!r}: write a list, with an entry for each further network")
    for number, entry in enumerate(entries, 1):
        try:
            networks = replace(networks, further=(*networks.further, _further(entry, networks)))
        except InvalidInput as error:
            raise InvalidInput(f"entry {number} of vpcnet_networks: {error}") from None
    for name, pool in pools.named_pools.items():
        try:
            own = _further({"name": name, "pool": name, "tuning": pool.tuning}, networks)
        except InvalidInput as error:
            raise InvalidInput(f"the network of the pool {name} in vpcnet_pools: {error}") from None
        networks = replace(networks, further=(*networks.further, own))
    return networks


def with_lingering(networks: Networks) -> Networks:
    """A removed pool's networks stay until their last container has gone, since a runtime needs them to end one.

    They start no other, as the node has no such pool.
    """
    names = {wanted.conflist.name for wanted in networks.every}
    for each in dropped(networks):
        if not (each.text and each.is_further and each.path.parent == networks.default.active_path.parent):
            continue
        network = conflist.written(each.text)
        is_removed = network.pool not in ("", *networks.pools.pools)
        if is_removed and network.name not in names and network.name in of_node.in_use():
            kept = DesiredConfig(network, False, None, each.path, each.bin_dir, "present", False)
            networks = replace(networks, further=(*networks.further, replace(kept, is_further=True, is_lingering=True)))
    return networks


def validate(networks: Networks) -> None:
    """Check all that needs no node."""
    for wanted in networks.every:
        desired_config.validate(replace(wanted, allowlist=networks.default.allowlist))
    for wanted, pool in _pairings(networks):
        try:
            of_node.tuning_of(wanted.conflist.from_main[0], networks.pools, pool, FIRST_INTERFACE)
        except InvalidInput as error:
            raise InvalidInput(f"the pool {pool} on the network {wanted.conflist.name}: {error}") from None


def _pairings(networks: Networks) -> list[tuple[DesiredConfig, str]]:
    """Each network of our plugin, with each named pool that a container on it can have."""
    found = []
    for wanted in networks.every:
        for name, pool in networks.pools.named_pools.items():
            by_namespace = pool.namespaces and wanted.conflist.main_type == conflist.MAIN and not wanted.conflist.pool
            if wanted.conflist.pool == name or by_namespace:
                found.append((wanted, name))
    return found


def dropped(networks: Networks) -> list[installed.Installed]:
    """What the role installed and no longer declares: further networks, and its first one in a former folder."""
    declared = {_place(path) for wanted in networks.every for path in (wanted.active_path, wanted.staged_path)}
    of_role = [each for each in installed.every() if each.is_further or each.is_first]
    return [each for each in of_role if _place(each.path) not in declared]


def plan_all(
    run: RunCommand,
    networks: Networks,
    *,
    check: bool,
    early: bool = False,
    strict: bool = False,
    mtu: int | None = None,
) -> RunResult:
    """Changes nothing, and raises for anything that is refused.

    `early` means before the role runtime, so a library may be missing. `strict` and `mtu` are as in refusal.py.
    """
    _refuse_other_cluster_networks(networks)
    result, written, closing = RunResult(), [], []
    going = dropped(networks)
    result.changes += [change for each in going if each.is_further for change in ownership.give_back(each.path)]
    for wanted in networks.every:
        if wanted.is_lingering:
            written.append(wanted.conflist)
            result.warnings.append(
                f"the network {wanted.conflist.name} stays, although its pool is removed, since containers are on it. "
                "It starts no other: run this again once they have ended"
            )
            continue
        _refuse_namesakes(wanted, going)
        planned = plan.plan(run, wanted, check=check or early, further_keys=_further_keys(networks))
        written.append(planned.conflist)
        result.changes += [*planned.opening, *planned.middle]
        closing += planned.closing
        result.warnings += planned.warnings
        result.warnings += refusal.refuse_if_unusable(run, wanted, planned, check=check, strict=strict, mtu=mtu)
    result.changes += closing
    # The new folder has the network before the former one loses it, and gets back what a take-over moved.
    for former in (each.path for each in going if each.is_first):
        result.changes += map(directory.move_back, directory.moved_by(former.with_name(FILENAME)))
        result.changes += ownership.give_back(former)
    offered = runtimes.plan(run, networks.runtimes, networks.default, written)
    if offered.clashes:
        raise VpcnetError(f"{offered.clashes[0]}, or give the pool's network another name")
    for runtime, obstacle in offered.obstacles:
        # Nobody asked for a runtime that was merely found, so the node goes on serving the others.
        if runtime in (networks.runtimes or ()):
            raise VpcnetError(obstacle)
        result.warnings.append(f"{obstacle}; or leave {runtime} out of vpcnet_runtimes")
    result.changes = registry.kept_true(result.changes, [wanted.path for wanted in networks.every])
    result.changes += offered.changes
    result.warnings = list(dict.fromkeys([*result.warnings, *offered.warnings]))
    return result


def plan_allowing(networks: Networks, *, check: bool) -> RunResult:
    """Let the allowlist allow the pools' sysctls before they are stored, since a start gets them from then on."""
    result = RunResult()
    skipped = result.warnings if check else None
    keys = [key for wanted in networks.further if wanted.conflist.pool for key in wanted.conflist.sysctl_keys]
    with unless_library_is_missing("the allowlist's patterns were not checked", skipped):
        if keys and not allowlist.allows(allowlist_file.read(), keys):
            result.changes, _closing = plan.around_conflists(networks.default, _further_keys(networks), [], skipped)
    return result


def record(networks: Networks) -> None:
    for wanted in networks.every:
        plan.record(wanted)
    runtimes.adopt()


def _further_keys(networks: Networks) -> list[str]:
    return [key for wanted in networks.further if not wanted.is_lingering for key in wanted.conflist.sysctl_keys]


def _place(path: Path) -> Path:
    """Two names may lead to one folder."""
    return path.parent.resolve() / path.name


def _refuse_namesakes(wanted: DesiredConfig, going: list[installed.Installed]) -> None:
    """Whoever asked for the pool's network might get the other, and so none of the pool's groups."""
    leaving = {each.path for each in going}
    for entry in directory.others(wanted) if wanted.conflist.pool else ():
        if entry.conflist.name == wanted.conflist.name and entry.path not in leaving:
            raise VpcnetError(
                f"{entry.path} has another network called {wanted.conflist.name}: remove that, "
                "or give the pool's network another name"
            )


def _refuse_other_cluster_networks(networks: Networks) -> None:
    wanted = networks.default
    if wanted.take_over or wanted.state == "staged":
        return
    own = {path for each in networks.further for path in (each.active_path, each.staged_path)}
    own.update(each.path for each in dropped(networks))
    if others := [path for path in directory.cluster_networks(wanted) if path not in own]:
        if wanted.active_path.exists() and directory.read(others[0]).is_aws_nodes:
            raise VpcnetError(
                f"aws-node has put {others[0]} in front of our conflist: run vpcnet.cni.takeover, which adopts all "
                "that it has left"
            )
        raise VpcnetError(
            f"another cluster network is configured in {', '.join(map(str, others))}: set vpcnet_cni_state to staged "
            "to install beside it, or vpcnet_take_over to true to replace it for new containers"
        )


def _further(entry: object, earlier: Networks) -> DesiredConfig:
    if not isinstance(entry, Mapping):
        raise InvalidInput(f"it is {entry!r}: write a mapping with name, or with config")
    given = {key: value for key, value in entry.items() if value is not None}
    if unknown := sorted(map(str, given.keys() - set(_KEYS))):
        raise InvalidInput(f"it has the key {unknown[0]!r}: use {', '.join(_KEYS)}")
    if "config" in given and given.keys() & set(_PARTS):
        raise InvalidInput(f"config is a whole conflist: give it without {', '.join(_PARTS)}")
    if not given.keys() & {"name", "config"}:
        raise InvalidInput("it has no name: give one, or a whole conflist as config")
    default = earlier.default
    given.update(conf_dir=default.active_path.parent, bin_dir=default.bin_dir, state=default.state)
    network = desired_config.from_options(given).conflist
    name, filename = network.name, f"50-{network.name}.conflist"
    if network.pool not in ("", *earlier.pools.pools):
        raise InvalidInput(f"it has the pool {network.pool}, which is not in vpcnet_pools: correct it, or add that")
    if network.pool not in ("", DEFAULT_POOL):
        filename = desired_config.filename_on_a_pool(name)
        if given.get("filename", filename) != filename:
            raise InvalidInput("under another filename, a pool's network could become the default: leave filename out")
    wanted = desired_config.from_options(
        {"filename": filename, **given}, by_namespace=pool_choice.has_namespaces(earlier.pools)
    )
    if wanted.active_path.name <= FILENAME:
        raise InvalidInput(f"containerd would use {wanted.active_path.name} in place of {FILENAME}: let it sort later")
    if any(name == other.conflist.name or wanted.staged_path == other.staged_path for other in earlier.every):
        raise InvalidInput(f"another network has the name {name}, or the same filename: give each its own")
    return replace(wanted, is_further=True)
