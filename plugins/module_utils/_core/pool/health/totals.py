"""The counts of a whole node, over all its pools."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..snapshot import Counts, PoolSnapshot


def counts(snapshots: Sequence[PoolSnapshot]) -> Counts:
    """`snapshots` has the default pool first."""
    each = [snapshot.counts for snapshot in snapshots]
    return Counts(
        leased=sum(pool.leased for pool in each),
        cooling=sum(pool.cooling for pool in each),
        ready=sum(pool.ready for pool in each),
        in_flight=sum(pool.in_flight for pool in each),
        capacity=_capacity(snapshots),
    )


def _capacity(snapshots: Sequence[PoolSnapshot]) -> int:
    """Each pool's own capacity counts on the free ENI places. Here a place goes only to the first that can use it."""
    first = snapshots[0]
    if len(snapshots) == 1 or not first.settings.ipv4:
        return sum(each.counts.leased if each.is_removed else each.counts.capacity for each in snapshots)
    declared = [each for each in snapshots if not each.is_removed]
    free = first.free_places
    without_eni = [each.name for each in declared if each.enis_left and not (each.open_slots or each.creating)]
    places = Counter(without_eni[: max(0, free)])
    free -= len(places)
    for each in declared:
        while free > 0 and each.capacity_with(places[each.name]) < each.counts.capacity:
            places[each.name] += 1
            free -= 1
    leaving = sum(each.counts.leased for each in snapshots if each.is_removed)
    return leaving + sum(each.capacity_with(places[each.name]) for each in declared)
