"""What the plugins that a conflist names can do on this node."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from ..operations import RunCommand
from . import conflist
from .conflist import Conflist

# Where distributions put the upstream plugins. podman looks there; containerd must be told to.
USUAL_FOLDERS = (Path("/usr/lib/cni"), Path("/usr/libexec/cni"), Path("/opt/cni/bin"))
_ENFORCES_SINCE = (1, 2)


def versions(run: RunCommand, network: Conflist, bin_dir: Path) -> list[str]:
    """A runtime picks the newest version offered, and then every plugin in the list must know it."""
    foreign = (find(kind, bin_dir) for kind in network.types if kind not in conflist.OURS)
    if all(path and conflist.NEWEST_VERSION in _supported(run, path) for path in foreign):
        return [conflist.BASE_VERSION, conflist.NEWEST_VERSION]
    return [conflist.BASE_VERSION]


def missing(network: Conflist, bin_dir: Path, *, ours_too: bool) -> list[str]:
    ipams = [plugin["ipam"].get("type") for plugin in network.plugins if isinstance(plugin.get("ipam"), dict)]
    found = []
    for kind in dict.fromkeys([*network.types, *(kind for kind in ipams if kind and isinstance(kind, str))]):
        path = find(kind, bin_dir)
        if path == bin_dir / kind or (kind in conflist.OURS and not ours_too):
            continue
        remedy = "run the role vpcnet.cni.runtime" if kind in conflist.OURS else "install it"
        remedy = f"make sure that the runtime also looks in {path.parent}" if path else remedy
        found.append(f"the plugin {kind} is missing from {bin_dir}, and no container starts without it: {remedy}")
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


def _ask(run: RunCommand, path: Path, command: str) -> tuple[int, str, str]:
    return run(["sh", "-c", 'echo {} | CNI_COMMAND="$1" timeout 10 "$0"', str(path), command])


def _supported(run: RunCommand, path: Path) -> list[str]:
    try:
        return list(json.loads(_ask(run, path, "VERSION")[1])["supportedVersions"])
    except (ValueError, KeyError, TypeError):
        return []
