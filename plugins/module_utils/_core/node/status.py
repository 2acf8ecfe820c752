"""Read a node's pool without changing anything."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from .. import paths
from ..errors import VpcnetError
from ..ip_addresses import family_of, single
from ..pool.health import problems, status_report
from ..pool.leases import leasing, outlook
from ..pool.model import NodeState, without
from ..pool.planning import targets
from ..pool.snapshot import PoolSnapshot
from ..pool.snapshots import take_snapshot
from ..pool.tags import DEFAULT_POOL
from ..ports import inspection
from . import aws_node, host_firewall, reserved_addresses
from .session import Session

HOST_NETWORK_PODS = 2  # such as kube-proxy, which need no address


def read() -> dict[str, Any]:
    session = Session()
    settings = session.settings()
    node = session.preview()
    report = status_report.report(node, settings, time.time())
    report["ports"] = _ports()
    report["problems"] = host_firewall.problems(node, open_firewall=settings.open_firewall) + report["problems"]
    if conflict := session.aws_node.conflict(node) or aws_node.leftovers():
        report["problems"].insert(0, conflict)
    return report


def _ports() -> list[dict[str, Any]]:
    found = []
    for container in inspection.of_live_links().values():
        for mapping in container.mappings:
            for address in container.addresses:
                if family_of(address) in mapping.families:
                    found.append({"address": address, **asdict(mapping), "host_address": mapping.one_address or None})
    return found


def wait_for(why_not: Callable[[PoolSnapshot], str | None], timeout: float, pool: str = DEFAULT_POOL) -> PoolSnapshot:
    """Wait until `why_not` gives no reason. Errors are waited out, as the store may be late at boot."""
    session = Session()
    settings = session.settings()
    leasing.check_pool(settings, pool)
    deadline = time.monotonic() + timeout
    while True:
        try:
            snapshot = take_snapshot(session.preview(), settings, time.time(), pool)
            if (found := why_not(snapshot)) is None:
                return snapshot
        except VpcnetError as error:
            found = str(error)
        if time.monotonic() >= deadline:
            raise VpcnetError(f"not ready after {timeout} s: {found}")
        time.sleep(0.25)


def why_no_start(snapshot: PoolSnapshot) -> str | None:
    """A pool whose targets want nothing ready is as ready as it will get."""
    node = snapshot.node
    if not paths.SOCKET.exists():
        return "vpcnet-agent.socket is not started"
    if conflict := Session().aws_node.conflict(node):
        return conflict
    if node.drained:
        return outlook.DRAINED
    if snapshot.is_dormant and node.primary and snapshot.has_subnet_for_an_eni:
        return problems.without_place(snapshot)
    on_demand = node.primary and node.primary.configured and not snapshot.supply and snapshot.for_singles.room > 0
    if snapshot.counts.ready or (on_demand and targets.need(snapshot).blocks <= 0):
        return None
    return str(outlook.refusal(snapshot))


def max_pods(snapshot: PoolSnapshot, host_network_pods: int = HOST_NETWORK_PODS) -> int:
    """For the pods of this pool, beside the one ENI place that each other pool is sure of.

    What the others hold beyond that does not count. It comes and goes with their pods, which take up maxPods too.
    """
    named = sum(not lease.is_container for lease in snapshot.leases.values())
    alone = replace(snapshot, node=_without_other_pools(snapshot))
    alone = replace(alone, node=_without_reserved(alone.node))
    capacity = alone.counts.capacity
    if snapshot.pool.auto_mode:  # a burst's prefixes add to the capacity, but only until they go back
        capacity = min(capacity, replace(alone, node=_without_addresses(alone.node), fallback=False).counts.capacity)
    return capacity - named + host_network_pods


def _without_addresses(node: NodeState) -> NodeState:
    creations = tuple(replace(step, count=0) for step in node.creations)
    return replace(node, blocks={}, leases={}, pending_assignments=(), creations=creations)


def _without_reserved(node: NodeState) -> NodeState:
    """Containers' reserved addresses come and go, and the slot that is kept for one serves no other pod."""
    passing = reserved_addresses.of_containers(node)
    return replace(
        node,
        custody=without(node.custody, *passing),
        blocks=without(node.blocks, *map(single, passing)),
        leases=without(node.leases, *passing),
    )


def _without_other_pools(snapshot: PoolSnapshot) -> NodeState:
    """Their ENIs that have a named lease stay."""
    node = snapshot.node
    others = {eni.id for eni in node.enis.values() if eni.role == "pool" and eni.pool != snapshot.name}
    named = (node.block_of(lease.address) for lease in node.leases.values() if not lease.is_container)
    others.difference_update(block.eni for block in named if block)
    return replace(
        node,
        enis={key: eni for key, eni in node.enis.items() if key not in others},
        blocks={cidr: block for cidr, block in node.blocks.items() if block.eni not in others},
        leases=snapshot.leases,
        pools={},
        creations=tuple(snapshot.creations),
        pending_assignments=tuple(each for each in node.pending_assignments if each.eni not in others),
    )


def why_no_capacity(snapshot: PoolSnapshot) -> str | None:
    return None if snapshot.node.limits and snapshot.node.primary else outlook.refusal(snapshot).detail
