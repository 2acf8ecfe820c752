"""The roles' removal tasks. The store goes only once EC2 has all that it lists."""

from __future__ import annotations

import time
from pathlib import Path

from .. import paths
from ..changes import Change
from ..errors import VpcnetError
from ..node import teardown
from ..node.session import Session
from ..pool.settings import Settings
from ..pool.snapshot import PoolSnapshot
from ..tuning.apply import host_tuning
from . import agent_units, host, operations, releases, systemctl


def snapshot() -> PoolSnapshot | None:
    """None on a host that has never had a pool."""
    session = Session()
    if not session.has_store:
        return None
    pool = session.preview()
    return PoolSnapshot(pool, session.stored_settings() or Settings(), time.time())


def refuse_if_in_use(found: PoolSnapshot, wait_timeout: float) -> None:
    if owners := sorted(str(lease.owner) for lease in found.pool.leases.values()):
        count = "1 address is" if len(owners) == 1 else f"{len(owners)} addresses are"
        raise VpcnetError(
            f"{count} leased on this node, such as by {owners[0]}: stop the containers and release named leases, "
            "or set vpcnet_force to true to cut them off"
        )
    if _cooled_in(found) > wait_timeout:
        raise VpcnetError(
            f"released addresses will be cooling for {_cooled_in(found):.0f} s more: run this later, "
            "raise vpcnet_wait_timeout, or set vpcnet_force to true"
        )


def release(found: PoolSnapshot, *, force: bool) -> list[Change]:
    """Wait for cooling addresses, or with `force` end every lease, so that a drain can return everything."""
    if not force:
        return [Change("wait for addresses to cool", lambda: time.sleep(_cooled_in(found)))] if found.cooling else []
    steps = teardown.end_all_leases(check=True) or ["end the cooldown"] * bool(found.cooling)
    return [Change("; ".join(steps), lambda: teardown.end_all_leases(check=False))] if steps else []


def refuse_if_holding(found: PoolSnapshot) -> list[str]:
    """Returns warnings of what the pool must never give back, which is the operator's from now on."""
    kept = [block for block in found.blocks if found.withheld.intersection(block.addresses)]
    enis = [eni for eni in found.pool.enis.values() if eni.role == "pool" and eni.exists]
    kept_enis = [eni for eni in enis if eni.elastic or eni.foreign_blocks or eni.id in {block.eni for block in kept}]
    due = [block.cidr for block in found.blocks if block not in kept] + [e.id for e in enis if e not in kept_enis]
    if due or found.pool.pending_assignments or found.pool.creating:
        causes = "".join(f" ({backoff.message})" for backoff in found.pool.backoffs.values())
        raise VpcnetError(
            f"EC2 has not yet taken back {', '.join(due) or 'what an unanswered call may have assigned'}{causes}. "
            "The node is drained and still installed: run vpcnet.cni.remove again"
        )
    names = [*(block.cidr for block in kept), *(eni.id for eni in kept_enis)]
    return [f"{name} stays on the instance, for an Elastic IP, an exclusion or another's address" for name in names]


def datapath_and_store(found: PoolSnapshot | None, *, force: bool) -> list[Change]:
    """Only with the agent stopped. The store goes last, since it has the host's original settings."""
    steps = []
    # Check mode has ended no lease, so it cannot ask whether one is in the way.
    installed = paths.LIBRARIES.is_dir() or Session().has_store
    if installed and (traces := teardown.remove_datapath(force=True, check=True)):
        steps.append(Change("; ".join(traces), lambda: teardown.remove_datapath(force=force, check=False)))
    if found and found.settings.metrics_textfile:  # node_exporter would go on serving it
        steps += operations.delete(Path(found.settings.metrics_textfile))
    return [*steps, *operations.delete(paths.STATE_DIR), *operations.delete(paths.SETTINGS)]


def refuse_if_installed(*roles: str) -> None:
    """Each of these roles needs what is about to be removed, or would lose its record of the host's originals."""
    installed = {
        "agent": Session().has_store or (systemctl.UNIT_DIR / agent_units.SERVICE).exists(),
        "tuning": host_tuning.STORED.exists(),
        "host": host.RECORD.exists(),
    }
    if left := [role for role in roles if installed[role]]:
        raise VpcnetError(
            f"the role vpcnet.cni.{left[0]} is still installed on this node: run its removal tasks first, "
            "or the playbook vpcnet.cni.remove"
        )


def code(plugin_dir: Path) -> list[Change]:
    folders = sorted({plugin_dir, *releases.plugin_dirs()})
    plugins = [folder / name for folder in folders for name in releases.PLUGINS]
    going = (paths.CONFIG_DIR, paths.RUN_DIR, *plugins, releases.COMMAND, paths.LIBRARIES, paths.HOME)
    return [change for path in going for change in operations.delete(path)]


def _cooled_in(found: PoolSnapshot) -> float:
    ends = [found.pool.cooling[address] + found.settings.cooldown for address in found.cooling]
    return max([0.0, *(end - time.time() for end in ends)])
