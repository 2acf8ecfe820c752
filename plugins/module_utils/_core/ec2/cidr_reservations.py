"""The listing of a subnet's IPv4 CIDR reservations. EC2 has no batched read of them, so each subnet costs a call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .client import UNAUTHORIZED, Client, Ec2Error

EXPLICIT, PREFIX = "explicit", "prefix"


def listed(client: Client, subnet_id: str) -> Iterator[Mapping[str, Any]]:
    token: dict[str, str] = {}
    while True:
        page = client.call("GetSubnetCidrReservations", SubnetId=subnet_id, MaxResults=1000, **token)
        yield from page.get("SubnetIpv4CidrReservations", ())
        if not page.get("NextToken"):
            return
        token = {"NextToken": page["NextToken"]}


def explicit_if_permitted(client: Client, subnet_id: str) -> tuple[str, ...]:
    """The node policy of earlier releases lacks this read, and the pool works without it."""
    try:
        return tuple(item["Cidr"] for item in listed(client, subnet_id) if item["ReservationType"] == EXPLICIT)
    except Ec2Error as error:
        if error.code != UNAUTHORIZED:
            raise
        return ()
