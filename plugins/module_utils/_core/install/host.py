"""Prepare a host, say what is still wrong with one, and put one back as it was.

Nothing here touches a link that the pool does not own. Our settings are files of our own; what is more than a new
file is noted in a record before it is done.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .. import paths, programs, stored_files
from ..changes import Change, RunResult
from ..errors import VpcnetError
from . import networkd_settings, operations, own_addresses, ownership, systemctl
from .metadata_filter import units as metadata_filter
from .network_managers import NETWORKD_CONF, NETWORKD_UNIT, Manager, managers
from .operations import RunCommand

RECORD = paths.CONFIG_DIR / "host.json"
# The id of a networkd process that started before its settings were written.
_STALE_NETWORKD = paths.RUN_DIR / "stale-networkd"
_NULL = Path(os.devnull)
_TABLES_WITHOUT_NFT = {"vpcnet", "filter", "nat", "mangle", "raw", "security"}
RESTART_ADVICE = (
    "systemd-networkd must restart to learn that it is to leave our routes and rules alone; until then the agent puts "
    "back what it deletes. Run again with vpcnet_allow_restart=true, or reboot."
)


@dataclass(frozen=True)
class Conflict:
    """`pending` means that no play can mend it, and the remedy is for the operator."""

    manager: str
    harm: str
    remedy: str
    pending: bool = False


@dataclass(frozen=True)
class Record:
    masked: tuple[str, ...] = ()
    stopped: tuple[str, ...] = ()
    installed_nftables: bool = False


def conflicts(run: RunCommand) -> list[Conflict]:
    """Each network manager that is in use and will break us. This only reads."""
    found = []
    for manager in managers():
        if manager.is_installed() and (conflict := _over_own_addresses(run, manager)):
            found.append(conflict)
        elif manager.is_installed() and _is_unprepared(run, manager) and _in_use(run, manager):
            found.append(Conflict(manager.name, manager.harm, "run the playbook vpcnet.cni.site or its role host"))
        elif manager.unit == NETWORKD_UNIT and _networkd_is_stale(run):
            found.append(Conflict(manager.name, manager.harm, RESTART_ADVICE, pending=True))
    return found


def prepare(run: RunCommand) -> tuple[RunResult, bool]:
    """The plan for the network managers, and whether networkd needs a restart after it."""
    present = [manager for manager in managers() if manager.is_installed()]
    for manager in present:
        if conflict := _over_own_addresses(run, manager):
            raise VpcnetError(f"{manager.name} {conflict.harm}. {conflict.remedy}")
    masks = [name for manager in present for name in _unmasked(manager)]
    timers = _active_timers(run, masks)
    steps = _note(masks, timers) if masks else []
    filtered = [unit for manager in present for unit in manager.filtered]
    if filtered:
        steps += metadata_filter.install(run)
    units_changed = bool(masks) or (bool(filtered) and metadata_filter.needs_reload(run, filtered))
    stale = _networkd_is_stale(run)
    for manager in present:
        if files := _files(manager):
            is_due = manager.files.get(NETWORKD_CONF) not in (None, operations.text_of(NETWORKD_CONF))
            pid = systemctl.show(run, NETWORKD_UNIT)[0].pid if is_due else 0
            if pid and not networkd_settings.is_leaving_ours_alone(pid):
                steps += operations.put(_STALE_NETWORKD, str(pid), shown=False)
                stale = True
            steps += [*files, *_reload(run, manager)]
            units_changed = units_changed or bool(manager.filtered)
    # Only timers are stopped: a service that is stopped may take its interface's addresses with it.
    steps += [operations.command(run, "systemctl", "stop", timer) for timer in timers]
    steps += [Change(f"mask {name}", partial(_mask, name)) for name in masks]
    steps += systemctl.reload(run, due=units_changed)
    return RunResult(steps), stale


def has_nft() -> bool:
    return programs.is_installed("nft")


def note_nftables_install() -> list[Change]:
    """Removal takes the package away only if it was we who installed it."""
    return _note([], [], installs_nftables=True)


def restore(run: RunCommand) -> RunResult:
    record = read_record()
    steps, warnings = [], []
    for manager in managers():
        ours = list(manager.files)
        if manager.listing:
            ours.append(manager.listing.path)
        if deletions := [change for path in ours for change in ownership.give_back(path)]:
            steps += [*deletions, *_reload(run, manager)]
    if metadata_filter.PROGRAM.exists():
        steps += [*systemctl.reload(run, due=True), *metadata_filter.remove(run)]
    steps += unmasking(run, record.masked, record.stopped)
    if record.installed_nftables and _others_use_nftables(run):
        warnings.append("the package nftables stays, since something else on this host uses it now")
    elif record.installed_nftables:
        # Ansible's package module would also remove whatever has come to depend on it. These refuse, and it stays.
        removal = ("dpkg", "--purge") if shutil.which("dpkg") else ("rpm", "--erase")
        steps.append(Change("remove the package nftables, unless it is needed", partial(run, (*removal, "nftables"))))
    return RunResult([*steps, *operations.delete(RECORD)], warnings)


def unmasking(run: RunCommand, masked: Sequence[str], stopped: Sequence[str]) -> list[Change]:
    steps = [Change(f"unmask {name}", partial(_unmask, name)) for name in masked]
    if masked and systemctl.is_running():
        steps += systemctl.reload(run, due=True)
        # One whose package has gone since cannot start, which is no reason to stop.
        steps += [operations.attempt(run, "systemctl", "start", timer) for timer in stopped]
    return steps


def _over_own_addresses(run: RunCommand, manager: Manager) -> Conflict | None:
    """A manager that we mask is one that the operator's own addresses may depend on, until they have disabled it."""
    if not manager.masks:
        return None
    is_enabled = any(any(systemctl.UNIT_DIR.glob(f"*.wants/{name}")) for name in manager.masks)
    if not (is_enabled or any(unit.active for unit in systemctl.show(run, *manager.masks))):
        return None
    addresses = own_addresses.listed()
    if not _unmasked(manager):  # then something else has set up those that work
        addresses = own_addresses.without_link(addresses)
    if not addresses:
        return None
    harm = f"cannot run beside the pool, and would no longer set up your own {', '.join(addresses)}"
    remedy = (
        "Put those addresses and their routing rules in NetworkManager's profiles, "
        f"and run `systemctl disable --now {' '.join(manager.masks)}`."
    )
    return Conflict(manager.name, harm, remedy, pending=True)


