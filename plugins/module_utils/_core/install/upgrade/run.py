"""Put this release in the place of an earlier one, and convert what that left on the host.

Containers keep running and starting throughout. Each part can be done twice, so an upgrade that was cut off is finished
by the next.
"""

from __future__ import annotations

from contextlib import closing, nullcontext, suppress
from pathlib import Path

from ... import paths
from ...errors import StoreDamaged
from ...files import write_atomically
from ...node.session import Session
from ...store import filter_file
from .. import agent_units, entry_points, holder_units, operations, ownership, releases, systemctl, tuning_units
from ..cni import registry
from ..metadata_filter import units as metadata_filter
from ..operations import RunCommand
from . import first_release, second_release


def upgrade(run: RunCommand, wanted: releases.Release, core: Path, libraries: Path | None, client: str) -> None:
    """`client` is the source of the CNI plugin."""
    session = Session()
    session.last_known()  # refuses a newer format before anything is changed
    first_release.pin_tuning_plugins()
    first_release.complete_allowlist_records()
    # The lock keeps the old agent from calling EC2, so no call is cut off and the filter's file stays true.
    lock = session.locked(allow_aws_node=True) if session.has_store else nullcontext()
    with releases.unpacked(wanted, core, libraries) as release, lock:
        operations.apply(registry.from_installed_conflists())
        _replace_metadata_filter(run, session)
        second_release.note_forwarding(session.last_known())
        write_atomically(paths.UPGRADING, b"")  # from here on, the manifest no longer tells
        releases.make_current(release)
        _add_port_holder(run)
        _restart(run)
        _migrate_store(session)
    _replace_plugins(wanted.python, client)
    first_release.lift_masks(run)
    paths.UPGRADING.unlink()


def with_installed_libraries(wanted: releases.Release) -> releases.Release:
    """For an upgrade that brings no libraries. Unless those on the node are the wanted ones, `site` replaces them."""
    installed = releases.installed()
    if installed is None or "libraries" not in releases.needs(wanted):
        return wanted
    return releases.Release(wanted.core, libraries="", python=installed.python)


def _replace_metadata_filter(run: RunCommand, session: Session) -> None:
    """The earlier filter reads rescue.json, which is about to get a format that it does not know."""
    if node := session.last_known():
        filter_file.refresh(session.store.path, node)
    if metadata_filter.PROGRAM.exists():
        operations.apply(metadata_filter.install(run))


def _add_port_holder(run: RunCommand) -> None:
    """The new agent needs it for the ports that are published already."""
    if not (systemctl.UNIT_DIR / agent_units.SERVICE).exists():
        return
    operations.apply([*holder_units.install(), *systemctl.reload(run, due=True)])
    if any(unit.active or unit.starting for unit in systemctl.show(run, agent_units.SERVICE, agent_units.SOCKET)):
        operations.apply(holder_units.open_socket(run))


def _restart(run: RunCommand) -> None:
    """Callers queue on the agent's socket meanwhile. The units stay as they are, since they follow the inventory."""
    names = (tuning_units.SERVICE, agent_units.SERVICE)
    for name, unit in zip(names, systemctl.show(run, *names)):
        if unit.active:
            operations.output(run, "systemctl", "restart", name, remedy=f"Read `journalctl -u {name}` on the node.")
        elif unit.starting:  # it may keep crashing, for a cause that only the roles after this can mend
            run(("systemctl", "restart", name))


def _replace_plugins(python: str, client: str) -> None:
    """The plan for one folder covers all that have our plugins."""
    folders = [folder for folder in entry_points.plugin_dirs() if (folder / "vpcnet").exists()]
    if folders:
        changes, programs = entry_points.plan(python, client, folders[0])
        operations.apply(changes)
        ownership.adopt(*programs)


def _migrate_store(session: Session) -> None:
    """Where no agent has just done so. One that is damaged is built anew by whoever next needs it."""
    with closing(session.store) as store, suppress(StoreDamaged):
        store.read()
