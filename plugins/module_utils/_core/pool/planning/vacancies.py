"""EC2 knows nothing of exclude_addresses. Where its own choice might be excluded, the pool asks for blocks by name."""

from __future__ import annotations

import ipaddress
import random
from collections.abc import Iterable

from ...ip_addresses import IPV4, family_of, is_single, overlaps, single, span
from ..addresses import PREFIX_SIZE
from ..model import NodeState
from ..settings import Settings
from ..steps import DescribedEni, Subnet

# Enough to fill an ENI. A random few, so that the nodes in a subnet seldom ask for the same.
_SAMPLE = 64
_RESERVED_FIRST, _RESERVED_LAST = 4, 1


def avoided(node: NodeState, settings: Settings) -> tuple[str, ...]:
    """The exclusions that are worth a search. A single address is not, until EC2 has chosen one: most are taken."""
    unlucky = tuple(subnet.cidr for subnet in node.subnets.values() if subnet.gave_excluded)
    unwanted = _unwanted(node, settings) if unlucky else settings.exclude_addresses
    return tuple(cidr for cidr in unwanted if not is_single(cidr) or overlaps(cidr, unlucky))


def _unwanted(node: NodeState, settings: Settings) -> tuple[str, ...]:
    """A chosen address that has made room for others would come straight back, and serve none of them."""
    away = (each for each in node.chosen if not ((block := node.block_of(each)) and block.exists))
    singles = (single(each) for each in (*away, *settings.reserved) if family_of(each) == IPV4)
    return *settings.exclude_addresses, *singles


def needs_names(node: NodeState, settings: Settings, subnet_id: str) -> bool:
    subnet = node.subnets.get(subnet_id)
    return subnet is not None and bool(subnet.cidr) and overlaps(subnet.cidr, avoided(node, settings))


def candidates(node: NodeState, settings: Settings, subnet_id: str, *, prefixes: bool) -> list[str]:
    """What the last search found, less what the node has learned of since."""
    known = {*node.blocks, *(cidr for eni in node.enis.values() for cidr in eni.foreign_blocks)}
    unwanted = _unwanted(node, settings)
    return [
        cidr
        for cidr in node.subnets[subnet_id].vacant or ()
        if is_single(cidr) != prefixes and cidr not in known and not overlaps(cidr, unwanted)
    ]


def after_asking(node: NodeState, subnet_id: str, cidrs: tuple[str, ...]) -> NodeState:
    """When the last block of its size is used up, another search is due."""
    subnet = node.subnets[subnet_id]
    left = tuple(cidr for cidr in subnet.vacant or () if cidr not in cidrs)
    usable = any(is_single(cidr) == is_single(cidrs[0]) and cidr not in node.blocks for cidr in left)
    return node.with_subnet(subnet_id, vacant=left if usable else None)


def sample(subnet: Subnet, enis: Iterable[DescribedEni], exclude: tuple[str, ...]) -> tuple[str, ...]:
    """Some addresses and some prefixes of the subnet that no ENI has and that are not excluded."""
    whole = span(subnet.cidr)
    free = set(whole[_RESERVED_FIRST:-_RESERVED_LAST])
    unavailable = list(exclude)
    for eni in enis:
        unavailable += eni.cidrs
        if eni.address:
            unavailable.append(eni.address)
    for cidr in unavailable:
        taken = span(cidr)
        free.difference_update(range(max(taken.start, whole.start), min(taken.stop, whole.stop)))
    starts = [start for start in whole[::PREFIX_SIZE] if free.issuperset(range(start, start + PREFIX_SIZE))]
    return _some(sorted(free), 32) + _some(starts, 28)


def _some(starts: list[int], length: int) -> tuple[str, ...]:
    drawn = random.sample(starts, min(_SAMPLE, len(starts)))
    return tuple(f"{ipaddress.IPv4Address(start)}/{length}" for start in drawn)
