"""The containers whose links do not have the guards that the settings ask for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ...datapath.guards import filters
from ...datapath.guards.program import Policy
from ...datapath.model import KernelState
from ...kernel.netlink import Netlink
from ...pool.model import Lease
from ...pool.snapshot import PoolSnapshot
from .. import rules
from ..checks.pool_state import REACTION_SECONDS, described, titled
from ..symptoms import Symptom


def drift(snapshot: PoolSnapshot, kernel: KernelState, leases: Iterable[Lease]) -> Iterator[Symptom]:
    policy = Policy.of(snapshot.settings, snapshot.node, kernel.metadata)
    containers = [lease for lease in leases if lease.is_container]
    with Netlink() as channel:
        gaps = list(filters.gaps(channel, snapshot.node, containers, policy))
    for lease, gap in gaps:
        if filters.waits_for_chain(lease, gap, snapshot.now):
            continue
        state = "no filter of ours" if gap.is_missing else "a filter that does not match the settings"
        yield Symptom(
            rules.FIREWALL_DRIFT,
            "guards",
            "our filter on each container's link",
            f"{described(lease)} has {state}",
            instance_key=gap.link.name,
            grace_seconds=REACTION_SECONDS,
            message=f"{titled(lease)} has {state} on {gap.link.name}, so its guards may not hold.",
            pool=snapshot.node.pool_of(lease.address),
        )
