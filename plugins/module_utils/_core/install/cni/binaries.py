"""What the plugins that a conflist names can do on this node."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from ... import programs
from ...runtimes.cni import protocol
from ..operations import RunCommand
from . import conflist
from .conflist import Conflist

# Where distributions put the upstream plugins. podman looks there; containerd must be told to.
USUAL_FOLDERS = (Path("/usr/lib/cni"), Path("/usr/libexec/cni"), Path("/opt/cni/bin"))
_ENFORCES_SINCE = (1, 2)
# Earlier ones, as on Debian 11, may be unable to read a result of CNI 1.0.
_KNOW_1_0_SINCE = {"podman": (4, 0), "containerd": (1, 6)}
_BEFORE_1_0 = "0.4.0"


def versions(run: RunCommand, network: Conflist, bin_dir: Path) -> list[str]:
    """What to offer, oldest first. A runtime picks the newest that it knows, and then every plugin must know it too.

    A plugin that does not say is taken to know all but the newest. Where they have none in common, any offer is wrong.
    """
    common = list(protocol.VERSIONS)
    for kind in network.types:
        known = spoken(run, kind, bin_dir) or protocol.VERSIONS[:-1]
        common = [version for version in common if version in known]
    ceiling = _BEFORE_1_0 if _has_old_runtime(run) else conflist.BASE_VERSION
    older = [version for version in common if version != conflist.NEWEST_VERSION]
    for_all_runtimes = ([version for version in older if version <= ceiling] or older)[-1:]
    newest = [version for version in common if version == conflist.NEWEST_VERSION]
    return for_all_runtimes + newest or [conflist.BASE_VERSION]


def spoken(run: RunCommand, kind: str, bin_dir: Path) -> list[str]:
    """The CNI versions of a plugin. There are none if it is missing or does not say."""
    if kind in conflist.OURS:
        return list(protocol.VERSIONS)
    path = find(kind, bin_dir)
    try:
        return list(map(str, json.loads(_ask(run, path, "VERSION")[1])["supportedVersions"])) if path else []
    except (ValueError, KeyError, TypeError):
        return []


def needed(network: Conflist) -> list[str]:
    ipams = [plugin["ipam"].get("type") for plugin in network.plugins if isinstance(plugin.get("ipam"), dict)]
    return list(dict.fromkeys(kind for kind in (*network.types, *ipams) if kind and isinstance(kind, str)))


def missing(network: Conflist, bin_dir: Path, *, ours_too: bool) -> dict[str, str]:
    """Each plugin that is not in `bin_dir`, with that in words."""
    found = {}
    for kind in needed(network):
        path = find(kind, bin_dir)
        if path == bin_dir / kind or (kind in conflist.OURS and not ours_too):
            continue
        remedy = "run the role vpcnet.cni.runtime" if kind in conflist.OURS else "install it"
        remedy = f"copy it from {path.parent}, or make sure that the runtime looks there too" if path else remedy
        found[kind] = f"the plugin {kind} is missing from {bin_dir}, and no container starts without it: {remedy}"
    return found


def outdated_tuning(run: RunCommand, bin_dir: Path) -> list[str]:
    path = find("tuning", bin_dir)
    if path is None:
        return []
    stated = re.search(r"plugin v?(\d+)\.(\d+)\.\d+", "".join(_ask(run, path, "")[1:]))
    # Debian's build does not know its own version, but a build that reads the allowlist holds the file's name.
    if (int(stated[1]), int(stated[2])) >= _ENFORCES_SINCE if stated else b"allowlist.conf" in path.read_bytes():
        return []
    return [f"{path} is older than 1.2.0 and ignores the allowlist: upgrade it, or use vpcnet-tuning in its place"]


def find(kind: str, bin_dir: Path) -> Path | None:
    places = (folder / kind for folder in (bin_dir, *USUAL_FOLDERS))
    return next((path for path in places if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _has_old_runtime(run: RunCommand) -> bool:
    for name, since in _KNOW_1_0_SINCE.items():
        path = programs.installed(name)
        stated = re.search(r" v?(\d+)\.(\d+)\.", run([path, "--version"])[1]) if path else None
        if stated and (int(stated[1]), int(stated[2])) < since:
            return True
    return False


def _ask(run: RunCommand, path: Path, command: str) -> tuple[int, str, str]:
    return run(["sh", "-c", 'echo {} | CNI_COMMAND="$1" timeout 10 "$0"', str(path), command])
