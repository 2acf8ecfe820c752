"""Give open connections the mark that aws-node would have given them.

It reads the lowest of our five bits alone, and sends a pod's packets that have it by the primary ENI.
"""

from __future__ import annotations

from ..datapath import marks
from ..datapath.linux import nftables
from ..ip_addresses import IPV4
from ..kernel import conntrack


def restore() -> None:
    """Our table and our rules serve the new marks too, so this comes before they go."""
    nftables.stop_marking_arrivals(IPV4)
    for number in range(marks.NODES_WAY + 1, marks.OWN_ENI):
        if number & marks.NODES_WAY:
            conntrack.replace_mark(IPV4, marks.MASK, marks.in_bits(number), 0)
    conntrack.replace_mark(IPV4, marks.MASK, marks.in_bits(marks.PRIMARY_ENI), marks.in_bits(marks.NODES_WAY))
