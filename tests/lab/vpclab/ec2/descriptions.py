"""ENIs, instances and subnets in the form that the Describe calls return."""

from ipaddress import IPv4Network

from moto.ec2.models.elastic_ip_addresses import ElasticAddress
from moto.ec2.models.elastic_network_interfaces import NetworkInterface


def of_interface(eni):
    public = _associations(eni)
    return {
        "NetworkInterfaceId": eni.id,
        "Association": public.get(eni.private_ip_address),
        "Attachment": _attachment(eni),
        "AvailabilityZone": eni.availability_zone,
        "ConnectionTrackingConfiguration": eni.connection_tracking or None,
        "Description": eni.description,
        "Groups": [{"GroupId": group.id, "GroupName": group.name} for group in eni._group_set],
        "InterfaceType": eni.interface_type,
        "Ipv4Prefixes": [{"Ipv4Prefix": block} for block in eni.blocks if "/" in block] or None,
        "Ipv6Addresses": [
            {"Ipv6Address": block, "IsPrimaryIpv6": False} for block in eni.ipv6_blocks if "/" not in block
        ],
        "Ipv6Prefixes": [{"Ipv6Prefix": block} for block in eni.ipv6_prefixes] or None,
        "MacAddress": eni.mac_address,
        "OutpostArn": eni.subnet.outpost_arn,
        "OwnerId": eni.owner_id,
        "PrivateIpAddress": eni.private_ip_address,
        "PrivateIpAddresses": [
            {
                "PrivateIpAddress": address,
                "Primary": address == eni.private_ip_address,
                "Association": public.get(address),
            }
            for address in eni.shown
            if "/" not in address
        ],
        "RequesterManaged": eni.requester_managed,
        "Operator": {"Managed": eni.is_hidden, "HiddenByDefault": eni.is_hidden},
        "SourceDestCheck": eni.source_dest_check,
        "Status": eni.status,
        "SubnetId": eni.subnet_id,
        "TagSet": _tags(eni),
        "VpcId": eni.vpc_id,
    }


def of_elastic_ip(elastic: ElasticAddress) -> dict:
    eni = shown_holder(elastic)
    return {
        "AllocationId": elastic.allocation_id,
        "AssociationId": elastic.association_id,
        "Domain": "vpc",
        "InstanceId": eni and eni.instance and eni.instance.id,
        "NetworkBorderGroup": elastic.ec2_backend.region_name,
        "NetworkInterfaceId": eni and eni.id,
        "NetworkInterfaceOwnerId": eni and eni.owner_id,
        "PrivateIpAddress": elastic.private_ip_address,
        "PublicIp": elastic.public_ip,
        "PublicIpv4Pool": "amazon",
        "SubnetId": eni and eni.subnet_id,
        "Tags": _tags(elastic) or None,
    }


def shown_holder(elastic: ElasticAddress) -> NetworkInterface | None:
    return elastic.eni and elastic.eni.shown_holder(elastic.private_ip_address)


def of_instance(instance, interfaces):
    primary = next((eni for eni in interfaces if place(eni) == (0, 0)), {})
    address = primary.get("PrivateIpAddress")
    return {
        "InstanceId": instance.id,
        "Architecture": instance.architecture,
        "ImageId": instance.image_id,
        "InstanceType": instance.instance_type,
        "LaunchTime": instance.launch_time,
        "MetadataOptions": {"HttpTokens": "required", "HttpEndpoint": "enabled"},
        "NetworkInterfaces": interfaces,
        "OutpostArn": primary.get("OutpostArn"),
        "Placement": {"AvailabilityZone": instance.availability_zone, "Tenancy": "default"},
        "PrivateDnsName": host_name(address) if address else "",
        "PrivateIpAddress": address,
        "PublicIpAddress": public_address(interfaces),
        "SecurityGroups": primary.get("Groups", []),
        "State": {"Code": instance.state_code, "Name": instance.state},
        "SubnetId": primary.get("SubnetId"),
        "Tags": _tags(instance) or None,
        "VpcId": primary.get("VpcId"),
    }


