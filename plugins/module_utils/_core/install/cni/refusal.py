"""Refuse a conflist that would stop containers from starting, before anything on the node has changed."""

from __future__ import annotations

from ...errors import InvalidInput, VpcnetError
from ...node import pool_choice
from ...node.session import Session
from ...pool.tags import DEFAULT_POOL
from .. import kubelet
from ..operations import RunCommand
from . import directory, multus, obstacles
from .desired_config import DesiredConfig, filename_on_a_pool
from .plan import Plan


def refuse_if_unusable(
    run: RunCommand, wanted: DesiredConfig, plan: Plan, *, check: bool, strict: bool = False, mtu: int | None = None
) -> list[str]:
    """Returns warnings.

    Tuning that the kernel refuses is always an error. A later task may yet install or upgrade a plugin, so unless
    `strict`, a fault of a plugin is one only if containers would leave a network for this one.
    """
    if wanted.state == "absent":
        return []
    for front in directory.in_front(wanted):
        named = multus.cluster_network(front.conflist)
        if named != wanted.path.name and named in (wanted.active_path.name, wanted.staged_path.name):
            raise VpcnetError(
                f"{front.path} hands pods to {named}, but the network would be in {wanted.path.name}: "
                "give Multus another network first"
            )
    ahead = [path for path in plan.shadowing if directory.read(path).main_type != wanted.conflist.main_type]
    if ahead and strict and wanted.is_default and kubelet.is_on_containerd():
        raise VpcnetError(
            f"no pod would get a VPC address, since {ahead[0]} {plan.shadowing[ahead[0]]}: "
            "remove it, or set vpcnet_take_over to true"
        )
    changing = bool(plan.conflist_changes) or plan.moved != directory.moved(wanted)
    strict = strict or (changing and _displaces(wanted))
    warnings = []
    for obstacle in obstacles.find(
        run, plan.conflist, wanted.bin_dir, is_default=wanted.is_default, read_only=check or not changing, mtu=mtu
    ):
        cause = f"no container could start on the network {plan.conflist.name}, since {obstacle.cause}"
        if obstacle.kind == "untried":
            warnings.append(obstacle.cause)
        elif strict or obstacle.kind == "tuning":
            raise VpcnetError(f"{cause}. {wanted.path} was left as it is")
        elif obstacle.kind != "missing_plugin":  # the plan warns of that
            warnings.append(cause)
    return warnings


def refuse_pool_as_default(wanted: DesiredConfig) -> None:
    """For a task that gives no filename."""
    pool = wanted.conflist.pool
    if wanted.state != "absent" and pool not in ("", DEFAULT_POOL) and not wanted.is_default:
        raise InvalidInput(
            f"as {wanted.active_path.name}, the network of the pool {pool} could become containerd's default: "
            f"give the filename {filename_on_a_pool(wanted.conflist.name)}, or another if that is meant"
        )


def refuse_unknown_pool(wanted: DesiredConfig, *, check: bool) -> list[str]:
    """For a task, which knows only the pools that the node has. Returns warnings."""
    pool = wanted.conflist.pool
    if wanted.state == "absent" or pool in ("", DEFAULT_POOL):
        return []
    settings = Session().stored_settings()
    if settings is None or (check and pool not in settings.pools):
        return [f"this node has no pool {pool} yet, so no container starts on the network until it has"]
    pool_choice.choose(settings, pool)
    return []


def _displaces(wanted: DesiredConfig) -> bool:
    if wanted.active_path.exists() or wanted.staged_path.exists():
        return True
    others = directory.others(wanted)
    is_first = wanted.take_over or all(wanted.path.name < entry.path.name for entry in others)
    return bool(others) and is_first and wanted.state == "present"
