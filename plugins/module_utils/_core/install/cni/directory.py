"""Other people's files in the CNI directory. containerd and CRI-O use the first by name; podman and Nomad go by the
network's name."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...changes import Change
from ...errors import VpcnetError
from ...runtimes.cni import protocol
from .. import operations, ownership
from . import conflist, multus
from .conflist import Conflist
from .desired_config import DesiredConfig

_SUFFIXES = (".conf", ".conflist", ".json")
_MOVED = ".moved-by-"
_ENGINE_BRIDGES = ("cni-podman", "nerdctl")


@dataclass(frozen=True)
class Entry:
    path: Path
    conflist: Conflist  # empty where the file cannot be read


def entries(folder: Path) -> list[Entry]:
    """In the order that runtimes try them."""
    return [Entry(path, read(path)) for path in _listing(folder) if path.suffix in _SUFFIXES and not path.is_dir()]


def others(wanted: DesiredConfig) -> list[Entry]:
    return [
        entry for entry in entries(wanted.path.parent) if entry.path not in (wanted.active_path, wanted.staged_path)
    ]


def in_front(wanted: DesiredConfig) -> list[Entry]:
    """The files of a Multus that hands pods on to this network."""
    return [
        entry
        for entry in others(wanted)
        if multus.delegates_to(entry.conflist, wanted.conflist, wanted.active_path.name)
    ]


def shadowing(wanted: DesiredConfig) -> dict[Path, str]:
    """The files that a runtime would use in place of ours when that is active, each with the reason."""
    found, is_in_use = {}, _multus_goes_first(wanted)
    for entry in others(wanted):
        if entry.path.name < wanted.active_path.name and not is_in_use:
            found[entry.path] = f"sorts before {wanted.active_path.name}, so containerd and CRI-O use it instead"
        elif entry.conflist.name == wanted.conflist.name:
            found[entry.path] = _namesake(wanted)
    return found


def unintended(wanted: DesiredConfig, ahead: dict[Path, str]) -> dict[Path, str]:
    """Of the files that shadow a network, those that are a fault. One that comes after ours is chosen by its name."""
    earlier = [entry for entry in others(wanted) if entry.path.name < wanted.active_path.name]
    if wanted.is_default or not (wanted.is_further or any(_is_ours(entry) for entry in earlier)):
        return ahead
    namesakes = {entry.path for entry in others(wanted) if entry.conflist.name == wanted.conflist.name}
    return {path: _namesake(wanted) for path in ahead if path in namesakes}


def cluster_networks(wanted: DesiredConfig) -> list[Path]:
    """Other networks that a node's containers may depend on. Once ours is active, only those that shadow it count."""
    if _multus_goes_first(wanted):
        return []
    found = [entry.path for entry in others(wanted) if _is_cluster_network(entry.conflist)]
    if not (found and wanted.active_path.exists()):
        return found
    ahead = shadowing(wanted)
    return [path for path in found if path in ahead]


def set_aside(folder: Path) -> list[Entry]:
    """The files that wait for one of ours to go."""
    waiting = (path for path in _listing(folder) if path.suffix == ownership.SAVED or _is_moved(path))
    return [Entry(path, read(path)) for path in waiting]


def moved_by(conflist: Path) -> list[Path]:
    """The files that a take-over by this conflist moved, where they are now."""
    return [path for path in _listing(conflist.parent) if path.name.endswith(_MOVED + conflist.stem)]


def is_moved_aside(path: Path) -> bool:
    return any(_is_moved(each) and _former(each) == path for each in _listing(path.parent))


def moved(wanted: DesiredConfig) -> list[Path]:
    """The former places of those."""
    return [_former(path) for path in moved_by(wanted.active_path)]


def move_aside(wanted: DesiredConfig, path: Path) -> Change:
    aside = path.with_name(path.name + _MOVED + wanted.active_path.stem)
    return Change(f"move {path} to {aside}", partial(operations.rename, path, aside))


def move_back(aside: Path) -> Change:
    """A daemon such as aws-node may have written its file anew meanwhile. That one is newer, and stays."""
    path = _former(aside)
    if os.path.lexists(path):
        return Change(f"keep the newer {path}, and retire {aside}", partial(operations.retire, aside))
    return Change(f"move {aside} back to {path}", partial(operations.rename, aside, path))


def _multus_goes_first(wanted: DesiredConfig) -> bool:
    """Then pods get this network whatever the order of the other files."""
    found = others(wanted)
    return bool(found) and found[0] in in_front(wanted)


def _namesake(wanted: DesiredConfig) -> str:
    return f"also names its network {wanted.conflist.name}, so podman and Nomad may use it instead"


def _is_ours(entry: Entry) -> bool:
    return entry.conflist.main_type == conflist.MAIN or ownership.is_ours(entry.path)


def _former(aside: Path) -> Path:
    return aside.with_name(aside.name.rpartition(_MOVED)[0])


def _is_moved(path: Path) -> bool:
    """One with a number at its end has been retired, and never comes back."""
    return _MOVED in path.name and not path.suffix[1:].isdigit()


def _listing(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except FileNotFoundError:
        return []
    except NotADirectoryError as error:
        raise VpcnetError(f"{folder} is not a directory: name the runtime's CNI directory") from error


def read(path: Path) -> Conflist:
    try:
        return Conflist(protocol.decode(path.read_bytes()) if path.is_file() else {})
    except (OSError, protocol.CniError):
        return Conflist({})


def _is_cluster_network(network: Conflist) -> bool:
    first = network.from_main[0] if network.from_main else {}
    if set(network.types) == {"loopback"} or network.main_type == conflist.MAIN or network.name == "podman":
        return False
    return not str(first.get("bridge", "")).startswith(_ENGINE_BRIDGES)


def installed(wanted: DesiredConfig) -> Conflist:
    """Our conflist as it is on disk, whether active or staged."""
    for path in (wanted.active_path, wanted.staged_path):
        if path.is_file():
            return conflist.written(path.read_text(errors="replace"))
    raise VpcnetError(f"{wanted.active_path} does not exist: run the playbook vpcnet.cni.site first")
