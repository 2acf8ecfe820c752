"""A port of the node that leads to a port of a container. Every runtime's protocol is read into this one value."""

from __future__ import annotations

import ipaddress
import itertools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from ..errors import InvalidInput
from ..ip_addresses import FAMILIES, family_of, unpacked

PROTOCOLS = {6: "tcp", 17: "udp", 132: "sctp"}
MOST_PORTS = 4096  # of one container
TOO_MANY = f"a container can publish at most {MOST_PORTS} ports: reach it at its own VPC address"
_HIGHEST = 65535


@dataclass(frozen=True, order=True)
class PortMapping:
    __slots__ = ("container_port", "host_address", "host_port", "protocol")  # the agent may keep thousands

    protocol: str
    host_port: int
    host_address: str  # empty for every address of the node; 0.0.0.0 or :: for every one of a family
    container_port: int

    def __str__(self) -> str:
        """As `docker run -p` takes it."""
        address = f"[{self.host_address}]" if ":" in self.host_address else self.host_address
        parts = (address, self.host_port, self.container_port)
        return f"{':'.join(str(part) for part in parts if part)}/{self.protocol}"

    @property
    def families(self) -> tuple[str, ...]:
        return (family_of(self.host_address),) if self.host_address else FAMILIES

    @property
    def one_address(self) -> str:
        """Empty unless it is published on one address alone."""
        return "" if self.host_address in ("0.0.0.0", "::") else self.host_address

    def clashes_with(self, other: PortMapping) -> bool:
        """For two mappings of one port of the node."""
        if self.one_address and other.one_address:
            return self.one_address == other.one_address
        return not set(self.families).isdisjoint(other.families)


@dataclass(frozen=True)
class PortRange:
    """Any one port of the node, from that of `first` to `last`."""

    first: PortMapping
    last: int

    def __str__(self) -> str:
        before, _, inner = str(self.first).rpartition(":")
        return f"{before}-{self.last}:{inner}"

    def __iter__(self) -> Iterator[PortMapping]:
        return (replace(self.first, host_port=port) for port in range(self.first.host_port, self.last + 1))


def parse(protocol: object, host_address: object, host_port: object, container_port: object) -> PortMapping:
    name = None
    if isinstance(protocol, str):
        name = protocol.lower() or "tcp"
    if name is None or name not in PROTOCOLS.values():
        raise InvalidInput(f"a published port's protocol is {protocol!r:.40}: use tcp, udp or sctp")
    return PortMapping(sys.intern(name), port_number(host_port), _address(host_address), port_number(container_port))


def port_number(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 < value <= _HIGHEST:
        raise InvalidInput(f"a published port is {value!r:.40}: use a number from 1 to {_HIGHEST}")
    return value


def refuse_too_many(count: int) -> None:
    if count > MOST_PORTS:
        raise InvalidInput(TOO_MANY)


def of_one_container(mappings: Iterable[PortMapping]) -> tuple[PortMapping, ...]:
    listed = list(itertools.islice(mappings, MOST_PORTS + 1))
    refuse_too_many(len(listed))
    found: dict[tuple[str, int, str, str], PortMapping] = {}
    for each in listed:
        for family in each.families:
            first = found.setdefault((each.protocol, each.host_port, each.one_address, family), each)
            if first.container_port != each.container_port:
                raise InvalidInput(f"{first} and {each} publish one port of the node twice: keep one")
    return tuple(sorted(set(listed)))


def _address(given: object) -> str:
    if not given:
        return ""
    try:
        address = ipaddress.ip_address(str(given))
    except ValueError:
        raise InvalidInput(f"a port cannot be published on {given!r:.60}: use an address of the node") from None
    if isinstance(address, ipaddress.IPv6Address) and (
        address.is_loopback or address.is_link_local or address.scope_id
    ):
        raise InvalidInput(f"the kernel cannot forward from {given!r:.60}: use 127.0.0.1, or the node's VPC address")
    return unpacked(address.packed)
