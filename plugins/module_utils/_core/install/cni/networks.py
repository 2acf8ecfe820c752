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
    due, seen = [*known, *map(Path, _USUAL), *_configured(), *_written_to()], set()
    while due:
        if (folder := due.pop(0)).resolve() in seen:
            continue
        seen.add(folder.resolve())
        # nerdctl, Multus and libcni also read the folders one level down.
        for each in (folder, *filter(Path.is_dir, sorted(folder.glob("*")))) if folder.is_dir() else ():
            with suppress(VpcnetError, OSError):
                for entry in (*directory.entries(each), *directory.set_aside(each)):
                    found.setdefault(each.resolve() / entry.path.name, entry)
                    due += [Path(value) for value in _values(entry, "confdir") if value.startswith("/")]
    return list(found.values())


def needing_us(entries: Sequence[Entry], ours: Sequence[Entry]) -> list[Entry]:
    """Those that name one of our plugins at any depth, or through which Multus refers to one of `ours`."""
    names = {name for entry in ours for name in (entry.conflist.name, str(entry.path))}
    return [
        entry
        for entry in entries
        if set(_values(entry, "type")) & set(conflist.OURS)
        or names & {*_values(entry, "clusternetwork"), *_values(entry, "defaultnetworks")}
    ]


def data_dirs(entries: Sequence[Entry]) -> set[Path]:
    """Where these networks tell a tuning plugin to keep its backups."""
    return {
        Path(value)
        for entry in entries
        for value in _values(entry, "datadir")
        if value.isprintable() and value.startswith("/")
    }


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
