"""Drain from the node itself, for a lifecycle hook. It needs no running agent."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial

from .. import paths
from ..ec2 import calls
from ..ec2.client import Client, Connection
from ..errors import VpcnetError
from ..pool import jobs
from ..store.database import Store
from . import session
from .reconciler import Reconciler
from .repair import Datapath


def drain(timeout: float, *, until_cooled: bool) -> None:
    settings = session.required_settings()
    store = Store(paths.STORE)
    deadline = time.monotonic() + timeout
    with session.reconcile_lock():
        session.enrol(store)
        pool = store.update(lambda pool: replace(jobs.clear_backoffs(pool), drained=True))
    if settings.refill == "controller":
        raise VpcnetError("the node is marked as drained, but makes no EC2 call itself: run vpcnet.cni.drain to finish")
    client = Client(Connection().on_node(settings, pool.identity))
    reconciler = Reconciler(store, settings, Datapath(store))
    while True:
        with session.reconcile_lock():
            reconciler.settle(partial(calls.perform, client), deadline)
            cooling = store.update(lambda pool: pool).cooling
        if not (until_cooled and cooling):
            return
        cooled_in = min(cooling.values()) + settings.cooldown - time.time()
        if time.monotonic() + cooled_in > deadline:
            raise VpcnetError(f"{len(cooling)} addresses will still be cooling after {timeout} s: raise --timeout")
        time.sleep(max(0, cooled_in))
