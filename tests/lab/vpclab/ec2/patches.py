"""Make the actions that stay with moto (RunInstances, DescribeSubnets, ...) use our ENIs."""

import itertools
import os

from moto.ec2.models import vpcs
from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.models.elastic_ip_addresses import ElasticAddress
from moto.ec2.models.elastic_network_interfaces import NetworkInterfaceBackend
from moto.ec2.models.instances import Instance
from moto.ec2.models.security_groups import SecurityGroup, SecurityGroupBackend
from moto.ec2.models.subnets import Subnet

from . import groups, ipv6
from .addresses import Allocator
from .interface import Eni

_attach_ipv6_cidr = Subnet.attach_ipv6_cidr_block_associations
# The first VPC has number 1, and the host outside has the last.
_vpc_numbers = itertools.cycle(range(2, 0xFFFF))


def apply():
    # Loading the catalogue of images takes a second for each account and region.
    os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
    NetworkInterfaceBackend.create_network_interface = _create_interface
    NetworkInterfaceBackend.delete_network_interface = _delete_interface
    SecurityGroup.associated_vpcs = ()
    SecurityGroupBackend.create_security_group = groups.create
    SecurityGroupBackend._delete_security_group = groups.delete
    Instance.attach_eni = lambda instance, eni, device: eni.attach(instance, int(device))
    Subnet.available_ip_address_count = property(_available_addresses)
    # An ENI takes and returns its own addresses, so moto's second ledger only looks.
    Subnet.get_available_subnet_ip = _peek_address
    Subnet.request_ip = lambda subnet, ip, instance: Allocator.of(subnet).require_free([ip])
    Subnet.del_subnet_ip = lambda subnet, ip: None
    Subnet.outpost_arn = None
    Subnet.enable_dns64 = False
    Subnet.attach_ipv6_cidr_block_associations = _associate_ipv6_cidr
    # moto draws from a range that is in real use.
    vpcs.random_ipv6_cidr = lambda: f"2001:db8:{next(_vpc_numbers):x}:a00::/56"
    ElasticAddress.target = None
    ElasticAddress.private_ip_address = property(_private_address)
    TaggedEC2Resource.get_tags = _get_tags


def _create_interface(backend, subnet, private_ip_address=None, *_unused, **options):
    kept = ("group_ids", "description", "tags", "delete_on_termination", "public_ip_auto_assign", "ipv6_address_count")
    options = {key: options[key] for key in kept if key in options} | (
        {"delete_on_termination": True} if options.get("device_index") == 0 else {}
    )
    subnet = backend.get_subnet(subnet) if isinstance(subnet, str) else subnet
    return Eni(backend, subnet, private_ip_address or None, **options)


def _delete_interface(backend, eni_id):
    backend.get_network_interface(eni_id).delete()


def _available_addresses(subnet: Subnet) -> int:
    return 0 if subnet.ipv6_native else Allocator.of(subnet).available()


def _associate_ipv6_cidr(subnet: Subnet, cidr: str) -> dict:
    ipv6.check_new_cidr(subnet, cidr)
    return _attach_ipv6_cidr(subnet, ipv6.canonical(cidr))


def _peek_address(subnet, instance):
    return Allocator.of(subnet).find_addresses(1)[0]


def _private_address(address):
    return address.eni and (address.target or address.eni.private_ip_address)


def _get_tags(resource):
    """moto matches a pattern against every tagged resource of the account for each look-up."""
    tags = resource.ec2_backend.tags.get(resource.id, {})
    return [{"key": key, "value": value} for key, value in tags.items()]
