"""Start, watch and stop the agent's reconcile process."""

from __future__ import annotations

import logging
import os
import select
import subprocess
import sys
import time
from contextlib import suppress

from .. import retry

log = logging.getLogger("vpcnet")

# No step takes this long; the process is stuck, and holds the session's lock.
_UNRESPONSIVE_SECONDS = 600.0


class WorkerSupervisor:
    """The pipe outlives each process, so a request that one left unread starts the next."""

    def __init__(self) -> None:
        self._requests, self._request_writer = os.pipe()
        os.set_blocking(self._request_writer, False)
        self._process: subprocess.Popen[bytes] | None = None
        self._failures = 0
        self._not_before = 0.0
        self._responsive_at = time.monotonic()

    def ask(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._request_writer, b"p")

    def prepare(self) -> None:
        """Have a process ready, for a step that may soon be due."""
        if not self._process:
            self.ask()

    def poll(self, *, may_start: bool) -> None:
        """Start a process if requests are waiting."""
        if self._process and self._process.poll() is not None:
            self._note_exit(self._process.returncode)
            self._process = None
        waiting = select.select([self._requests], [], [], 0)[0]
        if not waiting or not self._process:
            self._responsive_at = time.monotonic()
        elif time.monotonic() > self._responsive_at + _UNRESPONSIVE_SECONDS:
            self._process.kill()
        if waiting and may_start and not self._process and time.monotonic() >= self._not_before:
            os.read(self._requests, 1 << 16)
            command = [sys.executable, "-I", "-S", sys.argv[0], "reconcile"]
            # Where the kernel shares the CPU among sessions, it need not share the agent's part during a burst.
            self._process = subprocess.Popen(command, stdin=self._requests, start_new_session=True)

    def stop(self, seconds: float) -> None:
        """A call that is cut short is settled like one whose answer was lost."""
        os.close(self._request_writer)
        if self._process:
            try:
                self._process.wait(seconds)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def _note_exit(self, status: int) -> None:
        self._failures = self._failures + 1 if status else 0
        if status:
            pause = retry.delay(self._failures, 1, 10)
            log.warning("the reconcile process ended with status %d; next try in %.1f s", status, pause)
            self._not_before = time.monotonic() + pause
            self.ask()
