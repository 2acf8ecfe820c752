"""What a task of address_reservation asks for."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidInput
from ..ip_addresses import IPV4
from ..pool.option_types import parse_address, parse_id

_LONGEST_NAME = 255


@dataclass(frozen=True)
class Request:
    subnet_id: str
    address: str  # empty if the name stands for it
    name: str
    present: bool


def parse(options: Mapping[str, Any]) -> Request:
    """An empty address is refused, since an unset variable would otherwise make the module pick one."""
    address, name = options["address"], options["name"]
    if address is None and name is None:
        raise InvalidInput("neither address nor name is given: give the address, or a name to have one picked")
    return Request(
        subnet_id=parse_id("subnet_id", options["subnet_id"], "subnet"),
        address="" if address is None else _address(address),
        name="" if name is None else _name(name),
        present=options["state"] == "present",
    )


def _address(given: str) -> str:
    meant = _interface(given)
    if meant and meant.version == 6:
        raise InvalidInput(
            f"address has {given!r}, and an IPv6 address cannot follow a container: "
            "the pool takes IPv6 only as /80s that EC2 chooses. Give an IPv4 address"
        )
    if meant and meant.network.num_addresses > 1:
        raise InvalidInput(f"address has {given!r}, which is a range: give one address, without a prefix length")
    return parse_address("address", given, IPV4)


def _name(given: str) -> str:
    name = given.strip()
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise InvalidInput(f"name has {given!r:.60}: use 1 to {_LONGEST_NAME} printable characters")
    if _interface(name):
        raise InvalidInput(f"name has {name!r}, which is an address: give it as address")
    return name


def _interface(typed: str) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface | None:
    with suppress(ValueError):
        return ipaddress.ip_interface(typed.strip())
    return None
