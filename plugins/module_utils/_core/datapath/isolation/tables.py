"""The number of a named pool: that of its routing table, and of the group that its containers' links are in.

It follows from the name alone. So a start needs no record, and no loss of one moves a pool. The numbers lie far from
those that people and other programs choose.
"""

from __future__ import annotations

import hashlib

from ...errors import InvalidInput
from ...pool.model import Eni, Lease, NodeState
from ...pool.tags import DEFAULT_POOL
from ..model import MAIN

_NUMBERS = range(860_000_000, 870_000_000)


def of_pool(name: str) -> int:
    """The table that has its containers' routes."""
    if name == DEFAULT_POOL:
        return MAIN
    return _NUMBERS[int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "big") % len(_NUMBERS)]


def of_eni(eni: Eni) -> int:
    return of_pool(eni.pool) if eni.role == "pool" else MAIN


def of_address(node: NodeState, address: str, link_group: int = 0) -> int:
    """Until a read shows its block, as after the loss of the store, the group of its link tells."""
    if block := node.block_of(address):
        return of_eni(node.enis[block.eni])
    return link_group if is_a_named_pools(link_group) else MAIN


def is_a_named_pools(number: int) -> bool:
    return number in _NUMBERS


def for_start(node: NodeState | None, lease: Lease, asked_for: str) -> int:
    """No container joins a pool whose number another has too, as one pair of names in ten million does."""
    if node is None or node.block_of(lease.address) is None:
        return of_pool(asked_for)
    name = node.pool_of(lease.address)
    for other in {eni.pool for eni in node.enis.values() if eni.role == "pool" and eni.exists} - {name}:
        if of_pool(other) == of_pool(name):
            raise InvalidInput(f"the pools {name} and {other} would share one routing table: rename one of them")
    return of_address(node, lease.address)
