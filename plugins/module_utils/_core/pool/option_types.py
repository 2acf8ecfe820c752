"""The kinds of value that a pool option can have: what Ansible is told of each, and how one is read and checked."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..errors import InvalidInput
from ..ip_addresses import FAMILIES, IPV4, IPV6, family_of, order, size, unpacked
from . import pool_names

_RESERVED_TAGS = ("vpcnet:", "aws:", "node.k8s.amazonaws.com/no_manage")
MARK_MASKS = frozenset(0x1F << shift for shift in range(28))
_BITS_OF_KUBERNETES = 0xE000
_EXAMPLES = {
    IPV4: "write an IPv4 address, such as 10.0.1.5",
    IPV6: "write an IPv6 address, such as 2001:db8::5",
    None: "write an IPv4 address, such as 10.0.1.5, or an IPv6 one",
}


@dataclass(frozen=True)
class OptionType:
    spec: Mapping[str, Any]  # as in an argument spec
    read: Callable[[str, Any], Any]  # takes the option's name, for messages, and its value


def parse_address(name: str, value: object, family: str | None = None) -> str:
    """As the pool spells it. Without `family`, either will do."""
    typed = str(value).strip()
    with suppress(ValueError):
        if family in (None, family_of(typed)):
            return _without_zone(ipaddress.ip_address(typed.removesuffix("/128" if ":" in typed else "/32")))
    raise InvalidInput(f"{name} has {value!r}: {_EXAMPLES[family]}")


def parse_chosen_addresses(listed: Iterable[str]) -> tuple[str, ...]:
    """At most one of each family. Some runtimes insist on a prefix length, but a container's address has none."""
    found: dict[str, str] = {}
    for given in listed:
        try:
            address = _without_zone(ipaddress.ip_interface(given.strip()))
        except ValueError:
            raise InvalidInput(f"the chosen address is {given!r:.60}: {_EXAMPLES[None]}") from None
        other = found.setdefault(family_of(address), address)
        if other != address:
            both = " and ".join(sorted((other, address)))
            raise InvalidInput(f"both {both} are chosen: a container has one of a family on each network")
    return tuple(sorted(found.values(), key=order))


def parse_id(name: str, value: object, kind: str) -> str:
    """An id goes into filters, where a wildcard would match other resources."""
    if not re.fullmatch(rf"{kind}-[0-9a-z]+", str(value).strip()):
        raise InvalidInput(f"{name} has {value!r}: write an id such as {kind}-0123456789abcdef0")
    return str(value).strip()


def parse_tags(name: str, value: object) -> dict[str, str]:
    tags = _tag_pairs(name, value)
    for key in tags:
        if key.lower().startswith(_RESERVED_TAGS):
            raise InvalidInput(f"{name} has the reserved key {key}: remove it")
    if len(tags) > 44:
        raise InvalidInput(f"{name} has {len(tags)} entries: an ENI has room for 44 besides ours")
    return tags


def parse_groups(name: str, value: object) -> tuple[str, ...]:
    return tuple(sorted({parse_id(name, item, "sg") for item in _items(name, value)}))


def choice(*choices: str) -> OptionType:
    def read(name: str, value: object) -> object:
        if str(value).strip() not in choices:
            raise InvalidInput(f"{name} is {value!r}: use one of {', '.join(choices)}")
        return str(value).strip()

    return OptionType({"type": "str", "choices": list(choices)}, read)


def whole(least: int, most: int = 1_000_000) -> OptionType:
    def read(name: str, value: object) -> int:
        digits = re.fullmatch(r"\s*([+-]?[0-9]{1,18})(\.0*)?\s*", str(value))
        if not digits:
            raise InvalidInput(f"{name} is {value!r}: use a whole number")
        number = int(digits[1])
        if number < least:
            shown = f"negative, {number}" if number < 0 else number
            raise InvalidInput(f"{name} is {shown}: use {least} or more")
        if number > most:
            raise InvalidInput(f"{name} is {number}: use at most {most}")
        return number

    return OptionType({"type": "int"}, read)


