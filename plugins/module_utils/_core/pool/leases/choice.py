"""The addresses for one request: those that it has chosen, if it may have them, and otherwise selected ones."""

from __future__ import annotations

import math

from ...errors import InvalidInput, NoAddress
from ...ip_addresses import IPV4, IPV6, of_family, within
from ..model import LeaseRequest
from ..planning import by_name
from ..reserved import custody, requests
from ..snapshot import PoolSnapshot
from . import outlook
from .selection import select, select_ipv6


def addresses_for(snapshot: PoolSnapshot, wanted: LeaseRequest) -> tuple[str, ...]:
    """An address of each family, both on one ENI and the main one first. Nothing if none is ready."""
    node, settings = snapshot.node, snapshot.settings
    for address in wanted.chosen:
        _check_free(snapshot, address)
    seed = f"{wanted.owner} {len(node.leases)}"
    ipv4 = wanted.ipv4
    ipv6 = of_family(wanted.chosen, IPV6)
    eni_id = _eni_of_ipv6(snapshot, ipv6) if ipv6 else ""
    if settings.ipv4:
        if ipv4:
            _check_ready(snapshot, ipv4)
        else:
            ipv4 = select(snapshot, seed, eni_id) or ""
        block = node.block_of(ipv4) if ipv4 else None
        if block is None:
            if eni_id and snapshot.ready:
                raise NoAddress("empty", f"{eni_id} has {ipv6}, but no IPv4 address ready: choose that too")
            return ()
        if eni_id and eni_id != block.eni:
            raise InvalidInput(f"{ipv4} is on {block.eni} and {ipv6} on {eni_id}: choose two of one ENI")
        eni_id = block.eni
    elif not snapshot.counts.ready:
        return ()
    if settings.ipv6 and not ipv6:
        eni_id = eni_id or min(snapshot.ipv6.ready, key=snapshot.misplaced.__contains__)
        ipv6 = select_ipv6(snapshot, snapshot.ipv6.ready[eni_id], seed)
    by_family = {IPV4: ipv4, IPV6: ipv6}
    return tuple(by_family[family] for family in settings.ip_families)


def as_before(snapshot: PoolSnapshot, wanted: LeaseRequest) -> tuple[str, ...]:
    """The same for a container's former addresses. Nothing if one is gone, or is where the pool wants no new lease."""
    blocks = [snapshot.node.block_of(address) for address in wanted.chosen]
    for block in blocks:
        if block is None or block.eni in snapshot.misplaced or (block.family == IPV4 and not snapshot.fits(block)):
            return ()
    try:
        return addresses_for(snapshot, wanted) if blocks else ()
    except (InvalidInput, NoAddress):
        return ()


def _check_free(snapshot: PoolSnapshot, address: str) -> None:
    node = snapshot.node
    if address in node.holders:
        raise InvalidInput(f"{address} is leased to {node.holders[address].holder}: choose another address")
    if custody.is_reserved(node, snapshot.settings, address):
        return  # its entry names its pool, and only those who ask get it, so it need not cool
    if node.is_in_other_pool(address, snapshot.name):
        pool = node.pool_of(address)
        raise InvalidInput(f"{address} belongs to the pool {pool}, and not to {snapshot.name}: choose another address")
    if _is_cooling(snapshot, address):
        left = node.cooling[address] + snapshot.settings.cooldown - snapshot.now
        raise NoAddress("cooling", f"{address} was just released; try again in {left:.0f} s")


def _is_cooling(snapshot: PoolSnapshot, address: str) -> bool:
    """In any pool."""
    return snapshot.node.cooling.get(address, -math.inf) + snapshot.settings.cooldown > snapshot.now


def _eni_of_ipv6(snapshot: PoolSnapshot, address: str) -> str:
    """EC2 chooses the /80s, so an address can be chosen only within them."""
    for block in snapshot.ipv6.ready.values():
        if address in block:
            return block.eni
    if not snapshot.ipv6.ready:
        raise outlook.refusal(snapshot)
    prefixes = ", ".join(block.cidr for block in snapshot.ipv6.ready.values())
    raise InvalidInput(f"{address} is in none of this node's IPv6 prefixes: choose an address in {prefixes}")


def _check_ready(snapshot: PoolSnapshot, address: str) -> None:
    if custody.is_reserved(snapshot.node, snapshot.settings, address):
        if requests.is_ready(snapshot, address):
            return
    elif address in snapshot.withheld or within(address, snapshot.settings.exclude_addresses):
        raise InvalidInput(f"{address} is excluded, or is promised to another: choose another address")
    elif any(address in block for block, unused in snapshot.ready):
        return
    if any(address == eni.address or within(address, tuple(eni.foreign_blocks)) for eni in snapshot.enis):
        raise InvalidInput(f"{address} is on this instance but not the pool's: choose another, or see adopt_addresses")
    if snapshot.node.subnets and not within(address, by_name.cidrs_in_reach(snapshot)):
        raise InvalidInput(f"{address} is in no subnet of the pool's ENIs: choose an address in one of them")
    why = requests.why_not_ready(snapshot, address) or outlook.why_empty(snapshot)
    raise NoAddress("empty", f"{address} is not on this node yet; {why}")
