"""Where a reserved address stands on this node, and what time, a boot and a read of EC2 change about that.

Such an address passes between nodes faster than reads catch up. So only EC2's answer to an assignment puts it here, and
a doubt is ended by returning it, which can harm no other node. Its block follows from its custody, and no read changes
that block.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...ip_addresses import first, single
from ..model import READ_LAG, Block, NodeState, without
from ..settings import Settings
from ..steps import DescribedEni
from .entries import ReservedAddress
from .state import Custody

# For so long the node knows that it once had an address, and so that a start after a boot may be the old container's.
_MEMORY = 30 * 24 * 3600.0
# EC2 moves an address after it has answered. If no read shows that within so long, the answer counts by itself.
MOVE = 5.0


def of(node: NodeState, address: str) -> Custody:
    return node.custody.get(address, Custody())


def is_reserved(node: NodeState, settings: Settings, address: str) -> bool:
    """One whose entry has been removed stays so until it has gone back to EC2."""
    return address in settings.reserved or address in node.custody


def entry_of(settings: Settings, address: str) -> ReservedAddress:
    return settings.reserved.get(address, ReservedAddress(address))


def changed(node: NodeState, address: str, **changes: Any) -> NodeState:
    """With the block that the new custody calls for."""
    before = of(node, address)
    after = replace(before, **changes)
    if after.is_here and not before.is_here:
        after = replace(after, was_in_metadata=False, unlisted_at=0.0)
    node = replace(node, custody={**node.custody, address: after})
    block = node.blocks.get(single(address))
    if after.state in ("away", "unsure") and before.state not in ("away", "unsure") and block:
        return replace(node, blocks=without(node.blocks, block.cidr))
    return _with_block(node, address)


def has_foreign_elastic_ip(node: NodeState, settings: Settings, address: str) -> bool:
    """Somebody gave it one by hand, which a return would take off."""
    custody = of(node, address)
    eni = node.enis.get(custody.eni)
    if eni is None or entry_of(settings, address).elastic_ip or custody.elastic_ip:
        return False
    return custody.brings_elastic_ip or address in eni.elastic + eni.was_elastic


def owed(node: NodeState, settings: Settings) -> list[str]:
    """Those that nobody here uses or waits for, and that EC2 may still assign to this node."""
    awaited = {waiter.address for waiter in node.waiters}
    found = []
    for address, custody in node.custody.items():
        is_idle = custody.state != "away" and address not in node.holders and address not in awaited
        if is_idle and (custody.state == "lost" or not has_foreign_elastic_ip(node, settings, address)):
            found.append(address)
    return found


def lose(node: NodeState, address: str, now: float) -> NodeState:
    return changed(node, address, state="lost", is_listed=False, holder="", located_at=0.0, restrained_at=now)


def lift_restraint(node: NodeState, address: str) -> NodeState:
    return changed(node, address, restrained_at=0.0, workload="") if address in node.custody else node


def tick(node: NodeState, settings: Settings, now: float) -> NodeState:
    """The same object if nothing changes."""
    if not (settings.reserved or node.custody):
        return node
    for block in list(node.blocks.values()):
        address = first(block.cidr)
        is_unclaimed = (
            not block.is_prefix and of(node, address).state == "away" and is_reserved(node, settings, address)
        )
        if is_unclaimed and (block.exists or node.is_leased(block)):
            node = _adopt(node, block, now)
    for address in node.holders.keys() & settings.reserved.keys() - node.custody.keys():
        if node.primary and node.block_of(address) is None:  # it was taken, and the store has been lost since
            node = lose(changed(node, address, eni=node.primary.id, since=now, doubted_at=now), address, now)
    for address in node.custody:
        node = _aged(_past_waiting(node, address, now), settings, address, now)
    return node


def after_boot(node: NodeState, now: float) -> NodeState:
    """Another node may have any of them by now, and the runtimes are about to start their old containers again."""
    for address, custody in node.custody.items():
        if custody.state != "away" and address not in node.holders:
            node = changed(node, address, state="unsure", since=now)
        if custody.since:
            node = changed(node, address, restrained_at=now)
    return node


def shielded(node: NodeState, now: float) -> frozenset[str]:
    """The blocks whose presence in a read says nothing about the warm pool."""
    found = node.custody.items()
    return frozenset(single(key) for key, each in found if each.state != "away" or now < each.since + READ_LAG)


def after_read(node: NodeState, settings: Settings, listed: Mapping[str, DescribedEni], now: float) -> NodeState:
    """`listed` has the ENIs that the read shows, by id."""
    ours = [seen for seen in listed.values() if seen.id in node.enis and node.enis[seen.id].is_ours]
    for cidr in shielded(node, now):
        address = first(cidr)
        custody = of(node, address)
        seen = next((each for each in ours if cidr in each.cidrs), None)
        if custody.state == "away":
            if not (seen and node.enis[seen.id].exists and cidr not in node.blocks):
                continue
            node = changed(node, address, state="unsure", eni=seen.id, since=now)
            if not custody.brings_elastic_ip:
                continue
            custody = of(node, address)
        if seen and custody.state == "lost" and seen.id != custody.eni:  # the metadata service is asked about that ENI
            node = changed(node, address, eni=seen.id)
            custody = of(node, address)
        is_listed = seen is not None and seen.id == custody.eni
        if custody.eni in listed:
            node = changed(node, address, is_listed=is_listed, trouble="")
        if is_listed:
            node = changed(node, address, brings_elastic_ip=False)
        if is_listed and custody.state == "unsure" and has_foreign_elastic_ip(node, settings, address):
            node = changed(node, address, state="here", is_repeat=True)
        elif seen and is_listed and address not in seen.elastic:
            node = changed(node, address, elastic_ip="")
    return node


def _adopt(node: NodeState, block: Block, now: float) -> NodeState:
    """The pool had it before its entry was made, has lost its store, or was given it since EC2 does not reserve it."""
    address = first(block.cidr)
    if address not in node.holders:
        node = replace(node, blocks=without(node.blocks, block.cidr))
        if address in node.enis[block.eni].elastic:  # the next read keeps it here
            node = replace(node, read_wanted=True)
        return changed(node, address, state="unsure", eni=block.eni, since=now)
    node = changed(node, address, state="here", eni=block.eni, since=now, is_listed=True, elastic_ip="")
    return node if block.exists else lose(node, address, now)


def _past_waiting(node: NodeState, address: str, now: float) -> NodeState:
    custody = node.custody[address]
    if custody.state == "moving" and now >= custody.since + MOVE:
        return changed(node, address, state="here")
    if custody.doubted_at and now > max(custody.doubted_at, custody.since) + READ_LAG:
        return changed(node, address, doubted_at=0.0)
    return node


def _aged(node: NodeState, settings: Settings, address: str, now: float) -> NodeState:
    custody = node.custody[address]
    eni = node.enis.get(custody.eni)
    has_eni = eni is not None and eni.exists
    if address in node.holders:
        if eni and custody.state != "lost" and not (custody.is_here and has_eni):
            return lose(node, address, now)
        return _with_block(node, address)
    if custody.state != "away":
        return _with_block(node, address) if has_eni else changed(node, address, state="away", since=now)
    if now < custody.since + READ_LAG or any(waiter.address == address for waiter in node.waiters):
        return node
    if address not in settings.reserved or now > max(custody.since, custody.restrained_at) + _MEMORY:
        return replace(node, custody=without(node.custody, address))
    return node


def _with_block(node: NodeState, address: str) -> NodeState:
    custody, cidr = of(node, address), single(address)
    if not (custody.is_here or custody.state == "lost") or custody.eni not in node.enis:
        return node
    wanted = Block(cidr, custody.eni, "held" if custody.is_here else "lost", custody.since)
    block = node.blocks.get(cidr)
    if block and (block.eni, block.state) == (wanted.eni, wanted.state):
        return node
    return node.with_blocks([wanted])