def _switch(name: str, value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InvalidInput(f"{name} is {value!r}: use true or false")
    return word in ("true", "yes", "on", "1")


def text(pattern: str, advice: str) -> OptionType:
    def read(name: str, value: object) -> str:
        typed = str(value).strip() if isinstance(value, (str, int)) else ""
        if not (typed.isprintable() and re.fullmatch(pattern, typed)):
            raise InvalidInput(f"{name} is not valid: {advice}")
        return typed

    return OptionType({"type": "str"}, read)


def _mark_mask(name: str, value: object) -> int:
    """YAML reads 0x7c as a number, and the command line leaves it as text."""
    typed = str(value).strip().lower()
    mask = 0
    if re.fullmatch(r"0x[0-9a-f]{1,8}", typed):
        mask = int(typed, 16)
    elif re.fullmatch(r"[0-9]{1,10}", typed):
        mask = int(typed)
    if mask not in MARK_MASKS:
        raise InvalidInput(f"{name} is {value!r}: give five neighbouring bits of the 32, such as 0x7c")
    if mask & _BITS_OF_KUBERNETES:
        raise InvalidInput(
            f"{name} is {mask:#x}, and portmap and kube-proxy use the bits 0xe000: give others, such as 0x7c"
        )
    return mask


def _items(name: str, value: object) -> list[Any]:
    if isinstance(value, str):
        return [item for item in re.split(r"[\s,]+", value) if item]
    if isinstance(value, Mapping):
        return [value]
    if not isinstance(value, (list, tuple)):
        raise InvalidInput(f"{name} is {value!r}: use a list")
    return list(value)


def _without_zone(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> str:
    """Python takes any text after a % for the name of a link."""
    if "%" in str(address):
        raise ValueError("it names a link")
    return unpacked(address.packed)


def _cidrs(parse: Callable[[str], Any], kind: str, name: str, value: object) -> tuple[str, ...]:
    found = set()
    for item in _items(name, value):
        try:
            network = parse(str(item).strip())
            found.add(f"{_without_zone(network.network_address)}/{network.prefixlen}")
        except ValueError as error:
            raise InvalidInput(f"{name} has {item!r} ({error}): write {kind} or CIDRs") from None
    return tuple(sorted(found, key=lambda cidr: (order(cidr), -size(cidr))))


def _ip_families(name: str, value: object) -> tuple[str, ...]:
    found = tuple(str(item).strip().lower() for item in _items(name, value))
    if not found or not set(found) <= set(FAMILIES) or len(set(found)) < len(found):
        raise InvalidInput(f"{name} is {value!r:.80}: use [ipv4], [ipv4, ipv6], [ipv6, ipv4] or [ipv6]")
    return found


def _tag_pairs(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{name} is {value!r}: use a mapping of tag keys to values")
    pairs = {}
    for key, given in value.items():
        if not isinstance(given, (str, int, float)) or not 0 < len(str(key)) <= 128 or len(str(given)) > 256:
            raise InvalidInput(f"{name} has the tag {key!r}: a key is 1 to 128 characters, a value text of up to 256")
        pairs[str(key)] = str(given).lower() if isinstance(given, bool) else str(given)
    return dict(sorted(pairs.items()))


def _subnets(name: str, value: object) -> tuple[str | dict[str, str], ...]:
    found: list[str | dict[str, str]] = []
    for item in _items(name, value):
        if not isinstance(item, Mapping):
            found.append(parse_id(name, item, "subnet"))
            continue
        nested = list(item) == ["tags"] and isinstance(item["tags"], Mapping)
        tags = _tag_pairs(name, item["tags"] if nested else item)
        if not tags:
            raise InvalidInput(f"{name} has an empty mapping, which would match every subnet: name a tag")
        found.append(tags)
    return tuple(found)


def _namespaces(name: str, value: object) -> tuple[str, ...]:
    return tuple(sorted({pool_names.parse_namespace(name, item) for item in _items(name, value)}))


def _mapping(name: str, value: object) -> dict[str, Any]:
    """As it will be once it has been stored."""
    if isinstance(value, Mapping):
        with suppress(TypeError, ValueError):
            return dict(json.loads(json.dumps(value, allow_nan=False)))
    raise InvalidInput(f"{name} is {value!r:.80}: use a mapping of text, numbers and switches")


def _listen(name: str, value: object) -> str:
    host, _colon, port = str(value).strip().rpartition(":")
    address = parse_address(name, host or "127.0.0.1", IPV4)
    number = whole(1, 65535).read(f"the port of {name}", port)
    return f"{address}:{number}"


SWITCH = OptionType({"type": "bool"}, _switch)
CIDRS = OptionType({"type": "list", "elements": "str"}, partial(_cidrs, ipaddress.IPv4Network, "IPv4 addresses"))
ANY_CIDRS = OptionType({"type": "list", "elements": "str"}, partial(_cidrs, ipaddress.ip_network, "addresses"))
IP_FAMILIES = OptionType({"type": "list", "elements": "str"}, _ip_families)
SUBNETS = OptionType({"type": "list", "elements": "raw"}, _subnets)
GROUPS = OptionType({"type": "list", "elements": "str"}, parse_groups)
TAGS = OptionType({"type": "dict"}, parse_tags)
NAMESPACES = OptionType({"type": "list", "elements": "str"}, _namespaces)
MAPPING = OptionType({"type": "dict"}, _mapping)
LISTEN = OptionType({"type": "str"}, _listen)
MARK_MASK = OptionType({"type": "raw"}, _mark_mask)
