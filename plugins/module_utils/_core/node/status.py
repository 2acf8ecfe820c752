"""Read a node's pool without changing anything."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .. import paths
from ..errors import VpcnetError
from ..pool import leasing, placement, status_report, targets
from ..pool.snapshot import Census
from ..store.database import Store
from . import session


def status() -> dict[str, Any]:
    settings = session.required_settings()
    return status_report.report(session.preview(Store(paths.STORE, read_only=True)), settings, time.time())


def wait_for(obstacle: Callable[[Census], str | None], timeout: float) -> None:
    """Until `obstacle` names none. At boot the store and the metadata service may be late, so errors are waited out."""
    settings = session.required_settings()
    deadline = time.monotonic() + timeout
    while True:
        try:
            pool = session.preview(Store(paths.STORE, read_only=True))
            found = obstacle(placement.take_census(pool, settings, time.time()))
        except VpcnetError as error:
            found = str(error)
        if found is None:
            return
        if time.monotonic() >= deadline:
            raise VpcnetError(f"not ready after {timeout} s: {found}")
        time.sleep(0.25)


def obstacle_to_start(census: Census) -> str | None:
    """A pool whose targets want nothing ready is as ready as it will get."""
    pool = census.pool
    on_demand = pool.primary and pool.primary.wired and not pool.drained and not census.supply and census.room > 0
    if paths.SOCKET.exists() and (census.ready or (on_demand and targets.need(census).blocks <= 0)):
        return None
    return str(leasing.refusal(census)) if paths.SOCKET.exists() else "vpcnet-agent.socket is not started"


def obstacle_to_capacity(census: Census) -> str | None:
    return None if census.pool.limits and census.pool.primary else leasing.refusal(census).detail
