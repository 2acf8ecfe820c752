"""Keep the search of the routing rules short on a node with many single addresses.

The kernel tries the rules one by one, twice for each packet that it forwards. So each subnet is cut into parts, and
those again. Before the rules of a part stands a signpost, which sends all other packets on to the next part. A rule's
priority depends on its address alone, so none moves as blocks come and go.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ..ip_addresses import IPV4, address_at, is_single, order, span, within
from ..kernel.routes import Rule
from . import marks
from .model import BY_MARK, FROM_POOL, INTO_VPC, MAIN, TO_POOL, Others

PARTS = range(FROM_POOL + 2, INTO_VPC)  # their priorities
_FEW_BLOCKS = 64
_CUTS = ((4, 4, 8), (4, 4, 4), (4, 8), (4, 4), (4,), ())  # into how many each level is cut; the first that fits
_ONLY_SINGLE_ADDRESSES = 31


@dataclass(frozen=True)
class _Part:
    addresses: range
    priority: int  # of its signpost; that of its rules or its first part is the next
    cuts: Sequence[int]

    @property
    def cidr(self) -> str:
        return f"{address_at(self.addresses.start)}/{33 - len(self.addresses).bit_length()}"

    def parts(self) -> Iterator[_Part]:
        size = max(len(self.addresses) // self.cuts[0], 1)
        for number, start in enumerate(self.addresses[::size]):
            yield _Part(range(start, start + size), self.priority + 1 + number * _width(self.cuts[1:]), self.cuts[1:])


def is_due(family: str, cidrs: Collection[str], others: Others) -> bool:
    """A signpost would send packets past somebody else's rule that lies among ours."""
    is_shared = any(rule.priority in PARTS for rule in others.rules if rule.family == family)
    return family == IPV4 and len(cidrs) > _FEW_BLOCKS and not is_shared


def is_signpost(rule: Rule) -> bool:
    """Whether it sends packets past some parts, or past all."""
    return rule.inverted or (bool(rule.goto) and rule.priority == FROM_POOL + 1)


def of_destinations(rules: Sequence[Rule], subnets: Sequence[str], by_enis: Sequence[str]) -> Iterator[Rule]:
    """The main table knows each of our addresses, so one rule serves a subnet. DHCP may have routed others too."""
    for cidr in by_enis:
        if is_single(cidr) and within(cidr, tuple(subnets)):
            yield Rule(0, TO_POOL - 1, destination=cidr, goto=BY_MARK)
    for subnet in subnets:
        yield Rule(MAIN, TO_POOL, destination=subnet, suppress=_ONLY_SINGLE_ADDRESSES)
    yield from (rule for rule in rules if not within(rule.destination, tuple(subnets)))


def of_sources(rules: Sequence[Rule], subnets: Sequence[str], mask: int) -> list[Rule]:
    """The signposts come last. The node's way skips only the usual priority, so these rules look at the mark."""
    cuts = next((each for each in _CUTS if len(subnets) * _width(each) <= len(PARTS)), ())
    places = PARTS[: 1 - _width(cuts) : _width(cuts)]
    wholes = [_Part(span(subnet), priority, cuts) for subnet, priority in zip(subnets, places)]
    bit = marks.in_bits(marks.NODES_WAY, mask)
    inside, outside = [], []
    for rule in rules:
        address = order(rule.source)
        if is_single(rule.source) and any(address in whole.addresses for whole in wholes):
            inside.append((address, replace(rule, mask=bit)))
        else:
            outside.append(rule)
    return sorted([*outside, *_placed(wholes, inside, INTO_VPC)], key=is_signpost)


def _placed(parts: Sequence[_Part], rules: Sequence[tuple[int, Rule]], after: int) -> Iterator[Rule]:
    """Each rule comes with its address. A signpost is right whichever others are missing, as during a change."""
    filled = [(part, [each for each in rules if each[0] in part.addresses]) for part in parts]
    filled = [(part, own) for part, own in filled if own]
    targets = [*(part.priority for part, _own in filled[1:]), after]
    for (part, own), target in zip(filled, targets):
        yield Rule(0, part.priority, part.cidr, goto=target, inverted=True)
        if part.cuts:
            yield from _placed(list(part.parts()), own, target)
        else:
            yield from (replace(rule, priority=part.priority + 1) for _address, rule in own)


def _width(cuts: Sequence[int]) -> int:
    """How many priorities a part takes."""
    return 1 + cuts[0] * _width(cuts[1:]) if cuts else 2
