"""EC2 gives an instance that has a second ENI no new auto-assigned public address after a stop and start."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import VpcnetError
from ..pool import tags
from ..pool.addresses import PREFIX_SIZE
from ..pool.settings import Settings
from ..pool.steps import DescribedEni, Limits
from . import calls
from .client import Client

ELASTIC_IP = "Give its primary ENI an Elastic IP, or reach it by its private address and route it through a NAT gateway"
_ONE_ENI = "Or keep it to one ENI with vpcnet_max_eni: 1, where vpcnet_mode: prefix makes up for the room"


def may_add_eni(settings: Settings, limits: Limits) -> bool:
    """Whether any number of containers, or a full subnet, can make the pool attach an ENI."""
    pool = settings.default_pool
    if min(limits.enis, pool.max_eni or limits.enis) < 2:
        return False
    if pool.use_primary_eni and not settings.ipv4:
        return False
    if pool.max_addresses is None or pool.subnets or not pool.use_primary_eni:
        return True
    return pool.max_addresses // (PREFIX_SIZE if pool.prefixes else 1) > limits.slots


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


def remedy(enis: Sequence[DescribedEni], instance_id: str) -> str:
    """For a node with a pool. Its settings help only where every further ENI is the pool's."""
    foreign = [eni for eni in enis if not eni.is_primary and not tags.of_pool(eni.tags, instance_id)]
    return f"{ELASTIC_IP}." if foreign else f"{ELASTIC_IP}. {_ONE_ENI}."


def warnings(client: Client, instance_id: str, instance_type: str, settings: Settings, *, drained: bool) -> list[str]:
    """The metadata service shows an Elastic IP and an auto-assigned address alike, so EC2 is asked."""
    enis = calls.attached_to(client, [instance_id])
    if not enis:
        raise VpcnetError(f"EC2 lists no ENI of {instance_id} for these credentials")
    if not risk(enis, growing=not drained):
        return []
    growing = not drained and may_add_eni(settings, calls.find_limits(client, [instance_type])[instance_type])
    found = risk(enis, growing=growing)
    return [f"{found}. {remedy(enis, instance_id)}"] if found else []
