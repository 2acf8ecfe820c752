"""Drain from the node itself, for a lifecycle hook. It needs no running agent."""

from __future__ import annotations

import time
from dataclasses import replace

from ..ec2.client import Connection
from ..errors import VpcnetError
from ..pool import jobs
from .datapath import Datapath
from .reconciler import Reconciler, performer
from .session import Session


def drain(timeout: float, *, until_cooled: bool) -> None:
    session = Session()
    settings, store = session.settings(), session.store
    deadline = time.monotonic() + timeout
    with session.writing(timeout):
        pool = store.update(lambda pool: replace(jobs.clear_backoffs(pool), drained=True))
    if settings.refill == "controller":
        raise VpcnetError("the node is marked as drained, but makes no EC2 call itself: run vpcnet.cni.drain to finish")
    perform = performer(Connection(), settings, pool.identity, deadline)
    datapath = Datapath(store)
    reconciler = Reconciler(store, settings, datapath)
    while True:
        with session.writing(deadline - time.monotonic()), datapath.explaining():
            reconciler.settle(perform, deadline)
            pool = store.update(lambda pool: pool)
            if datapath.failed and any(block.exists and not block.configured for block in pool.blocks.values()):
                raise VpcnetError("the node is drained, but keeps addresses until the kernel is repaired")
        cooling = pool.cooling
        if not (until_cooled and cooling):
            return
        cooled_in = min(cooling.values()) + settings.cooldown - time.time()
        if time.monotonic() + cooled_in > deadline:
            raise VpcnetError(f"{len(cooling)} addresses will still be cooling after {timeout} s: raise --timeout")
        time.sleep(max(0, cooled_in))


def undrain(timeout: float) -> None:
    session = Session()
    session.settings()  # refuses a node that has no pool
    with session.writing(timeout):
        session.store.update(lambda pool: replace(pool, drained=False))
