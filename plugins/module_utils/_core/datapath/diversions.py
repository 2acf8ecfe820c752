"""Find other people's rules that take containers' traffic before ours see it.

Such a rule is the operator's policy, as for a VPN that carries everything, so it is reported and never outranked.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..ip_addresses import IPV4, within
from ..kernel.routes import Rule
from ..pool.model import Block, NodeState
from .model import FROM_POOL, MAIN, KernelState

REMEDY = (
    f"If that is not meant, give the rule a priority above {FROM_POOL}, or narrow it to the traffic that it is for."
)


def find(node: NodeState, kernel: KernelState) -> Iterator[str]:
    """Each in words. A rule for some destinations, ports or marks is about some traffic only, and is passed over."""
    blocks = [block for block in node.blocks.values() if block.exists]
    for rule in kernel.others.rules:
        has_default = rule.table == MAIN or kernel.others.tables.get((rule.family, rule.table), False)
        if not rule.takes_all or not has_default:
            continue
        caught = [block for block in blocks if _catches(rule, node, block)]
        if caught:
            yield (
                f"the routing rule with priority {rule.priority} is not ours, and sends traffic from "
                f"{caught[0].cidr} to table {rule.table} in place of its ENI"
            )


def _catches(rule: Rule, node: NodeState, block: Block) -> bool:
    eni = node.enis[block.eni]
    if rule.family != block.family:
        return False
    if node.adopted_prefix and (rule.priority, rule.table) == (FROM_POOL, eni.device + 1):
        return False  # aws-node's, which leads to the same ENI until the takeover removes it
    if rule.source and not within(block.cidr, (rule.source,)):
        return False
    if eni.role == "primary" and block.family == IPV4 and rule.table == MAIN:
        return False  # that is the primary ENI's table
    return (rule.priority or 0) <= FROM_POOL
