"""The sizes in which EC2 assigns addresses, and how blocks of those sizes relate."""

from __future__ import annotations

import ipaddress
from functools import lru_cache

from ..ip_addresses import IPV6, address_at, family_of, first, is_single, order, packed, single, span, unpacked

PREFIX_SIZE = 16
IPV6_PREFIX_LENGTH = 80
IPV6_PREFIX_SIZE = 1 << (128 - IPV6_PREFIX_LENGTH)


def enclosing(address: str) -> tuple[str, ...]:
    """The blocks that EC2 could have given this address in."""
    if ":" not in address:
        return _enclosing_ipv4(address)
    start = packed(address)[: IPV6_PREFIX_LENGTH // 8].ljust(16, b"\0")
    return (f"{unpacked(start)}/{IPV6_PREFIX_LENGTH}",)


@lru_cache(maxsize=4096)
def members(cidr: str) -> tuple[str, ...]:
    """The one or sixteen addresses of an IPv4 block, for work on each of them. Anything else is a ValueError."""
    return tuple(map(str, ipaddress.IPv4Network(cidr)))


@lru_cache(maxsize=4096)
def other_sizes(cidr: str) -> tuple[str, ...]:
    """The blocks that share an address with this one: the prefix around a single address, or those in a prefix."""
    if family_of(cidr) == IPV6:
        return ()
    if is_single(cidr):
        return enclosing(first(cidr))[1:]
    return tuple(single(address_at(each)) for each in span(cidr))


def gateway(subnet_cidr: str) -> str:
    return address_at(order(subnet_cidr) + 1)


@lru_cache(maxsize=4096)
def _enclosing_ipv4(address: str) -> tuple[str, ...]:
    return single(address), f"{address_at(order(address) // PREFIX_SIZE * PREFIX_SIZE)}/28"
