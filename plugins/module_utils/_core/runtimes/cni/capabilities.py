"""What a runtime asks of the main plugin for one container, by the CNI conventions: an address, and published ports."""

from __future__ import annotations

from ...messages import field, items
from ...pool.option_types import parse_chosen_addresses
from ...ports import mappings as port_mappings
from ...ports.mappings import PortMapping
from .protocol import Request

CHOSEN_ADDRESS, PUBLISHED_PORTS = "ips", "portMappings"


def arguments(request: Request) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in request.args.split(";"))


def chosen_addresses(request: Request) -> tuple[str, ...]:
    """podman uses CNI_ARGS, and Multus the capability or `args`."""
    holders = field(request.config, "runtimeConfig", dict), field(field(request.config, "args", dict), "cni", dict)
    listed = [address for holder in holders for address in items(holder, CHOSEN_ADDRESS, str)]
    return parse_chosen_addresses([*listed, *filter(None, arguments(request).get("IP", "").split(","))])


def published_ports(request: Request) -> tuple[PortMapping, ...]:
    return port_mappings.of_one_container(
        port_mappings.parse(
            field(each, "protocol", str),
            field(each, "hostIP", str),
            field(each, "hostPort", int),
            field(each, "containerPort", int),
        )
        for each in items(field(request.config, "runtimeConfig", dict), PUBLISHED_PORTS, dict)
    )
