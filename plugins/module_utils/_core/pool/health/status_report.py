"""What pool_info returns and `vpcnet status` prints. Every key here is public."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...ip_addresses import IPV4, order
from ..addresses import IPV6_PREFIX_SIZE, PREFIX_SIZE
from ..leases import chosen
from ..model import Block, Eni, Lease, NodeState
from ..planning import targets
from ..settings import Settings
from ..snapshot import PoolSnapshot
from ..snapshots import take_snapshots
from ..tags import DEFAULT_POOL, timestamp
from . import reserved, totals
from .problems import Problem, of_node, without_place


def report(node: NodeState, settings: Settings, now: float) -> dict[str, Any]:
    return of_pools(list(take_snapshots(node, settings, now).values()))


def of_pools(snapshots: Sequence[PoolSnapshot]) -> dict[str, Any]:
    """The counts and the lists cover all pools. The mode, the policy and the aim are those of the first, `default`."""
    default = snapshots[0]
    node, identity = default.node, default.node.identity
    found = of_node(snapshots)
    pools = {each.name: _pool(each, found) for each in snapshots}
    ready = {block.cidr: unused for each in snapshots for block, unused in each.ready}
    by_name = {each.name: each for each in snapshots}
    enis = (node.enis[eni.id] for eni in default.enis)
    return {
        "instance_id": identity.instance_id,
        "instance_type": identity.instance_type,
        "mode": default.pool.mode,
        "ip_families": list(default.settings.ip_families),
        "policy": pools[default.name]["policy"],
        "aim": pools[default.name]["aim"],
        "drained": node.drained,
        "counts": asdict(totals.counts(snapshots)),
        "pools": pools,
        "enis": [_eni(by_name[eni.pool] if eni.is_ours else default, eni, ready) for eni in enis],
        "blocks": _by("cidr", (_block(each, block, ready) for each in snapshots for block in each.blocks)),
        "ipv6_prefixes": _by("cidr", (_ipv6_prefix(each, block) for each in snapshots for block in each.ipv6.blocks)),
        "leases": [_lease(node, node.leases[address]) for address in sorted(node.leases, key=order)],
        "cooling": _by("address", (entry for each in snapshots for entry in _cooling(each))),
        "kept": _by("address", (_kept(each, address) for each in snapshots for address in each.kept)),
        "reserved": reserved.listing(node, default.settings),
        "in_flight": sorted({address for each in snapshots for address in _in_flight(each, ready)}, key=order),
        "problems": [problem.message for problem in found],
    }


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
            if eni.pool != DEFAULT_POOL:
                found[place] += f", of the pool {eni.pool}"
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


def _pool(snapshot: PoolSnapshot, found: Iterable[Problem]) -> dict[str, Any]:
    """A removed pool has no settings any more, so its groups and subnets are those of its ENIs."""
    pool, enis = snapshot.pool, [eni for eni in snapshot.enis if eni.is_ours]
    groups, subnets = list(snapshot.groups), [subnet.id for subnet in snapshot.permitted]
    if snapshot.is_removed:
        groups = sorted({group for eni in enis for group in eni.groups})
        subnets = sorted({eni.subnet for eni in enis})
    return {
        "removed": snapshot.is_removed,
        "crowded_out": without_place(snapshot) is not None,
        "mode": pool.mode,
        "policy": "auto" if pool.auto else "fixed",
        "targets": {name: getattr(pool, name) for name in pool.targets},
        "aim": targets.need(snapshot).aim,
        "counts": asdict(snapshot.counts),
        "security_groups": groups,
        "subnets": subnets,
        "namespaces": list(pool.namespaces),
        "enis": [eni.id for eni in enis],
        "problems": [problem.message for problem in found if problem.pool == snapshot.name],
    }


def _by(key: str, entries: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(entries, key=lambda entry: order(entry[key]))


def _kept(snapshot: PoolSnapshot, address: str) -> dict[str, str]:
    until = snapshot.node.chosen[address] + chosen.MEMORY
    return {"address": address, "pool": snapshot.name, "until": timestamp(until)}


def _in_flight(snapshot: PoolSnapshot, ready: Mapping[str, int]) -> list[str]:
    """What is left of a prefix around a reserved address is neither ready nor on its way."""
    idle = ready.keys() | snapshot.settings.around_reserved
    waiting = (block for block, _unused in snapshot.unused if block.cidr not in idle)
    return [address for block in waiting for address in snapshot.unused_in(block)]


def _place(eni: Eni | None) -> dict[str, Any]:
    if eni is None or eni.device < 0:
        return {"network_card": None, "device": None}
    return {"network_card": eni.card, "device": eni.device}


def _cooling(snapshot: PoolSnapshot) -> list[dict[str, str]]:
    found = []
    for address in snapshot.cooling:
        block = snapshot.node.block_of(address)
        if block and block.exists:
            until = snapshot.node.cooling[address] + snapshot.settings.cooldown
            found.append({"address": address, "pool": snapshot.name, "until": timestamp(until)})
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
        "pool": eni.pool if eni.is_ours else None,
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
        "pool": snapshot.name,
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
        "pool": node.pool_of(lease.address),
        "eni": block.eni if block else None,
        **_place(node.enis[block.eni] if block else None),
        "interface": lease.link or None,
        "since": timestamp(lease.since),
        "lost": not all(each and each.exists for each in blocks),
    }
