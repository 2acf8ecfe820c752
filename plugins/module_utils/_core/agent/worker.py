"""The reconcile process. boto3 takes tens of megabytes, so this process lives only while there is work.

The agent writes requests to its standard input, one byte each; the end of that input tells it to stop.
"""

from __future__ import annotations

import logging
import os
import select
import time
from contextlib import suppress
from functools import lru_cache

from ..ec2 import calls, metadata
from ..ec2.client import Client, Connection
from ..errors import VpcnetError
from ..node.reconciler import Reconciler
from ..node.repair import Datapath
from ..node.session import Session
from ..pool import planner
from ..pool.model import Job, Pool
from ..pool.planner import Wait
from . import current_settings, systemd
from .worker_supervisor import REPAIR

log = logging.getLogger("vpcnet")

_LINGER = 3.0
_WORTH_WAITING = 10.0
_POLL = 0.1


def main() -> int:
    systemd.log_to_journal()
    try:
        _work(Session())
    except VpcnetError as error:
        log.error("%s", error)
        return 1
    return 0


def _work(session: Session) -> None:
    datapath = Datapath(session.store)
    active_at = time.monotonic()
    while True:
        with session.writing() as pool:
            found = _one_step(session, pool, datapath)
        soon = isinstance(found, Wait) and found.until - time.time() < _WORTH_WAITING
        if isinstance(found, Job) or soon:
            active_at = time.monotonic()
        left = active_at + _LINGER - time.monotonic()
        if select.select([0], [], [], 0 if isinstance(found, Job) else _POLL if soon else max(0, left))[0]:
            requests = os.read(0, 1 << 16)
            if not requests:
                return
            if REPAIR in requests:
                datapath.invalidate()
        elif not isinstance(found, Job) and not soon:
            return


def _one_step(session: Session, pool: Pool, datapath: Datapath) -> Job | Wait | None:
    settings = current_settings.read(session)[0]
    if settings.refill == "controller":
        datapath(settings)
        return None
    if pool.primary and planner.routine_read(pool, time.time()):
        with suppress(VpcnetError):  # a CIDR added to the VPC can wait for the next time
            session.initialise(metadata.identify())
    reconciler = Reconciler(session.store, settings, datapath)
    found = reconciler.advance(routine=True)
    if isinstance(found, Job):
        connection = Connection().on_node(settings, pool.identity)
        reconciler.record(found, calls.perform(_client(connection), found.step))
    return found


@lru_cache(maxsize=1)
def _client(connection: Connection) -> Client:
    return Client(connection)
