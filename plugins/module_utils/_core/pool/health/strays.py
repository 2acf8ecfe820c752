"""The running containers that would not get their pool again. A lease keeps its pool for life."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..model import Lease
from ..snapshot import PoolSnapshot


@dataclass(frozen=True)
class Stray:
    lease: Lease
    reason: str


def find(snapshot: PoolSnapshot) -> Iterator[Stray]:
    """Those of a removed pool are not among them, and nor is one whose address has gone, since its pool is unknown."""
    if snapshot.is_removed or not snapshot.settings.named_pools:
        return
    for lease in snapshot.leases.values():
        if lease.is_container and snapshot.node.block_of(lease.address) and (reason := _reason(snapshot, lease)):
            yield Stray(lease, reason)


def _reason(snapshot: PoolSnapshot, lease: Lease) -> str | None:
    network = lease.owner.network
    if network in snapshot.settings.named_pools and network != snapshot.name:
        return f"its network is that of the pool {network}"
    namespace, has_namespace, _name = lease.label.partition("/")
    if not has_namespace:
        return None
    listing = snapshot.settings.pool_listing(namespace)
    if listing == snapshot.name:
        return None
    if listing:
        return f"the namespace {namespace} is listed for the pool {listing}"
    if snapshot.pool.namespaces:
        return f"the namespace {namespace} is not listed for it"
    return None
