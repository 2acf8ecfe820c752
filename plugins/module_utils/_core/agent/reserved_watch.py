"""Ask the metadata service each second whether the reserved addresses that are here still are."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from ..ec2 import metadata
from ..errors import VpcnetError
from ..ip_addresses import first, single
from ..pool.model import Block, NodeState
from ..pool.reserved import losses
from ..store.database import Store

log = logging.getLogger("vpcnet")

_PERIOD = 1.0


class ReservedWatch:
    """For one thread."""

    def __init__(self, store: Store, current: Callable[[], NodeState | None]) -> None:
        self._store = store
        self._current = current
        self._losses = losses.Losses()
        self._poll_at = 0.0

    def is_due(self) -> bool:
        if time.monotonic() < self._poll_at:
            return False
        self._poll_at = time.monotonic() + _PERIOD
        node = self._current()
        return node is not None and bool(losses.watched(node))

    def poll(self) -> None:
        asked = self._store.current()
        listed = _listed(asked)
        with self._store.edit() as draft:
            before = draft.node
            if _stays(before) != _stays(asked):  # one has come or gone while the service was asked
                return
            draft.node = self._losses.judge(before, listed, time.monotonic(), time.time())
        for address in draft.node.custody:
            if draft.node.has_lost(address) and not before.has_lost(address):
                log.error("%s has been taken from this node, so stop routing it", address)
            elif before.has_lost(address) and not draft.node.has_lost(address):
                log.warning("%s is on this node after all, so route it again", address)


def _stays(node: NodeState) -> dict[str, tuple[str, float]]:
    return {address: (node.custody[address].eni, node.custody[address].since) for address in losses.watched(node)}


def _listed(node: NodeState) -> set[str] | None:
    blocks = [Block(single(address), eni) for address, (eni, _since) in _stays(node).items()]
    try:
        return set(map(first, metadata.listed(node, blocks)))
    except VpcnetError:  # the other watch of that service reports it
        return None
