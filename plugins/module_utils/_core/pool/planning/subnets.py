"""Which subnets the pool's ENIs may be in, and how much each has to give."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase

from ..addresses import PREFIX_SIZE
from ..model import NodeState
from ..settings import PoolSettings, Settings
from ..steps import Subnet
from . import vacancies


def permitted(node: NodeState, settings: Settings, pool: PoolSettings) -> list[Subnet]:
    return [subnet for subnet in matching(node, pool) if has_families(subnet, settings)]


def matching(node: NodeState, pool: PoolSettings) -> list[Subnet]:
    """In the order of the settings. Among those that one set of tags matches, the emptiest comes first."""
    own = node.subnets.get(node.primary.subnet) if node.primary else None
    if not pool.subnets:
        return [own] if own else []
    # A zone holds its Outposts' subnets too, and an ENI attaches only where the instance itself is.
    nearby = [subnet for subnet in node.subnets.values() if own is None or subnet.outpost == own.outpost]
    nearby.sort(key=lambda subnet: (-subnet.free, subnet.id))
    found = {}
    for selector in pool.subnets:
        for subnet in nearby:
            if matches(selector, subnet):
                found[subnet.id] = subnet
    return list(found.values())


def has_families(subnet: Subnet | None, settings: Settings) -> bool:
    """Whether containers can get every wanted family there. One that has not been read is given the benefit."""
    return subnet is None or bool(subnet.ipv6_cidr) or not settings.ipv6


def allowance(
    node: NodeState, settings: Settings, subnet: Subnet, now: float, *, prefixes: bool, own_address: bool
) -> int:
    """How many blocks to ask the subnet for. No count of free addresses proves a free /28, so a refusal halves it."""
    free = subnet.free - 1 if own_address else subnet.free
    blocks = free // (PREFIX_SIZE if prefixes else 1)
    if subnet.vacant is not None and vacancies.needs_names(node, settings, subnet.id):
        blocks = min(blocks, len(vacancies.candidates(node, settings, subnet.id, prefixes=prefixes)))
    for shortage in node.shortages:
        applies = (shortage.subnet, shortage.prefixes) == (subnet.id, prefixes)
        if applies and shortage.until > now and blocks >= shortage.refused:
            blocks = shortage.refused // 2
    return blocks


def matches(selector: str | Mapping[str, str], subnet: Subnet) -> bool:
    if isinstance(selector, str):
        return subnet.id == selector
    return all(key in subnet.tags and fnmatchcase(subnet.tags[key], selector[key]) for key in selector)
