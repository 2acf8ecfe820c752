"""Pick a free address so that prefix mode loses as few /28s as it can."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from ..ec2 import subnet_reads
from ..ec2.subnet_reads import SubnetDetails
from ..errors import VpcnetError
from ..ip_addresses import address_at, span
from ..pool.addresses import PREFIX_SIZE
from . import survey


def pick(subnet: SubnetDetails, name: str, besides: Iterable[str] = ()) -> str:
    """The name decides among equals. So two plays with one name meet at one address, and two names seldom do."""
    held = [cidr for each in subnet.enis for cidr in (each.eni.address, *each.eni.cidrs) if cidr]
    free = set(survey.usable(subnet)) - _numbers([*held, *besides, *(each.cidr for each in subnet.reservations)])
    if not free:
        raise VpcnetError(
            f"{subnet.id} ({subnet.cidr}) has no free address outside its CIDR reservations: use another subnet, "
            "or give as address one that an explicit reservation covers already"
        )
    addresses = map(address_at, _cheapest(subnet, free))
    return min(addresses, key=lambda address: hashlib.sha256(f"{name} {address}".encode()).digest())


def _cheapest(subnet: SubnetDetails, free: set[int]) -> list[int]:
    """Those in /28s that can never be prefixes. Failing that, those of the fullest /28, which then is one of these."""
    cells: dict[int, list[int]] = {}
    for number in free:
        cells.setdefault(number // PREFIX_SIZE, []).append(number)
    whole = span(subnet.cidr)
    lasting = {whole[0], whole[-1], *_numbers(subnet_reads.explicit(subnet.reservations))}
    spoiled = cells.keys() & {number // PREFIX_SIZE for number in lasting}
    if spoiled:
        return [number for cell in spoiled for number in cells[cell]]
    return cells[min(cells, key=lambda cell: (len(cells[cell]), -cell))]


def _numbers(cidrs: Iterable[str]) -> set[int]:
    return {number for cidr in cidrs for number in span(cidr)}
