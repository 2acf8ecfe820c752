"""Take our networks off a node, whichever folder, name and state earlier runs gave them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ...changes import Change, RunResult
from ...errors import VpcnetError
from ...tuning.apply import allowlist_file
from .. import operations, ownership
from ..runtimes import containerd
from . import allowlist, conflist, desired_config, directory, installed, networks, registry
from .desired_config import ROLES_NAMES
from .directory import Entry

_BACKUPS = Path("/run/cni/tuning")


@dataclass(frozen=True)
class Survey:
    conf_dir: Path
    roles: list[Entry]  # the conflists of the role cni
    dependent: list[Entry]  # other networks, which break without our plugins
    unrelated: list[Entry]


def survey(conf_dir: Path) -> Survey:
    strays = [Entry(path, directory.read(path)) for name in ROLES_NAMES for path in ownership.unrecorded(name)]
    entries = networks.everywhere(conf_dir, *(entry.path.parent for entry in strays if _is_generated(entry)))
    further = {each.path.resolve() for each in installed.every() if each.is_further and ownership.is_intact(each.path)}
    roles = [entry for entry in entries if _is_the_roles(entry, conf_dir) or entry.path.resolve() in further]
    others = [entry for entry in entries if entry not in roles and not ownership.is_for_nomad(entry.path)]
    others = [entry for entry in others if entry.path.name != containerd.STAND_IN]
    dependent = networks.needing_us(others, roles)
    return Survey(conf_dir, roles, dependent, [entry for entry in others if entry not in dependent])


def refuse_if_needed(found: Survey) -> None:
    if found.dependent:
        raise VpcnetError(
            f"another network needs the plugins vpcnet or vpcnet-tuning, in {_listed(found.dependent)}: delete that "
            "file or take our plugins out of it, or set vpcnet_force to true to break that network"
        )


def of_role(found: Survey) -> RunResult:
    """The role's conflists go, and what they replaced comes back."""
    folders = {found.conf_dir, *(entry.path.parent for entry in found.roles)}
    folders.update(Path(name).parent for name in ownership.taken().files if Path(name).name in ROLES_NAMES)
    places = {folder.resolve(): folder / desired_config.FILENAME for folder in folders}.values()
    # The further networks go first, or one of them would be containerd's default for a moment.
    steps = [change for each in installed.every() if each.is_further for change in ownership.give_back(each.path)]
    steps += [change for path in sorted(places) for change in _conflist(path, found.roles)]
    steps += _backups(networks.data_dirs(found.roles), {entry.conflist.name for entry in found.roles})
    record = allowlist.record_of(Path(desired_config.FILENAME))
    going = [each for each in allowlist.every_record() if each == record]
    return _with_allowlist(steps, going, [*found.dependent, *found.unrelated])


def of_the_rest(found: Survey) -> RunResult:
    """What the modules and the tuning plugin left, once the plugins go. A network that works without them stays."""
    dead = [entry for entry in found.dependent if _is_main(entry) and ownership.is_intact(entry.path)]
    broken = [entry for entry in found.dependent if entry not in dead]
    steps = [change for entry in dead for change in _conflist(entry.path, dead)]
    steps += _backups({_BACKUPS, *networks.data_dirs(found.dependent)}, None)
    result = _with_allowlist(steps, allowlist.every_record(), [*broken, *found.unrelated])
    if broken:
        result.warnings.append(f"no container can start on the network in {_listed(broken)}, which needs our plugins")
    return result


def _is_the_roles(entry: Entry, conf_dir: Path) -> bool:
    if entry.path.name not in ROLES_NAMES:
        return False
    if ownership.is_ours(entry.path):
        return _is_main(entry) or not entry.conflist.document
    return _is_main(entry) if entry.path.parent == conf_dir else _is_generated(entry)


def _is_generated(entry: Entry) -> bool:
    """A conflist has no signature, but ours have a form of their own. That finds those which the record lacks."""
    in_our_form = operations.text_of(entry.path) == entry.conflist.render()
    return _is_main(entry) and "cniVersions" in entry.conflist.document and in_our_form


def _is_main(entry: Entry) -> bool:
    return entry.conflist.main_type == conflist.MAIN


def _conflist(path: Path, going: list[Entry]) -> list[Change]:
    """The old network is back before ours goes."""
    ours = {entry.path.resolve() for entry in going}
    steps = [directory.move_back(aside) for aside in directory.moved_by(path)]
    for place in dict.fromkeys((path, desired_config.staged(path))):
        given_back = ownership.give_back(place, ours=place.resolve() in ours)
        steps += [replace(change, before=operations.text_of(place) or "") for change in given_back]
    return steps


def _with_allowlist(steps: list[Change], records: list[Path], others: list[Entry]) -> RunResult:
    steps = registry.kept_true(steps)
    if not records:
        return RunResult(steps)
    original, closing = allowlist.given_back(records, others, leaving=True)
    return RunResult([*steps, *allowlist.put_back(allowlist_file.read(), original), *closing])


def _backups(folders: Iterable[Path], of_networks: set[str] | None) -> list[Change]:
    """Upstream's plugin keeps its own in the same folders, without our key."""
    steps = []
    for path in (path for folder in sorted(folders) for path in folder.glob("*.json")):
        with suppress(OSError, ValueError, LookupError, TypeError):
            network = json.loads(path.read_bytes())["vpcnet"]["network"]
            if of_networks is None or network in of_networks:
                steps += operations.delete(path)
    return steps


def _listed(entries: list[Entry]) -> str:
    return ", ".join(str(entry.path) for entry in entries)
