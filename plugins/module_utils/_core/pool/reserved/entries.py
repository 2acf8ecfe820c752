"""The entries of reserved_addresses, as users write them."""

from __future__ import annotations

import dataclasses
import difflib
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import InvalidInput
from ...ip_addresses import IPV4, order
from .. import pool_names
from ..option_types import SWITCH, OptionType, parse_address, parse_id
from ..tags import DEFAULT_POOL

MOST_ENTRIES = 4096
_LONGEST_OWNER = 320


@dataclass(frozen=True)
class ReservedAddress:
    address: str
    owner: str = ""  # as `vpcnet status` shows a container or a named lease
    pool: str = DEFAULT_POOL
    elastic_ip: str = ""  # an allocation id
    allow_reassignment: bool = False

    def as_options(self) -> dict[str, Any]:
        unset = dataclasses.asdict(ReservedAddress(""))
        return {key: value for key, value in dataclasses.asdict(self).items() if value != unset[key]}


_KEYS = [field.name for field in dataclasses.fields(ReservedAddress)]


def _entries(option: str, value: object) -> tuple[ReservedAddress, ...]:
    if isinstance(value, (str, Mapping)):
        value = value.replace(",", " ").split() if isinstance(value, str) else [value]
    if not isinstance(value, (list, tuple)):
        raise InvalidInput(f"{option} is {value!r:.80}: use a list, such as [{{address: 10.0.1.5}}]")
    if len(value) > MOST_ENTRIES:
        raise InvalidInput(f"{option} has {len(value)} entries: give a node at most {MOST_ENTRIES}")
    by_address: dict[str, ReservedAddress] = {}
    by_elastic_ip: dict[str, str] = {}
    for item in value:
        entry = _entry(option, item if isinstance(item, Mapping) else {"address": item})
        if by_address.setdefault(entry.address, entry) != entry:
            raise InvalidInput(f"{option} has two different entries for {entry.address}: keep one")
        if entry.elastic_ip and by_elastic_ip.setdefault(entry.elastic_ip, entry.address) != entry.address:
            both = f"{by_elastic_ip[entry.elastic_ip]} and {entry.address}"
            raise InvalidInput(f"{option} gives {entry.elastic_ip} to both {both}: an Elastic IP has one address")
    return tuple(by_address[address] for address in sorted(by_address, key=order))


def _entry(option: str, given: Mapping[Any, Any]) -> ReservedAddress:
    for key in given:
        if key not in _KEYS:
            nearest = difflib.get_close_matches(str(key), _KEYS, 1)
            remedy = f"write {nearest[0]}" if nearest else f"use only {', '.join(_KEYS)}"
            raise InvalidInput(f"an entry of {option} has the unknown key {key!r:.60}: {remedy}")
    if "address" not in given:
        raise InvalidInput(f"an entry of {option} has no address: give one, in {dict(given)!r:.120}")
    address = _address(option, given["address"])
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = f"{key} of {address} in {option}"
        # A lookup that found nothing must not open the address to everybody, or leave it without its Elastic IP.
        if value is None or not str(value).strip():
            raise InvalidInput(f"{name} is empty: give it a value, or leave the key out")
        if key == "owner":
            values[key] = _owner(name, value)
        elif key == "pool":
            values[key] = pool_names.parse(name, value)
        elif key == "elastic_ip":
            values[key] = parse_id(name, value, "eipalloc")
        elif key == "allow_reassignment":
            values[key] = SWITCH.read(name, value)
    return ReservedAddress(address, **values)


def _address(option: str, value: object) -> str:
    if ":" in str(value) and str(value).count(":") > 1:
        raise InvalidInput(f"{option} has {value!r:.60}: only IPv4 addresses can move, since EC2 chooses a node's IPv6")
    address = parse_address(option, value, IPV4)
    parsed = ipaddress.IPv4Address(address)
    if parsed.is_loopback or parsed.is_link_local or parsed.is_multicast or parsed.is_unspecified:
        raise InvalidInput(f"{option} has {address}, which no subnet can have: write an address of the VPC")
    return address


def _owner(name: str, value: object) -> str:
    """Docker shows its containers' names with a slash in front."""
    owner = str(value).strip().removeprefix("/") if type(value) is int or isinstance(value, str) else ""
    if not (0 < len(owner) <= _LONGEST_OWNER and owner.isprintable()) or "*" in owner:
        raise InvalidInput(f"{name} is {value!r:.80}: give one container's name, as `vpcnet status` shows it")
    return owner


RESERVED_ADDRESSES = OptionType({"type": "list", "elements": "raw"}, _entries)
