"""The routing rules that keep named pools apart. They need no mark, and so no nftables table.

The main table knows nothing of a named pool's addresses, so to the rest of the node they are somewhere in the VPC. Only
the node itself, the pool's ENIs and the pool's own addresses look into the table that has them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...ip_addresses import IPV4, single
from ...kernel.routes import LOCAL_TABLE, Rule
from .. import marks
from ..model import FROM_POOL, LOOPBACK, Others
from .layout import Layout

_INTO_POOL, _NOT_OF_POOL, _WITHIN_POOL, _BY_ENI, _NO_OTHER_WAY, _END = range(6)
# Where they can begin. No two places overlap, so the rules are right at every moment of a move.
_STARTS = range(400, 0, -7)
_LAST = _STARTS[0] + _END


def wanted(family: str, layout: Layout, others: Others, mask: int) -> Iterator[Rule]:
    """In the order to add them."""
    if not layout.pools:
        return
    start, ranges = start_of(family, others), layout.ranges_in(family)
    yield Rule(0, start + _END, family=family)
    for pool in layout.pools:
        # The steering asks with this bit where the node's packet would go, and must hear of the VPC.
        yield Rule(pool, start + _INTO_POOL, mask=marks.in_bits(marks.NODES_WAY, mask), family=family, iif=LOOPBACK)
    for entrance in layout.entrances:
        yield Rule(entrance.pool, start + _INTO_POOL, family=family, iif=entrance.link)
        yield Rule(0, start + _NOT_OF_POOL, family=family, iif=entrance.link, prohibits=True)
        if family == IPV4 and entrance.address:
            # The ENI has its address only for ARP. Nothing answers from it, so the check of sources lets nothing in.
            yield Rule(0, start + _INTO_POOL, single(entrance.address), iif=LOOPBACK, prohibits=True)
    # What has been through the VPC goes on as any packet from there. So does a check of a packet's source.
    for link in (LOOPBACK, *layout.other_enis):
        yield Rule(0, start + _NOT_OF_POOL, family=family, goto=start + _END, iif=link)
    for each in ranges:
        yield Rule(each.pool, start + _WITHIN_POOL, each.cidr, family=family)
        if each.way_out:
            yield Rule(each.way_out, start + _BY_ENI, each.cidr, family=family)
            yield Rule(each.way_out, FROM_POOL, each.cidr, family=family, iif=LOOPBACK)
        # A link that goes down takes its table's route along.
        yield Rule(0, start + _NO_OTHER_WAY, each.cidr, family=family, prohibits=True)


def start_of(family: str, others: Others) -> int:
    """Before other people's rules, and before those of ours that go just ahead of theirs, but after the local table."""
    theirs = [rule for rule in others.rules if rule.family == family]
    local = min((rule.priority or 0 for rule in theirs if rule.table == LOCAL_TABLE), default=0)
    starts = [start for start in _STARTS if start > local] or [_STARTS[0]]
    priorities = [rule.priority or 0 for rule in theirs if rule.table != LOCAL_TABLE]
    earliest = min((each for each in priorities if _fits(starts[-1], each)), default=FROM_POOL)
    return next(start for start in starts if _fits(start, earliest))


def preceding(family: str, others: Others) -> list[Rule]:
    """Other people's rules that are too early to get ahead of, and that a packet with no mark can meet."""
    start = start_of(family, others)
    found = []
    for rule in others.rules:
        meets_unmarked = rule.table != LOCAL_TABLE and not rule.only_local and (not rule.mark or rule.inverted)
        if rule.family == family and meets_unmarked and not _fits(start, rule.priority or 0):
            found.append(rule)
    return found


def is_isolating(rule: Rule) -> bool:
    """For one of ours. Those of the default pool that move as far ahead have a destination or a mark."""
    is_the_default_pools = bool(rule.destination or rule.mark)
    return (rule.priority or 0) <= _LAST and not is_the_default_pools


def removal_order(rule: Rule) -> int:
    """The reverse of their priorities, so that none is left without those before it. A jump's target goes last."""
    step = ((rule.priority or 0) - _STARTS[-1]) % -_STARTS.step
    return 1 if step == _END else -step


def meaning(rule: Rule) -> Rule:
    """What is left of it wherever the rules begin."""
    return replace(rule, priority=None, goto=0, mask=0)


def _fits(start: int, priority: int) -> bool:
    return start + _END < priority - 1
