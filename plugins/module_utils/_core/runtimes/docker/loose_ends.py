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
    found = []
    for lease in node.leases.values():
        if not (lease.runtime_moves_link and veth.exists(loose_end_of(lease.link))):
            continue
        with Netlink() as host:
            link = links.find(host, lease.link)
        was_used = link is not None and link.had_carrier
        if was_used or time.time() > lease.since + _LONGEST_START:
            found.append(lease)
    return found


def delete(leases: Collection[Lease]) -> None:
    """By the loose end, so that a link which a container has just taken is out of reach."""
    for lease in leases:
        veth.remove(loose_end_of(lease.link))
