"""Put back what a self-test changed, from its journal alone, so that any process can do it at any later time."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from .. import retry
from ..ec2 import calls
from ..ec2.client import Client
from ..errors import KernelError, VpcnetError
from ..ip_addresses import single
from ..kernel import routes
from ..kernel.netlink import Netlink
from ..pool import steps, tags
from ..pool.calls.failures import Failure
from ..pool.calls.jobs import JOB_SECONDS
from ..pool.model import NodeState
from . import journal
from .journal import Journal

_LOOPBACK_INDEX = 1
_LABEL = "lo:selftest"


def on_loopback(address: str) -> routes.Address[int]:
    """How the host has the test's address while it sends from it."""
    return routes.Address(_LOOPBACK_INDEX, address, label=_LABEL)


def everything(client: Client, node: NodeState, seconds: float) -> list[str]:
    """Returns what is left, in words. The journal keeps that for the next run. What `pool` holds is not touched."""
    found = journal.load()
    if found is None:
        return []
    if found.instance_id != node.identity.instance_id:  # it came with an image
        found.with_note(has_eni=False, address="")
        return []
    left = []
    if found.address and (cause := _until_done(lambda: _return_address(client, found, node), seconds)):
        left.append(f"{found.address} may still be on {found.primary}: {cause}")
    # After a power cut the pool may have found the ENI by its tags, and given its addresses to containers.
    is_the_pools = found.eni in node.enis and node.enis[found.eni].exists
    cause = ""
    if found.has_eni and not is_the_pools:
        cause = _until_done(lambda: _delete_eni(client, found), seconds)
    found.with_note(address=found.address if left else "", has_eni=bool(cause))
    return left + [f"{found.eni or f'An ENI tagged {journal.TAG}={found.run}'} is left: {cause}"] * bool(cause)


def eni_from_elsewhere(client: Client, run: str, instance_id: str, seconds: float) -> bool:
    """With other credentials than the node's. Only that run's ENI can be meant. Returns whether it is gone."""
    return not _until_done(lambda: _delete_eni(client, Journal(run, instance_id)), seconds)


def _until_done(attempt: Callable[[], Failure | None], seconds: float) -> str:
    """The last cause, if it never succeeds."""
    cause = ""
    for _attempt in retry.attempts(0.3, 5, deadline=time.monotonic() + seconds):
        try:
            failure = attempt()
        except VpcnetError as error:
            failure = getattr(error, "failure", None) or Failure("", str(error))
        if failure is None:
            return ""
        cause = failure.message
        if failure.fatal:
            break
    return cause


def _is_recent(found: Journal) -> bool:
    """A call may not have arrived yet, or reads may not show it."""
    return 0 <= time.time() - found.written_at < JOB_SECONDS


def _return_address(client: Client, found: Journal, node: NodeState) -> Failure | None:
    with Netlink() as channel, suppress(KernelError):
        routes.delete(channel, on_loopback(found.address), f"take {found.address} off lo")
    block = node.block_of(found.address)
    if block and block.exists:  # EC2 has given it to the pool since
        return None
    failure = calls.perform(client, steps.UnassignIpv4(found.primary, (single(found.address),))).failure
    is_absent = failure is not None and failure.code == "InvalidParameterValue"
    return None if is_absent and not (found.is_unanswered and _is_recent(found)) else failure


def _delete_eni(client: Client, found: Journal) -> Failure | None:
    ours = {f"tag:{journal.TAG}": [found.run], f"tag:{tags.INSTANCE}": [found.instance_id]}
    listed = calls.find_enis(client, ours)
    if not listed:
        return Failure("", "EC2 does not list it yet") if _is_recent(found) else None
    return next(filter(None, (_detach_and_delete(client, eni) for eni in listed)), None)


def _detach_and_delete(client: Client, eni: steps.DescribedEni) -> Failure | None:
    if eni.state == "attached":
        failure = calls.perform(client, steps.Detach(eni.id, eni.attachment)).failure
        if failure and not (failure.attachment_not_found or failure.eni_not_found):
            return failure
    failure = calls.perform(client, steps.Delete(eni.id)).failure
    return None if failure and failure.eni_not_found else failure
