"""Bring back the files of the networks that a runtime's prune has deleted."""

from __future__ import annotations

import logging
import os
import time
from pathlib import Path

from .. import programs
from ..install import entry_points
from ..install.runtimes import restore
from ..runtimes import record

log = logging.getLogger("vpcnet")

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
        self._poll_at = now + record.POLL
        if (stamp := record.stamp()) != self._stamp:
            self._stamp, self._files = stamp, list(restore.written())
        missing = {} if all(map(os.path.lexists, self._files)) else restore.missing()
        self._missing_since = {path: self._missing_since.get(path, now) for path in missing}
        return any(now >= since + _MISSING_SECONDS for since in self._missing_since.values())

    def mend(self) -> None:
        """The agent's unit cannot write to /etc, so systemd runs this outside it."""
        self._missing_since = {}
        if missing := restore.missing():
            unit = ("--quiet", "--collect", "--service-type=oneshot", "--unit=vpcnet-restore-networks")
            programs.run("systemd-run", *unit, str(entry_points.COMMAND), "restore-networks")
            log.warning("put back %s, which had been deleted", ", ".join(map(str, missing)))
