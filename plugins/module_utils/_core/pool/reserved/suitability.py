"""Entries that no node of this VPC could ever serve. One in another zone or subnet may be meant for other nodes."""

from __future__ import annotations

from ...errors import InvalidInput
from ...ip_addresses import IPV4, address_at, family_of, span, within
from ..model import NodeState
from ..settings import Settings


def check(node: NodeState, settings: Settings) -> None:
    for address in settings.reserved:
        if reason := _why_impossible(node, address):
            raise InvalidInput(f"reserved_addresses has {address}, which {reason}: correct that entry")


def is_kept_by_aws(address: str, subnet_cidr: str) -> bool:
    addresses = span(subnet_cidr)
    return address in map(address_at, (*addresses[:4], addresses[-1]))


def _why_impossible(node: NodeState, address: str) -> str:
    of_vpc = tuple(cidr for cidr in node.identity.vpc_cidrs if family_of(cidr) == IPV4)
    subnet = next((each for each in node.subnets.values() if within(address, (each.cidr,))), None)
    if subnet is None and of_vpc and not within(address, of_vpc):
        return f"is outside {node.identity.vpc_id} ({', '.join(of_vpc)})"
    if subnet and is_kept_by_aws(address, subnet.cidr):
        return f"AWS keeps for itself in {subnet.id}"
    owner = next((eni for eni in node.enis.values() if eni.exists and eni.address == address), None)
    return f"is the own address of {owner.id}" if owner else ""
