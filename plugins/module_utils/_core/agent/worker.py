"""The reconcile process. boto3 takes tens of megabytes, so this process lives only while there is work.

The agent writes a byte to its standard input when there is a step to take; the end of that input tells it to stop.
"""

from __future__ import annotations

import logging
import os
import select
import time
from functools import lru_cache

from ..ec2 import calls
from ..ec2.client import Client, Connection
from ..errors import VpcnetError
from ..node import datapath, repair
from ..node.reconciler import Reconciler
from ..node.session import Session
from ..pool.model import Job, Pool
from ..pool.planner import Wait
from . import current_settings, systemd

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
    active_at = time.monotonic()
    while True:
        with session.writing() as pool:
            found = _one_step(session, pool)
        soon = isinstance(found, Wait) and found.until - time.time() < _WORTH_WAITING
        if isinstance(found, Job) or soon:
            active_at = time.monotonic()
        left = active_at + _LINGER - time.monotonic()
        if select.select([0], [], [], 0 if isinstance(found, Job) else _POLL if soon else max(0, left))[0]:
            if not os.read(0, 1 << 16):
                return
        elif not isinstance(found, Job) and not soon:
            return


def _one_step(session: Session, pool: Pool) -> Job | Wait | None:
    settings = current_settings.read(session)[0]
    # The agent repairs the kernel. These two cannot be left to it, since they must come before the next step.
    datapath.hide_from_network_managers(pool)
    repair.adopt_running(session.store)
    if settings.refill == "controller":
        return None
    reconciler = Reconciler(session.store, settings, lambda settings: [])
    found = reconciler.advance(routine=True)
    if isinstance(found, Job):
        connection = Connection().on_node(settings, pool.identity)
        reconciler.record(found, calls.perform(_client(connection), found.step))
    return found


@lru_cache(maxsize=1)
def _client(connection: Connection) -> Client:
    return Client(connection)
