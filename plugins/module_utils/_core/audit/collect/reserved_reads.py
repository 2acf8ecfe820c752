"""The audit's reads for the reserved addresses of one VPC. One that is refused hides nothing of the others."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ...ec2 import calls, subnet_reads
from ...ec2.client import Client, Ec2Error
from ...ip_addresses import within
from ...pool.model import CONFIRM
from .. import rules
from ..checks.reserved_in_fleet import Reading, Vpc
from ..symptoms import Symptom, lasting

_Value = TypeVar("_Value")
_PASSING = (rules.RESERVED_ADDRESS_BLOCKED, rules.RESERVED_ADDRESS_UNPROTECTED, rules.ELASTIC_IP_ELSEWHERE)


def symptoms(client: Client, vpc: Vpc) -> list[Symptom]:
    """What may be a change that is under way counts only if a second read shows it too."""
    found = vpc.symptoms(_read(client, vpc))
    if not any(each.rule in _PASSING for each in found):
        return found
    time.sleep(CONFIRM)
    again = vpc.symptoms(_read(client, vpc))
    passing = [each for each in again if each.rule in _PASSING]
    return [*(each for each in again if each.rule not in _PASSING), *lasting(found, passing)]


def _read(client: Client, vpc: Vpc) -> Reading:
    unread: dict[str, str] = {}

    def attempt(read: Callable[[], _Value]) -> _Value | None:
        try:
            return read()
        except Ec2Error as error:
            unread[error.action] = str(error)
            return None

    def explicit_in(subnet_id: str) -> tuple[str, ...] | None:
        return attempt(lambda: subnet_reads.explicit(subnet_reads.reservations(client, subnet_id)))

    elastic_ips = attempt(lambda: {each.id: each for each in calls.find_elastic_ips(client, list(vpc.elastic_ips))})
    reading = Reading(elastic_ips=elastic_ips, unread=unread)
    subnets = attempt(lambda: subnet_reads.summarise(client, {"vpc-id": [vpc.id]}))
    if subnets is None:
        return reading
    used = [each for each in subnets if any(within(address, (each.cidr,)) for address in vpc.declared)]
    filled = {each.id: each for each in attempt(lambda: subnet_reads.with_enis(client, used)) or ()}
    explicit = {each.id: cidrs for each in used if (cidrs := explicit_in(each.id)) is not None}
    return replace(reading, subnets=[filled.get(each.id, each) for each in subnets], explicit=explicit)
