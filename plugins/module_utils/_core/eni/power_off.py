"""At an orderly shutdown, give back what an instance that is down should not keep.

That is its containers' reserved addresses. At a power-off it is also the pool's ENIs, if the instance would otherwise
start with no public address. They are deleted and not only detached, since the instance may be on its way to
termination, and would leak them.
"""

from __future__ import annotations

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .. import retry
from ..ec2 import calls, metadata, public_address
from ..ec2.client import Client, Connection
from ..kernel import peers
from ..kernel.netlink import Netlink
from ..node import reserved_addresses
from ..node.session import Session
from ..pool.calls import jobs
from ..pool.model import NodeState
from ..pool.settings import Settings
from ..pool.steps import Delete, DescribedEni, Outcome
from .removal import Removal

log = logging.getLogger("vpcnet")

# systemd ends the command after 90 seconds.
_FOR_CONTAINERS, _IN_ALL = 20.0, 80.0


def give_back(*, reboots: bool) -> None:
    session = Session()
    deadline = time.monotonic() + _IN_ALL
    settings, known = session.stored_settings(), session.peek()
    if settings is None or known is None or settings.refill != "node":
        return
    client = Client(Connection().on_node(settings, known.identity), retrying=True)
    if reserved_addresses.of_containers(known):
        with session.writing(_FOR_CONTAINERS):
            _wait_for_containers()
            reserved_addresses.give_back(session.store, settings, partial(calls.perform, client))
    if not reboots and _may_have_enis(known) and metadata.public_address():
        _give_enis_back(session, settings, client, deadline)


def _give_enis_back(session: Session, settings: Settings, client: Client, deadline: float) -> None:
    with session.writing(_FOR_CONTAINERS) as node:
        instance_id = node.identity.instance_id
        enis = calls.attached_to(client, [instance_id])
        if not public_address.risk(enis, growing=False):
            return
        if cause := public_address.what_stays(enis, instance_id, public_address.with_named_leases(node)):
            log.warning("the instance will start without a public address, since %s", cause)
            return
        _wait_for_containers()
        remove = partial(_remove, session, settings, client, deadline)
        with ThreadPoolExecutor(len(enis)) as threads:
            list(threads.map(remove, [eni for eni in enis if not eni.is_primary]))


def _may_have_enis(node: NodeState) -> bool:
    return any(eni.role == "pool" and eni.exists for eni in node.enis.values())


def _wait_for_containers() -> None:
    """Those that outlive their runtime are being ended at this moment, and may have something left to send."""
    with Netlink() as host:
        for _attempt in retry.attempts(0.2, 1, deadline=time.monotonic() + _FOR_CONTAINERS):
            if not peers.any_has_processes(host):
                return


def _remove(session: Session, settings: Settings, client: Client, deadline: float, eni: DescribedEni) -> None:
    """The store hears of it first, so the next boot finishes what the end of the power cuts off."""

    def read_again() -> DescribedEni | None:
        found = calls.remaining(client, [eni.id])
        return eni if found is None else found.get(eni.id)

    def as_deleted(node: NodeState) -> NodeState:
        now = time.time()
        return jobs.record(jobs.reserve(node, Delete(eni.id), eni.id, now), settings, eni.id, Outcome(), now)

    is_known = eni.id in session.store.current().enis
    if is_known:
        session.store.update(lambda node: node.with_eni(eni.id, leaving=True))
    removal = Removal(partial(calls.call_minding_gone, client), retry.attempts(0.5, 2, deadline=deadline))
    removal.detach_and_delete(eni, eni.instance_id, read_again)
    if is_known:
        session.store.update(as_deleted)
    log.info("gave %s back, so that the instance gets a public address at its next start", eni.id)
