"""The actions on a subnet's CIDR reservations. The allocators read them from the subnet."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from operator import itemgetter

from moto.ec2 import exceptions
from moto.ec2.models import EC2Backend
from moto.ec2.models.subnets import Subnet
from moto.ec2.utils import random_subnet_cidr_reservation_id

from . import ipv6, listing
from .interface import History
from .request import Request

RESERVATIONS = "reservations"
FILTERS = {"reservationType": "ReservationType", "subnet-id": "SubnetId", "tag-key": "Tags.Key"}
# A caller that ignores NextToken sees no more: hashicorp/terraform-provider-aws issue 45304.
USUAL_PAGE = 255


@dataclass(frozen=True)
class Reservation:
    id: str
    subnet: Subnet
    cidr: IPv4Network | IPv6Network
    reservation_type: str
    description: str | None

    def publish(self) -> dict:
        backend = self.subnet.ec2_backend
        described = {
            "SubnetCidrReservationId": self.id,
            "SubnetId": self.subnet.id,
            "Cidr": str(self.cidr),
            "ReservationType": self.reservation_type,
            "OwnerId": self.subnet.owner_id,
            "Description": self.description,
            "Tags": [{"Key": key, "Value": value} for key, value in backend.tags.get(self.id, {}).items()] or None,
        }
        History.of(backend, RESERVATIONS).record(self.id, described)
        return described


def find(backend: EC2Backend, reservation_id: str) -> Reservation:
    for subnet in backend.describe_subnets():
        for reservation in subnet._cidr_reservations:
            if reservation.id == reservation_id:
                return reservation
    raise exceptions.InvalidCidrReservationNotFound(reservation_id)


def create_subnet_cidr_reservation(request: Request) -> dict:
    subnet = request.backend.get_subnet(request.required("SubnetId"))
    kind, tags = request.required("ReservationType"), request.creation_tags("subnet-cidr-reservation")
    if kind not in ("explicit", "prefix"):
        raise exceptions.InvalidPrefixReservationType(kind)
    cidr = _free_range(subnet, request.required("Cidr"))
    made = Reservation(random_subnet_cidr_reservation_id(), subnet, cidr, kind, request.params.get("Description"))
    subnet._cidr_reservations.append(made)
    request.backend.create_tags([made.id], tags)
    return {"SubnetCidrReservation": made.publish()}


def get_subnet_cidr_reservations(request: Request) -> dict:
    subnet = request.backend.get_subnet(request.required("SubnetId"))
    found = [each for each in request.described(RESERVATIONS) if each["SubnetId"] == subnet.id]
    found = listing.filtered(found, request.params, FILTERS)
    found, token = listing.page(found, request.params, itemgetter("SubnetCidrReservationId"), default=USUAL_PAGE)
    return {
        "SubnetIpv4CidrReservations": [each for each in found if ":" not in each["Cidr"]],
        "SubnetIpv6CidrReservations": [each for each in found if ":" in each["Cidr"]],
        "NextToken": token,
    }


def delete_subnet_cidr_reservation(request: Request) -> dict:
    reservation = find(request.backend, request.required("SubnetCidrReservationId"))
    history = History.of(request.backend, RESERVATIONS)
    described = history.current[reservation.id]
    reservation.subnet._cidr_reservations.remove(reservation)
    request.backend.tags.pop(reservation.id, None)
    history.record(reservation.id, None)
    return {"DeletedSubnetCidrReservation": described}


def _free_range(subnet: Subnet, text: str) -> IPv4Network | IPv6Network:
    try:
        cidr = ip_network(text)
    except ValueError:
        raise exceptions.InvalidCIDRBlockParameterError(text) from None
    if "/" not in text:
        raise exceptions.InvalidCIDRBlockParameterError(text)
    whole = subnet.cidr_block if cidr.version == 4 else ipv6.subnet_cidr(subnet)
    if not whole or not cidr.subnet_of(ip_network(whole)):
        raise exceptions.InvalidCidrReservationNotWithinSubnetCidr(whole or subnet.cidr_block)
    if any(cidr.overlaps(other.cidr) for other in subnet._cidr_reservations if other.cidr.version == cidr.version):
        raise exceptions.InvalidCidrReservationOverlapExisting(text)
    return cidr
