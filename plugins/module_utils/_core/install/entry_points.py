"""The programs that start the current release: the command `vpcnet` and the CNI plugins."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from .. import paths, stored_files
from ..changes import Change
from ..errors import DamagedFile
from ..paths import CURRENT
from . import kubelet, operations, ownership
from .releases import plugin_launcher, point

COMMAND = Path("/usr/local/bin/vpcnet")
# On Red Hat's systems, sudo does not search /usr/local/bin.
_COMMAND_FOR_SUDO = Path("/usr/bin/vpcnet")
PLUGINS = ("vpcnet", "vpcnet-tuning")
_PLUGIN_DIRS = paths.HOME / ownership.PLUGIN_DIRS


def plan(python: str, client: str, plugin_dir: Path) -> tuple[list[Change], list[Path]]:
    """The changes, and where the programs are."""
    tuning = plugin_launcher(python, "vpcnet-tuning", "tuning_plugin")
    texts = {"vpcnet": f"#!{python} -IS\n{client}", "vpcnet-tuning": tuning}
    known = plugin_dirs()
    # A runtime may still call the plugins in a folder that was named before, so they stay sound until `remove`.
    former = [folder / name for folder in known if folder != plugin_dir for name in PLUGINS]
    places = [plugin_dir / name for name in PLUGINS]
    places += [path for path in former if path.exists() and ownership.is_ours(path)]
    loopback = plugin_dir / kubelet.LOOPBACK
    # Upstream's is never replaced, also where it has come to replace ours.
    if ownership.is_signed(loopback) or (not loopback.exists() and kubelet.is_on_containerd()):
        texts[loopback.name] = plugin_launcher(python, loopback.name, "loopback_plugin")
        places.append(loopback)
    libraries = Path("current/lib")
    steps = [
        replace(change, apply=partial(point, paths.LIBRARIES, libraries))
        for change in operations.link(paths.LIBRARIES, libraries)
    ]
    steps += ownership.link(COMMAND, CURRENT / "vpcnet")
    is_free = not os.path.lexists(_COMMAND_FOR_SUDO) or ownership.is_ours(_COMMAND_FOR_SUDO)
    if is_free and not os.statvfs(_COMMAND_FOR_SUDO.parent).f_flag & os.ST_RDONLY:
        steps += ownership.link(_COMMAND_FOR_SUDO, CURRENT / "vpcnet")
    for path in places:
        is_known = path.name in PLUGINS and path.parent in known
        steps += ownership.put(path, texts[path.name], 0o755, shown=False, ours=is_known or None)
    # This comes last, since it says that the files of those names in those folders are ours.
    folders = sorted(map(str, {*known, plugin_dir}))
    steps += operations.put(_PLUGIN_DIRS, stored_files.render({"folders": folders}), shown=False)
    return steps, [COMMAND, *places]


def removal(more_folders: Iterable[Path]) -> list[Change]:
    names = (*PLUGINS, kubelet.LOOPBACK)
    recorded = [Path(name) for name in ownership.taken().files if Path(name).name in names]
    possible = [folder / name for folder in (*more_folders, *plugin_dirs()) for name in names]
    # Two names may lead to one folder. The recorded one comes last, and wins.
    places = {path.parent.resolve() / path.name: path for path in (*possible, COMMAND, _COMMAND_FOR_SUDO, *recorded)}
    return [change for path in places.values() for change in ownership.give_back(path)]


def plugin_dirs() -> list[Path]:
    """Every folder that our plugins were put in. A damaged list is started again."""
    with suppress(DamagedFile):
        return stored_files.read(_PLUGIN_DIRS, lambda found: list(map(Path, found["folders"])), "delete it") or []
    return []
