"""The reconcile process. boto3 takes tens of megabytes, so this process lives only while there is work.

The agent writes a byte to its standard input when there is a step to take; the end of that input tells it to stop.
"""

from __future__ import annotations

import gc
import logging
import os
import select
import time
from contextlib import suppress
from functools import lru_cache, partial

from ..changes import Change
from ..ec2 import calls
from ..ec2.client import Client, Connection
from ..errors import StoreError, VpcnetError
from ..node import datapath, repair
from ..node.reconciler import Reconciler
from ..node.session import Session
from ..pool.model import Job, NodeState
from ..pool.planning import auto_policy
from ..pool.planning.waits import Wait
from ..pool.settings import Settings
from ..pool.steps import Outcome, Step
from . import current_settings, ec2_contact, systemd

log = logging.getLogger("vpcnet")

_LINGER = 3.0
# On a slow CPU it stays for so many times what its start cost, or a stream of starts would each wait for boto3 to load.
_LINGER_IN_STARTS = 4
_WORTH_WAITING = 10.0
_POLL = 0.1
# After this long no further call is begun, so that a module which waits for the lock gets it.
_LONGEST_TURN = 15.0
# A burst may arrive for so many seconds, or until so many starts wait. The planner orders for as many again.
_LONGEST_GATHERING, _ENOUGH_WAITING = 0.6, 40
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # loading boto3 makes many, and next to no garbage


def main() -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    systemd.log_to_journal()
    try:
        _work(Session())
    except VpcnetError as error:
        log.error("%s", error)
        return 1
    return 0


def _work(session: Session) -> None:
    active_at, cost_of_start = time.monotonic(), 0.0
    _load_boto3(session)
    while True:
        _gather(session)
        with session.writing() as node:
            found = _one_turn(session, node)
        if isinstance(found, Job) and not cost_of_start:
            cost_of_start = time.process_time()
        soon = isinstance(found, Wait) and found.until - time.time() < _WORTH_WAITING
        has_work = isinstance(found, Job) or soon
        if has_work:
            active_at = time.monotonic()
            pause = _POLL if soon else 0.0
        else:
            pause = max(0.0, active_at + max(_LINGER, _LINGER_IN_STARTS * cost_of_start) - time.monotonic())
        if select.select([0], [], [], pause)[0]:
            if not os.read(0, 1 << 16):
                return
        elif not has_work:
            return


def _load_boto3(session: Session) -> None:
    """Ahead of the first call, if containers are starting."""
    node = _stored(session)
    if node and any(abs(time.time() - pool.demand.last_start) < _LINGER for pool in node.pools.values()):
        settings = current_settings.read(session)[0]
        if settings.refill == "node":
            _client(Connection().on_node(settings, node.identity)).prepare()


def _gather(session: Session) -> None:
    """Let a burst arrive. An ENI has one call at a time, so one for prefixes must be for all of its starts."""
    deadline = time.monotonic() + _LONGEST_GATHERING
    while time.monotonic() < deadline and _are_arriving(session):
        time.sleep(auto_policy.ARRIVAL_GAP / 2)


def _are_arriving(session: Session) -> bool:
    node = _stored(session)
    for name, state in node.pools.items() if node else ():
        if auto_policy.are_arriving(state.demand, time.time()):
            pool = current_settings.read(session)[0].pools.get(name)
            if pool and pool.mode != "secondary" and not (pool.auto and len(state.waiting) >= _ENOUGH_WAITING):
                return True
    return False


def _stored(session: Session) -> NodeState | None:
    """A store that does not open is mended under the lock."""
    with suppress(StoreError):
        return session.store.read()
    return None


def _one_turn(session: Session, node: NodeState) -> Job | Wait | None:
    """The next step, and those that overlap with it. The lock is held throughout."""
    settings = current_settings.read(session)[0]
    if settings.refill == "controller":
        _before_step(session, settings)
        return None
    reconciler = Reconciler(session.store, settings, partial(_before_step, session))
    found = reconciler.advance(routine=True)
    if isinstance(found, Job):
        client, end = _client(Connection().on_node(settings, node.identity)), time.monotonic() + _LONGEST_TURN
        reconciler.run(found, partial(_perform, client), lambda: time.monotonic() < end and not _must_stop())
    return found


def _perform(client: Client, step: Step) -> Outcome:
    outcome = calls.perform(client, step)
    ec2_contact.note(client.connection, step, outcome)
    return outcome


def _before_step(session: Session, settings: Settings) -> list[Change]:
    """The agent repairs the kernel. These two cannot be left to it, since they must come before the next step."""
    if node := session.store.read():
        datapath.hide_from_network_managers(node)
    repair.adopt_running(session.store)
    return []


def _must_stop() -> bool:
    """Whether the agent has closed our input. Its requests stay there unread."""
    watch = select.poll()
    watch.register(0, select.POLLHUP)
    return bool(watch.poll(0))


@lru_cache(maxsize=1)
def _client(connection: Connection) -> Client:
    return Client(connection)
