"""The number that says which way a connection of a container takes.

It is in five bits of the connection's mark. The container's packets carry the same number for the routing rules to
see, in other bits if somebody else routes by these.
"""

from __future__ import annotations

from ..pool.model import Eni

# aws-node uses the lowest of these bits, also for the node's way. portmap and kube-proxy use higher ones.
MASK = 0xF80

# Wherever the node's own packet would go. The lowest bit alone tells this from OWN_ENI and from no mark.
NODES_WAY = 1
# Between these two lie the pool's ENIs, each with its device index plus one.
OWN_ENI = 28  # by the ENI that has the packet's source address
ASKING = 29  # the node's way, while an IPv6 packet is only looked up
PRIMARY_ENI = 30


def of_eni(eni: Eni) -> int:
    """Where the bits cannot name an ENI, replies to its own address take their container's."""
    if eni.role == "primary":
        return PRIMARY_ENI
    if eni.card == 0 and NODES_WAY < eni.device + 1 < OWN_ENI:
        return eni.device + 1
    return OWN_ENI


def in_bits(number: int, mask: int = MASK) -> int:
    return number * (mask & -mask)
