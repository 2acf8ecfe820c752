"""The run's own record of who holds which address. It never asks the product."""

import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass

# The pool may go on handing out an address for this long after EC2 took it.
NOTICE_SECONDS = 60


def say(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Holder:
    """A live container. `asked_at` is when its ADD began, on the monotonic clock."""

    node: str
    name: str
    address: str
    asked_at: float


class Ledger:
    def __init__(self):
        self.starts = 0
        self.refusals = Counter()
        self.breaches = []
        self._lock = threading.RLock()
        self._live = {}  # by node and name
        self._taken_at = {}  # by address

    def breach(self, text):
        say(f"BREACH: {text}")
        self.breaches.append(text)

    def started(self, new):
        with self._lock:
            for old in (each for each in self._live.values() if each.address == new.address):
                if old.node == new.node or not (self.is_robbed(old) or self.is_robbed(new)):
                    self.breach(f"{new.address} went to {new.name} on {new.node} while {old.name} had it")
            self._live[new.node, new.name] = new
            self.starts += 1

    def refused(self, cause):
        with self._lock:
            self.refusals[cause] += 1

    def ended(self, node, names):
        with self._lock:
            for name in names:
                self._live.pop((node, name), None)

    def taken_away(self, addresses):
        """The run itself takes these from their ENI."""
        with self._lock:
            self._taken_at.update(dict.fromkeys(addresses, time.monotonic()))

    def is_robbed(self, holder):
        """Whether the run took its address, or it got one that the pool could not yet know to be gone."""
        return holder.asked_at < self._taken_at.get(holder.address, float("-inf")) + NOTICE_SECONDS

    def holders(self):
        with self._lock:
            return set(self._live.values())

    def live(self, node):
        with self._lock:
            return {each.name: each.address for each in self._live.values() if each.node == node}
