"""The node's memory of the addresses that containers have chosen. Nobody gets one of them without choosing it too."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..model import NodeState, without

_DAY = 24 * 3600.0
MEMORY = 30 * _DAY
_MOST = 1024


def remember(node: NodeState, addresses: Collection[str], now: float) -> NodeState:
    """The same object if they were all noted lately, so that the store sees no change."""
    due = [address for address in addresses if address not in node.chosen or node.chosen[address] + _DAY < now]
    if not due:
        return node
    chosen = {**node.chosen, **dict.fromkeys(due, now)}
    unused = sorted(chosen.keys() - node.holders.keys(), key=chosen.__getitem__)
    return replace(node, chosen=without(chosen, *unused[:-_MOST]))


def lifted(node: NodeState, addresses: Collection[str]) -> NodeState:
    """The node as it looks to a caller who chooses these. An Elastic IP keeps an address only from the others."""
    if not addresses:
        return node
    return replace(node.without_elastic(addresses), chosen=without(node.chosen, *addresses))


def tick(node: NodeState, now: float) -> NodeState:
    if not node.chosen:
        return node
    node = remember(node, node.chosen.keys() & node.holders.keys(), now)
    forgotten = [address for address, used in node.chosen.items() if used + MEMORY < now]
    return replace(node, chosen=without(node.chosen, *forgotten)) if forgotten else node
