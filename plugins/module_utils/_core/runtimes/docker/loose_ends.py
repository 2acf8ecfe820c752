"""Links whose container's end is on the node, since the runtime has not taken it yet or has given it back.

Docker gives one back when its container ends. If the agent is down at that moment, Docker never says so again.
"""

from __future__ import annotations

import time
from collections.abc import Collection

from ...datapath.linux import veth
from ...datapath.model import loose_end_of
from ...kernel import links
from ...kernel.netlink import Netlink
from ...pool.model import Lease, NodeState

# A container whose start takes longer than this has failed.
_LONGEST_START = 120.0


def abandoned(node: NodeState) -> list[Lease]:
    """The leases whose link has come back, or was never taken."""
    loose = [
        lease for lease in node.leases.values() if lease.runtime_moves_link and veth.exists(loose_end_of(lease.link))
    ]
    with Netlink() as host:
        used = {lease.link for lease in loose if (link := links.find(host, lease.link)) and link.had_carrier}
    return [lease for lease in loose if lease.link in used or time.time() > lease.since + _LONGEST_START]


def delete(leases: Collection[Lease]) -> None:
    """By the loose end, so that a link which a container has just taken is out of reach."""
    for lease in leases:
        veth.remove(loose_end_of(lease.link))
