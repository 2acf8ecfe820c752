"""Put back what a self-test changed, from its journal alone, so that any process can do it at any later time."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from .. import retry
from ..datapath.linux import ec2_net_utils
from ..ec2 import calls
from ..ec2.client import Client, Ec2Error
from ..eni.removal import Removal
from ..errors import KernelError, VpcnetError
from ..ip_addresses import single
from ..kernel import routes
from ..kernel.netlink import Netlink
from ..pool import steps, tags
from ..pool.calls.jobs import JOB_SECONDS
from ..pool.model import NodeState
from . import journal
from .context import NO_SUCH_GROUP
from .journal import Journal

_LOOPBACK_INDEX = 1
_LABEL = "lo:selftest"


def on_loopback(address: str) -> routes.Address[int]:
    """How the host has the test's address while it sends from it."""
    return routes.Address(_LOOPBACK_INDEX, address, label=_LABEL)


def take_from_network_manager(address: str) -> None:
    """It may have given the host the test's address, while the primary ENI had that."""
    ec2_net_utils.let_it_finish()
    ec2_net_utils.withdraw([single(address)])


def everything(client: Client, node: NodeState, seconds: float) -> list[str]:
    """Returns what is left, in words. The journal keeps that for the next run. What the pool holds is not touched."""
    noted = journal.load()
    if noted is None:
        return []
    if noted.instance_id != node.identity.instance_id:  # it came with an image
        noted.with_note(has_eni=False, address="", groups=0)
        return []
    left = []
    address_cause = eni_cause = group_cause = ""
    if noted.address:
        address_cause = _until_done(lambda: _return_address(client, noted, node), time.monotonic() + seconds)
    if address_cause:
        left.append(f"{noted.address} may still be on {noted.primary}: {address_cause}")
    if noted.has_eni:
        eni_cause = _remove_enis(client, noted, of_the_pools(node), seconds)
    if eni_cause:
        name = noted.eni if noted.eni and not noted.earlier_eni else f"An ENI tagged {journal.TAG}={noted.run}"
        left.append(f"{name} is left: {eni_cause}")
    if noted.groups:
        group_cause = "an ENI may still have them" if eni_cause else _remove_groups(client, noted, seconds)
    if group_cause:
        left.append(f"The security groups tagged {journal.TAG}={noted.run} are left: {group_cause}")
    noted.with_note(
        address=noted.address if address_cause else "",
        has_eni=bool(eni_cause),
        groups=noted.groups if group_cause else 0,
    )
    return left


def of_the_pools(node: NodeState) -> list[str]:
    """After a power cut a pool may have found an ENI of the test by its tags, and given its addresses to containers."""
    return [eni.id for eni in node.enis.values() if eni.exists]


def from_elsewhere(client: Client, run: str, instance_id: str, kept: Collection[str], seconds: float) -> bool:
    """With other credentials than the node's. Only what has that run's tag can be meant. Returns whether it is gone."""
    noted = Journal(run, instance_id)
    return not (_remove_enis(client, noted, kept, seconds) or _remove_groups(client, noted, seconds))


def _attempts(deadline: float) -> Iterator[int]:
    return retry.attempts(0.3, 5, deadline=deadline)


def _until_done(attempt: Callable[[], object], deadline: float) -> str:
    """The last cause, if it never succeeds. Nobody may be there to run it again, so only a fatal error ends it."""
    for _attempt in _attempts(deadline):
        try:
            attempt()
        except VpcnetError as error:
            cause = str(error)
            if isinstance(error, Ec2Error) and error.failure.fatal:
                break
        else:
            return ""
    return cause


def _is_recent(noted: Journal) -> bool:
    """A call may not have arrived yet, or reads may not show it."""
    return 0 <= time.time() - noted.written_at < JOB_SECONDS


def _return_address(client: Client, noted: Journal, node: NodeState) -> None:
    with Netlink() as channel, suppress(KernelError):
        routes.delete(channel, on_loopback(noted.address), f"take {noted.address} off lo")
    block = node.block_of(noted.address)
    if block and block.exists:  # EC2 has given it to the pool since
        return
    try:
        calls.call_minding_gone(client, steps.UnassignIpv4(noted.primary, (single(noted.address),)))
    except Ec2Error as error:
        is_absent = error.code == "InvalidParameterValue"
        may_yet_arrive = noted.is_unanswered and _is_recent(noted)
        if may_yet_arrive or not is_absent:
            raise
    take_from_network_manager(noted.address)


def _remove_enis(client: Client, noted: Journal, kept: Collection[str], seconds: float) -> str:
    """Why one is left, if it is. There are more than the journal names if EC2 did not honour the client token."""
    deadline = time.monotonic() + seconds
    ours = {f"tag:{journal.TAG}": [noted.run], f"tag:{tags.INSTANCE}": [noted.instance_id]}

    def read_again(eni: steps.DescribedEni) -> steps.DescribedEni:
        """A read that omits the ENI does not prove it gone."""
        listed = calls.find_enis(client, {**ours, "network-interface-id": [eni.id]})
        return listed[0] if listed else eni

    def remove_listed() -> None:
        listed = sorted(calls.find_enis(client, ours), key=lambda eni: eni.id != noted.earlier_eni)
        has_latest = noted.eni in kept or any(eni.id != noted.earlier_eni for eni in listed)
        if not has_latest and _is_recent(noted):
            raise VpcnetError("EC2 does not list it yet")
        for eni in (each for each in listed if each.id not in kept):
            removal = Removal(partial(calls.call_minding_gone, client), _attempts(deadline))
            removal.detach_and_delete(eni, noted.instance_id, partial(read_again, eni))

    return _until_done(remove_listed, deadline)


def _remove_groups(client: Client, noted: Journal, seconds: float) -> str:
    """Why one is left, if it is. EC2 keeps a group while another names it, and for a while after its last ENI."""
    ours = {f"tag:{journal.TAG}": [noted.run], f"tag:{tags.INSTANCE}": [noted.instance_id]}
    deleted: set[str] = set()

    def remove_listed() -> None:
        listed = {item["GroupId"] for item in client.pages("DescribeSecurityGroups", "SecurityGroups", ours)}
        refusals = []
        for group in sorted(listed - deleted):
            try:
                client.call("DeleteSecurityGroup", GroupId=group)
            except Ec2Error as error:
                if error.code != NO_SUCH_GROUP:
                    refusals.append(error)
                    continue
            deleted.add(group)
        if refusals:
            raise refusals[0]
        if len(deleted) < noted.groups and _is_recent(noted):
            raise VpcnetError("EC2 does not list them yet")

    return _until_done(remove_listed, time.monotonic() + seconds)
