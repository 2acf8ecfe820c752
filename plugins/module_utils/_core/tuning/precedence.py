"""Read a CNI config as upstream's tuning plugin does: config < CNI_ARGS MAC < runtimeConfig.mac < args.cni."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .. import messages
from ..errors import InvalidInput
from . import settings
from .settings import Tuning

_TYPES: dict[str, type] = {"mac": str, "mtu": int, "promisc": bool, "allmulti": bool, "txqlen": int}


def resolve(
    own: Mapping[str, Any],
    config: Mapping[str, Any],
    environment_mac: str,
    ifname: str,
    of_pool: Mapping[str, Any] | None = None,
) -> Tuning:
    """`own` holds the settings, and `of_pool` goes over them.

    `config` is the plugin's whole entry, to which the runtime has added its wishes.
    """
    runtime = field(config, "runtimeConfig", dict) or {}
    overrides = field(field(config, "args", dict) or {}, "cni", dict) or {}
    attributes = {**_attributes(own), **_attributes(of_pool or {})}
    attributes["mac"] = field(runtime, "mac", str) or environment_mac or attributes.get("mac")
    attributes.update(_attributes(overrides))
    return settings.build(ifname, attributes, _sysctls(own), _sysctls(of_pool or {}), _sysctls(overrides))


def field(holder: Mapping[str, Any], name: str, kind: type) -> Any:
    """As Go decodes: a name's case does not matter, the last spelling wins, and null is the same as absent."""
    found = _spellings(holder, name, kind)
    return found[-1] if found else None


def mac_of(cni_args: str, *, strict: bool = True, known: Collection[str] = ()) -> str:
    """The MAC in CNI_ARGS. With `strict`, all the rest must be in order too, and `known` are the caller's own keys."""
    pairs = [pair.split("=") for pair in cni_args.split(";")] if cni_args else []
    if strict:
        _check_pairs(pairs, known)
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2}.get("MAC", "")


def _check_pairs(pairs: list[list[str]], known: Collection[str]) -> None:
    ignore_unknown = False
    for pair in pairs:
        if len(pair) != 2:
            raise InvalidInput(f"CNI_ARGS holds {'='.join(pair)!r}: write KEY=VALUE pairs with one ';' between them")
        if pair[0] == "IgnoreUnknown":
            if pair[1].lower() not in ("1", "true", "0", "false"):
                raise InvalidInput(f"CNI_ARGS holds IgnoreUnknown={pair[1]!r}: use 1, true, 0 or false")
            ignore_unknown = pair[1].lower() in ("1", "true")
    unknown = [pair[0] for pair in pairs if pair[0] not in ("MAC", "IgnoreUnknown", *known)]
    if unknown and not ignore_unknown:
        raise InvalidInput(f"CNI_ARGS has the unknown key {unknown[0]!r}: remove it, or add IgnoreUnknown=1")


def _spellings(holder: Mapping[str, Any], name: str, kind: type) -> list[Any]:
    found = messages.spellings(holder, name, kind)
    for key in found:
        if kind is dict and key in getattr(holder, "repeated", ()):
            raise InvalidInput(f"{key} is given twice: join the two objects")
    return list(found.values())


def _attributes(holder: Mapping[str, Any]) -> dict[str, Any]:
    found = {name: field(holder, name, kind) for name, kind in _TYPES.items()}
    return {name: value for name, value in found.items() if value is not None}


def _sysctls(holder: Mapping[str, Any]) -> dict[str, object]:
    merged: dict[str, object] = {}
    for given in _spellings(holder, "sysctl", dict):
        twice = [*getattr(given, "repeated", ()), *(key for key in given if key in merged)]
        if twice:
            raise InvalidInput(f"the sysctl {twice[0]!r} is given twice: keep one")
        merged.update(given)
    return merged
