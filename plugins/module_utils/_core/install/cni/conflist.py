"""A network's list of plugins: ours, built from settings, or any other that a user wrote."""

from __future__ import annotations

import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InvalidInput
from ...interface_names import FIRST_INTERFACE
from ...messages import IDENTIFIER
from ...node import pool_choice
from ...pool.tags import DEFAULT_POOL
from ...runtimes.cni import capabilities, protocol
from ...tuning import options, precedence
from ...tuning.settings import Tuning

MAIN = "vpcnet"
OURS = (MAIN, "vpcnet-tuning")
# Runtimes before CNI 1.1 refuse a newer cniVersion, and ignore cniVersions.
BASE_VERSION = "1.0.0"
NEWEST_VERSION = "1.1.0"
TUNERS = ("tuning", "vpcnet-tuning")
PORTMAP = "portmap"
_BANDWIDTH = "bandwidth"
_LOOPBACK = "loopback"
# Of upstream's plugins, those that make the container's interface, and those that work on one that is there.
_MAKERS = (MAIN, "bridge", "ptp", "macvlan", "ipvlan", "vlan", "host-device", "dummy", "tap")
_FOLLOWERS = (*TUNERS, PORTMAP, _BANDWIDTH, "firewall", "sbr", "vrf")


@dataclass(frozen=True)
class Conflist:
    document: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.document.get("name", ""))

    @property
    def plugins(self) -> list[dict[str, Any]]:
        """A .conf file is its own one plugin."""
        listed = self.document.get("plugins", [self.document])
        if not isinstance(listed, list):
            return []
        return [plugin for plugin in listed if isinstance(plugin, dict)]

    @property
    def types(self) -> list[str]:
        return [str(plugin.get("type", "")) for plugin in self.plugins]

    @property
    def from_main(self) -> list[dict[str, Any]]:
        """The plugin that makes the interface, and those after it. Others, such as loopback, may come before it."""
        types = self.types
        if MAIN in types:
            return self.plugins[types.index(MAIN) :]
        return list(itertools.dropwhile(lambda plugin: plugin.get("type") == _LOOPBACK, self.plugins))

    @property
    def main_type(self) -> str:
        """Empty if it has no such plugin."""
        return next((str(plugin.get("type", "")) for plugin in self.from_main), "")

    @property
    def pool(self) -> str:
        """The one that our plugin names, if it names one."""
        return pool_choice.named_in(self.from_main[0]) if self.main_type == MAIN else ""

    @property
    def is_aws_nodes(self) -> bool:
        return self.types[:1] == ["aws-cni"]

    @property
    def sysctl_keys(self) -> list[str]:
        """What the allowlist will be asked. A plugin whose settings are wrong fails before it asks."""
        found: list[str] = []
        for plugin in self.plugins:
            try:
                found += tuning_of(plugin).keys
            except InvalidInput:
                continue
        return list(dict.fromkeys(found))

    def tunings(self, ifname: str) -> list[tuple[str, Tuning]]:
        """The type of each plugin that tunes the container, with what it sets."""
        found = []
        for plugin in self.plugins:
            tuning = tuning_of(plugin, ifname)
            if tuning:
                found.append((plugin["type"], tuning))
        return found

    def advice(self) -> list[str]:
        """Each plugin's CHECK looks for its own value, so two that disagree cannot both pass."""
        seen: dict[str, object] = {}
        found = []
        for tuning in map(tuning_of, self.plugins):
            sysctls = {each.path: each.value for each in tuning.sysctls}
            for name, value in {**tuning.attributes, **sysctls}.items():
                if seen.setdefault(name, value) != value:
                    found.append(f"two plugins give {name} different values, so CHECK will fail: keep one of them")
        return found

    def offering(self, versions: Sequence[str]) -> Conflist:
        """`versions` come oldest first."""
        return Conflist({**self.document, "cniVersion": versions[0], "cniVersions": list(versions)})

    def render(self) -> str:
        return json.dumps(self.document, indent=2) + "\n"


