"""Get a lease from the store. A caller that finds no address ready may wait for one, and counts as demand meanwhile."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass

from ..errors import NoAddress, StoreError
from ..pool import leasing, placement
from ..pool.model import Lease, LeaseRequest, Owner
from ..pool.settings import Settings
from ..store.database import Store


@dataclass(frozen=True)
class Reservation:
    lease: Lease
    is_new: bool  # the owner had no lease before


def reserve(
    store: Store, settings: Settings, wanted: LeaseRequest, until: float, *, synced: bool = True
) -> Reservation | None:
    """Never waits. None means that an address can come before `until`: ask again, or call stop_waiting()."""
    with store.edit(synced=synced) as draft:
        now = time.time()
        is_new = draft.pool.lease_of(wanted.owner) is None
        try:
            draft.pool, lease = leasing.lease(draft.pool, settings, wanted, now)
        except NoAddress as refusal:
            snapshot = placement.take_snapshot(draft.pool, settings, now)
            by_name_and_cooling = wanted.address and refusal.reason == "cooling"
            if now >= until or by_name_and_cooling or not leasing.worth_waiting(snapshot, until):
                raise
            draft.pool = leasing.wait(draft.pool, wanted, now, until)
            return None
    return Reservation(lease, is_new)


def stop_waiting(store: Store, owner: Owner) -> None:
    with suppress(StoreError):  # the entry also expires by itself
        store.update(lambda pool: leasing.give_up(pool, owner))
