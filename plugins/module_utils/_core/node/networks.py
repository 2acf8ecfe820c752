"""The node's networks, and its registry of them.

A CNI runtime passes our plugin's config with each call. Docker and netavark pass only a network's name, so the registry
has that config for each conflist that we installed. install/cni/registry.py writes it.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import paths, stored_files
from ..errors import NotReady
from ..interface_names import FIRST_INTERFACE
from ..pool.tags import DEFAULT_POOL
from ..tuning import precedence
from ..tuning.apply import allowlist_file
from ..tuning.settings import Tuning

REGISTRY = "registry.json"

_REMEDY = "run the playbook vpcnet.cni.site"


@dataclass(frozen=True)
class Network:
    name: str
    tuning: Tuning  # for one interface, since a sysctl may hold its name
    pool: str


@dataclass(frozen=True)
class Registered:
    name: str
    config: Mapping[str, Any]  # our plugin's entry in the conflist
    is_default: bool  # the role's own network


def from_config(name: str, config: Mapping[str, Any], ifname: str, mac: str) -> Network:
    own = precedence.field(config, "tuning", dict) or {}
    return Network(name, precedence.resolve(own, config, mac, ifname), DEFAULT_POOL)


def from_registry(name: str, ifname: str = FIRST_INTERFACE, mac: str = "") -> Network:
    """The allowlist binds it as it does an ADD."""
    network = from_config(name, _look_up(name).config, ifname, mac)
    allowlist_file.enforce(network.tuning.keys)
    return network


def registry_path() -> Path:
    return paths.CONFIG_DIR / REGISTRY


def read_registry() -> dict[str, Registered]:
    """By the path of each one's conflist."""
    return stored_files.read(registry_path(), _parse, _REMEDY) or {}


def render_registry(registry: Mapping[str, Registered]) -> str:
    content = {conflist: asdict(registry[conflist]) for conflist in sorted(registry)}
    return stored_files.render({"networks": content}, indent=2)


def _look_up(name: str) -> Registered:
    """A network that a user has made in the runtime is tuned as the role's own."""
    # An operator, Cilium and Multus all switch a network off by renaming its conflist.
    switched_on = [each for conflist, each in read_registry().items() if os.path.isfile(conflist)]
    for each in switched_on:
        if each.name == name:
            return each
    for each in switched_on:
        if each.is_default:
            return each
    raise NotReady(f"this node has no conflist for the network {name}: {_REMEDY}")


def _parse(document: Any) -> dict[str, Registered]:
    registry = {}
    for conflist, fields in document["networks"].items():
        each = Registered(fields["name"], fields["config"], fields["is_default"])
        if not (isinstance(each.name, str) and isinstance(each.config, dict) and isinstance(each.is_default, bool)):
            raise ValueError(f"the entry of {conflist} has a value of the wrong type")
        registry[conflist] = each
    return registry
