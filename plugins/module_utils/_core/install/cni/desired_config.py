"""What a node's CNI directory should hold, from a task's options or from the inventory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import InvalidInput, MissingLibrary
from ...tuning import allowlist
from ...tuning.allowlist import Allowlist
from . import conflist, schema
from .conflist import Conflist

CONF_DIR = "/etc/cni/net.d"
BIN_DIR = "/opt/cni/bin"
FILENAME = "10-vpcnet.conflist"
ROLES_NAMES = (FILENAME, "zz-vpcnet.conflist")  # active and staged
# These sort after all others, staged ones too, and after the stand-in of install/runtimes/containerd.py.
_OF_A_POOL = "zzz-vpcnet-pool-"


@dataclass(frozen=True)
class DesiredConfig:
    conflist: Conflist
    generated: bool  # built from settings, so its versions are ours to choose
    allowlist: Allowlist | None  # None leaves the node's own in force
    active_path: Path
    bin_dir: Path
    state: str
    take_over: bool
    is_further: bool = False  # one of the role's vpcnet_networks, whose allowlist is that of the role's first network
    is_lingering: bool = False  # it is no longer declared, but containers of its pool are still on it
    is_first: bool = False  # the role's first network, and not one that a task has given the same filename

    @property
    def is_default(self) -> bool:
        return self.active_path.name == FILENAME

    @property
    def needs_schema(self) -> bool:
        """Our own plugin's settings have been checked without it."""
        return not self.generated or len(self.conflist.plugins) > 1

    @property
    def staged_path(self) -> Path:
        return staged(self.active_path)

    @property
    def path(self) -> Path:
        return self.staged_path if self.state == "staged" else self.active_path


def staged(active: Path) -> Path:
    """Sorts last, so that no runtime picks it by itself; one that looks networks up by name still finds it."""
    return active if is_of_a_pool(active) else active.with_name("zz-" + re.sub(r"^[0-9]+-", "", active.name))


def filename_on_a_pool(network: str) -> str:
    """That of one of the role's networks which names a pool."""
    return f"{_OF_A_POOL}{network}.conflist"


def is_of_a_pool(path: Path) -> bool:
    return path.name.startswith(_OF_A_POOL)


def from_options(given: Mapping[str, Any], *, by_namespace: bool = False) -> DesiredConfig:
    """The options are those of the module cni_config. `by_namespace` says that a pool of the node has namespaces."""
    generated = given.get("config") is None
    if generated:
        chained = given.get("chained_plugins") or []
        if not isinstance(chained, list):
            raise InvalidInput(f"chained_plugins is {chained!r}: it must be a list of plugins")
        name = given.get("name") or conflist.MAIN
        network = conflist.ours(name, given.get("tuning"), chained, given.get("pool"), by_namespace=by_namespace)
    else:
        network = conflist.written(given["config"])
    filename = given.get("filename") or f"10-{network.name}.conflist"
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*\.conflist", filename):
        raise InvalidInput(f"filename is {filename!r}: use a plain name that ends in .conflist")
    entries = given.get("allowlist")
    return DesiredConfig(
        conflist=network,
        generated=generated,
        allowlist=None if entries is None else allowlist.as_mixed(entries, "the allowlist"),
        active_path=_folder(given, "conf_dir", CONF_DIR) / filename,
        bin_dir=_folder(given, "bin_dir", BIN_DIR),
        state=given.get("state") or "present",
        take_over=bool(given.get("take_over")),
    )


def from_variables(given: Mapping[str, Any], *, by_namespace: bool = False) -> DesiredConfig:
    """The variables are those of the role cni, without their prefix."""
    names = {
        "name": "network_name",
        "tuning": "container_tuning",
        "chained_plugins": "chained_plugins",
        "allowlist": "tuning_allowlist",
        "conf_dir": "cni_conf_dir",
        "bin_dir": "cni_bin_dir",
        "take_over": "take_over",
    }
    state = "staged" if given.get("cni_state") == "staged" else "present"
    options = {"filename": FILENAME, "state": state, **{key: given.get(name) for key, name in names.items()}}
    return from_options(options, by_namespace=by_namespace)


def validate(wanted: DesiredConfig) -> list[str]:
    """Check all that needs no node. Returns, in words, the checks that a missing library kept from running."""
    skipped: list[str] = []
    if wanted.needs_schema:
        with unless_library_is_missing("the conflist was not checked against its schema", skipped):
            schema.validate(wanted.conflist.document)
    if wanted.allowlist is not None:
        with unless_library_is_missing("the allowlist's patterns were not checked", skipped):
            wanted.allowlist.validate()
            wanted.allowlist.enforce(wanted.conflist.sysctl_keys)
    return skipped


@contextmanager
def unless_library_is_missing(what: str, skipped: list[str] | None) -> Iterator[None]:
    """With no list to note it in, a missing library is an error."""
    try:
        yield
    except MissingLibrary as error:
        if skipped is None:
            raise
        skipped.append(f"{what}, since the role vpcnet.cni.runtime has not installed {error.library} yet")


def _folder(given: Mapping[str, Any], name: str, default: str) -> Path:
    folder = Path(given.get(name) or default)
    if not folder.is_absolute():
        raise InvalidInput(f"{name} is {str(folder)!r}: use an absolute path")
    return folder
