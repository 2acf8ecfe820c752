"""Keep the search of the routing rules short on a node with many single addresses.

The kernel tries the rules one by one, twice for each packet that it forwards. So each subnet is cut into parts. The
rules of a part get a priority of their own, and one before them, a signpost, sends all other packets on to the next.
A rule's priority depends on its address alone, so none moves as blocks come and go.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ..ip_addresses import IPV4, address_at, order, span
from ..kernel.routes import Rule
from . import marks
from .model import FROM_POOL, INTO_VPC, TO_POOL, Others

_FEW_BLOCKS = 64
_MOST_PARTS = 192  # of all subnets together; each takes two priorities
_PARTS_OF_A_SUBNET = 64
_SMALLEST_PART = 16  # so that a /28 lies in one
_TO_PARTS = range(TO_POOL + 1, TO_POOL + 1 + 2 * _MOST_PARTS)
_FROM_PARTS = range(FROM_POOL + 2, FROM_POOL + 2 + 2 * _MOST_PARTS)
UP_TO_THE_LAST = range(_FROM_PARTS.start, INTO_VPC)  # what lies between our rules for pool ENIs and for the primary


def is_due(family: str, cidrs: Collection[str], others: Others) -> bool:
    """A signpost would send packets past somebody else's rule that lies among ours."""
    priorities = [rule.priority for rule in others.rules if rule.family == family]
    is_shared = any(priority in _TO_PARTS or priority in UP_TO_THE_LAST for priority in priorities)
    return family == IPV4 and len(cidrs) > _FEW_BLOCKS and not is_shared


def is_signpost(rule: Rule) -> bool:
    """Whether it sends packets past some parts, or past all."""
    return rule.inverted or (bool(rule.goto) and rule.priority == FROM_POOL + 1)


def of_destinations(rules: Sequence[Rule], subnets: Sequence[str]) -> list[Rule]:
    placed, signposts = _spread({rule.destination: rule for rule in rules}, subnets, _TO_PARTS)
    return [*placed, *(replace(rule, destination=part) for part, rule in signposts.items())]


def of_sources(rules: Sequence[Rule], subnets: Sequence[str], mask: int) -> list[Rule]:
    """The node's way skips only the usual priority, so these look at the mark themselves."""
    placed, signposts = _spread({rule.source: rule for rule in rules}, subnets, _FROM_PARTS)
    bit = marks.in_bits(marks.NODES_WAY, mask)
    placed = [replace(rule, mask=bit) if rule.priority in _FROM_PARTS else rule for rule in placed]
    return [*placed, *(replace(rule, source=part) for part, rule in signposts.items())]


def _spread(by_cidr: dict[str, Rule], subnets: Sequence[str], priorities: range) -> tuple[list[Rule], dict[str, Rule]]:
    """The rules at their priorities, and by part the signposts, which have yet to be told what to match."""
    parts = _parts(subnets)
    starts = {span(part).start: number for number, part in enumerate(parts)}
    sizes = {len(span(part)) for part in parts}
    placed, used = [], set()
    for cidr, rule in by_cidr.items():
        address = order(cidr)
        candidates = [starts.get(address - address % size) for size in sizes]
        numbers = [number for number in candidates if number is not None and address in span(parts[number])]
        if numbers:
            used.add(numbers[0])
            rule = replace(rule, priority=priorities[2 * numbers[0] + 1])
        placed.append(rule)
    in_order = sorted(used)
    signposts = {}
    for number, following in zip(in_order, in_order[1:]):
        # The last part needs no signpost, so that of the part before it leads straight to its rules.
        target = priorities[2 * following + (following == in_order[-1])]
        signposts[parts[number]] = Rule(0, priorities[2 * number], goto=target, inverted=True)
    return placed, signposts


def _parts(subnets: Sequence[str]) -> list[str]:
    count = _PARTS_OF_A_SUBNET
    while count > 1 and count * len(subnets) > _MOST_PARTS:
        count //= 2
    parts = []
    for subnet in subnets[:_MOST_PARTS]:
        numbers = span(subnet)
        size = max(len(numbers) // count, _SMALLEST_PART)
        length = 33 - size.bit_length()
        parts += [f"{address_at(start)}/{length}" for start in numbers[::size]]
    return parts
