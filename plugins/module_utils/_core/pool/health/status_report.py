"""What pool_info returns and `vpcnet status` prints. Every key here is public."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...ip_addresses import IPV4, order
from ..addresses import IPV6_PREFIX_SIZE, PREFIX_SIZE
from ..leases import chosen
from ..model import Block, Eni, Lease, NodeState
from ..planning import placement, targets
from ..settings import Settings
from ..snapshot import PoolSnapshot
from ..tags import timestamp
from .problems import problems as find_problems


def report(node: NodeState, settings: Settings, now: float) -> dict[str, Any]:
    snapshot = placement.take_snapshot(node, settings, now)
    ready = {block.cidr: unused for block, unused in snapshot.ready}
    waiting = (block for block, unused in snapshot.unused if block.cidr not in ready)
    identity = node.identity
    return {
        "instance_id": identity.instance_id,
        "instance_type": identity.instance_type,
        "mode": snapshot.pool.mode,
        "ip_families": list(settings.ip_families),
        "policy": "auto" if snapshot.pool.auto else "fixed",
        "aim": targets.need(snapshot).aim,
        "drained": node.drained,
        "counts": asdict(snapshot.counts),
        "enis": [_eni(snapshot, eni, ready) for eni in snapshot.enis],
        "blocks": [
            _block(snapshot, block, ready) for block in sorted(snapshot.blocks, key=lambda each: order(each.cidr))
        ],
        "ipv6_prefixes": [
            _ipv6_prefix(snapshot, block) for block in sorted(snapshot.ipv6.blocks, key=lambda each: order(each.cidr))
        ],
        "leases": [_lease(node, node.leases[address]) for address in sorted(node.leases, key=order)],
        "cooling": _cooling(snapshot),
        "kept": [
            {"address": address, "until": timestamp(node.chosen[address] + chosen.MEMORY)}
            for address in sorted(snapshot.kept, key=order)
        ],
        "in_flight": sorted({address for block in waiting for address in snapshot.unused_in(block)}, key=order),
        "problems": problems(snapshot),
    }


def problems(snapshot: PoolSnapshot) -> list[str]:
    return [problem.message for problem in find_problems(snapshot)]


def blocks_by_device(node: NodeState) -> dict[str, str]:
    """What each of the pool's ENIs holds, in words that do not depend on what EC2 will choose: the diff of a run."""
    found = {}
    for eni in sorted(node.enis.values(), key=lambda each: each.place):
        if eni.is_ours and eni.exists:
            sizes = Counter(block.size for block in node.blocks_on(eni.id) if block.exists)
            place = f"card {eni.card} device {eni.device}" if eni.device >= 0 else "unattached"
            found[place] = f"{sizes[1]} addresses, {sizes[PREFIX_SIZE]} prefixes"
            if sizes[IPV6_PREFIX_SIZE]:
                found[place] += f", {sizes[IPV6_PREFIX_SIZE]} IPv6 prefixes"
    return found


def owner_of(lease: Lease) -> dict[str, str | None]:
    owner = lease.owner
    return {
        "owner": str(owner),
        "kind": lease.kind,
        "network": owner.network or None,
        "container_id": lease.container_id or None,
        "ifname": owner.ifname or None,
        "pod": lease.label or None,
    }


def _place(eni: Eni | None) -> dict[str, Any]:
    if eni is None or eni.device < 0:
        return {"network_card": None, "device": None}
    return {"network_card": eni.card, "device": eni.device}


def _cooling(snapshot: PoolSnapshot) -> list[dict[str, str]]:
    found = []
    for address in sorted(snapshot.cooling, key=order):
        block = snapshot.node.block_of(address)
        if block and block.exists:
            until = snapshot.node.cooling[address] + snapshot.settings.cooldown
            found.append({"address": address, "until": timestamp(until)})
    return found


def _tally(snapshot: PoolSnapshot, blocks: list[Block], ready: Mapping[str, int]) -> dict[str, int]:
    """A lease with both families counts once."""
    node = snapshot.node
    leased = (address for block in blocks for address in node.leased_within.get(block.cidr, ()))
    return {
        "leased": len({node.holders[address].address for address in leased}),
        "cooling": sum(snapshot.cooling_in(block) for block in blocks if block.family == IPV4),
        "ready": sum(ready.get(block.cidr, 0) for block in blocks),
    }


def _eni(snapshot: PoolSnapshot, eni: Eni, ready: Mapping[str, int]) -> dict[str, Any]:
    blocks = [block for block in snapshot.all_blocks if block.eni == eni.id]
    return {
        "id": eni.id,
        "role": eni.role,
        "state": eni.state,
        **_place(eni),
        "mac": eni.mac,
        "address": eni.address,
        "subnet_id": eni.subnet,
        "blocks": sum(block.family == IPV4 for block in blocks),
        **_tally(snapshot, blocks, ready),
        "foreign_blocks": sorted(snapshot.node.foreign_blocks(eni), key=order),
    }


def _block(snapshot: PoolSnapshot, block: Block, ready: Mapping[str, int]) -> dict[str, Any]:
    return {
        "cidr": block.cidr,
        "eni": block.eni,
        **_place(snapshot.node.enis[block.eni]),
        **_tally(snapshot, [block], ready),
    }


def _ipv6_prefix(snapshot: PoolSnapshot, block: Block) -> dict[str, Any]:
    entry = {key: value for key, value in _block(snapshot, block, {}).items() if key != "ready"}
    is_serving = snapshot.settings.ipv6 and not snapshot.node.drained and snapshot.ipv6.ready.get(block.eni) == block
    return {**entry, "cooling": snapshot.cooling_in(block), "serving": is_serving}


def _lease(node: NodeState, lease: Lease) -> dict[str, Any]:
    blocks = [node.block_of(address) for address in lease.addresses]
    block = blocks[0]
    return {
        "address": lease.address,
        "addresses": list(lease.addresses),
        **owner_of(lease),
        "eni": block.eni if block else None,
        **_place(node.enis[block.eni] if block else None),
        "interface": lease.link or None,
        "since": timestamp(lease.since),
        "lost": not all(each and each.exists for each in blocks),
    }
