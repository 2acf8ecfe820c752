"""Subnets with all that is in them, in few calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..ec2.calls import read_eni, read_tags
from ..ec2.client import Client
from .subnet_map import Reservation, SubnetDetails, SubnetEni


def summarise(client: Client, filters: Mapping[str, Sequence[str]]) -> tuple[SubnetDetails, ...]:
    """The IPv4 subnets that match, without tenants and reservations."""
    found = (
        SubnetDetails(
            item["SubnetId"],
            item["CidrBlock"],
            item["AvailableIpAddressCount"],
            item["VpcId"],
            item["AvailabilityZone"],
            read_tags(item.get("Tags", ())),
        )
        for item in client.pages("DescribeSubnets", "Subnets", filters)
        if item.get("CidrBlock")
    )
    return tuple(sorted(found, key=lambda each: each.id))


def with_contents(client: Client, summaries: Sequence[SubnetDetails]) -> tuple[SubnetDetails, ...]:
    """A call for each 1,000 ENIs, and one for each subnet: EC2 has no batched read of reservations."""
    enis: dict[str, list[SubnetEni]] = {each.id: [] for each in summaries}
    for item in client.pages("DescribeNetworkInterfaces", "NetworkInterfaces", {"subnet-id": list(enis)}):
        enis[item["SubnetId"]].append(read_subnet_eni(item))
    return tuple(
        replace(each, enis=tuple(enis[each.id]), reservations=tuple(reservations(client, each.id)))
        for each in summaries
    )


def reservations(client: Client, subnet_id: str) -> Iterator[Reservation]:
    token: dict[str, str] = {}
    while True:
        page = client.call("GetSubnetCidrReservations", SubnetId=subnet_id, **token)
        for item in page.get("SubnetIpv4CidrReservations", ()):
            yield Reservation(item["Cidr"], item["ReservationType"])
        if not page.get("NextToken"):
            return
        token = {"NextToken": page["NextToken"]}


def read_subnet_eni(item: Mapping[str, Any]) -> SubnetEni:
    kind = item.get("InterfaceType", "interface")
    if kind in ("interface", "efa", "efa-only", "trunk"):
        kind = item.get("RequesterId", "aws") if item.get("RequesterManaged") else ""
    return SubnetEni(read_eni(item), kind)
