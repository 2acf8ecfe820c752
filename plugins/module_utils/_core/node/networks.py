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
from ..datapath.linux import routing
from ..errors import InvalidInput, NotReady
from ..interface_names import FIRST_INTERFACE
from ..pool import link_names
from ..pool.leases import leasing
from ..pool.settings import Settings, about
from ..tuning import options, precedence
from ..tuning.apply import allowlist_file
from ..tuning.settings import Tuning
from . import pool_choice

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


def from_config(
    name: str, config: Mapping[str, Any], settings: Settings, ifname: str, mac: str = "", namespace: str | None = None
) -> Network:
    """As a container of this Kubernetes or Nomad namespace gets it."""
    pool = pool_choice.choose(settings, pool_choice.named_in(config), namespace)
    return Network(name, tuning_of(config, settings, pool, ifname, mac), pool)


def from_registry(
    name: str, settings: Settings, ifname: str = FIRST_INTERFACE, mac: str = "", pool: str = ""
) -> Network:
    """One that we have made in a runtime. With `pool`, a user's own on that pool, which is tuned as this one is."""
    return _admitted(name, _of_ours(name), settings, ifname, mac, pool)


def of_a_user(name: str, settings: Settings, ifname: str, mac: str, pool: str) -> Network:
    """One that a user has made in a runtime. It is tuned as a conflist of its name, or else as the role's own."""
    namesake = _switched_on(name)
    if namesake and (other := pool_choice.named_in(namesake.config)) not in ("", pool):
        raise InvalidInput(f"this node has another network {name}, on the pool {other}: give yours another name")
    return _admitted(name, namesake or _default(name), settings, ifname, mac, pool)


def tuning_of(config: Mapping[str, Any], settings: Settings | None, pool: str, ifname: str, mac: str = "") -> Tuning:
    """That of a container in this pool, on the network with this config."""
    own = precedence.field(config, "tuning", dict) or {}
    given = settings.pools[pool].tuning if settings and pool in settings.pools else None
    of_pool = options.as_config(given, "the pool's tuning") if given else None
    return precedence.resolve(own, config, mac, ifname, of_pool)


def check_tunings(settings: Settings) -> None:
    """Refuse a pool's tuning that no container could get."""
    for name in settings.named_pools:
        with about(name):
            leasing.check_mtu(settings.ip_families, tuning_of({}, settings, name, FIRST_INTERFACE).mtu or 0)


def tuning_by_name(name: str, settings: Settings, pool: str, ifname: str = FIRST_INTERFACE) -> Tuning:
    """For a container that has its address already."""
    tuning = tuning_of(_of_ours(name).config, settings, pool, ifname)
    allowlist_file.enforce(tuning.keys)
    return tuning


def in_use() -> set[str]:
    """The names of those that have a container. Each link's alias says so, even while the store cannot."""
    links = routing.node_links().items()
    return {link.alias.partition("/")[0] for name, link in links if link.alias and link_names.is_ours(name, link.alias)}


def registry_path() -> Path:
    return paths.CONFIG_DIR / REGISTRY


def read_registry() -> dict[str, Registered]:
    """By the path of each one's conflist."""
    return stored_files.read(registry_path(), _parse, _REMEDY) or {}


def render_registry(registry: Mapping[str, Registered]) -> str:
    content = {conflist: asdict(registry[conflist]) for conflist in sorted(registry)}
    return stored_files.render({"networks": content}, indent=2)


def _admitted(name: str, found: Registered, settings: Settings, ifname: str, mac: str, pool: str) -> Network:
    """The allowlist binds it as it does an ADD."""
    chosen = pool_choice.choose(settings, pool or pool_choice.named_in(found.config))
    tuning = tuning_of(found.config, settings, chosen, ifname, mac)
    allowlist_file.enforce(tuning.keys)
    return Network(name, tuning, chosen)


def _of_ours(name: str) -> Registered:
    """The role's own stands in for one that is switched off, but only if that is known to have the same pool."""
    if found := _switched_on(name):
        return found
    pools = {pool_choice.named_in(each.config) for each in read_registry().values() if each.name == name}
    if not pools:
        raise NotReady(f"this node has no network {name} any more, and so no pool for it: use another, or {_REMEDY}")
    stand_in = _default(name)
    if pools != {pool_choice.named_in(stand_in.config)}:
        raise _no_conflist(name)
    return stand_in


def _switched_on(name: str) -> Registered | None:
    # An operator, Cilium and Multus all switch a network off by renaming its conflist.
    return next((each for path, each in read_registry().items() if each.name == name and os.path.isfile(path)), None)


def _default(wanted_for: str) -> Registered:
    for path, each in read_registry().items():
        if each.is_default and os.path.isfile(path):
            return each
    raise _no_conflist(wanted_for)


def _no_conflist(name: str) -> NotReady:
    return NotReady(f"this node has no conflist for the network {name}: {_REMEDY}")


def _parse(document: Any) -> dict[str, Registered]:
    registry = {}
    for conflist, fields in document["networks"].items():
        each = Registered(fields["name"], fields["config"], fields["is_default"])
        if not (isinstance(each.name, str) and isinstance(each.config, dict) and isinstance(each.is_default, bool)):
            raise ValueError(f"the entry of {conflist} has a value of the wrong type")
        registry[conflist] = each
    return registry
