"""Once a declared MTU is withdrawn and undone, let the pool follow the primary ENI's again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..datapath import plan
from ..datapath.linux import routing
from ..node.session import Session
from ..pool.model import NodeState, without
from ..pool.settings import Settings


class MtuWatch:
    def __init__(self, session: Session, current: Callable[[], NodeState | None], settings: Callable[[], Settings]):
        self._session, self._current, self._settings = session, current, settings

    def is_due(self) -> bool:
        node = self._current()
        return node is not None and self._is_undone(node)

    def forget_original(self) -> None:
        self._session.store.update(
            lambda node: replace(node, originals=without(node.originals, "mtu")) if self._is_undone(node) else node
        )

    def _is_undone(self, node: NodeState) -> bool:
        """A play that holds the lock may be about to set another."""
        if "mtu" not in node.originals or self._settings().mtu or self._session.is_locked():
            return False
        primary = plan.primary_link(node, routing.node_links())
        return primary is not None and str(primary.mtu) == node.originals["mtu"]
