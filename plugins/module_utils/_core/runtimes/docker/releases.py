"""Tell whose release Docker sends.

It releases an address after it has deleted the endpoint, when another container may have reserved that address
already. The call names only the address.
"""

from __future__ import annotations

import threading
import time

from ...pool.model import Lease
from . import protocol

_LONGEST_DELAY = 120.0


class Releases:
    """Shared by the agent's threads. A reservation whose release is taken for an earlier one ends by itself."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expected: list[tuple[str, float]] = []  # the oldest first

    def expect(self, ended: Lease) -> None:
        if ended.runtime_moves_link:
            now = time.monotonic()
            with self._lock:
                self._expected = [each for each in self._expected if now < each[1]]
                self._expected.append((protocol.ipv4_of(ended.addresses), now + _LONGEST_DELAY))

    def take(self, address: str) -> bool:
        """Whether the release of this address is that of a lease which has ended already."""
        with self._lock:
            for each in self._expected:
                if each[0] == address and time.monotonic() < each[1]:
                    self._expected.remove(each)
                    return True
        return False
