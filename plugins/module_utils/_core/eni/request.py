"""What an operator asks of one ENI, and its validation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InvalidInput
from ..ip_addresses import IPV4, IPV6, single
from ..pool import option_types, settings

# EC2 allows 50. Ours are the five of ownership, the two names and the mark of a fresh read.
_MAX_TAGS = 42


@dataclass(frozen=True)
class Request:
    """None, and empty text, leave a property as it is."""

    name: str
    present: bool = True
    instance_id: str = ""
    subnet: str = ""
    card: int | None = None
    device: int | None = None
    address: str = ""
    addresses: tuple[str, ...] | None = None  # as blocks
    purge_addresses: bool = False
    address_count: int | None = None
    prefix_count: int | None = None
    ipv6_addresses: tuple[str, ...] | None = None  # as blocks
    purge_ipv6_addresses: bool = False
    ipv6_address_count: int | None = None
    ipv6_prefix_count: int | None = None
    groups: tuple[str, ...] = ()
    tags: Mapping[str, str] | None = None
    purge_tags: bool = True
    delete_on_termination: bool = True
    fleet: str = ""


def parse(options: Mapping[str, Any]) -> Request:
    given = {name: value for name, value in options.items() if value is not None and value != ""}
    name = str(given.get("name", "")).strip()
    if not (0 < len(name) <= 255 and name.isprintable()):
        raise InvalidInput("name is not valid: use 1 to 255 printable characters")
    request = Request(
        name=name,
        present=given.get("state") != "absent",
        instance_id=_id(given, "instance_id", "i"),
        subnet=_id(given, "subnet_id", "subnet"),
        card=_count(given, "network_card_index"),
        device=_count(given, "device_index"),
        address=option_types.parse_address("private_ip_address", given["private_ip_address"], IPV4)
        if "private_ip_address" in given
        else "",
        addresses=_blocks(given, "secondary_private_ip_addresses", IPV4),
        purge_addresses=bool(given.get("purge_secondary_private_ip_addresses")),
        address_count=_count(given, "secondary_private_ip_address_count"),
        prefix_count=_count(given, "prefix_count"),
        ipv6_addresses=_blocks(given, "ipv6_addresses", IPV6),
        purge_ipv6_addresses=bool(given.get("purge_ipv6_addresses")),
        ipv6_address_count=_count(given, "ipv6_address_count"),
        ipv6_prefix_count=_count(given, "ipv6_prefix_count"),
        groups=option_types.parse_groups("security_groups", given.get("security_groups", ())),
        tags=option_types.parse_tags("tags", given["tags"]) if "tags" in given else None,
        purge_tags=given.get("purge_tags", True),
        delete_on_termination=given.get("delete_on_termination", True),
        fleet=settings.parse({"fleet": given["fleet"]}).fleet if "fleet" in given else "",
    )
    _check_together(request)
    return request


def _check_together(request: Request) -> None:
    if request.addresses is not None and request.address_count is not None:
        raise InvalidInput(
            "secondary_private_ip_addresses and secondary_private_ip_address_count exclude each other: give one"
        )
    if request.purge_addresses and request.addresses is None:
        raise InvalidInput(
            "purge_secondary_private_ip_addresses needs secondary_private_ip_addresses: give [] to remove them all"
        )
    if request.ipv6_addresses is not None and request.ipv6_address_count is not None:
        raise InvalidInput("ipv6_addresses and ipv6_address_count exclude each other: give one")
    if request.purge_ipv6_addresses and request.ipv6_addresses is None:
        raise InvalidInput("purge_ipv6_addresses needs ipv6_addresses: give [] to remove them all")
    if request.address and single(request.address) in (request.addresses or ()):
        raise InvalidInput(f"{request.address} is both the primary and a secondary address: take it out of the list")
    if request.device == 0 and not request.card:
        raise InvalidInput("device_index 0 on network card 0 is the instance's primary ENI: use 1 or more")
    if len(request.tags or ()) > _MAX_TAGS:
        raise InvalidInput(f"tags has {len(request.tags or ())} entries: the ENI has room for {_MAX_TAGS}")


def _id(given: Mapping[str, Any], name: str, kind: str) -> str:
    return option_types.parse_id(name, given[name], kind) if name in given else ""


def _count(given: Mapping[str, Any], name: str) -> int | None:
    if name in given and not 0 <= given[name] <= 1000:
        raise InvalidInput(f"{name} is {given[name]}: use 0 to 1000")
    return given.get(name)


def _blocks(given: Mapping[str, Any], name: str, family: str) -> tuple[str, ...] | None:
    if name not in given:
        return None
    return tuple(dict.fromkeys(single(option_types.parse_address(name, item, family)) for item in given[name]))
