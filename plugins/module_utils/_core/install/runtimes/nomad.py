"""Our networks for Nomad, which reads conflists from a folder of its own."""

from __future__ import annotations

from pathlib import Path

from ...changes import Change
from .. import operations, ownership, systemctl
from ..cni import directory
from ..operations import RunCommand
from . import settings

_SERVICE = "nomad.service"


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


def reload(run: RunCommand) -> list[Change]:
    """Nomad places no job on a network until it has looked at its folder again. No allocation notices."""
    (unit,) = systemctl.show(run, _SERVICE)
    return [operations.command(run, "systemctl", "kill", "--kill-who=main", "--signal=HUP", _SERVICE)] * unit.active
