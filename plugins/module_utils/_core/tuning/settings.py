"""What to set on one interface and in its namespace, and the rules that the plugins, the module and the role share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidInput
from ..ip_addresses import IPV6_MINIMUM_MTU
from . import values

ATTRIBUTES = ("mac", "mtu", "promisc", "allmulti", "txqlen")
PLACEHOLDER = "IFNAME"

_RANGES = {"mtu": (68, 2**31 - 1), "txqlen": (0, 2**32 - 1)}
_MAC = re.compile(r"(?:XX:){5}XX|(?:XX-){5}XX|(?:X{4}\.){2}X{4}|X{12}".replace("X", "[0-9A-Fa-f]"))


@dataclass(frozen=True)
class Sysctl:
    key: str  # as it was written
    path: str  # under /proc/sys
    value: str


@dataclass(frozen=True)
class Tuning:
    """None leaves an attribute alone. The sysctls are in the order to write them in."""

    sysctls: tuple[Sysctl, ...] = ()
    mac: str | None = None
    mtu: int | None = None
    promisc: bool | None = None
    allmulti: bool | None = None
    txqlen: int | None = None
    keys: tuple[str, ...] = ()  # every key as it was written, overridden spellings too: what the allowlist judges

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ATTRIBUTES if getattr(self, name) is not None}

    def __bool__(self) -> bool:
        return bool(self.sysctls or self.attributes)


def build(ifname: str, attributes: Mapping[str, Any], *layers: Mapping[str, object]) -> Tuning:
    """Check attributes of the right types, and layers of sysctls, of which a later one wins."""
    chosen = {name: value for name, value in attributes.items() if value is not None}
    if chosen.get("mac", "") == "":
        chosen.pop("mac", None)
    else:
        chosen["mac"] = parse_mac(chosen["mac"])
    if chosen.get("mtu") == 0:
        del chosen["mtu"]
    for name, (low, high) in _RANGES.items():
        if name in chosen and not low <= chosen[name] <= high:
            raise InvalidInput(f"{name} is {chosen[name]}: use a number from {low} to {high}")
    keys = tuple(dict.fromkeys(key for layer in layers for key in layer))
    tuning = Tuning(sysctls=_merge(ifname, layers), keys=keys, **chosen)
    _check_ipv6_survives(tuning, ifname)
    return tuning


def parse_mac(text: str) -> str:
    if not _MAC.fullmatch(text):
        raise InvalidInput(f"mac is {text!r}, which is not a MAC address: write six bytes, as in 02:aa:bb:cc:dd:ee")
    address = bytes.fromhex(re.sub("[-:.]", "", text))
    if address[0] & 1 or not any(address):
        raise InvalidInput(f"mac is {text!r}, a multicast or zero address: use a unicast one, such as 02:...")
    return address.hex(":")


def path_of(key: str, ifname: str) -> str:
    """Dots become slashes before the name goes in: so no key can say '..', and a dotted name stays whole."""
    if PLACEHOLDER in key and not ifname:
        raise InvalidInput(f"the sysctl {key!r} holds {PLACEHOLDER}, but no interface is named: name one")
    if "/" in ifname or ifname in (".", ".."):
        raise InvalidInput(f"{ifname!r} is not an interface name: it cannot be '.' or '..', or hold '/'")
    parts = [part for part in key.replace(".", "/").replace(PLACEHOLDER, ifname, 1).split("/") if part]
    if len(parts) < 2 or parts[0] != "net":
        raise InvalidInput(f"the sysctl {key!r} is not under net: only network sysctls can be set")
    if not _is_text(key):
        raise InvalidInput(f"the sysctl {key!r} holds a character that no name can: remove it")
    return "/".join(parts)


def in_writing_order(sysctls: Iterable[Sysctl]) -> tuple[Sysctl, ...]:
    """Wide settings go first, since the kernel copies some of them over each interface's own."""

    def rank(sysctl: Sysctl) -> tuple[int, bool, str]:
        folder, name = sysctl.path.rsplit("/", 1)
        if folder.endswith("/all") or name == "ip_forward":
            scope = 0
        elif folder.endswith("/default"):
            scope = 1
        else:
            scope = 2
        return scope, name not in ("ip_forward", "forwarding"), sysctl.path  # Forwarding resets accept_redirects.

    return tuple(sorted(sysctls, key=rank))


def is_ipv6_setting_of(path: str, ifname: str) -> bool:
    return path.startswith((f"net/ipv6/conf/{ifname}/", f"net/ipv6/neigh/{ifname}/"))


def _merge(ifname: str, layers: Iterable[Mapping[str, object]]) -> tuple[Sysctl, ...]:
    spellings: dict[str, list[tuple[str, object]]] = {}
    for layer in layers:
        own: dict[str, list[tuple[str, object]]] = {}
        for key, value in layer.items():
            own.setdefault(path_of(key, ifname), []).append((key, value))
        spellings.update(own)
    return in_writing_order(_agreed(path, written) for path, written in spellings.items())


def _agreed(path: str, written: list[tuple[str, object]]) -> Sysctl:
    first, *others = (Sysctl(key, path, _value(key, value)) for key, value in written)
    for other in others:
        if not (values.satisfies(path, first.value, other.value) and values.satisfies(path, other.value, first.value)):
            raise InvalidInput(f"{first.key!r} and {other.key!r} are one sysctl with two values: keep one of them")
    return first


def _value(key: str, value: object) -> str:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InvalidInput(f"the sysctl {key!r} has no value: give it one, or leave it out")
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise InvalidInput(f"the sysctl {key!r} is {value!r}: its value must be a string or a whole number")
    if not _is_text(str(value)):
        raise InvalidInput(f"the sysctl {key!r} is {value!r}, with a character that no value can hold: remove it")
    return str(value)


def _is_text(text: str) -> bool:
    return not any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text)


def _check_ipv6_survives(tuning: Tuning, ifname: str) -> None:
    if tuning.mtu is None or tuning.mtu >= IPV6_MINIMUM_MTU:
        return
    for sysctl in tuning.sysctls:
        if is_ipv6_setting_of(sysctl.path, ifname):
            raise InvalidInput(
                f"the sysctl {sysctl.key!r} does not exist at mtu {tuning.mtu}, since IPv6 needs {IPV6_MINIMUM_MTU}: "
                "raise the MTU or leave the sysctl out"
            )
