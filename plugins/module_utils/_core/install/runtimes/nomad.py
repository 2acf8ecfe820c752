"""Our networks for Nomad, which reads conflists from a folder of its own."""

from __future__ import annotations

import time
from pathlib import Path

from ... import programs
from ...changes import Change
from .. import operations, ownership, systemctl
from ..cni import directory
from ..operations import RunCommand
from . import settings

_SERVICE = "nomad.service"
# The signal that reloads Nomad ends it while it is starting. Only a unit of the type notify says when that is over.
_START = 60.0
# A client tells its servers of a new network 5 to 10 seconds after the reload, and a job that arrives before then
# stays blocked. Asking the servers would take the operator's token and certificates.
_ANNOUNCEMENT = 12.0


def folder() -> Path:
    return Path(settings.last(settings.OF_NOMAD, "cni_config_dir", "/opt/cni/config"))


def path_of(name: str) -> Path:
    return folder() / f"{name}{ownership.NOMADS_SUFFIX}"


def namesakes(name: str) -> list[Path]:
    """Other files that Nomad would take for this network."""
    entries = directory.entries(folder())
    return [entry.path for entry in entries if entry.conflist.name == name and entry.path != path_of(name)]


def plugin_folders() -> list[Path]:
    return list(map(Path, settings.last(settings.OF_NOMAD, "cni_path", "/opt/cni/bin").split(":")))


def reload(run: RunCommand, *, has_new_network: bool = False) -> list[Change]:
    """Nomad places no job on a network until it has looked at its folder again. No allocation notices."""
    if not (systemctl.is_running() and programs.running("nomad")):
        return []
    names = "--property=ActiveState,CanReload,Type,ActiveEnterTimestampMonotonic"
    shown = operations.output(run, "systemctl", "show", names, _SERVICE)
    unit = dict(line.split("=", 1) for line in shown.splitlines())
    if (unit["ActiveState"], unit["CanReload"]) != ("active", "yes"):
        warning = f"Nomad's networks have changed, and {_SERVICE} cannot reload it: send its agent SIGHUP"
        return [Change("leave Nomad's reload to the operator", warning=warning)]
    settled_at = 0.0
    if not unit["Type"].startswith("notify"):
        settled_at = int(unit["ActiveEnterTimestampMonotonic"]) / 1e6 + _START

    def reload_once_settled() -> None:
        time.sleep(max(0, settled_at - time.monotonic()))
        operations.output(run, "systemctl", "reload", _SERVICE)
        if has_new_network:
            time.sleep(_ANNOUNCEMENT)

    return [Change(f"systemctl reload {_SERVICE}", reload_once_settled)]
