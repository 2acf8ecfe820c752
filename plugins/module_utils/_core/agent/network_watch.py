"""Bring back the networks that a runtime's prune has deleted, and learn the names of Docker's containers."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import paths, programs, retry
from ..docker import engine
from ..install import releases
from ..install.runtimes import docker, record, restore
from ..messages import label
from ..pool.model import ANY_ETH, Pool
from ..store.database import Store

log = logging.getLogger("vpcnet")

_POLL = 1.0
_MISSING_SECONDS = 5.0  # so that a file which somebody is replacing is left to them


class FileWatch:
    """For one thread."""

    def __init__(self) -> None:
        self._poll_at = 0.0
        self._stamp: object = None
        self._files: list[Path] = []
        self._missing_since: dict[Path, float] = {}

    def is_due(self) -> bool:
        now = time.monotonic()
        if now < self._poll_at:
            return False
        self._poll_at = now + _POLL
        if (stamp := _records_stamp()) != self._stamp:
            self._stamp, self._files = stamp, list(restore.written())
        missing = {} if all(map(os.path.lexists, self._files)) else restore.missing()
        self._missing_since = {path: self._missing_since.get(path, now) for path in missing}
        return any(now >= since + _MISSING_SECONDS for since in self._missing_since.values())

    def mend(self) -> None:
        """The agent's unit cannot write to /etc, so systemd runs this outside it."""
        self._missing_since = {}
        if missing := restore.missing():
            unit = ("--quiet", "--collect", "--service-type=oneshot", "--unit=vpcnet-restore-networks")
            programs.run("systemd-run", *unit, str(releases.COMMAND), "restore-networks")
            log.warning("put back %s, which had been deleted", ", ".join(map(str, missing)))


class DockerWatch:
    """For one thread. `deletions` counts the networks of our driver that Docker has deleted."""

    def __init__(self, store: Store, current: Callable[[], Pool | None], deletions: Callable[[], int]) -> None:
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
        self._poll_at = time.monotonic() + _POLL
        return bool(engine.running_pid()) and (self._state() != self._seen or self._lacks_names())

    def mend(self) -> None:
        if not engine.running_pid():
            return
        if (state := self._state()) != self._seen:
            self._seen = state
            try:
                time.sleep(_POLL)  # Docker lists a network until a moment after it has told us of its deletion
                for name in docker.create_missing(lambda: record.read().docker):
                    log.info("create Docker's network %s", name)
            except BaseException:
                self._seen = None
                raise
        if self._nameless:
            self._questions += 1
            self._ask_at = time.monotonic() + retry.delay(self._questions, _POLL, 300)
            names = engine.container_names()
            self._store.update(lambda pool: _named(pool, names), synced=False)

    def _state(self) -> object:
        return engine.running_pid(), _records_stamp(), self._deletions()

    def _lacks_names(self) -> bool:
        """A container that ends within a moment costs Docker no question."""
        pool, before = self._current(), self._nameless
        leases = (each for each in pool.leases.values() if each.owner.ifname == ANY_ETH) if pool else ()
        self._nameless = {each.owner.name for each in leases if not each.label and time.time() > each.since + _POLL}
        if self._nameless - before:
            self._questions, self._ask_at = 0, 0.0
        return bool(self._nameless) and time.monotonic() >= self._ask_at


def _records_stamp() -> object:
    """Changes when a play replaces a record. One that is only a moment old may change again within the same tick."""
    with suppress(FileNotFoundError):
        changed = os.stat(paths.CONFIG_DIR).st_mtime
        return changed, time.time() > changed + _POLL
    return None


def _named(pool: Pool, names: Mapping[str, str]) -> Pool:
    named = {
        address: replace(lease, label=label(names[lease.owner.name]))
        for address, lease in pool.leases.items()
        if lease.owner.ifname == ANY_ETH and not lease.label and lease.owner.name in names
    }
    return replace(pool, leases={**pool.leases, **named}) if named else pool
