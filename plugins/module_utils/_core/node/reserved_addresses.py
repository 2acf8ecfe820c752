"""What an operator or a power-off does about the node's reserved addresses."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Callable

from ..errors import InvalidInput
from ..pool.calls import jobs
from ..pool.leases import leasing
from ..pool.model import NodeState
from ..pool.reserved import custody
from ..pool.settings import Settings
from ..pool.steps import Outcome, Step, UnassignReserved, describe_step
from ..store.database import Store
from .session import Session

log = logging.getLogger("vpcnet")


def allow_reclaim(address: str) -> None:
    """Let the next start here take the address, although it may be a restart of the container that lost it."""
    session = Session()
    entry = session.settings().reserved.get(address)
    if entry is None:
        raise InvalidInput(f"{address} is not among this node's reserved_addresses: see `vpcnet status`")
    if not entry.allow_reassignment:
        raise InvalidInput(f"no start takes {address} from another node: give its entry allow_reassignment")
    with session.writing() as node:
        if node.has_lost(address) and address in node.holders:
            raise InvalidInput(f"{node.holders[address].name} still has {address} here: stop it first")
        session.store.update(lambda stored: custody.lift_restraint(stored, address))


def of_containers(node: NodeState) -> list[str]:
    """Those that may be on this node, and that no named lease keeps across a stop."""
    named = {address for address, lease in node.holders.items() if not lease.is_container}
    return [address for address, each in node.custody.items() if each.state != "away" and address not in named]


def give_back(store: Store, settings: Settings, perform: Callable[[Step], Outcome]) -> None:
    """Under the lock, once the node's containers have ended. A stopped instance would keep these from other nodes."""
    with store.edit() as draft:
        for address in of_containers(draft.node):
            if lease := draft.node.holders.get(address):
                draft.node = leasing.release(draft.node, lease.owner, time.time())
        draft.node = jobs.abandon(draft.node.with_every_pool(waiting={}), time.time())
    for address in custody.owed(draft.node, settings):
        _make(store, settings, perform, UnassignReserved(draft.node.custody[address].eni, address))


def _make(store: Store, settings: Settings, perform: Callable[[Step], Outcome], step: Step) -> None:
    job_id = str(uuid.uuid4())
    store.update(lambda node: jobs.reserve(node, step, job_id, time.time()))
    outcome = perform(step)
    store.update(lambda node: jobs.record(node, settings, job_id, outcome, time.time()))
    log.info("%s: %s", describe_step(step), outcome.failure.message if outcome.failure else "done")
