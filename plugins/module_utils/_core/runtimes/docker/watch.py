"""Bring back Docker's networks after a prune, and learn the names of its containers."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from ... import retry
from ...messages import label
from ...pool.model import Lease, NodeState
from ...store.database import Store
from .. import record
from . import engine, networks

log = logging.getLogger("vpcnet")


class DockerWatch:
    """For one thread. `deletions` counts the networks of our driver that Docker has deleted."""

    def __init__(self, store: Store, current: Callable[[], NodeState | None], deletions: Callable[[], int]) -> None:
        self._store = store
        self._current = current
        self._deletions = deletions
        self._poll_at = self._ask_at = 0.0
        self._seen: object = None
        self._nameless: set[str] = set()
        self._questions = 0

    def is_due(self) -> bool:
        if time.monotonic() < self._poll_at:
            return False
        self._poll_at = time.monotonic() + record.POLL
        return bool(engine.running_pid()) and (self._state() != self._seen or self._lacks_names())

    def mend(self) -> None:
        if not engine.running_pid():
            return
        if (state := self._state()) != self._seen:
            self._seen = state
            try:
                time.sleep(record.POLL)  # Docker lists a network until a moment after it has told us of its deletion
                for name in networks.create_missing(lambda: record.read().docker):
                    log.info("create Docker's network %s", name)
            except BaseException:
                self._seen = None
                raise
        if self._nameless:
            self._questions += 1
            self._ask_at = time.monotonic() + retry.delay(self._questions, record.POLL, 300)
            names = engine.container_names()
            self._store.update(lambda node: _named(node, names), synced=False)

    def _state(self) -> object:
        return engine.running_pid(), record.stamp(), self._deletions()

    def _lacks_names(self) -> bool:
        """A container that ends within a moment costs Docker no question."""
        node, before = self._current(), self._nameless
        self._nameless = set()
        if node:
            for lease in node.leases.values():
                if _lacks_name(lease) and time.time() > lease.since + record.POLL:
                    self._nameless.add(lease.owner.name)
        if self._nameless - before:
            self._questions, self._ask_at = 0, 0.0
        return bool(self._nameless) and time.monotonic() >= self._ask_at


def _lacks_name(lease: Lease) -> bool:
    return lease.runtime_moves_link and not lease.label


def _named(node: NodeState, names: Mapping[str, str]) -> NodeState:
    named = {}
    for address, lease in node.leases.items():
        if _lacks_name(lease) and lease.owner.name in names:
            named[address] = replace(lease, label=label(names[lease.owner.name]))
    return replace(node, leases={**node.leases, **named}) if named else node