def ours(
    name: str, tuning: object, chained: Sequence[object], pool: object = None, *, by_namespace: bool = False
) -> Conflist:
    """A user who chains portmap keeps it, so then the runtime is not to tell our plugin of ports.

    The exception is a network that may serve a named pool, by `pool` or `by_namespace`, whose ports we must refuse.
    """
    theirs = (plugin.get("capabilities") for plugin in chained if isinstance(plugin, Mapping))
    is_served = any(isinstance(each, Mapping) and each.get(capabilities.PUBLISHED_PORTS) for each in theirs)
    serves_named_pool = by_namespace if pool is None else pool != DEFAULT_POOL
    offered = [capabilities.CHOSEN_ADDRESS]
    if serves_named_pool or not is_served:
        offered.append(capabilities.PUBLISHED_PORTS)
    main = {"type": MAIN, "capabilities": dict.fromkeys(offered, True), "tuning": tuning}
    if pool is not None:
        main[pool_choice.KEY] = pool
    if serves_named_pool and is_served:
        main[capabilities.PORTS_ARE_CHAINED] = True
    if not any(isinstance(plugin, Mapping) and plugin.get("type") == _BANDWIDTH for plugin in chained):
        main[capabilities.GUARD_AT_ONCE] = True
    return _checked(
        {"cniVersion": BASE_VERSION, "cniVersions": [BASE_VERSION], "name": name, "plugins": [main, *chained]}
    )


def written(given: object) -> Conflist:
    """From a dictionary, or from JSON text."""
    if isinstance(given, str):
        try:
            given = protocol.decode(given.encode(errors="replace"))
        except protocol.CniError as error:
            raise InvalidInput(str(error)) from error
        repeated = _repeated_keys(given)
        if repeated:
            raise InvalidInput(f"the conflist gives {repeated[0]!r} twice in one object: keep one")
    return _checked(options.mapping(given, "the conflist"))


def _checked(document: dict[str, Any]) -> Conflist:
    """The name and the types become paths, also where jsonschema is not installed. The schema checks the rest."""
    name, plugins = document.get("name"), document.get("plugins")
    if not isinstance(name, str) or not IDENTIFIER.fullmatch(name):
        raise InvalidInput(f"the network's name is {name!r}: use a letter or digit, then those or '_', '.' and '-'")
    if not isinstance(plugins, list) or not plugins:
        raise InvalidInput("the conflist has no plugins: list at least one under the key plugins")
    if misplaced := pool_choice.keys_among(document):
        raise InvalidInput(f"the conflist has {misplaced[0]}, which no plugin gets: give pool to the plugin {MAIN}")
    whole = {**document, "plugins": [_plugin(plugin, place) for place, plugin in enumerate(plugins)]}
    _check_order(Conflist(whole))
    try:
        return Conflist(json.loads(json.dumps(whole, allow_nan=False), parse_float=_number))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"the conflist holds what JSON cannot ({error}): put that value in quotes") from error


def _check_order(network: Conflist) -> None:
    types = network.types
    main = len(types) - len(network.from_main)
    for place, kind in enumerate(types):
        if kind in _FOLLOWERS and (place < main or (place == main and kind in TUNERS)):
            raise InvalidInput(f"plugins[{place}] is {kind}, which makes no interface: put a main plugin before it")
        if (kind in _MAKERS and place < main) or (kind == MAIN and place > main):
            raise InvalidInput(
                f"plugins[{place}] is {kind} and plugins[{main}] is {MAIN}, and each makes the interface: keep one"
            )


def _number(text: str) -> float:
    """JSON Schema takes 1400.0 for an integer, but Go's plugins do not."""
    return int(float(text)) if float(text).is_integer() else float(text)


def _plugin(given: object, place: int) -> dict[str, Any]:
    plugin = options.mapping(given, f"plugins[{place}]")
    kind = plugin.get("type")
    if not isinstance(kind, str) or not IDENTIFIER.fullmatch(kind):
        raise InvalidInput(f"the type of plugins[{place}] is {kind!r}: give the name of the plugin's binary")
    if kind == MAIN:
        pool_choice.named_in(plugin)
        tuning = options.as_config(plugin.pop("tuning", None), f"the tuning of {MAIN}")
        if tuning:
            plugin["tuning"] = tuning
    elif kind in TUNERS:
        own = {key: plugin.pop(key) for key in list(plugin) if key.lower() in options.NAMES}
        plugin.update(options.as_config(own, f"plugins[{place}] ({kind})"))
    tuning_of(plugin)
    return plugin


def tuning_of(plugin: Mapping[str, Any], ifname: str = FIRST_INTERFACE, mac: str = "") -> Tuning:
    if plugin.get("type") not in (MAIN, *TUNERS):
        return Tuning()
    own = precedence.field(plugin, "tuning", dict) if plugin["type"] == MAIN else plugin
    return precedence.resolve(own or {}, plugin, mac, ifname)


def _repeated_keys(value: object) -> list[str]:
    found = list(getattr(value, "repeated", ()))
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            found += _repeated_keys(inner)
    return found
