"""What a runtime asks of the main plugin for one container, by the CNI conventions: an address, and published ports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...messages import field, items
from ...pool.option_types import parse_chosen_addresses
from ...ports import mappings
from ...ports.mappings import PortMapping
from .protocol import Request

CHOSEN_ADDRESS, PUBLISHED_PORTS = "ips", "portMappings"
GUARD_AT_ONCE = "guardAtOnce"  # in our plugin's config, it says that the plugin bandwidth does not follow
PORTS_ARE_CHAINED = "portsAreChained"  # there, it says that a later plugin publishes the default pool's ports
SWITCHED_OFF = "switchedOff"  # there, it marks the stand-in that install/runtimes/containerd.py describes


def arguments(request: Request) -> dict[str, str]:
    found = {}
    for pair in request.args.split(";"):
        key, _, value = pair.partition("=")
        found[key] = value
    return found


def chosen_addresses(request: Request) -> tuple[str, ...]:
    """podman uses CNI_ARGS, and Multus the capability or `args`."""
    of_runtime = field(request.config, "runtimeConfig", dict)
    of_args = field(field(request.config, "args", dict), "cni", dict)
    listed = [*items(of_runtime, CHOSEN_ADDRESS, str), *items(of_args, CHOSEN_ADDRESS, str)]
    listed += [address for address in arguments(request).get("IP", "").split(",") if address]
    return parse_chosen_addresses(listed)


def published_ports(request: Request) -> tuple[PortMapping, ...]:
    listed = items(field(request.config, "runtimeConfig", dict), PUBLISHED_PORTS, dict)
    return mappings.of_one_container(_port(each) for each in listed)


def _port(given: Mapping[str, Any]) -> PortMapping:
    return mappings.parse(
        field(given, "protocol", str),
        field(given, "hostIP", str),
        field(given, "hostPort", int),
        field(given, "containerPort", int),
    )
