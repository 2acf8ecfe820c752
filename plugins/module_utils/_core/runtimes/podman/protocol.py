"""The requests and answers of netavark's plugin API, through which podman 5 uses other people's networks."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ... import messages
from ...errors import InvalidInput
from ...interface_names import NAME_RULE, is_interface_name
from ...ip_addresses import single
from ...messages import field, identifier, items
from ...node import pool_choice
from ...pool.model import Owner
from ...pool.option_types import parse_chosen_addresses
from ...ports import mappings
from ...ports.mappings import PortMapping
from ...version import VERSION

DRIVER = "vpcnet"
INFO = {"version": VERSION, "api_version": "1.0.0"}
# podman then leaves the choice of an address to us.
IPAM = {"driver": "none"}

_UNSUPPORTED = (
    ("subnets", list, "--subnet, since addresses come from the VPC"),
    ("routes", list, "--route"),
    ("ipv6_enabled", bool, "--ipv6, since vpcnet_ip_families decides that"),
    ("internal", bool, "--internal"),
    ("network_interface", str, "--interface-name"),
)


@dataclass(frozen=True)
class Setup:
    owner: Owner
    name: str
    chosen: tuple[str, ...]
    mac: str
    ports: tuple[PortMapping, ...]
    pool: str = ""  # the network's option
    is_on_ours: bool = False  # the role has made the network, and no user


def id_of_ours(name: str) -> str:
    """It stays the same, so that a container that was stopped finds a network that has been put back."""
    return hashlib.sha256(f"{DRIVER} {name}".encode()).hexdigest()


def pool_of(network: Mapping[str, Any]) -> str:
    return pool_choice.named_in(field(network, "options", dict))


def created(data: bytes) -> dict[str, Any]:
    """The network as podman is to store it. It runs no name server for a plugin's network."""
    network = _decode(data)
    _check_network(network)
    return {**network, "ipam_options": IPAM, "dns_enabled": False}


def parse_setup(data: bytes) -> Setup:
    request = _decode(data)
    options = field(request, "network_options", dict)
    network = field(request, "network", dict)
    _check_network(network)
    if unknown := list(field(options, "options", dict)):
        raise InvalidInput(f"the network's option {unknown[0]!r:.60} is unknown: use only ip, mac and interface_name")
    return Setup(
        _owner(request),
        messages.label(field(request, "container_name", str)),
        parse_chosen_addresses(items(options, "static_ips", str)),
        field(options, "static_mac", str),
        mappings.of_one_container(_ports(request)),
        pool_of(network),
        field(network, "id", str) == id_of_ours(identifier(network, "name")),
    )


def parse_teardown(data: bytes) -> Owner:
    """Nothing but the owner is looked at, so that no other fault keeps an address from coming back."""
    return _owner(_decode(data))


def status(ifname: str, mac: str, gateways: Mapping[str, str]) -> dict[str, Any]:
    """`gateways` has that of each address."""
    subnets = [{"ipnet": single(address), "gateway": gateway} for address, gateway in gateways.items()]
    return {"interfaces": {ifname: {"mac_address": mac, "subnets": subnets}}}


def error_result(error: Exception) -> dict[str, Any]:
    return {"error": str(error)}


def _decode(data: bytes) -> messages.JsonObject:
    return messages.decode(data, "netavark's request", "this plugin is for podman to run")


def _check_network(network: Mapping[str, Any]) -> None:
    identifier(network, "name")
    for key, kind, option in _UNSUPPORTED:
        if field(network, key, kind):
            raise InvalidInput(f"a network of the driver {DRIVER} cannot have {option}: leave that out")
    pool_of(network)
    if set(field(network, "options", dict)) - {pool_choice.KEY}:
        raise InvalidInput(f"a network of the driver {DRIVER} cannot have --opt, except for pool: leave that out")
    if pool_choice.keys_among(field(network, "ipam_options", dict)):
        raise InvalidInput("a pool is an option of the network, and not of its IPAM driver: use --opt pool=NAME")
    if field(network, "network_dns_servers", list):
        raise InvalidInput(f"a network of the driver {DRIVER} cannot have --dns: give that to each container")
    if field(field(network, "ipam_options", dict), "driver", str) not in ("", IPAM["driver"]):
        raise InvalidInput(f"the driver {DRIVER} chooses addresses itself: leave --ipam-driver out")


def _owner(request: Mapping[str, Any]) -> Owner:
    ifname = field(field(request, "network_options", dict), "interface_name", str)
    if not is_interface_name(ifname):
        raise InvalidInput(f"interface_name is {ifname!r:.60}: {NAME_RULE}")
    return Owner(identifier(request, "container_id"), identifier(field(request, "network", dict), "name"), ifname)


def _ports(request: Mapping[str, Any]) -> Iterator[PortMapping]:
    for each in items(request, "port_mappings", dict):
        host, inner = (field(each, name, int) for name in ("host_port", "container_port"))
        for protocol in field(each, "protocol", str).split(","):
            for step in range(max(1, field(each, "range", int))):
                yield mappings.parse(protocol, field(each, "host_ip", str), host + step, inner + step)
