"""What 0.2.0 and earlier left undone on a host."""

from __future__ import annotations

from ... import paths
from ...datapath.model import FORWARDING
from ...files import write_atomically
from ...pool.model import NodeState


def note_forwarding(node: NodeState | None) -> None:
    """They recorded that they turned forwarding on, but not in which boot. It may have left Docker's bridges open."""
    if node and node.originals.get(FORWARDING) == "0":
        write_atomically(paths.FORWARDING_IS_OURS, b"")
