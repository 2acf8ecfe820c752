"""Let the agent's threads take turns in a burst of starts.

Python runs one thread at a time, and hands over at every system call. A hundred threads that make links side by side
spend more on that than on their work, and the watches that hear of each new link take as much again.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A turn takes some milliseconds. One that is stuck in the kernel for so long no longer holds up the others.
_STUCK = 0.25
_LULL, _LONGEST_DELAY = 0.02, 1.0


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed_at = 0.0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Only for work that waits for nothing but the kernel. It saves time, and is no guard of anything."""
        is_held = self._lock.acquire(timeout=_STUCK)
        while not is_held and time.monotonic() < self._changed_at + _STUCK:
            is_held = self._lock.acquire(timeout=_STUCK)
        if not is_held:
            yield
            return
        self._changed_at = time.monotonic()
        try:
            yield
        finally:
            self._changed_at = time.monotonic()
            self._lock.release()

    def give_way(self) -> None:
        """Return once no start has had a turn for a moment, or else after a second."""
        deadline = time.monotonic() + _LONGEST_DELAY
        while time.monotonic() < deadline and (self._lock.locked() or time.monotonic() < self._changed_at + _LULL):
            time.sleep(_LULL)
