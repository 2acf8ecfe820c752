"""Forget the connections that containers began while our table was away.

The kernel decides on translation at a connection's first packet. A sender that goes on trying would never get any.
"""

from __future__ import annotations

from ...ip_addresses import IPV4, family_of, packed, within
from ...kernel import conntrack
from ...kernel.conntrack import Flow
from ...pool.model import NodeState
from ...pool.settings import Settings


def forget(node: NodeState, settings: Settings) -> None:
    """One that has had an answer works as it is, and would break."""
    if not settings.snat:
        return
    ours = {address for address in node.holders if family_of(address) == IPV4}

    def is_stray(flow: Flow) -> bool:
        source = flow.original.source
        if flow.was_answered or source not in ours or flow.reply.destination != source:
            return False
        return flow.reply.source not in ours and not within(flow.reply.source, settings.snat_exclude_cidrs)

    conntrack.forget(IPV4, is_stray, [packed(address) for address in ours])
