"""The subnets in which a pool keeps a slot empty, so that a reserved address finds room on a node that is full."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from ...ip_addresses import order, span
from ..model import NodeState
from ..settings import Settings
from ..steps import Subnet


def expecting(node: NodeState, settings: Settings, pool: str, among: Iterable[Subnet]) -> frozenset[str]:
    """The ids of those with an address of this pool that is not on the node."""
    numbers = settings.reserved_by_pool.get(pool)
    if not numbers or node.drained:
        return frozenset()
    with_slot = [address for address, each in node.custody.items() if each.state not in ("away", "lost")]
    here = [order(each) for each in with_slot if each in settings.reserved and settings.reserved[each].pool == pool]
    found = set()
    for subnet in among:
        whole = span(subnet.cidr)
        if bisect_left(numbers, whole.stop) - bisect_left(numbers, whole.start) > sum(each in whole for each in here):
            found.add(subnet.id)
    return frozenset(found)
