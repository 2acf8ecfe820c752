"""The containers whose addresses are cooling, so that one which starts again can have its own back."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence

from ..pool.model import EndedLease, Lease, LeaseRequest
from ..store.database import Store


class Departed:
    """Shared by the agent's threads. The store's history knows the same, but a start has no time to read it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._leases: dict[str, Lease] = {}  # by main address, the latest last

    def note(self, *leases: Lease) -> None:
        with self._lock:
            released = self._released()
            for lease in leases:
                self._leases.pop(lease.address, None)
                self._leases[lease.address] = lease
            for address in self._leases.keys() - released.keys():
                del self._leases[address]

    def recall(self) -> None:
        """What an earlier agent had noted."""
        if released := self._released():
            self.note(*self._store.ended_since(min(released.values())))

    def cooling(self) -> list[EndedLease]:
        """The latest last."""
        released = self._released()
        return [
            EndedLease(each.since, released[each.address], each) for each in self._all() if each.address in released
        ]

    def addresses_for(self, wanted: LeaseRequest, predecessors: Sequence[str]) -> tuple[str, ...]:
        """Those that this container had on this network, or else one with its name or with one of these names."""
        latest_first = self._all()[::-1]
        found = [lease for lease in latest_first if lease.owner.name == wanted.owner.name]
        for name in filter(None, (wanted.label, *predecessors)):
            found += [lease for lease in latest_first if lease.label == name]
        for lease in found:
            if (lease.owner.network, lease.runtime_moves_link) != (wanted.owner.network, wanted.runtime_moves_link):
                continue
            # A module may have leased and released the address since.
            if lease.address in self._released() and self._store.last_holder(lease.address) == lease:
                return lease.addresses
        return ()

    def _all(self) -> list[Lease]:
        with self._lock:
            return list(self._leases.values())

    def _released(self) -> Mapping[str, float]:
        node = self._store.read()
        return node.cooling if node else {}
