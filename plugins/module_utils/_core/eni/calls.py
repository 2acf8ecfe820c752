"""The reads and writes of an operator's ENI that the pool has no use for."""

from __future__ import annotations

from collections.abc import Iterable

from ..ec2 import calls, subnet_reads
from ..ec2.client import Client
from ..errors import VpcnetError
from ..ip_addresses import first, single
from ..pool import tags
from ..pool.steps import DescribedEni, Outcome
from .plan import CreateNamed, EniConstraints, Tag, Untag, Write
from .request import Request


def read(client: Client, instance_id: str) -> tuple[DescribedEni, ...]:
    """The instance's ENIs, and the operator's that were made for it, wherever they are."""
    attached = calls.attached_to(client, [instance_id])
    named = calls.find_enis(client, {f"tag:{tags.INSTANCE}": [instance_id], f"tag:{tags.OWNER}": ["operator"]})
    return attached + named


def read_constraints(
    client: Client, request: Request, subnet_id: str, primary: DescribedEni, instance_type: str
) -> EniConstraints:
    instance_type = instance_type or _instance_type(client, request.instance_id)
    limits = calls.find_limits(client, [instance_type])[instance_type]
    found = subnet_reads.summarise(client, {"subnet-id": sorted({subnet_id, primary.subnet})})
    subnets = {each.id: each for each in found}
    outpost = subnets[primary.subnet].outpost if primary.subnet in subnets else ""
    return EniConstraints(instance_type, limits, subnets.get(subnet_id), _holders(client, request, subnet_id), outpost)


def call(client: Client, write: Write) -> Outcome:
    if isinstance(write, CreateNamed):
        parameters = calls.parameters(write)
        if write.address:
            parameters["PrivateIpAddress"] = write.address
        if write.cidrs:
            named = [{"PrivateIpAddress": address, "Primary": False} for address in _addresses(write.cidrs)]
            parameters["PrivateIpAddresses"] = named
        return Outcome(enis=(calls.read_eni(client.call(write.action, **parameters)["NetworkInterface"]),))
    if isinstance(write, Tag):
        client.call(write.action, Resources=[write.eni], Tags=calls.tag_list(write.tags))
    elif isinstance(write, Untag):
        client.call(write.action, Resources=[write.eni], Tags=[{"Key": key} for key in write.keys])
    else:
        return calls.call(client, write)
    return Outcome()


def _instance_type(client: Client, instance_id: str) -> str:
    reservations = list(client.pages("DescribeInstances", "Reservations", {"instance-id": [instance_id]}))
    if not reservations:
        raise VpcnetError(f"EC2 lists no instance {instance_id}: check instance_id, region and account")
    return str(reservations[0]["Instances"][0]["InstanceType"])


def _holders(client: Client, request: Request, subnet_id: str) -> dict[str, str]:
    """By block, the ENIs that have an address which the request names."""
    ipv4 = _addresses(request.addresses or ())
    if request.address:
        ipv4.insert(0, request.address)
    ipv6 = _addresses(request.ipv6_addresses or ())
    enis: list[DescribedEni] = []
    if ipv4:
        enis += calls.find_enis(client, {"addresses.private-ip-address": ipv4, "subnet-id": [subnet_id]})
    if ipv6:
        enis += calls.find_enis(client, {"ipv6-addresses.ipv6-address": ipv6, "subnet-id": [subnet_id]})
    holders = {}
    for eni in enis:
        singles = [single(address) for address in (eni.address, *eni.ipv6_addresses)]
        for cidr in (*singles, *eni.cidrs):
            holders[cidr] = eni.id
    return holders


def _addresses(cidrs: Iterable[str]) -> list[str]:
    return list(map(first, cidrs))
