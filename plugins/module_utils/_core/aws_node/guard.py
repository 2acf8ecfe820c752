"""Keep out of aws-node's way. On a node that was taken over, it may come back by accident at any moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping

from ..errors import VpcnetError
from ..node import aws_node
from ..pool.model import Lease, NodeState
from ..store.database import Store


class CheckpointKeeper:
    """Lists our leases where aws-node reads at its start which addresses are taken."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._written_at = 0.0
        self._written: Mapping[str, Lease] | None = None

    def before_use(self) -> None:
        """For a new container: either aws-node starts after this and finds its lease, or it is seen here."""
        asked_at = time.monotonic()
        with self._lock:
            if self._written_at < asked_at:  # starts that come together share one write
                self._write()

    def follow(self, node: NodeState) -> None:
        if node.adopted_prefix and node.leases != self._written:
            self.before_use()

    def _write(self) -> None:
        began, node = time.monotonic(), self._store.read()
        if node and node.adopted_prefix:
            from . import checkpoint  # most agents never need it

            if conflict := aws_node.conflict_message(node):  # its entries for its own pods would be overwritten
                raise VpcnetError(conflict)
            checkpoint.write(node.leases.values())
            aws_node.refuse_if_running()
            self._written_at, self._written = began, node.leases
