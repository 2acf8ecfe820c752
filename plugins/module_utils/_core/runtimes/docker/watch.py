"""Bring back Docker's networks after a prune, and learn the names and choices of its containers."""

from __future__ import annotations

import time
from collections.abc import Callable

from ... import retry
from ...pool.model import NodeState
from ...store.database import Store
from .. import record
from . import choices, engine, names, networks, pruning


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
                pruning.restore()
                networks.note_all()
                if self._current():
                    choices.learn_from(self._store, engine.containers())
            except BaseException:
                self._seen = None
                raise
        if self._nameless:
            self._questions += 1
            self._ask_at = time.monotonic() + retry.delay(self._questions, record.POLL, 300)
            names.learn_from(self._store, engine.containers())

    def _state(self) -> object:
        return engine.running_pid(), record.stamp(), self._deletions(), self._current() is not None

    def _lacks_names(self) -> bool:
        node, before = self._current(), self._nameless
        self._nameless = set()
        if node:
            for lease in node.leases.values():
                if names.is_nameless(lease) and time.time() > lease.since + record.POLL:
                    self._nameless.add(lease.owner.name)
        if self._nameless - before:
            self._questions, self._ask_at = 0, 0.0
        return bool(self._nameless) and time.monotonic() >= self._ask_at
