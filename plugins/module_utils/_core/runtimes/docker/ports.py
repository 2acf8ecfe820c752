"""The ports in Docker's requests."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Union

from ...errors import InvalidInput
from ...kernel import port_sockets
from ...messages import field, items
from ...pool.model import Lease
from ...ports import mappings
from ...ports.mappings import PROTOCOLS, PortMapping, PortRange
from ...ports.published import PublishedPorts

Wanted = tuple[Union[PortMapping, PortRange], ...]

# Docker lists each port of a range by itself, and repeats both lists in three calls.
_EXPOSED = re.compile(rb'\{\s*"Proto":\s*\d+,\s*"Port":\s*\d+\s*\},\s*')
_LONGEST_EXPOSED = 64
_PUBLISHED = b'"HostPort"'


def add_part(body: bytearray, part: bytes) -> None:
    """Leaves out the exposed ports, but for a list's last. They can be 3 MiB, and we have no use for them."""
    start = max(0, len(body) - _LONGEST_EXPOSED)
    body[start:] = _EXPOSED.sub(b"", bytes(body[start:]) + part)


def refuse_too_many(body: bytes | bytearray) -> None:
    """`body` may be the beginning alone."""
    mappings.refuse_too_many(body.count(_PUBLISHED))


def parse(body: Mapping[str, Any]) -> Wanted:
    bindings = [_port(each) for each in items(field(body, "Options", dict), "com.docker.network.portmap", dict)]
    mappings.refuse_too_many(len(bindings))
    named = mappings.of_one_container(each for each in bindings if isinstance(each, PortMapping))
    return (*named, *(each for each in bindings if isinstance(each, PortRange)))


def publish(ports: PublishedPorts, lease: Lease, wanted: Wanted) -> None:
    """As on Docker's bridge, the address of a port must be the node's already."""
    by_address = {}
    for each in wanted:
        mapping = each.first if isinstance(each, PortRange) else each
        by_address[mapping.one_address] = mapping
    for address, mapping in by_address.items():
        family = mapping.families[0]
        if address and family in lease.families and not port_sockets.is_own_address(address, family):
            raise InvalidInput(f"cannot publish {mapping} (the node has no such address): choose another address")
    ports.publish(lease, wanted)


def _port(binding: Mapping[str, Any]) -> PortMapping | PortRange:
    number, inner, host, last = (field(binding, name, int) for name in ("Proto", "Port", "HostPort", "HostPortEnd"))
    if not host:
        # Docker takes a driver's ports only as a value of its own Go type, which no answer in JSON becomes.
        raise InvalidInput(
            f"Docker has no way to learn which port this driver would pick for {inner!r:.20}: "
            "name the node's port, as in -p 8080:80, or a range, as in -p 8100-8110:80"
        )
    first = mappings.parse(PROTOCOLS.get(number, number), field(binding, "HostIP", str), host, inner)
    if last in (0, host):
        return first
    if mappings.port_number(last) < host:
        raise InvalidInput(f"the range of ports {host}-{last} ends before it begins: turn it round")
    return PortRange(first, last)
