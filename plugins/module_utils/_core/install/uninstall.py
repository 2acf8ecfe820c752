"""The roles' removal tasks for the pool's store and for our own folders. The store goes only once EC2 has all back."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .. import paths
from ..changes import Change, RunResult
from ..ec2 import metadata
from ..errors import VpcnetError
from ..ip_addresses import single
from ..node import teardown
from ..node.networks import REGISTRY
from ..node.session import Session
from ..pool import settings
from ..pool.calls import backoff
from ..pool.reserved import custody
from ..pool.snapshot import PoolSnapshot
from ..pool.snapshots import take_snapshots
from ..runtimes import record
from ..tuning.apply import host_tuning
from ..tuning.host import parse as parse_tuning
from . import agent_units, entry_points, host, lost_store, operations, ownership, releases, systemctl
from .cni import allowlist, binaries, installed, removal
from .metadata_filter.units import PROGRAM as FILTER
from .runtimes import removal as from_runtimes

# What is ours in each of our folders. People keep their own files there too, such as credentials and notes.
_DRAFTS = ".*.tmp"
_IN_HOME = (
    *(path.name for path in (paths.LIBRARIES, paths.CURRENT, paths.UPGRADING, releases.RELEASES, FILTER)),
    *(ownership.PLUGIN_DIRS, _DRAFTS),
)
_IN_CONFIG_DIR = (
    *(path.name for path in (paths.SETTINGS, host_tuning.STORED, agent_units.ENVIRONMENT, host.RECORD)),
    *(allowlist.record_of(Path("*")).name, ownership.RECORD, installed.RECORD, REGISTRY, record.PATH.name, _DRAFTS),
)


def snapshot() -> PoolSnapshot | None:
    """None on a host that has no store, nor a rescue copy."""
    session = Session()
    if not session.has_store:
        return None
    node = session.preview(metadata.identify() if lost_store.is_damaged(session) else None)
    return PoolSnapshot(node, session.stored_settings() or settings.Settings(), time.time())


def refuse_if_in_use(found: PoolSnapshot | None, wait_timeout: float) -> None:
    leased = {address: lease.holder for address, lease in found.node.holders.items()} if found else {}
    if owners := sorted({**lost_store.holders(), **leased}.values()):
        count = "1 address is" if len(owners) == 1 else f"{len(owners)} addresses are"
        raise VpcnetError(
            f"{count} leased on this node, such as by {owners[0]}: stop the containers and release named leases, "
            "or set vpcnet_force to true to cut them off"
        )
    if found and _cooled_in(found) > wait_timeout:
        raise VpcnetError(
            f"released addresses will be cooling for {_cooled_in(found):.0f} s more: run this later, "
            "raise vpcnet_wait_timeout, or set vpcnet_force to true"
        )


def release(
    found: PoolSnapshot | None, excluded: Sequence[str], timeout: float, *, force: bool, has_keys: bool
) -> RunResult:
    """Wait for cooling addresses, or with `force` end every lease, so that a drain can return everything.

    `excluded` are the inventory's excluded addresses, and `has_keys` says whether the play brings a way to call EC2.
    """
    session, result = Session(), RunResult(values={"has_pool": True})
    if not (found or lost_store.may_hold_addresses(session, has_keys=has_keys)):
        return RunResult(values={"has_pool": False})
    if not session.has_pool:
        stand_in = settings.parse({"exclude_addresses": list(excluded)})
        result.changes.append(Change("store settings for the drain", partial(session.save_settings, stand_in)))
    lost = not session.store.path.exists() or lost_store.is_damaged(session)
    if lost:
        result.changes.append(
            Change("build a new store, to find the pool in EC2", partial(lost_store.rebuild, session, timeout))
        )
    if lost and not (found and found.node.originals) and lost_store.has_traces():
        result.warnings.append(
            "the host's original settings were lost with the store, so net.ipv4.ip_forward and the primary ENI's "
            "sysctls and MTU stay as they are until the next boot"
        )
    cooling = bool(found and _cooled_in(found))
    if force:
        steps = ["end every lease"] if lost else teardown.end_all_leases(check=True)
        if steps or cooling:
            end = partial(teardown.end_all_leases, check=False, timeout=timeout)
            result.changes.append(Change("; ".join(steps) or "end the cooldown", end))
    elif cooling:
        result.changes.append(Change("wait for addresses to cool", _wait_until_cooled))
    return result


def refuse_if_holding(found: PoolSnapshot | None) -> list[str]:
    """Returns warnings of what the pool must never give back, which is the operator's from now on."""
    if found is None:
        if lost_store.has_traces():
            raise VpcnetError(
                "the store is lost, and EC2 has not yet taken back what the pool held: run vpcnet.cni.remove, "
                "or the removal tasks of the role pool first"
            )
        return []
    pools = take_snapshots(found.node, found.settings, found.now).values()
    kept = [block for pool in pools for block in pool.blocks if any(address in block for address in pool.withheld)]
    owed = [single(address) for address in custody.owed(found.node, found.settings)]
    kept = [block for block in kept if block.cidr not in owed]
    enis = [eni for eni in found.node.enis.values() if eni.role == "pool" and eni.exists]
    kept_enis = [eni for eni in enis if eni.elastic or eni.foreign_blocks or eni.id in {block.eni for block in kept}]
    due = [block.cidr for block in found.node.blocks.values() if block.exists and block not in kept]
    due += [cidr for cidr in owed if cidr not in due]
    due += [eni.id for eni in enis if eni not in kept_enis]
    if due or found.node.pending_assignments or found.node.creations:
        causes = "".join(f" ({each.message})" for each in backoff.every(found.node))
        raise VpcnetError(
            f"EC2 has not yet taken back {', '.join(due) or 'what an unanswered call may have assigned'}{causes}. "
            "The node is drained and still installed: run vpcnet.cni.remove again"
        )
    names = [*(block.cidr for block in kept), *(eni.id for eni in kept_enis)]
    stay = [f"{name} stays on the instance, for an Elastic IP, an exclusion or another's address" for name in names]
    return stay + lost_store.unaccounted(found)


