"""A copy of what neither EC2 nor the kernel could tell again if the store were lost.

That is: which blocks of the primary ENI are ours, named leases, ENIs that are half made or half removed, the drain,
the chosen and reserved addresses and the host's original settings. Of containers' starts and stops, only those
with such an address change it.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import stored_files
from ..errors import DamagedFile, StoreError
from ..files import write_atomically
from ..pool.model import NodeState
from . import migrations
from .records import CODEC
from .schema import FORMAT


def is_affected(old: NodeState, new: NodeState) -> bool:
    return _rescued_fields(old) != _rescued_fields(new)


def save(store: Path, node: NodeState) -> None:
    named = {address: lease for address, lease in node.leases.items() if not lease.is_container}
    copy = replace(node.with_every_pool(waiting={}), leases=named, cooling={})
    load(store)  # refuses a newer format, which must not be overwritten
    write_atomically(_path(store), CODEC.dumps([FORMAT, copy]).encode(), 0o600)


def load(store: Path) -> NodeState | None:
    """None if the copy is missing or damaged."""
    with suppress(DamagedFile):
        return stored_files.read(
            _path(store), _parse, "delete it", version_of=lambda document: int(document[0]), newest=FORMAT
        )
    return None


def contradicts(store: Path, node: NodeState) -> bool:
    """The copy is written first. So if the two differ, the store has lost a write or is an old backup."""
    with suppress(StoreError):  # a copy that cannot be read proves nothing
        copy = load(store)
        return copy is not None and _held_addresses(copy) != _held_addresses(node)
    return False


def _parse(document: Any) -> NodeState:
    if int(document[0]) < FORMAT:
        document = migrations.rescue_copy(document)
    node = CODEC.decode(document[1])
    if not isinstance(node, NodeState):
        raise ValueError("it holds no node's state")
    return node


def _held_addresses(node: NodeState) -> tuple[object, ...]:
    blocks = {block.cidr for block in node.blocks.values() if block.exists and not block.leaving}
    return blocks, {address for address, lease in node.leases.items() if not lease.is_container}


def _path(store: Path) -> Path:
    return store.with_name("rescue.json")


def _rescued_fields(node: NodeState) -> tuple[object, ...]:
    named = [lease for lease in node.leases.values() if not lease.is_container]
    return (
        node.identity,
        node.drained,
        node.enis,
        node.blocks,
        node.pending_assignments,
        node.creations,
        node.originals,
        node.adopted_prefix,
        node.has_open_metadata,
        node.ip_families,
        node.chosen,
        node.custody,
        named,
    )
