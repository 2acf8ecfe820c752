"""Find other people's rules that take all of containers' traffic away from the VPC.

Such a rule is the operator's policy, as for a VPN that carries everything, so it is reported and never outranked.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ip_addresses import overlaps, within
from ..kernel.routes import DEFAULTS, Rule
from ..pool.model import Block, NodeState
from .isolation import rules as isolating
from .isolation import tables
from .model import FROM_POOL, MAIN, KernelState
from .rules import EARLIEST

REMEDY = "If that is not meant, narrow the rule to its traffic, or put one before it that leads the VPC to table main."


def find(node: NodeState, kernel: KernelState) -> Iterator[str]:
    """Each in words. A rule for some destinations, ports or marks is about some traffic only, and is passed over."""
    existing = [block for block in node.blocks.values() if block.exists]
    blocks = [block for block in existing if tables.of_eni(node.enis[block.eni]) == MAIN]
    yield from _before_isolation([block for block in existing if block not in blocks], node, kernel)
    for rule in kernel.others.rules:
        has_default = rule.table == MAIN or kernel.others.tables.get((rule.family, rule.table), False)
        if not rule.takes_all or not has_default or _follows_an_exception(rule, kernel):
            continue
        caught = [block for block in blocks if _catches(rule, node, block)]
        if caught:
            yield (
                f"the routing rule with priority {rule.priority} is not ours, and sends traffic from "
                f"{caught[0].cidr} to table {rule.table} in place of its ENI"
            )


def _before_isolation(blocks: list[Block], node: NodeState, kernel: KernelState) -> Iterator[str]:
    """A named pool's rules go ahead of all others, where there is room."""
    for family in node.families:
        for rule in isolating.preceding(family, kernel.others):
            sources = (rule.source if rule.source and not rule.inverted else DEFAULTS[family],)
            if caught := [block for block in blocks if overlaps(block.cidr, sources)]:
                yield (
                    f"the routing rule with priority {rule.priority} is not ours, and leaves no room before it for "
                    f"those that keep the pool {node.enis[caught[0].eni].pool} apart"
                )


def _follows_an_exception(rule: Rule, kernel: KernelState) -> bool:
    """A VPN usually leaves the node's own network to the main table."""
    for other in kernel.others.rules:
        is_earlier = other.family == rule.family and (other.priority or 0) < (rule.priority or 0)
        if is_earlier and other.table == MAIN and not other.mark and not other.source:
            return True
    return False


def _catches(rule: Rule, node: NodeState, block: Block) -> bool:
    if rule.family != block.family:
        return False
    if rule.table == MAIN and (rule.priority or 0) > EARLIEST:
        return False  # it leads into the VPC, where our rules for marks choose the ENI ahead of it
    if node.adopted_prefix and (rule.priority, rule.table) == (FROM_POOL, node.enis[block.eni].device + 1):
        return False  # aws-node's, which leads to the same ENI until the takeover removes it
    if rule.source and not within(block.cidr, (rule.source,)):
        return False
    return (rule.priority or 0) <= FROM_POOL
