"""Keep one address out of EC2's automatic assignment, or end that. It needs no node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..changes import RunResult
from ..ec2 import subnet_reads
from ..ec2.cidr_reservations import EXPLICIT
from ..ec2.client import Client
from ..ec2.subnet_reads import Reservation, SubnetDetails
from ..errors import InvalidInput, VpcnetError
from ..ip_addresses import single
from . import calls, picking, races, report, survey
from .request import Request, parse

_ROUNDS = 20


def ensure(client: Client, options: Mapping[str, Any], *, check: bool) -> RunResult:
    request = parse(options)
    found = subnet_reads.summarise(client, {"subnet-id": [request.subnet_id]})
    if not found:
        missing = f"{client.region} has no IPv4 subnet {request.subnet_id}: check the id, region and account"
        if request.present:
            raise InvalidInput(missing)
        return report.result(SubnetDetails(request.subnet_id, "", 0), request.address, None, None, [missing])
    if request.address and (cause := survey.out_of_range(found[0], request.address)):
        raise InvalidInput(cause)
    act = _reserve if request.present else _release
    return act(client, found[0], request, check=check)


def _reserve(client: Client, subnet: SubnetDetails, request: Request, *, check: bool) -> RunResult:
    lost: list[str] = []
    for _round in range(_ROUNDS):
        subnet = races.read_undisputed(client, subnet, request.name)
        address = _meant(subnet, request) or picking.pick(subnet, request.name, lost)
        if cause := survey.obstacle(subnet, address):
            raise InvalidInput(cause)
        if existing := survey.covering(subnet.reservations, address):
            return report.result(subnet, address, existing, existing, _name_not_kept(request, existing))
        if check:
            predicted = Reservation(single(address), EXPLICIT, tags=survey.marks(request.name))
            return report.result(subnet, address, None, predicted, _in_use_already(subnet, address))
        subnet, made = races.claim(client, subnet, request, address)
        if made:
            return report.result(subnet, address, None, made, _in_use_already(subnet, address))
        lost.append(address)
    raise VpcnetError(f"others came first {_ROUNDS} times in {subnet.id}, and nothing is reserved: run the task again")


def _release(client: Client, subnet: SubnetDetails, request: Request, *, check: bool) -> RunResult:
    subnet = races.read_undisputed(client, subnet, "" if request.address else request.name)
    address = _meant(subnet, request)
    existing = survey.covering(subnet.reservations, address) if address else None
    if existing is None or existing.kind != EXPLICIT:
        return report.result(subnet, address, None, None, [])
    if not survey.is_ours(existing):
        warning = f"{address} stays reserved by {existing.id} ({existing.cidr}), which this module did not make"
        return report.result(subnet, address, existing, existing, [warning])
    if not check:
        calls.end(client, subnet.id, existing.id)
    warnings = []
    if eni := survey.holder(subnet, address):
        warnings.append(f"{survey.described(eni)} keeps {address} for now, and after that EC2 may give it to anybody")
    return report.result(subnet, address, existing, None, warnings)


def _meant(subnet: SubnetDetails, request: Request) -> str:
    """The address that the task gives or that has its name, or nothing. Where it gives both, they must agree."""
    named = survey.addresses_named(subnet.reservations, request.name)
    if not request.address:
        return named[0] if named else ""
    if named and request.address not in named:
        raise InvalidInput(
            f"the name {request.name} belongs to {named[0]}, not to {request.address}: correct the task, "
            f"or end that reservation first with address: {named[0]} and state: absent"
        )
    existing = survey.covering(subnet.reservations, request.address)
    other = survey.name_of(existing) if existing else ""
    if request.name and other not in ("", request.name):
        raise InvalidInput(
            f"{request.address} is reserved under the name {other}, not {request.name}: correct the address or the name"
        )
    return request.address


def _name_not_kept(request: Request, existing: Reservation) -> list[str]:
    if request.name in ("", survey.name_of(existing)):
        return []
    return [
        f"{existing.id} ({existing.cidr}) reserves {request.address} already, without the name {request.name}: "
        "go on giving address, because the name alone would pick another"
    ]


def _in_use_already(subnet: SubnetDetails, address: str) -> list[str]:
    eni = survey.holder(subnet, address)
    return [f"{survey.described(eni)} has {address} now, and a reservation does not take it away"] if eni else []
