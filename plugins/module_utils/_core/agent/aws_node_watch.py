"""Keep out of aws-node's way. On a node that was taken over, it may come back by accident at any moment."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping

from ..datapath.linux import routing, veth
from ..node import aws_node
from ..pool import link_names
from ..pool.model import Lease, Pool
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

    def follow(self, pool: Pool) -> None:
        if pool.adopted_prefix and pool.leases != self._written:
            self.before_use()

    def _write(self) -> None:
        began, pool = time.monotonic(), self._store.read()
        if pool and pool.adopted_prefix:
            from ..aws_node import checkpoint  # most agents never need it

            aws_node.refuse_if_running()  # or its own checkpoint would be overwritten
            checkpoint.write(pool.leases.values())
            aws_node.refuse_if_running()
            self._written_at, self._written = began, pool.leases


def reason_to_stand_still(pool: Pool | None) -> str | None:
    """The pool would return the address of a pod that it does not know to EC2."""
    if message := aws_node.conflict_message():
        return message
    if not (pool and pool.adopted_prefix):
        return None
    links = routing.node_links()
    ours = routing.with_gateway(links)  # ours have the gateway before they are up
    for name, link in links.items():
        if link_names.prefix_of(name) == pool.adopted_prefix and link.up and name not in ours and veth.exists(name):
            return f"aws-node has started a pod on the link {name} since the takeover: run vpcnet.cni.takeover again"
    return None
