"""What a removal can learn of the pool from the kernel and from EC2, which outlast the store."""

from __future__ import annotations

import os
import time
from functools import partial

from .. import retry
from ..changes import Change, RunResult
from ..datapath import plan
from ..datapath.model import GATEWAYS
from ..ec2 import calls, metadata
from ..ec2.client import Client
from ..eni.removal import Removal
from ..errors import StoreDamaged, VpcnetError
from ..ip_addresses import IPV4, IPV6, family_of, short, within
from ..node import repair
from ..node.session import Session
from ..pool import link_names, tags
from ..pool.snapshot import PoolSnapshot
from ..pool.steps import Delete, describe_step
from . import agent_units, credentials, ownership, systemctl

_UNASSIGNING = {IPV4: "unassign-private-ip-addresses", IPV6: "unassign-ipv6-addresses"}


def is_damaged(session: Session) -> bool:
    try:
        return session.store.path.exists() and not session.preview()
    except StoreDamaged:
        return True


def rebuild(session: Session, timeout: float) -> None:
    """The drain's first read then adopts every attached ENI that has this instance's tags."""
    with session.writing(timeout, allow_aws_node=True):
        pass


def holders() -> dict[str, str]:
    """By address, the containers and named leases that the kernel shows."""
    kernel = repair.observe_routing(None)
    routed = {address: link for link, addresses in plan.leads(kernel).items() for address in addresses}
    named = {**routed, **{each.local: each.link for each in kernel.labelled if each.local != GATEWAYS[IPV6]}}
    return {
        **{address: f"{address} on {link}" for address, link in named.items() if not link_names.prefix_of(link)},
        **{each: str(lease.owner) for lease in plan.running(kernel, time.time()) for each in lease.addresses},
    }


def has_traces() -> bool:
    """Whether a pool has run here since the last boot."""
    return bool(repair.observe_routing(None).rules)


def may_hold_addresses(session: Session, *, has_keys: bool) -> bool:
    """For a host without a store. One that only builds images has settings too, but may have no way to reach EC2."""
    if has_traces():
        return True
    if not (session.has_pool or ownership.is_ours(systemctl.UNIT_DIR / agent_units.SERVICE)):
        return False
    try:
        several_enis = len(metadata.macs()) > 1
        return several_enis or has_keys or credentials.are_configured(os.environ) or metadata.has_instance_profile()
    except VpcnetError:
        return False  # It is not on EC2.


def unaccounted(found: PoolSnapshot) -> list[str]:
    """Addresses carry no tags, so nothing tells the pool's from somebody's failover address once the store is lost."""
    primary = found.node.primary
    if primary is None:
        return []
    cidrs = [cidr for cidr in found.node.foreign_blocks(primary) if not within(cidr, found.settings.exclude_addresses)]
    warnings = []
    for family, command in _UNASSIGNING.items():
        if kept := [short(cidr) for cidr in cidrs if family_of(cidr) == family]:
            warnings.append(
                f"the primary ENI {primary.id} keeps {', '.join(kept)}, which the pool's store does not list. If the "
                "store was ever lost, they may be the pool's: return those that nothing else uses "
                f"with `aws ec2 {command} --network-interface-id {primary.id}`"
            )
    return warnings


def unattached_enis(client: Client, instance_id: str) -> RunResult:
    """Delete the pool's ENIs that no read of the instance shows. Run it after the drain, when it makes no more."""
    filters = {f"tag:{tags.OWNER}": ["pool"], f"tag:{tags.INSTANCE}": [instance_id]}
    result = RunResult()
    for eni in calls.find_enis(client, filters):
        if not tags.of_pool(eni.tags, instance_id) or eni.instance_id == instance_id:
            continue
        if eni.state != "unattached" or eni.elastic:
            reason = "it has an Elastic IP" if eni.elastic else f"it is attached to {eni.instance_id}"
            result.warnings.append(f"{eni.id} was made by this node's pool, and stays because {reason}")
        else:
            result.changes.append(Change(describe_step(Delete(eni.id)), partial(_delete, client, eni.id)))
    return result


def _delete(client: Client, eni_id: str) -> None:
    """A stale read may list what the drain has just deleted."""
    Removal(partial(calls.call_minding_gone, client), retry.attempts(0.1, 1, tries=3)).delete(eni_id)
