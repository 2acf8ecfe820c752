"""The node's side of the playbook remove. The store goes only once EC2 has all that it lists."""

from __future__ import annotations

import time
from pathlib import Path

from .. import paths
from ..errors import VpcnetError
from ..node import session, teardown
from ..pool.settings import Settings
from ..pool.snapshot import PoolSnapshot
from ..store import rescue, settings_file
from ..store.database import Store
from . import agent_units, changes, host, releases
from .changes import Change, RunCommand


def snapshot() -> PoolSnapshot | None:
    """None on a host that has never had a pool."""
    if not paths.STORE.exists() and rescue.load(paths.STORE) is None:
        return None
    pool = session.preview(Store(paths.STORE, read_only=True))
    return PoolSnapshot(pool, settings_file.load(paths.SETTINGS) or Settings(), time.time())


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
    """Leave nothing that a drain would keep."""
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


def plan(run: RunCommand, plugin_dir: Path, *, force: bool) -> list[Change]:
    steps = agent_units.stop(run)
    installed = paths.LIBRARIES.is_dir() or paths.STORE.exists()
    # Check mode has ended no lease, so it cannot ask whether one is in the way.
    if installed and (traces := teardown.remove_datapath(force=True, check=True)):
        steps.append(Change("; ".join(traces), lambda: teardown.remove_datapath(force=force, check=False)))
    steps += host.restore(run)
    folders = sorted({plugin_dir, *releases.plugin_dirs()})
    plugins = [folder / name for folder in folders for name in releases.PLUGINS]
    # The code goes last, since a second try needs it for as long as there is a store.
    code = [*plugins, releases.COMMAND, paths.LIBRARIES, paths.HOME]
    for path in (paths.STATE_DIR, paths.CONFIG_DIR, paths.RUN_DIR, *code):
        steps += changes.delete(path)
    return steps


def _cooled_in(found: PoolSnapshot) -> float:
    ends = [found.pool.cooling[address] + found.settings.cooldown for address in found.cooling]
    return max([0.0, *(end - time.time() for end in ends)])
