"""The actions on Elastic IPs."""

from ipaddress import IPv4Address

from moto.ec2.models import EC2Backend
from moto.ec2.models.elastic_ip_addresses import ElasticAddress
from moto.ec2.models.subnets import Subnet
from moto.ec2.utils import random_eip_association_id

from .. import layout
from . import listing
from .address_behaviour import AddressBehaviour
from .interface import ELASTIC_IPS, Eni, History, publish_elastic_ips
from .request import Request, find_instance
from .wire import Ec2Error

FILTERS = {
    "allocation-id": "AllocationId",
    "association-id": "AssociationId",
    "domain": "Domain",
    "instance-id": "InstanceId",
    "network-border-group": "NetworkBorderGroup",
    "network-interface-id": "NetworkInterfaceId",
    "network-interface-owner-id": "NetworkInterfaceOwnerId",
    "private-ip-address": "PrivateIpAddress",
    "public-ip": "PublicIp",
    "tag-key": "Tags.Key",
    "tag-value": "Tags.Value",
}


def named(backend: EC2Backend, params: dict) -> ElasticAddress | None:
    """The Elastic IP that a call acts on."""
    given = {params.get("AllocationId"), params.get("AssociationId")} - {None}
    return next((each for each in backend.addresses if given & {each.allocation_id, each.association_id}), None)


def internet_gateway(backend: EC2Backend, vpc_id: str) -> str | None:
    return next((each.id for each in backend.internet_gateways.values() if each.vpc and each.vpc.id == vpc_id), None)


def translations(backend: EC2Backend) -> dict[str, str]:
    """The Elastic IP of each private address whose subnet has a default route to an internet gateway."""
    return {
        each.private_ip_address: each.public_ip
        for each in backend.addresses
        if each.eni and _routes_to_gateway(backend, each.eni.subnet)
    }


def _routes_to_gateway(backend: EC2Backend, subnet: Subnet) -> bool:
    tables = [table for table in backend.route_tables.values() if table.vpc_id == subnet.vpc_id]
    own = [table for table in tables if subnet.id in table._associations.values()]
    gateway = internet_gateway(backend, subnet.vpc_id)
    return any(
        route.destination_cidr_block == "0.0.0.0/0" and route.gateway and route.gateway.id == gateway
        for table in own or [table for table in tables if table.main_association_id]
        for route in table.routes
    )


def allocate_address(request: Request) -> dict:
    backend, tags = request.backend, request.creation_tags("elastic-ip")
    first, last = (int(IPv4Address(each)) for each in layout.ELASTIC_IPS)
    used = {each.public_ip for each in backend.addresses}
    free = [address for number in range(first, last + 1) if (address := str(IPv4Address(number))) not in used]
    if not free or len(used) >= AddressBehaviour.of(backend).elastic_ip_quota:
        raise Ec2Error("AddressLimitExceeded", "The maximum number of addresses has been reached.")
    elastic = backend.allocate_address("vpc", free[0], tags)
    publish_elastic_ips(backend)
    return History.of(backend, ELASTIC_IPS).current[elastic.id]


def describe_addresses(request: Request) -> dict:
    found = request.described(ELASTIC_IPS)
    found = listing.with_ids(found, "AllocationId", request.listed("AllocationIds"), "InvalidAllocationID.NotFound")
    found = listing.with_ids(found, "PublicIp", request.listed("PublicIps"), "InvalidAddress.NotFound")
    return {"Addresses": listing.filtered(found, request.params, FILTERS)}


def associate_address(request: Request) -> dict:
    elastic, eni = _allocated(request), _interface(request)
    address = request.params.get("PrivateIpAddress") or eni.private_ip_address
    if not eni.has(address):
        raise Ec2Error("InvalidParameterValue", f"The private IP address {address} is not assigned to {eni.id}")
    if not internet_gateway(request.backend, eni.vpc_id):
        raise Ec2Error("Gateway.NotAttached", f"Network {eni.vpc_id} is not attached to any internet gateway")
    present = next((each for each in eni.elastic_ips if each.private_ip_address == address), None)
    if request.params.get("AllowReassociation") is False:
        _refuse_reassociation(elastic, present, AddressBehaviour.of(request.backend))
    if present is not elastic:
        for each in filter(None, (present, elastic)):
            _disassociate(each)
        elastic.eni, elastic.target, elastic.association_id = eni, address, random_eip_association_id()
        _publish(eni, address)
    return {"AssociationId": elastic.association_id}


def disassociate_address(request: Request) -> dict:
    association = request.required("AssociationId")
    elastic = named(request.backend, request.params)
    if elastic is None:
        raise Ec2Error("InvalidAssociationID.NotFound", f"The association ID '{association}' does not exist")
    _disassociate(elastic)
    return {}


def release_address(request: Request) -> dict:
    backend, elastic = request.backend, _allocated(request)
    if elastic.eni:
        raise Ec2Error("InvalidIPAddress.InUse", f"Address {elastic.public_ip} is in use.")
    backend.addresses.remove(elastic)
    backend.tags.pop(elastic.id, None)
    History.of(backend, ELASTIC_IPS).record(elastic.id, None)
    return {}


def _allocated(request: Request) -> ElasticAddress:
    allocation = request.required("AllocationId")
    elastic = named(request.backend, request.params)
    if elastic is None:
        raise Ec2Error("InvalidAllocationID.NotFound", f"The allocation ID '{allocation}' does not exist")
    return elastic


def _interface(request: Request) -> Eni:
    instance_id = request.params.get("InstanceId")
    if not instance_id:
        return request.eni()
    if request.params.get("NetworkInterfaceId"):
        raise Ec2Error("InvalidParameterCombination", "Specify an instance or a network interface, but not both.")
    enis = find_instance(request.backend, instance_id).nics
    if len(enis) != 1:
        raise Ec2Error("InvalidInstanceID", f"Instance '{instance_id}' does not have exactly one interface.")
    return enis[0]


def _refuse_reassociation(elastic: ElasticAddress, present: ElasticAddress | None, behaviour: AddressBehaviour) -> None:
    """`present` is the Elastic IP that the private address has now."""
    if elastic.eni and (present is not elastic or behaviour.same_association == "refused"):
        raise Ec2Error(
            "Resource.AlreadyAssociated",
            f"resource {elastic.id} is already associated with associate-id {elastic.association_id}",
        )
    if present and present is not elastic and behaviour.other_elastic_ip == "refused":
        raise Ec2Error(
            "Resource.AlreadyAssociated",
            f"resource {present.eni.id} and {present.private_ip_address} is already associated"
            f" with public address {present.public_ip}",
        )


def _disassociate(elastic: ElasticAddress) -> None:
    eni, address = elastic.eni, elastic.private_ip_address
    if eni:
        elastic.eni = elastic.association_id = None
        _publish(eni, address)


def _publish(eni: Eni, address: str) -> None:
    """While the address moves, it is the old ENI's description that changes."""
    shown = eni.shown_holder(address)
    (shown if shown.id in eni.ec2_backend.enis else eni).publish()
