"""Whether a /80 takes one of an ENI's IPv4 slots. AWS does not say, so the pool learns it from a refusal."""

from __future__ import annotations

from dataclasses import replace

from ...ip_addresses import IPV4, IPV6, family_of
from ..model import NodeState
from ..steps import Assign, AssignIpv4, AssignIpv6, Attach, Create, Limits


def are_shown_by(node: NodeState, refused: Assign | Create | Attach) -> bool:
    """Whether only a /80 can have made this request too large for its ENI."""
    if node.ipv6_takes_slot or node.limits is None:
        return False
    if isinstance(refused, Create):
        return refused.ipv6 and refused.count == node.limits.slots
    if isinstance(refused, AssignIpv6) and _may_be_full_of_ipv6(node, refused.eni, node.limits):
        return False
    present = _blocks_on(node, refused.eni)
    of_both = len(present)
    of_ipv4 = sum(family_of(cidr) == IPV4 for cidr in present)
    if isinstance(refused, Assign):
        of_both += refused.count
    if isinstance(refused, AssignIpv4):
        of_ipv4 += refused.count
    return of_ipv4 <= node.limits.slots < of_both


def reconsider(before: NodeState, read: NodeState) -> NodeState:
    """A read that shows more blocks than the pool knew of explains the refusal just as well."""
    if not read.ipv6_takes_slot:
        return read
    for eni_id in before.enis.keys() & read.enis.keys():
        if len(_blocks_on(read, eni_id)) > len(_blocks_on(before, eni_id)):
            return replace(read, ipv6_takes_slot=False)
    return read


def _may_be_full_of_ipv6(node: NodeState, eni_id: str, limits: Limits) -> bool:
    """Counting the ENI's own address, and every /80 that reads may be hiding."""
    cidrs = {*_blocks_on(node, eni_id), *(block.cidr for block in node.blocks_on(eni_id))}
    count = 1 + sum(family_of(cidr) == IPV6 for cidr in cidrs) + sum(each.ipv6 for each in node.pending_on(eni_id))
    return limits.ipv6_slots is not None and count >= limits.ipv6_slots


def _blocks_on(node: NodeState, eni_id: str) -> list[str]:
    ours = [block.cidr for block in node.blocks_on(eni_id) if block.exists]
    return ours + node.foreign_blocks(node.enis[eni_id])