def of_subnet(subnet):
    return {
        "SubnetId": subnet.id,
        "AssignIpv6AddressOnCreation": subnet.assign_ipv6_address_on_creation,
        "AvailabilityZone": subnet.availability_zone,
        "AvailabilityZoneId": subnet.availability_zone_id,
        "AvailableIpAddressCount": subnet.available_ip_address_count,
        "CidrBlock": subnet.cidr_block,
        "DefaultForAz": subnet.default_for_az,
        "EnableDns64": subnet.enable_dns64,
        "Ipv6CidrBlockAssociationSet": [
            {
                "AssociationId": entry["associationId"],
                "Ipv6CidrBlock": entry["ipv6CidrBlock"],
                "Ipv6CidrBlockState": entry["ipv6CidrBlockState"],
            }
            for entry in subnet.ipv6_cidr_block_associations.values()
        ],
        "Ipv6Native": subnet.ipv6_native,
        "MapPublicIpOnLaunch": subnet.map_public_ip_on_launch,
        "OutpostArn": subnet.outpost_arn,
        "OwnerId": subnet.owner_id,
        "State": subnet.state,
        "SubnetArn": subnet.arn,
        "Tags": _tags(subnet) or None,
        "VpcId": subnet.vpc_id,
    }


def by_instance(interfaces):
    attached = {}
    for eni in interfaces:
        if eni["Attachment"]:
            attached.setdefault(eni["Attachment"]["InstanceId"], []).append(eni)
    return attached


def place(description):
    attachment = description["Attachment"]
    return attachment["NetworkCardIndex"], attachment["DeviceIndex"]


def public_address(interfaces):
    """An instance's public address is that of its primary ENI's primary address."""
    primary = next((eni for eni in interfaces if place(eni) == (0, 0)), {})
    return (primary.get("Association") or {}).get("PublicIp")


def host_name(address):
    return f"ip-{address.replace('.', '-')}.ec2.internal"


def gateway(subnet):
    return str(IPv4Network(subnet.cidr_block)[1])


def omitting(interfaces, omit):
    """Leave out the named ENIs, addresses and prefixes; with none named, every secondary block."""

    def kept(block):
        return bool(omit) and block not in omit

    return [
        {
            **eni,
            "PrivateIpAddresses": [
                entry for entry in eni["PrivateIpAddresses"] if entry["Primary"] or kept(entry["PrivateIpAddress"])
            ],
            "Ipv4Prefixes": [entry for entry in eni["Ipv4Prefixes"] or () if kept(entry["Ipv4Prefix"])] or None,
            "Ipv6Addresses": [entry for entry in eni["Ipv6Addresses"] if kept(entry["Ipv6Address"])],
            "Ipv6Prefixes": [entry for entry in eni["Ipv6Prefixes"] or () if kept(entry["Ipv6Prefix"])] or None,
        }
        for eni in interfaces
        if eni["NetworkInterfaceId"] not in omit
    ]


def _tags(resource):
    tags = resource.ec2_backend.tags.get(resource.id, {})
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def _attachment(eni):
    if eni.instance is None:
        return None
    return {
        "AttachmentId": eni.attachment_id,
        "AttachTime": eni.attach_time,
        "DeleteOnTermination": bool(eni.delete_on_termination),
        "DeviceIndex": eni.device_index,
        "EnaSrdSpecification": eni.ena_express,
        "NetworkCardIndex": eni.card,
        "InstanceId": eni.instance.id,
        "InstanceOwnerId": eni.owner_id,
        "Status": "detaching" if eni.detaching else "attached",
    }


def _associations(eni):
    """An Elastic IP on the primary address takes the place of an auto-assigned one."""
    automatic = {eni.private_ip_address: {"IpOwnerId": "amazon", "PublicIp": eni.public_ip}} if eni.public_ip else {}
    return automatic | {
        address.private_ip_address: {
            "AllocationId": address.allocation_id,
            "AssociationId": address.association_id,
            "IpOwnerId": eni.owner_id,
            "PublicIp": address.public_ip,
        }
        for address in eni.ec2_backend.addresses
        if shown_holder(address) is eni
    }
