"""Routing rules that make nftables' IPv6 lookup find the link that a packet would really take.

On some kernels that lookup stops at a throw route, and takes a route that its rule suppresses. VPNs use both, so it
would find an ENI where the packet goes into a tunnel. These rules lead the lookup, which has a mark of its own, past
such a rule. No packet is routed by them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..ip_addresses import IPV6
from ..kernel.routes import Rule
from . import marks
from .model import OF_MAIN, Others

_MOST_ROUTES = 64


def detours(theirs: Sequence[Rule], others: Others, by_enis: Sequence[str], mask: int) -> Iterator[Rule]:
    """`by_enis` is what the main table routes to an ENI by more than its default route."""
    # Each gets a rule. With very many, those that lead to no ENI are left to the rules that follow.
    in_main = others.ipv6_in_main if len(others.ipv6_in_main) <= _MOST_ROUTES else by_enis
    by_priority = {rule.priority or 0: rule for rule in theirs}

    def following(priority: int) -> int:
        return min((each for each in by_priority if each > priority), default=OF_MAIN)

    def detour(priority: int, target: int, destination: str = "") -> Rule:
        mark = marks.in_bits(marks.ASKING, mask)
        return Rule(0, priority, destination=destination, mark=mark, mask=mask, family=IPV6, goto=target)

    def past_throws(priority: int, of_rule: int) -> Iterator[Rule]:
        for table, cidr in sorted(others.ipv6_throws):
            if of_rule < OF_MAIN and table == by_priority[of_rule].table and not cidr.endswith("/0"):
                yield detour(priority, following(of_rule), cidr)

    for priority, rule in by_priority.items():
        if not 3 < priority < OF_MAIN:
            continue
        if rule.only_local:  # the lookup counts as the node's own, but the packet will not meet this rule
            yield detour(priority - 1, following(priority))
            continue
        if rule.suppress is None:
            yield from past_throws(priority - 1, priority)
            continue
        for cidr in in_main:
            yield detour(priority - 3, priority, cidr)
        yield from past_throws(priority - 2, following(priority))  # the last detour passes over that rule's own
        yield detour(priority - 1, following(priority))
