"""The ports in Docker's requests."""

from __future__ import annotations

import errno
import socket
from collections.abc import Mapping
from typing import Any

from ...errors import InvalidInput
from ...ip_addresses import IPV6, SOCKET_FAMILIES
from ...messages import field, items
from ...pool.model import Lease
from ...ports import mappings
from ...ports.mappings import PROTOCOLS, PortMapping
from ...ports.published import PublishedPorts

_SOCKET_TYPES = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}


def publish(ports: PublishedPorts, lease: Lease, wanted: tuple[PortMapping, ...]) -> None:
    for mapping in wanted:
        for family in set(mapping.families).intersection(lease.families):
            _refuse_if_in_use(mapping, family)
    ports.publish(lease, wanted)


def parse(body: Mapping[str, Any]) -> tuple[PortMapping, ...]:
    bindings = items(field(body, "Options", dict), "com.docker.network.portmap", dict)
    return mappings.of_one_container(_port(each) for each in bindings)


def _port(binding: Mapping[str, Any]) -> PortMapping:
    number, inner, host = (field(binding, name, int) for name in ("Proto", "Port", "HostPort"))
    if not host or field(binding, "HostPortEnd", int) not in (0, host):
        raise InvalidInput(
            f"Docker has no way to learn which port this driver would pick for {inner!r:.20}: "
            "name the node's port, as in -p 8080:80"
        )
    return mappings.parse(PROTOCOLS.get(number, number), field(binding, "HostIP", str), host, inner)


def _refuse_if_in_use(mapping: PortMapping, family: str) -> None:
    """Docker leaves this check to the driver. Without it, a container would take the port from the node's program."""
    if mapping.protocol not in _SOCKET_TYPES:
        return
    with socket.socket(SOCKET_FAMILIES[family], _SOCKET_TYPES[mapping.protocol]) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, mapping.protocol == "tcp")
        if family == IPV6:
            probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        try:
            probe.bind((mapping.host_address, mapping.host_port))
        except OSError as error:
            is_taken = error.errno == errno.EADDRINUSE
            cause = "a program on the node has that port" if is_taken else error.strerror
            raise InvalidInput(f"cannot publish {mapping} ({cause}): choose another port or address") from None