def agent(run: operations.RunCommand, found: PoolSnapshot | None) -> list[Change]:
    metrics_textfile = found.settings.metrics_textfile if found else None
    return from_runtimes.before_the_agent_goes() + agent_units.remove(run, metrics_textfile)


def datapath_and_store(*, force: bool) -> RunResult:
    """Only with the agent stopped. The store goes last, since it has the host's original settings."""
    session, result = Session(), RunResult()
    if lost_store.is_damaged(session):  # as check mode has left it
        result.changes.append(Change("delete the pool's routes, rules and firewall table"))
    # Check mode has ended no lease, so it cannot ask whether one is in the way.
    elif (paths.LIBRARIES.is_dir() or session.has_store) and (
        traces := teardown.remove_datapath(force=True, check=True)
    ):
        result.changes.append(Change("; ".join(traces), lambda: teardown.remove_datapath(force=force, check=False)))
        result.warnings += teardown.kept_settings()
    _clear(result, paths.STATE_DIR, ("*",))
    result.changes += operations.delete(paths.SETTINGS)
    return result


def refuse_if_installed(*roles: str) -> None:
    """Each of these roles needs what is about to be removed, or would lose its record of the host's originals."""
    present = {
        "agent": Session().has_store or ownership.is_ours(systemctl.UNIT_DIR / agent_units.SERVICE),
        "tuning": host_tuning.STORED.exists(),
        "host": host.RECORD.exists() or FILTER.exists(),
    }
    if left := [role for role in roles if present[role]]:
        raise still_installed(left[0])


def still_installed(role: str) -> VpcnetError:
    return VpcnetError(
        f"the role vpcnet.cni.{role} is still installed on this node: run its removal tasks first, "
        "or the playbook vpcnet.cni.remove"
    )


def code(networks: removal.Survey, plugin_dir: Path) -> RunResult:
    """The records go after all that they list, so that a second run can finish an interrupted one."""
    result = removal.of_the_rest(networks)
    untuned = parse_tuning({})
    # Forwarding that the role tuning turned on could not go back while the pool was there.
    result.warnings += host_tuning.left_as_they_are(untuned, Session())
    if left := host_tuning.converge(untuned, Session(), check=True):
        restore = partial(host_tuning.converge, untuned, Session(), check=False)
        result.changes.append(Change("; ".join(each.as_change().summary for each in left), restore))
    result.changes += entry_points.removal([plugin_dir, *binaries.USUAL_FOLDERS])
    result.changes += [*ownership.remove_folders(), *operations.delete(paths.RUN_DIR)]
    _clear(result, paths.HOME, _IN_HOME)
    _clear(result, paths.CONFIG_DIR, _IN_CONFIG_DIR)
    return result


def _clear(result: RunResult, folder: Path, patterns: Sequence[str]) -> None:
    """Which files there are is settled when the change is made, since the changes before it write some."""

    def ours() -> list[Path]:
        return list(dict.fromkeys(path for pattern in patterns for path in sorted(folder.glob(pattern))))

    def delete() -> None:
        operations.apply([change for path in ours() for change in operations.delete(path)])

    if not folder.is_dir():
        return
    theirs = sorted(path.name for path in set(folder.iterdir()) - set(ours()))
    if ours() or not theirs:
        result.changes += [Change(f"delete our files in {folder}", delete), operations.delete_if_empty(folder)]
    if ours() and theirs:
        result.warnings.append(f"{folder} stays, since it holds files that are not ours: {', '.join(theirs)}")


def _wait_until_cooled() -> None:
    if found := snapshot():
        time.sleep(_cooled_in(found))


def _cooled_in(found: PoolSnapshot) -> float:
    ends = [released + found.settings.cooldown for released in found.node.cooling.values()]
    return max([0.0, *(end - time.time() for end in ends)])
