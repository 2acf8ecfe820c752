"""Our networks for a podman that uses netavark: a plugin, and a file for each. With CNI, it reads the conflists."""

from __future__ import annotations

import json
import re
from pathlib import Path

from ...runtimes.podman import protocol
from .. import operations
from ..cni import directory
from ..operations import RunCommand
from . import settings

PLUGIN = Path("/usr/local/libexec/netavark") / protocol.DRIVER
_NETWORKS = "/etc/containers/networks"
# Where no setting names a back end, podman chooses one at its first run, and notes it here.
_OWN_CHOICE = Path("/var/lib/containers/storage/defaultNetworkBackend")
_HELPERS = ("/usr/local/libexec/podman", "/usr/local/lib/podman", "/usr/libexec/podman", "/usr/lib/podman")
HAS_PLUGINS_SINCE = (1, 6)


def netavark_version(run: RunCommand) -> tuple[int, int] | None:
    """None if podman uses CNI. `podman info` would know, but it sets up podman's storage to answer."""
    own_choice = operations.text_of(_OWN_CHOICE) or ""
    if settings.last(settings.OF_PODMAN, "network_backend", own_choice.strip()) == "cni":
        return None
    for helpers in _HELPERS:
        program = Path(helpers, "netavark")
        if not program.is_file():
            continue
        if found := re.search(r"(\d+)\.(\d+)", run([str(program), "--version"])[1]):
            return int(found[1]), int(found[2])
    return None


def obstacle(version: tuple[int, int], conf_dir: Path) -> str | None:
    if version < HAS_PLUGINS_SINCE:
        return (
            f"podman's netavark {version[0]}.{version[1]} is too old for plugins: upgrade podman, "
            'or set network_backend = "cni" in containers.conf'
        )
    if folder() == conf_dir:
        return f"podman keeps its networks among CNI's, in {conf_dir}: correct network_config_dir in containers.conf"
    return None


def folder() -> Path:
    return Path(settings.last(settings.OF_PODMAN, "network_config_dir", _NETWORKS))


def path_of(name: str) -> Path:
    return folder() / f"{name}.json"


def text_of(name: str) -> str:
    identity = {"name": name, "id": protocol.id_of_ours(name)}
    network = {**identity, "driver": protocol.DRIVER, "created": "1970-01-01T00:00:00Z", "ipam_options": protocol.IPAM}
    return json.dumps(network, indent=2) + "\n"


def driver_of(path: Path) -> object:
    return directory.read(path).document.get("driver")


def using_our_driver() -> list[Path]:
    return [path for path in sorted(folder().glob("*.json")) if driver_of(path) == protocol.DRIVER]
