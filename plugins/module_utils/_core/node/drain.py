"""Drain from the node itself, for a lifecycle hook. It needs no running agent."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

from ..ec2.client import Connection
from ..errors import VpcnetError
from ..pool.calls import jobs
from ..pool.steps import READS, Outcome, Step, describe_step
from .datapath import Datapath
from .reconciler import Reconciler, performer
from .session import Session


def drain(timeout: float, progress: Callable[[str], None], *, until_cooled: bool) -> None:
    """`progress` is told each step as a sentence, before it is taken."""
    session = Session()
    settings, store = session.settings(), session.store
    deadline = time.monotonic() + timeout
    with session.writing(timeout):
        node = store.update(lambda node: replace(jobs.clear_backoffs(node), drained=True))
    progress("The node is drained, and takes no new container.")
    if settings.refill == "controller":
        raise VpcnetError("the node is marked as drained, but makes no EC2 call itself: run vpcnet.cni.drain to finish")
    call = performer(Connection(), settings, node.identity, deadline)

    def perform(step: Step) -> Outcome:
        if not isinstance(step, READS):
            progress(f"Asking EC2 to {describe_step(step)}.")
        return call(step)

    datapath = Datapath(store)
    reconciler = Reconciler(store, settings, datapath)
    while True:
        with session.writing(deadline - time.monotonic()), datapath.explaining():
            reconciler.settle(perform, deadline)
            node = store.current()
            if datapath.failed and any(block.exists and not block.configured for block in node.blocks.values()):
                raise VpcnetError("the node is drained, but keeps addresses until the kernel is repaired")
        cooling = node.cooling
        if not (until_cooled and cooling):
            return
        cooled_in = min(cooling.values()) + settings.cooldown - time.time()
        if time.monotonic() + cooled_in > deadline:
            raise VpcnetError(f"{len(cooling)} addresses will still be cooling after {timeout} s: raise --timeout")
        progress(f"Waiting {max(1, round(cooled_in))} s for an address to cool; {len(cooling)} still cooling.")
        time.sleep(max(0, cooled_in))


def undrain(timeout: float) -> None:
    session = Session()
    session.settings()  # refuses a node that has no pool
    with session.writing(timeout):
        session.store.update(lambda node: replace(node, drained=False))
