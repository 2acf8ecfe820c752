"""Get an address from the store, waiting a bounded time for one that can come."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..errors import NoAddress, StoreError
from ..pool import leasing, placement
from ..pool.model import Lease
from ..pool.settings import Settings
from ..store.database import Store


def obtain(
    store: Store,
    settings: Callable[[], Settings],
    wanted: Lease,
    until: float,
    pause: Callable[[], None],
    *,
    synced: bool = True,
) -> tuple[Lease, bool]:
    """The lease, and whether it is new. `pause` passes the time between tries, while the caller counts as demand."""
    waited = False
    try:
        while True:
            current = settings()
            with store.edit(synced=synced) as draft:
                now = time.time()
                is_new = draft.pool.lease_of(wanted.owner) is None
                try:
                    draft.pool, lease = leasing.lease(draft.pool, current, replace(wanted, since=now))
                except NoAddress as refusal:
                    snapshot = placement.take_snapshot(draft.pool, current, now)
                    by_name_and_cooling = wanted.address and refusal.reason == "cooling"
                    if now >= until or by_name_and_cooling or not leasing.worth_waiting(snapshot, until):
                        raise
                    draft.pool = leasing.wait(draft.pool, replace(wanted, since=now), until)
                    waited = True
                else:
                    return lease, is_new
            pause()
    except BaseException:
        if waited:
            with suppress(StoreError):  # the entry expires by itself
                store.update(lambda pool: leasing.give_up(pool, wanted.owner))
        raise
