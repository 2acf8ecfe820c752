"""The IPv6 addresses and prefixes of an operator's ENI."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..ec2.subnet_reads import SubnetDetails
from ..errors import InvalidInput, VpcnetError
from ..ip_addresses import first, is_single, order, single, span
from ..pool.steps import AssignIpv6, DescribedEni, Limits, UnassignIpv6
from .request import Request


def blocks(eni: DescribedEni, prefixes: bool) -> list[str]:
    return sorted(eni.ipv6_prefixes if prefixes else map(single, eni.ipv6_addresses), key=order)


def writes(request: Request, eni: DescribedEni) -> Iterator[AssignIpv6 | UnassignIpv6]:
    """They follow the ENI's creation, since its subnet may give it an address unasked."""
    named = request.ipv6_addresses or ()
    counts = {False: request.ipv6_address_count, True: request.ipv6_prefix_count}
    going = []
    if request.purge_ipv6_addresses:
        going = [cidr for cidr in blocks(eni, False) if cidr not in named]
    for prefixes, count in counts.items():
        if count is not None:
            going += blocks(eni, prefixes)[count:]
    if going:
        yield UnassignIpv6(eni.id, tuple(going))
    if lacking := tuple(cidr for cidr in named if cidr not in blocks(eni, False)):
        yield AssignIpv6(eni.id, len(lacking), False, cidrs=lacking)
    for prefixes, count in counts.items():
        if count and count > len(blocks(eni, prefixes)):
            yield AssignIpv6(eni.id, count - len(blocks(eni, prefixes)), prefixes)


def effect(eni: DescribedEni, write: AssignIpv6 | UnassignIpv6, answered: tuple[str, ...]) -> dict[str, Any]:
    """The fields that change. EC2's answer may also list what the ENI had before."""
    found = {*blocks(eni, False), *blocks(eni, True)}
    found = found.union(answered) if isinstance(write, AssignIpv6) else found.difference(write.cidrs)
    return {
        "ipv6_addresses": tuple(first(cidr) for cidr in found if is_single(cidr)),
        "ipv6_prefixes": tuple(cidr for cidr in found if not is_single(cidr)),
    }


def check_possible(write: AssignIpv6, subnet: SubnetDetails, holders: Mapping[str, str]) -> None:
    if not subnet.ipv6_cidr:
        raise InvalidInput(f"{subnet.id} has no IPv6 CIDR: associate one with it, or ask for no IPv6")
    for cidr in write.cidrs:
        if order(cidr) not in span(subnet.ipv6_cidr)[4:-1]:
            raise InvalidInput(
                f"{first(cidr)} is not a usable address of {subnet.id} ({subnet.ipv6_cidr}): choose one inside it, "
                "other than the first four and the last"
            )
        if cidr in holders:
            raise VpcnetError(f"{first(cidr)} belongs to {holders[cidr]}: choose a free address")


def check_size(eni: DescribedEni, instance_type: str, limits: Limits) -> None:
    """AWS does not say which limit a /80 counts against, so that is left to EC2."""
    if limits.ipv6_slots is not None and len(eni.ipv6_addresses) > limits.ipv6_slots:
        raise InvalidInput(
            f"an ENI of {instance_type} holds {limits.ipv6_slots} IPv6 addresses, not {len(eni.ipv6_addresses)}: "
            "ask for fewer"
        )
