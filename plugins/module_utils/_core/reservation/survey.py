"""What one read of a subnet says about an address: who reserves it, who holds it, and whether it can move."""

from __future__ import annotations

from collections.abc import Iterable

from ..ec2.cidr_reservations import EXPLICIT, PREFIX
from ..ec2.subnet_reads import Reservation, SubnetDetails
from ..ip_addresses import address_at, first, is_single, order, single, span, within
from ..pool import tags
from ..pool.steps import DescribedEni

_NAME = "vpcnet:name"
_OWNER = "operator"


def marks(name: str) -> dict[str, str]:
    """The tags of a reservation that the module makes."""
    if not name:
        return {tags.OWNER: _OWNER}
    return {tags.OWNER: _OWNER, _NAME: name}


def is_ours(reservation: Reservation) -> bool:
    return reservation.kind == EXPLICIT and is_single(reservation.cidr) and reservation.tags.get(tags.OWNER) == _OWNER


def name_of(reservation: Reservation) -> str:
    return reservation.tags.get(_NAME, "") if is_ours(reservation) else ""


def addresses_named(reservations: Iterable[Reservation], name: str) -> list[str]:
    """The lowest first."""
    return sorted((first(each.cidr) for each in reservations if name and name_of(each) == name), key=order)


def covering(reservations: Iterable[Reservation], address: str) -> Reservation | None:
    """EC2 lets no two reservations overlap."""
    return next((each for each in reservations if within(address, (each.cidr,))), None)


def holder(subnet: SubnetDetails, address: str) -> DescribedEni | None:
    enis = (each.eni for each in subnet.enis)
    return next((eni for eni in enis if eni.address == address or within(address, eni.cidrs)), None)


def usable(subnet: SubnetDetails) -> range:
    """AWS keeps the first four addresses and the last."""
    return span(subnet.cidr)[4:-1]


def out_of_range(subnet: SubnetDetails, address: str) -> str:
    """Why no ENI of this subnet can ever have the address, or nothing."""
    numbers = usable(subnet)
    if order(address) in numbers:
        return ""
    where = f"{subnet.id} ({subnet.cidr})"
    choice = f"choose one from {address_at(numbers[0])} to {address_at(numbers[-1])}"
    if within(address, (subnet.cidr,)):
        return f"{address} is among the first four addresses and the last of {where}, which AWS keeps: {choice}"
    return f"{address} is outside {where}: correct subnet_id, or {choice}"


def obstacle(subnet: SubnetDetails, address: str) -> str:
    """Why the address cannot follow a container, or nothing."""
    eni, reservation = holder(subnet, address), covering(subnet.reservations, address)
    if eni and eni.address == address:
        return (
            f"{address} is the own address of {described(eni)}, which EC2 never moves: "
            "choose another address, or delete that ENI first"
        )
    if eni and single(address) not in eni.cidrs:
        prefix = next(cidr for cidr in eni.cidrs if within(address, (cidr,)))
        return (
            f"{address} is inside the prefix {prefix} of {described(eni)}, and cannot leave it: choose another address"
        )
    if reservation and reservation.kind == PREFIX:
        return (
            f"{address} is inside the prefix reservation {reservation.id} ({reservation.cidr}), from which EC2 "
            "assigns whole /28s: choose an address outside it"
        )
    return ""


def described(eni: DescribedEni) -> str:
    return f"{eni.id} on {eni.instance_id}" if eni.instance_id.startswith("i-") else eni.id
