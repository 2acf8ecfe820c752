"""Arithmetic on the addresses and CIDRs of both families, which are text everywhere else.

It avoids ipaddress where a container's start passes, since one of its objects takes ten times as long to make.
"""

from __future__ import annotations

import socket
from collections.abc import Iterable

IPV4, IPV6 = "ipv4", "ipv6"
FAMILIES = (IPV4, IPV6)
FAMILY_NAMES = {IPV4: "IPv4", IPV6: "IPv6"}
SOCKET_FAMILIES = {IPV4: socket.AF_INET, IPV6: socket.AF_INET6}
IPV6_MINIMUM_MTU = 1280
# Both families share one line of numbers, on which IPv6 starts here. So no range of one overlaps a range of the other.
_IPV6_START = 1 << 32


def family_of(cidr: str) -> str:
    return IPV6 if ":" in cidr else IPV4


def of_family(addresses: Iterable[str], family: str) -> str:
    """The first that is of this family, or nothing."""
    return next((address for address in addresses if family_of(address) == family), "")


def packed(address: str) -> bytes:
    return socket.inet_pton(SOCKET_FAMILIES[family_of(address)], address)


def unpacked(data: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(data) == 4 else socket.AF_INET6, data)


def span(cidr: str) -> range:
    address, _slash, length = cidr.partition("/")
    data = packed(address)
    count = 1 << (8 * len(data) - int(length)) if length else 1
    start = int.from_bytes(data, "big") // count * count + (_IPV6_START if len(data) > 4 else 0)
    return range(start, start + count)


def address_at(number: int) -> str:
    """The address that has this number in a span."""
    return unpacked(number.to_bytes(4, "big") if number < _IPV6_START else (number - _IPV6_START).to_bytes(16, "big"))


def order(cidr: str) -> int:
    return span(cidr).start


def size(cidr: str) -> int:
    numbers = span(cidr)
    return numbers.stop - numbers.start


def first(cidr: str) -> str:
    """A prefix is routed, so its first and last addresses are usable too."""
    return cidr.partition("/")[0]


def single(address: str) -> str:
    return f"{address}/128" if ":" in address else f"{address}/32"


def is_single(cidr: str) -> bool:
    return cidr == single(first(cidr))


def short(cidr: str) -> str:
    """As people write it: a single address has no length."""
    return first(cidr) if is_single(cidr) else cidr


def with_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def within(address: str, cidrs: tuple[str, ...]) -> bool:
    number = order(address)
    return any(number in span(cidr) for cidr in cidrs)


def overlaps(cidr: str, cidrs: tuple[str, ...]) -> bool:
    mine = span(cidr)
    return any(mine.start < other.stop and other.start < mine.stop for other in map(span, cidrs))
