"""Give open connections the mark that aws-node would have given them.

It reads the lowest of our five bits alone, and sends a pod's packets that have it by the primary ENI.
"""

from __future__ import annotations

from .. import programs
from ..datapath import firewall, marks
from ..ip_addresses import IPV4
from ..kernel import conntrack


def restore() -> None:
    """Our table and our rules serve the new marks too, so this comes before they go."""
    # Then no further connection gets an ENI's number. If this fails, an earlier run has removed the table.
    programs.attempt("nft", "flush", "chain", "ip", firewall.NAME, "arriving")
    for number in range(marks.NODES_WAY + 1, marks.OWN_ENI):
        if number & marks.NODES_WAY:
            conntrack.replace_mark(IPV4, marks.MASK, marks.in_bits(number), 0)
    conntrack.replace_mark(IPV4, marks.MASK, marks.in_bits(marks.PRIMARY_ENI), marks.in_bits(marks.NODES_WAY))
