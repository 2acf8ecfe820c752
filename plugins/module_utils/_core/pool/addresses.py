"""Addresses are text in the model, and blocks are CIDRs; the arithmetic on them is cached here."""

from __future__ import annotations

import ipaddress
from functools import lru_cache

PREFIX_SIZE = 16


@lru_cache(maxsize=4096)
def members(cidr: str) -> tuple[str, ...]:
    """Every address of a block. A prefix is routed, so its first and last are usable too."""
    return tuple(str(address) for address in ipaddress.ip_network(cidr))


@lru_cache(maxsize=4096)
def span(cidr: str) -> range:
    network = ipaddress.ip_network(cidr)
    return range(int(network.network_address), int(network.broadcast_address) + 1)


def order(cidr: str) -> int:
    return span(cidr).start


def single(address: str) -> str:
    return str(ipaddress.ip_network(address))


def within(address: str, cidrs: tuple[str, ...]) -> bool:
    return any(order(address) in span(cidr) for cidr in cidrs)


def overlaps(cidr: str, cidrs: tuple[str, ...]) -> bool:
    mine = span(cidr)
    return any(mine.start < other.stop and other.start < mine.stop for other in map(span, cidrs))


def is_single(cidr: str) -> bool:
    return len(span(cidr)) == 1


@lru_cache(maxsize=4096)
def other_sizes(cidr: str) -> tuple[str, ...]:
    """The blocks that share an address with this one: the prefix around a single address, or those in a prefix."""
    network = ipaddress.ip_network(cidr)
    if is_single(cidr):
        return (str(network.supernet(PREFIX_SIZE.bit_length() - 1)),)
    return tuple(map(single, members(cidr)))


def gateway(subnet_cidr: str) -> str:
    return str(ipaddress.ip_network(subnet_cidr)[1])
