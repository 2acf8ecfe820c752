"""Subnets with all that is in them, in few calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..pool.steps import DescribedEni
from . import cidr_reservations
from .calls import read_eni, read_ipv6_cidr, read_tags
from .client import Client


@dataclass(frozen=True)
class Reservation:
    """EC2 takes only prefixes from a `prefix` reservation, and nothing of its own accord from an `explicit` one."""

    cidr: str
    kind: str
    id: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SubnetEni:
    eni: DescribedEni
    service: str = ""  # the AWS service that made it, such as nat_gateway


@dataclass(frozen=True)
class SubnetDetails:
    """A subnet as EC2 shows it. `available` is EC2's own count."""

    id: str
    cidr: str
    available: int
    vpc_id: str = ""
    zone: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    enis: tuple[SubnetEni, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    outpost: str = ""  # its ARN; empty in the region itself
    ipv6_cidr: str = ""

    @property
    def placement(self) -> tuple[str, str, str]:
        """An ENI attaches only to an instance whose own subnet has the same."""
        return self.vpc_id, self.zone, self.outpost


def summarise(client: Client, filters: Mapping[str, Sequence[str]]) -> tuple[SubnetDetails, ...]:
    """The IPv4 subnets that match, without their ENIs and reservations."""
    found = (
        SubnetDetails(
            item["SubnetId"],
            item["CidrBlock"],
            item["AvailableIpAddressCount"],
            item["VpcId"],
            item["AvailabilityZone"],
            read_tags(item.get("Tags", ())),
            outpost=item.get("OutpostArn", ""),
            ipv6_cidr=read_ipv6_cidr(item),
        )
        for item in client.pages("DescribeSubnets", "Subnets", filters)
        if item.get("CidrBlock")
    )
    return tuple(sorted(found, key=lambda each: each.id))


def with_contents(client: Client, summaries: Sequence[SubnetDetails]) -> tuple[SubnetDetails, ...]:
    """With their ENIs and reservations. EC2 has no batched read of reservations, so each subnet costs a call."""
    return tuple(
        replace(each, reservations=tuple(reservations(client, each.id))) for each in with_enis(client, summaries)
    )


def with_enis(client: Client, summaries: Sequence[SubnetDetails]) -> list[SubnetDetails]:
    """This costs one call for each 1,000 ENIs."""
    enis: dict[str, list[SubnetEni]] = {each.id: [] for each in summaries}
    for item in client.pages("DescribeNetworkInterfaces", "NetworkInterfaces", {"subnet-id": list(enis)}):
        enis[item["SubnetId"]].append(_read_subnet_eni(item))
    return [replace(each, enis=tuple(enis[each.id])) for each in summaries]


def reservations(client: Client, subnet_id: str) -> Iterator[Reservation]:
    for item in cidr_reservations.listed(client, subnet_id):
        tags = read_tags(item.get("Tags", ()))
        yield Reservation(item["Cidr"], item["ReservationType"], item["SubnetCidrReservationId"], tags)


def explicit(found: Iterable[Reservation]) -> tuple[str, ...]:
    """The CIDRs whose addresses EC2 gives only to those who ask for them by name."""
    return tuple(each.cidr for each in found if each.kind == cidr_reservations.EXPLICIT)


def _read_subnet_eni(item: Mapping[str, Any]) -> SubnetEni:
    kind = item.get("InterfaceType", "interface")
    if kind in ("interface", "efa", "efa-only", "trunk"):
        kind = item.get("RequesterId", "aws") if item.get("RequesterManaged") else ""
    return SubnetEni(read_eni(item), kind)
