"""What pool_info returns and `vpcnet status` prints. Every key here is public."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from . import placement, targets
from .addresses import order
from .model import Block, Eni, Lease, Pool
from .problems import problems as find_problems
from .settings import Settings
from .snapshot import PoolSnapshot
from .tags import timestamp


def report(pool: Pool, settings: Settings, now: float) -> dict[str, Any]:
    snapshot = placement.take_snapshot(pool, settings, now)
    block_of = {
        address: block
        for block in sorted(pool.blocks.values(), key=lambda each: each.precedence)
        for address in block.addresses
    }
    ready = {address for block, addresses in snapshot.ready for address in addresses}
    unused = {address for block, addresses in snapshot.unused for address in addresses}
    identity = pool.identity
    return {
        "instance_id": identity.instance_id,
        "instance_type": identity.instance_type,
        "mode": settings.mode,
        "policy": "auto" if settings.auto else "fixed",
        "aim": targets.need(snapshot).aim,
        "drained": pool.drained,
        "counts": asdict(snapshot.counts),
        "enis": [_eni(snapshot, eni, ready) for eni in snapshot.enis],
        "blocks": [
            _block(snapshot, block, ready) for block in sorted(snapshot.blocks, key=lambda each: order(each.cidr))
        ],
        "leases": [
            _lease(pool, pool.leases[address], block_of.get(address)) for address in sorted(pool.leases, key=order)
        ],
        "cooling": [
            {"address": address, "until": timestamp(pool.cooling[address] + settings.cooldown)}
            for address in sorted(snapshot.cooling, key=order)
            if address in block_of and block_of[address].exists
        ],
        "in_flight": sorted(unused - ready, key=order),
        "problems": problems(snapshot),
    }


def problems(snapshot: PoolSnapshot) -> list[str]:
    return [problem.message for problem in find_problems(snapshot)]


def blocks_by_device(pool: Pool) -> dict[str, str]:
    """What each of the pool's ENIs holds, in words that do not depend on what EC2 will choose: the diff of a run."""
    found = {}
    for eni in sorted(pool.enis.values(), key=lambda each: each.place):
        if eni.role != "foreign" and eni.exists:
            blocks = [block for block in pool.blocks_on(eni.id) if block.exists]
            prefixes = sum(block.is_prefix for block in blocks)
            place = f"card {eni.card} device {eni.device}" if eni.device >= 0 else "unattached"
            found[place] = f"{len(blocks) - prefixes} addresses, {prefixes} prefixes"
    return found


def owner_of(lease: Lease) -> dict[str, str | None]:
    owner = lease.owner
    return {
        "owner": str(owner),
        "kind": lease.kind,
        "network": owner.network or None,
        "container_id": owner.name if lease.is_container else None,
        "ifname": owner.ifname or None,
        "pod": lease.label or None,
    }


def _place(eni: Eni | None) -> dict[str, Any]:
    placed = eni is not None and eni.device >= 0
    return {"network_card": eni.card if eni and placed else None, "device": eni.device if eni and placed else None}


def _tally(snapshot: PoolSnapshot, blocks: list[Block], ready: set[str]) -> dict[str, int]:
    addresses = [address for block in blocks for address in block.addresses]
    groups = {"leased": snapshot.pool.leases, "cooling": snapshot.cooling, "ready": ready}
    return {name: sum(address in group for address in addresses) for name, group in groups.items()}


def _eni(snapshot: PoolSnapshot, eni: Eni, ready: set[str]) -> dict[str, Any]:
    blocks = [block for block in snapshot.blocks if block.eni == eni.id]
    return {
        "id": eni.id,
        "role": eni.role,
        "state": eni.state,
        **_place(eni),
        "mac": eni.mac,
        "address": eni.address,
        "subnet_id": eni.subnet,
        "blocks": len(blocks),
        **_tally(snapshot, blocks, ready),
        "foreign_blocks": sorted(
            (cidr for cidr, at in eni.foreign_blocks.items() if at == snapshot.pool.read_at), key=order
        ),
    }


def _block(snapshot: PoolSnapshot, block: Block, ready: set[str]) -> dict[str, Any]:
    return {
        "cidr": block.cidr,
        "eni": block.eni,
        **_place(snapshot.pool.enis[block.eni]),
        **_tally(snapshot, [block], ready),
    }


def _lease(pool: Pool, lease: Lease, block: Block | None) -> dict[str, Any]:
    return {
        "address": lease.address,
        **owner_of(lease),
        "eni": block.eni if block else None,
        **_place(pool.enis[block.eni] if block else None),
        "interface": lease.link or None,
        "since": timestamp(lease.since),
        "lost": block is None or not block.exists,
    }
