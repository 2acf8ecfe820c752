"""EC2 gives an instance that has a second ENI no new auto-assigned public address after a stop and start."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..errors import VpcnetError
from ..pool import tags
from ..pool.addresses import PREFIX_SIZE
from ..pool.model import NodeState
from ..pool.settings import Settings
from ..pool.steps import DescribedEni, Limits
from . import calls
from .client import Client

ELASTIC_IP = "Give its primary ENI an Elastic IP, or reach it by its private address and route it through a NAT gateway"
_ONE_ENI = (
    "Or keep it to one ENI with vpcnet_max_eni: 1 and no vpcnet_pools, where vpcnet_mode: prefix makes up for the room"
)


def may_add_eni(settings: Settings, limits: Limits) -> bool:
    """Whether any number of containers, or a full subnet, can make a pool attach an ENI."""
    if settings.named_pools:  # each has ENIs of its own
        return limits.enis > 1
    pool = settings.default_pool
    if min(limits.enis, pool.max_eni or limits.enis) < 2:
        return False
    if pool.may_use_primary_eni and not (settings.ipv4 or pool.subnets or pool.security_groups):
        return False
    if pool.max_addresses is None or pool.subnets or pool.security_groups or not pool.may_use_primary_eni:
        return True
    slots = limits.slots - 1 if pool.auto_mode else limits.slots  # it keeps one for a prefix
    return pool.max_addresses // (PREFIX_SIZE if pool.prefixes else 1) > slots


def risk(enis: Sequence[DescribedEni], *, growing: bool) -> str:
    """What an instance with these ENIs stands to lose, if anything. With `growing`, it may get another ENI."""
    address = next((eni.auto_public_address for eni in enis if eni.auto_public_address), "")
    has_second = sum(eni.state == "attached" for eni in enis) > 1
    if not (address and (has_second or growing)):
        return ""
    return (
        f"the public address {address} is auto-assigned and the instance {'has' if has_second else 'can get'} a second "
        "ENI, with which it comes back from a stop and start without any public address"
    )


def with_named_leases(node: NodeState) -> tuple[str, ...]:
    """The ENIs that have one. Such a lease outlasts a stop."""
    blocks = (node.block_of(address) for address, lease in node.holders.items() if not lease.is_container)
    return tuple(sorted({block.eni for block in blocks if block}))


def what_stays(enis: Sequence[DescribedEni], instance_id: str, named: Collection[str] = ()) -> str:
    """Why a power-off cannot leave the instance with its primary ENI alone. Empty if it can."""
    for eni in enis:
        if eni.is_primary:
            continue
        if not tags.of_pool(eni.tags, instance_id):
            return f"{eni.id} is not the pool's"
        if eni.elastic:
            return f"{eni.id} has an Elastic IP"
        if eni.id in named:
            return f"{eni.id} has a named lease"
    return ""


def lasting_risk(
    enis: Sequence[DescribedEni], instance_id: str, named: Collection[str] = (), *, growing: bool, has_keys: bool
) -> tuple[str, str]:
    """For a node with a pool: the risk that its power-off cannot end, if there is one, and the remedy."""
    found = risk(enis, growing=growing)
    if found and (cause := what_stays(enis, instance_id, named)):
        return f"{found}, and it cannot give that back as it powers off, since {cause}", f"{ELASTIC_IP}."
    if found and not has_keys:
        return f"{found}, and with refill: controller it cannot give that back itself", f"{ELASTIC_IP}. {_ONE_ENI}."
    return "", ""


def warnings(client: Client, instance_id: str, instance_type: str, settings: Settings, *, drained: bool) -> list[str]:
    """The metadata service shows an Elastic IP and an auto-assigned address alike, so EC2 is asked."""
    enis = calls.attached_to(client, [instance_id])
    if not enis:
        raise VpcnetError(f"EC2 lists no ENI of {instance_id} for these credentials")
    has_keys = settings.refill == "node"
    growing = not (drained or has_keys) and bool(risk(enis, growing=True))
    growing = growing and may_add_eni(settings, calls.find_limits(client, [instance_type])[instance_type])
    found, remedy = lasting_risk(enis, instance_id, growing=growing, has_keys=has_keys)
    return [f"{found}. {remedy}"] if found else []