def _is_unprepared(run: RunCommand, manager: Manager) -> bool:
    return bool(_files(manager) or _unmasked(manager) or (manager.filtered and metadata_filter.install(run)))


def _others_use_nftables(run: RunCommand) -> bool:
    """Its service, an edited file of its configuration, or a table that is neither ours nor one of iptables'."""
    if any(unit.active or unit.enabled for unit in systemctl.show(run, "nftables.service")):
        return True
    differing = run(("dpkg" if shutil.which("dpkg") else "rpm", "--verify", "nftables"))[1]
    tables = {line.split()[-1] for line in run(("nft", "list", "tables"))[1].splitlines() if line.startswith("table ")}
    return bool(re.search(r"^\S*5\S* +c /", differing, re.M) or tables - _TABLES_WITHOUT_NFT)


def _files(manager: Manager) -> list[Change]:
    return [change for path, text in manager.files.items() for change in ownership.put(path, text)]


def _unmasked(manager: Manager) -> list[str]:
    return [name for name in manager.masks if (systemctl.UNIT_DIR / name).resolve() != _NULL]


def _in_use(run: RunCommand, manager: Manager) -> bool:
    return manager.unit is None or any(unit.active or unit.enabled for unit in systemctl.show(run, manager.unit))


def _reload(run: RunCommand, manager: Manager) -> list[Change]:
    """A reload leaves alone every link whose settings are the same."""
    listing = manager.listing
    return [operations.command(run, *listing.reload)] if listing and listing.running.is_symlink() else []


def _networkd_is_stale(run: RunCommand) -> bool:
    noted = operations.text_of(_STALE_NETWORKD)
    return noted is not None and noted == str(systemctl.show(run, NETWORKD_UNIT)[0].pid)


def _active_timers(run: RunCommand, names: list[str]) -> list[str]:
    patterns = [name for name in names if name.endswith(".timer")]
    if not patterns or not systemctl.is_running():
        return []
    listed = operations.output(run, "systemctl", "list-units", "--state=active", "--plain", "--no-legend", *patterns)
    return [line.split()[0] for line in listed.splitlines()]


def _note(masks: list[str], timers: list[str], *, installs_nftables: bool = False) -> list[Change]:
    record = read_record()
    masked, stopped = tuple(sorted({*record.masked, *masks})), tuple(sorted({*record.stopped, *timers}))
    return write_record(Record(masked, stopped, record.installed_nftables or installs_nftables))


def write_record(record: Record) -> list[Change]:
    content = {"masked": record.masked, "stopped": record.stopped, "installed_nftables": record.installed_nftables}
    return operations.put(RECORD, stored_files.render(content, indent=2), shown=False)


def read_record() -> Record:
    def parse(found: Any) -> Record:
        return Record(tuple(found["masked"]), tuple(found["stopped"]), found["installed_nftables"])

    return stored_files.read(RECORD, parse, "move the file away, and undo by hand what it lists") or Record()


def _saved(name: str) -> Path:
    return ownership.saved(systemctl.UNIT_DIR / name)


def _mask(name: str) -> None:
    unit = systemctl.UNIT_DIR / name
    if os.path.lexists(unit):
        operations.rename(unit, _saved(name))
    operations.relink(unit, _NULL)


def _unmask(name: str) -> None:
    unit = systemctl.UNIT_DIR / name
    if unit.resolve() == _NULL:
        unit.unlink()
    if os.path.lexists(_saved(name)) and not os.path.lexists(unit):
        _saved(name).replace(unit)
