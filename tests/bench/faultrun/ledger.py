"""The run's own record of who holds which address. It never asks the product."""

import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

# The pool may go on handing out an address for this long after EC2 took it.
NOTICE_SECONDS = 60
# A pool without containers that is refused for this long is starved. No back-off after a fault lasts so long.
STARVED_SECONDS = 180
DEFAULT = "default"


def say(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def is_in(address, blocks):
    return any(ip_address(address) in ip_network(block) for block in blocks)


@dataclass(frozen=True)
class Holder:
    """One address of a live container. `asked_at` is when its ADD began, on the monotonic clock."""

    node: str
    name: str
    address: str
    asked_at: float


class Ledger:
    def __init__(self):
        self.reserved = set()  # addresses
        self.asking = {}  # by a container's name, the reserved address that it asks for
        self.contested = set()  # the names of containers whose reserved address a rival may take
        self.starts = 0
        self.starts_by_pool = Counter()
        self.longest_wait_of_an_empty_pool = 0.0
        self.refusals = Counter()
        self.breaches = []
        self._lock = threading.RLock()
        self._live = {}  # by node and name, a holder for each address
        self._taken_at = {}  # by block
        self._pools = {}  # by node and name
        self._wanting_since = {}  # by node and pool

    def breach(self, text):
        say(f"BREACH: {text}")
        self.breaches.append(text)

    def started(self, node, name, pool, addresses, asked_at):
        holders = [Holder(node, name, address, asked_at) for address in addresses]
        with self._lock:
            given, wanted = self.reserved.intersection(addresses), {self.asking.get(name)} - {None}
            if given != wanted:
                self.breach(f"of the reserved addresses, {name} asked for {sorted(wanted)} and got {sorted(given)}")
            for old, new in ((old, new) for old in self.holders() for new in holders if old.address == new.address):
                if old.node == new.node or not (self.is_robbed(old) or self.is_robbed(new)):
                    self.breach(f"{new.address} went to {new.name} on {new.node} while {old.name} had it")
            self._live[node, name] = holders
            self._pools[node, name] = pool
            self._wanting_since.pop((node, pool), None)
            self.starts += 1
            self.starts_by_pool[pool] += 1

    def refused(self, cause):
        with self._lock:
            self.refusals[cause] += 1

    def went_without(self, node, pool):
        """A start of this pool was refused. That is starvation if it goes on while the pool has no container."""
        with self._lock:
            if self.live(node, pool):
                return
            waited = time.monotonic() - self._wanting_since.setdefault((node, pool), time.monotonic())
            self.longest_wait_of_an_empty_pool = max(self.longest_wait_of_an_empty_pool, waited)
            if waited > STARVED_SECONDS:
                self.breach(f"the pool {pool} of {node} has had no container for {waited:.0f} s of refusals")
                del self._wanting_since[node, pool]

    def ended(self, node, names):
        with self._lock:
            for name in names:
                self._live.pop((node, name), None)

    def taken_away(self, block):
        """The run itself takes this from its ENI."""
        with self._lock:
            self._taken_at[block] = time.monotonic()

    def is_robbed(self, holder):
        """Whether the run took its address, or it got one that the pool could not yet know to be gone."""
        if holder.name in self.contested:  # a loser's link goes down, so its IPv6 address falls silent too
            return True
        taken = (at for block, at in list(self._taken_at.items()) if is_in(holder.address, [block]))
        return any(holder.asked_at < at + NOTICE_SECONDS for at in taken)

    def holders(self):
        with self._lock:
            return {each for holders in self._live.values() for each in holders}

    def live(self, node, pool=None):
        with self._lock:
            return {
                name: {each.address for each in own}
                for (place, name), own in self._live.items()
                if place == node and pool in (None, self._pools[place, name])
            }

    def has_holder_in(self, node, blocks):
        return any(is_in(address, blocks) for own in self.live(node).values() for address in own)
