"""Short ways to reserve and find addresses, for a lab and for a cloud alike. They use the test's own client."""

from dataclasses import dataclass
from ipaddress import ip_network

from botocore.client import BaseClient


@dataclass(frozen=True)
class ElasticIp:
    allocation_id: str
    # The public address, under the name that `ping` and `fetch` look for.
    address: str


@dataclass(frozen=True)
class Place:
    eni_id: str
    instance_id: str | None
    address: str


class AddressHelpers:
    ec2: BaseClient
    subnet_id: str

    def reserve(self, block: str, subnet_id: str | None = None, tags: dict[str, str] | None = None) -> str:
        """Make an explicit reservation of an address or a CIDR, and return its id."""
        made = self.ec2.create_subnet_cidr_reservation(
            SubnetId=subnet_id or self.subnet_id,
            Cidr=str(ip_network(block)),
            ReservationType="explicit",
            TagSpecifications=_specifications("subnet-cidr-reservation", tags),
        )
        return made["SubnetCidrReservation"]["SubnetCidrReservationId"]

    def allocate_elastic_ip(self, tags: dict[str, str] | None = None) -> ElasticIp:
        made = self.ec2.allocate_address(Domain="vpc", TagSpecifications=_specifications("elastic-ip", tags))
        return ElasticIp(made["AllocationId"], made["PublicIp"])

    def place_of(self, what: str | ElasticIp) -> Place | None:
        """Where EC2 describes a private IPv4 address or an Elastic IP now. An address may lie in a prefix."""
        if isinstance(what, ElasticIp):
            (found,) = self.ec2.describe_addresses(AllocationIds=[what.allocation_id])["Addresses"]
            if "AssociationId" not in found:
                return None
            return Place(found["NetworkInterfaceId"], found.get("InstanceId"), found["PrivateIpAddress"])
        prefix = {"Ipv4Prefix": str(ip_network(f"{what}/28", strict=False))}
        for eni in self.ec2.describe_network_interfaces()["NetworkInterfaces"]:
            addresses = [entry["PrivateIpAddress"] for entry in eni["PrivateIpAddresses"]]
            if what in addresses or prefix in eni.get("Ipv4Prefixes", ()):
                return Place(eni["NetworkInterfaceId"], eni.get("Attachment", {}).get("InstanceId"), what)
        return None


def _specifications(kind: str, tags: dict[str, str] | None) -> list[dict]:
    listed = [{"Key": key, "Value": value} for key, value in (tags or {}).items()]
    return [{"ResourceType": kind, "Tags": listed}] if listed else []
