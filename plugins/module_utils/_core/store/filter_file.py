"""What the metadata filter must know of the pools' ENIs. install/metadata_filter/program.py reads it.

It is written before the store, and so notes an assignment before EC2 is asked for it.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .. import stored_files
from ..files import write_atomically
from ..ip_addresses import IPV4, IPV6
from ..pool.model import Eni, NodeState

NAME = "metadata-filter.json"


def text_for(node: NodeState) -> str:
    return stored_files.render({"enis": {eni.mac: _entry(node, eni) for eni in node.enis.values() if eni.is_ours}})


def refresh(store: Path, node: NodeState) -> None:
    path = store.with_name(NAME)
    content = text_for(node).encode()
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content, 0o600)


def _entry(node: NodeState, eni: Eni) -> dict[str, Any]:
    return {
        "hidden": eni.role == "pool",
        "ours": sorted(block.cidr for block in node.blocks_on(eni.id)),
        "not_ours": [f"{eni.address}/32", *sorted(eni.foreign_blocks)],
        "awaited": sorted({IPV6 if pending.ipv6 else IPV4 for pending in node.pending_on(eni.id)}),
    }
