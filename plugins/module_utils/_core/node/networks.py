"""The tuning for a runtime that does not read conflists. It is that of the conflist with its network's name."""

from __future__ import annotations

from typing import Any

from ..errors import NotReady
from ..install.cni import conflist, directory, installed
from ..install.cni.desired_config import ROLES_NAMES
from ..tuning.apply import allowlist_file
from ..tuning.settings import Tuning


def of(network: str, ifname: str, mac: str = "") -> Tuning:
    """The allowlist binds it as it does an ADD."""
    tuning = conflist.tuning_of(_main_plugin(network), ifname, mac)
    allowlist_file.enforce(tuning.keys)
    return tuning


def _main_plugin(network: str) -> dict[str, Any]:
    """A network that a user has made in the runtime is tuned as the role's own."""
    read = ((each.path, directory.read(each.path)) for each in installed.every())
    ours = {path: found for path, found in read if found.types[:1] == [conflist.MAIN]}
    named = [found for found in ours.values() if found.name == network]
    for found in named or [found for path, found in ours.items() if path.name in ROLES_NAMES]:
        return found.plugins[0]
    raise NotReady(f"this node has no conflist for the network {network}: run the playbook vpcnet.cni.site")
