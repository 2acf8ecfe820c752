"""One self-test from start to end, with the locks and the clean-up around its steps."""

from __future__ import annotations

import os
import shutil
import socket
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from .. import retry
from ..ec2 import metadata
from ..ec2.client import Client, Connection
from ..errors import VpcnetError
from ..kernel import netns
from ..node import ipv6_support
from ..node.session import Session
from ..pool.model import Identity, NodeState
from ..pool.settings import Settings
from ..version import VERSION
from . import hiding, janitor, journal, named_pools, new_eni, primary_eni, survey, undo
from .context import Context
from .journal import Journal
from .report import Report, Skip
from .reserved import ReservedChecks

_LOCK = "\0vpcnet-selftest"  # a socket's name, which leaves no file behind
# The clean-up may have to outwait a call that is still on its way.
_LEAST_CLEAN_UP_SECONDS = 120


def run(settings: Settings, patience: float, lent: Path | None, secrets: list[str]) -> dict[str, Any]:
    """Returns the report. `lent` is a temporary folder that this code runs from, which a killed run must not leave."""
    started, session, report = time.time(), Session(), Report()
    identity = metadata.identify()
    session.refuse_beside_aws_node()
    client = Client(Connection().on_node(settings, identity), retrying=True)
    with ExitStack() as stack:
        stack.enter_context(_alone(patience))
        if session.has_pool:  # so that it neither takes the test's ENI for its own, nor the slots that the test needs
            stack.enter_context(session.locked())
        # A store that cannot be read stops the test here, since nothing could be put back safely without it.
        node = session.preview() if session.has_store else NodeState(identity)

        def put_back() -> None:
            left = undo.everything(client, node, max(patience, _LEAST_CLEAN_UP_SECONDS))
            hiding.undo(node)
            if left:
                raise VpcnetError("; ".join(left))

        def after_an_interruption() -> None:
            with suppress(VpcnetError):
                put_back()
            if lent:
                shutil.rmtree(lent)

        stack.enter_context(janitor.standing_by(after_an_interruption))
        if journal.load() is None or report.step("put_back_earlier", "What an earlier run left is put back.", put_back):
            with netns.throwaway() as namespace, ExitStack() as further_namespaces:
                if context := _first_steps(report, client, settings, patience, identity):
                    _eni_steps(report, context, namespace)
                    begin = partial(_begin_part, context, put_back)
                    if settings.named_pools:
                        named_pools.run(report, context, begin, further_namespaces)
                    if settings.reserved:
                        ReservedChecks(report, context, further_namespaces).run(begin)
                report.step("put_back", "EC2 and the node are as they were.", put_back)
    left = None
    if entry := journal.load():
        left = {"run": entry.run, "is_deletable": bool(entry.has_eni or entry.groups), "kept": undo.of_the_pools(node)}
    return {
        "version": VERSION,
        "node": _node_facts(identity, has_pool=session.has_pool),
        "seconds": round(time.time() - started, 1),
        "calls": dict(sorted(client.calls.items())),
        **report.as_document(secrets),
        "left": left,
    }


def _node_facts(identity: Identity, *, has_pool: bool) -> dict[str, Any]:
    return {
        "instance_type": identity.instance_type,
        "region": identity.region,
        "zone": identity.zone,
        "kernel": os.uname().release,
        "cpu": os.uname().machine,
        "python": sys.version.split()[0],
        "instance_id": identity.instance_id,
        "has_pool": has_pool,
    }


def _first_steps(
    report: Report, client: Client, settings: Settings, patience: float, identity: Identity
) -> Context | None:
    """None if the others cannot be tried."""
    surveyed = survey.read(report, client, identity)
    if surveyed is None:
        return None
    node, primary = surveyed
    if node.limits is None:
        return None
    check_ipv6 = partial(_check_ipv6, node, settings, primary.mac)
    if settings.ipv6 and not report.step("ipv6", "The node can have IPv6.", check_ipv6):
        return None
    empty_journal = Journal(str(uuid.uuid4()), identity.instance_id)
    return Context(client, settings, patience, empty_journal, node, primary, node.limits)


def _eni_steps(report: Report, context: Context, namespace: int) -> None:
    primary_eni.own_traffic(report, context)
    may_use_primary = primary_eni.permissions(report, context)
    created = new_eni.create(report, context)
    if created is None:
        return
    eni, place = created
    give_back = partial(new_eni.unassign, context, eni, eni.cidrs)
    if not report.step("unassign", "EC2 takes the ENI's first address back, and reads show that.", give_back):
        return
    if may_use_primary:
        primary_eni.borrow(report, context, eni)
    new_eni.Attached(report, context, eni, namespace).run(place)


def _begin_part(context: Context, put_back: Callable[[], None]) -> None:
    """Each part has a journal of its own."""
    with suppress(VpcnetError):  # the last step tries again, and reports it
        put_back()
    if journal.load():
        raise Skip("What an earlier step made could not be put back.")
    context.journal = Journal(str(uuid.uuid4()), context.journal.instance_id)


def _check_ipv6(node: NodeState, settings: Settings, primary_mac: str) -> None:
    ipv6_support.check_instance(node, settings)
    ipv6_support.check_host(settings, primary_mac)


@contextmanager
def _alone(seconds: float) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as lock:
        for _attempt in retry.attempts(0.2, 2, deadline=time.monotonic() + seconds):
            with suppress(OSError):
                lock.bind(_LOCK)
                break
        else:
            raise VpcnetError("another self-test is running on this node, or cleaning up: wait for it to end")
        yield
