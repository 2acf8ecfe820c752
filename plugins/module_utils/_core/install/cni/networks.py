"""Every network on the node, wherever a runtime would find it, and which of them need our plugins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import VpcnetError
from .. import ownership
from ..runtimes import settings
from . import conflist, directory
from .desired_config import CONF_DIR
from .directory import Entry

# The defaults of containerd, CRI-O and podman; then of Multus, OpenShift, Nomad, k3s and MicroK8s.
_USUAL = (
    CONF_DIR,
    "/etc/cni/multus/net.d",
    "/etc/kubernetes/cni/net.d",
    "/opt/cni/config",
    "/var/lib/rancher/k3s/agent/etc/cni/net.d",
    "/var/snap/microk8s/current/args/cni-network",
)
_RUNTIME_SETTINGS = (
    *("/etc/containerd/*.toml", "/etc/containerd/*/*.toml", "/etc/nerdctl/nerdctl.toml"),
    *("/etc/crio/crio.conf", "/etc/crio/crio.conf.d/*"),
    *settings.OF_PODMAN,
    *settings.OF_NOMAD,
)
_FOLDER_SETTINGS = ("conf_dir", "network_dir", "network_config_dir", "cni_config_dir", "cni_netconfpath")


def everywhere(*known: Path) -> list[Entry]:
    """Also the files that we moved aside, since a removal brings them back."""
    found: dict[Path, Entry] = {}
    due = [*known, *map(Path, _USUAL), *_configured(), *_written_to()]
    seen = set()
    while due:
        folder = due.pop(0)
        if folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        for each in _with_subfolders(folder):
            with suppress(VpcnetError, OSError):
                for entry in (*directory.entries(each), *directory.set_aside(each)):
                    found.setdefault(each.resolve() / entry.path.name, entry)
                    due += [Path(value) for value in _values(entry, "confdir") if value.startswith("/")]
    return list(found.values())


def needing_us(entries: Sequence[Entry], ours: Sequence[Entry]) -> list[Entry]:
    """Those that name one of our plugins at any depth, or through which Multus refers to one of `ours`."""
    names = {entry.conflist.name for entry in ours} | {str(entry.path) for entry in ours}
    found = []
    for entry in entries:
        plugins = set(_values(entry, "type"))
        referred_to = {*_values(entry, "clusternetwork"), *_values(entry, "defaultnetworks")}
        if plugins.intersection(conflist.OURS) or referred_to & names:
            found.append(entry)
    return found


def data_dirs(entries: Sequence[Entry]) -> set[Path]:
    """Where these networks tell a tuning plugin to keep its backups."""
    found = set()
    for entry in entries:
        for value in _values(entry, "datadir"):
            if value.isprintable() and value.startswith("/"):
                found.add(Path(value))
    return found


def _with_subfolders(folder: Path) -> list[Path]:
    """nerdctl, Multus and libcni also read the folders one level down."""
    if not folder.is_dir():
        return []
    return [folder, *(path for path in sorted(folder.glob("*")) if path.is_dir())]


def _configured() -> list[Path]:
    return [Path(folder) for folder in settings.values(_RUNTIME_SETTINGS, *_FOLDER_SETTINGS) if folder.startswith("/")]


def _written_to() -> list[Path]:
    return [Path(name).parent for name in ownership.taken().files if name.endswith(".conflist")]


def _values(entry: Entry, key: str) -> Iterator[str]:
    """The texts under this key at any depth. Go, which the runtimes are written in, ignores the case of keys."""
    due: list[tuple[str, object]] = [("", entry.conflist.document)]
    while due:
        name, value = due.pop()
        if isinstance(value, dict):
            due += value.items()
        elif isinstance(value, list):
            due += [(name, item) for item in value]
        elif isinstance(value, str) and name.lower() == key:
            yield value
