"""The emulated EC2's reservations, reassignments and Elastic IPs."""

import pytest
from tools import iam
from vpclab.ec2 import Cloud
from vpclab.testing import Place

from .test_lab_ec2 import assign, create, describe, matching, refused

pytestmark = pytest.mark.extended

ADDRESS = "10.0.9.9"


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def cloud(clock):
    with Cloud(clock=clock) as cloud:
        cloud.set_address_behaviour(move_seconds=5)
        yield cloud


def associate(client, elastic, eni_id, address=ADDRESS, **options):
    return client.associate_address(
        AllocationId=elastic.allocation_id, NetworkInterfaceId=eni_id, PrivateIpAddress=address, **options
    )["AssociationId"]


def holding(cloud):
    """An instance that has the address, and the Elastic IP on it."""
    instance, elastic = cloud.launch(), cloud.allocate_elastic_ip({"use": "proxy"})
    assign(cloud, instance.eni_id, PrivateIpAddresses=[ADDRESS])
    associate(cloud.ec2, elastic, instance.eni_id)
    return instance, elastic


def take(cloud, eni_id, *addresses):
    return assign(cloud, eni_id, PrivateIpAddresses=addresses or [ADDRESS], AllowReassignment=True)


def test_explicit_reservations_are_assigned_only_by_name(cloud):
    eni_id = cloud.launch().eni_id
    for block in ("10.0.0.4/31", "10.0.0.7", "10.0.0.20", "2001:db8:1:a00::/100", "2001:db8:1:a00:1::9"):
        reservation = cloud.reserve(block)
    assert describe(cloud, create(cloud))["PrivateIpAddress"] == "10.0.0.6"
    assert assign(cloud, eni_id, SecondaryPrivateIpAddressCount=1) == ["10.0.0.8"]
    assert assign(cloud, eni_id, Ipv4PrefixCount=1) == ["10.0.0.32/28"]
    assert assign(cloud, eni_id, PrivateIpAddresses=["10.0.0.7"]) == ["10.0.0.7"]

    def assign_ipv6(**options):
        reply = cloud.ec2.assign_ipv6_addresses(NetworkInterfaceId=eni_id, **options)
        return reply["AssignedIpv6Addresses"] + reply["AssignedIpv6Prefixes"]

    assert assign_ipv6(Ipv6AddressCount=1) == ["2001:db8:1:a00::1000:0"]
    assert assign_ipv6(Ipv6PrefixCount=1) == ["2001:db8:1:a00:2::/80"]
    assert assign_ipv6(Ipv6Addresses=["2001:db8:1:a00::9"]) == ["2001:db8:1:a00::9"]
    cloud.ec2.delete_subnet_cidr_reservation(SubnetCidrReservationId=reservation)
    assert assign_ipv6(Ipv6PrefixCount=1) == ["2001:db8:1:a00:1::/80"]
    with refused("InvalidSubnetCidrReservationID.NotFound"):
        cloud.ec2.delete_subnet_cidr_reservation(SubnetCidrReservationId=reservation)


def test_reservations_are_checked_throttled_filtered_and_paged(cloud, clock):
    client, subnet = cloud.client(), {"SubnetId": cloud.subnet_id}

    def reserve(cidr, client=client):
        client.create_subnet_cidr_reservation(**subnet, Cidr=cidr, ReservationType="explicit", Description="db")

    for number in range(5):
        reserve(f"10.0.9.{number}/32")
    with refused("RequestLimitExceeded"):
        reserve("10.0.9.5/32")
    clock.now += 1
    reserve("10.0.9.5/32")
    for cidr in ("10.0.9.0/24", "10.0.16.1/32", "10.0.8.1/24", "10.0.8.1", "2001:db8:2::1/128"):
        with refused("InvalidParameterValue"):
            reserve(cidr, cloud.ec2)
    tagged = cloud.reserve("2001:db8:1:a00::9", tags={"name": "old"})
    cloud.ec2.create_tags(Resources=[tagged], Tags=[{"Key": "name", "Value": "db"}])
    found = client.get_subnet_cidr_reservations(**subnet, Filters=[{"Name": "tag:name", "Values": ["db"]}])
    assert found["SubnetIpv4CidrReservations"] == []
    assert [each["SubnetCidrReservationId"] for each in found["SubnetIpv6CidrReservations"]] == [tagged]
    first = client.get_subnet_cidr_reservations(**subnet, MaxResults=5)
    last = client.get_subnet_cidr_reservations(**subnet, MaxResults=5, NextToken=first["NextToken"])
    assert "NextToken" not in last
    listed = first["SubnetIpv4CidrReservations"] + last["SubnetIpv4CidrReservations"]
    assert sorted((each["Cidr"], each["Description"]) for each in listed) == [
        (f"10.0.9.{n}/32", "db") for n in range(6)
    ]


def test_a_refused_assignment_changes_nothing(cloud, clock):
    (giver, _), full, taker = holding(cloud), cloud.launch(addresses=9), cloud.launch()
    assign(cloud, giver.eni_id, Ipv4Prefixes=["10.0.8.0/28"])
    before = cloud.ec2.describe_network_interfaces()["NetworkInterfaces"]
    with refused("InvalidParameterValue", rf"\[{ADDRESS}\] assigned, but move is not allowed"):
        assign(cloud, taker.eni_id, PrivateIpAddresses=["10.0.7.7", ADDRESS])
    with refused("PrivateIpAddressLimitExceeded"):
        take(cloud, full.eni_id)
    for bad in (giver.address, taker.address, "10.0.8.3", "10.0.16.1", "10.0.0.1"):
        with refused("InvalidParameterValue"):
            take(cloud, taker.eni_id, "10.0.7.7", ADDRESS, bad)
    with refused("InvalidIPAddress.InUse"):
        assign(cloud, taker.eni_id, Ipv4Prefixes=["10.0.8.0/28"], AllowReassignment=True)
    assert assign(cloud, giver.eni_id, PrivateIpAddresses=[ADDRESS]) == [ADDRESS]
    cloud.set_address_behaviour(held_code="InvalidIPAddress.InUse", own_address="refused")
    for eni_id in (taker.eni_id, giver.eni_id):
        with refused("InvalidIPAddress.InUse"):
            assign(cloud, eni_id, PrivateIpAddresses=[ADDRESS])
    clock.now += 10
    assert cloud.ec2.describe_network_interfaces()["NetworkInterfaces"] == before


def test_moves_show_late_and_in_order_with_their_elastic_ip(cloud, clock):
    (first, elastic), second, third = holding(cloud), cloud.launch(), cloud.launch()

    def shows_at(instance):
        assert matching(cloud, "addresses.private-ip-address", ADDRESS) == [instance.eni_id]
        assert matching(cloud, "addresses.association.public-ip", elastic.address) == [instance.eni_id]
        assert cloud.place_of(elastic) == Place(instance.eni_id, instance.instance_id, ADDRESS)

    assert take(cloud, second.eni_id) == [ADDRESS]
    with refused("InvalidParameterValue"):
        cloud.ec2.unassign_private_ip_addresses(NetworkInterfaceId=first.eni_id, PrivateIpAddresses=[ADDRESS])
    clock.now += 4
    take(cloud, third.eni_id)
    shows_at(first)
    clock.now += 1
    shows_at(second)
    clock.now += 4
    shows_at(third)
    take(cloud, first.eni_id)
    cloud.ec2.unassign_private_ip_addresses(NetworkInterfaceId=first.eni_id, PrivateIpAddresses=[ADDRESS])
    for _ in range(2):
        assert (cloud.place_of(ADDRESS), cloud.place_of(elastic)) == (None, None)
        clock.now += 5


def test_an_elastic_ip_stays_with_a_detached_eni_until_that_is_deleted(cloud):
    instance, elastic = cloud.launch(enis=2), cloud.allocate_elastic_ip()
    eni = cloud.model(instance.name).nics[1]
    assign(cloud, eni.id, Ipv4Prefixes=["10.0.9.0/28"])
    associate(cloud.ec2, elastic, eni.id)
    cloud.ec2.detach_network_interface(AttachmentId=eni.attachment_id)
    assert cloud.place_of(elastic) == cloud.place_of(ADDRESS) == Place(eni.id, None, ADDRESS)
    with refused("InvalidIPAddress.InUse"):
        cloud.ec2.release_address(AllocationId=elastic.allocation_id)
    cloud.ec2.delete_network_interface(NetworkInterfaceId=eni.id)
    assert cloud.place_of(elastic) is None
    cloud.ec2.release_address(AllocationId=elastic.allocation_id)
    with refused("InvalidAllocationID.NotFound"):
        cloud.place_of(elastic)
    with refused("InvalidAllocationID.NotFound"):
        associate(cloud.ec2, elastic, instance.eni_id, instance.address)


def test_reassociation_is_automatic_unless_it_is_forbidden(cloud):
    (holder, elastic), other, spare, ec2 = holding(cloud), cloud.launch(), cloud.allocate_elastic_ip(), cloud.ec2
    association = associate(ec2, elastic, holder.eni_id, AllowReassociation=False)
    with refused("Resource.AlreadyAssociated"):
        associate(ec2, elastic, other.eni_id, other.address, AllowReassociation=False)
    with refused("InvalidParameterValue"):
        associate(ec2, elastic, other.eni_id)
    cloud.set_address_behaviour(same_association="refused", other_elastic_ip="refused", elastic_ip_quota=2)
    for each in (elastic, spare):
        with refused("Resource.AlreadyAssociated"):
            associate(ec2, each, holder.eni_id, AllowReassociation=False)
    with refused("AddressLimitExceeded"):
        cloud.allocate_elastic_ip()
    cloud.set_address_behaviour()
    associate(ec2, spare, holder.eni_id, AllowReassociation=False)
    assert (cloud.place_of(elastic), cloud.place_of(spare).address) == (None, ADDRESS)
    with refused("InvalidAssociationID.NotFound"):
        ec2.disassociate_address(AssociationId=association)
    associate(ec2, spare, other.eni_id, other.address)
    assert matching(cloud, "addresses.association.public-ip", spare.address) == [other.eni_id]
    subnet = ec2.create_subnet(VpcId=ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"], CidrBlock="10.9.0.0/24")
    with refused("Gateway.NotAttached"):
        associate(ec2, elastic, create(cloud, SubnetId=subnet["Subnet"]["SubnetId"]), "10.9.0.4")


def test_elastic_ips_meet_stale_reads_and_lost_replies(cloud):
    (holder, elastic), client = holding(cloud), cloud.client()
    cloud.allocate_elastic_ip()
    cloud.fault("stale")
    cloud.fault("lost-reply")
    with refused("InternalError"):
        associate(client, elastic, holder.eni_id, holder.address)
    assert cloud.place_of(elastic).address == holder.address
    (stale,) = client.describe_addresses(Filters=[{"Name": "tag:use", "Values": ["proxy"]}])["Addresses"]
    assert (stale["PublicIp"], stale["PrivateIpAddress"]) == (elastic.address, ADDRESS)


def test_iam_sees_the_elastic_ip_the_enis_and_the_subnet(cloud):
    (holder, tagged), untagged, other = holding(cloud), cloud.allocate_elastic_ip(), cloud.launch()
    cloud.tag_primary_eni(holder.name, {"use": "proxy"})
    condition = {"StringEquals": {"aws:ResourceTag/use": "proxy"}}
    policy = [{"Effect": "Allow", "Action": "ec2:*", "Resource": "*", "Condition": condition}]
    client = cloud.client()

    def was_allowed():
        return iam.allows(policy, cloud.call_log()[-1])

    for elastic, instance in ((untagged, holder), (tagged, other), (tagged, holder)):
        association = associate(client, elastic, instance.eni_id, instance.address)
        assert was_allowed() == (elastic is tagged and instance is holder)
        client.disassociate_address(AssociationId=association)
        assert was_allowed() == (elastic is tagged and instance is holder)
    for reading in ("unchecked", "checked"):
        cloud.set_address_behaviour(losing_eni=reading)
        take(cloud, other.eni_id)
        client.assign_private_ip_addresses(
            NetworkInterfaceId=holder.eni_id, PrivateIpAddresses=[ADDRESS], AllowReassignment=True
        )
        assert was_allowed() == (reading == "unchecked")
    open_subnet = cloud.create_subnet("10.0.16.0/24", tags={"use": "proxy"})
    for subnet, cidr in ((cloud.subnet_id, "10.0.9.0/32"), (open_subnet, "10.0.16.9/32")):
        client.create_subnet_cidr_reservation(SubnetId=subnet, Cidr=cidr, ReservationType="explicit")
        assert was_allowed() == (subnet == open_subnet)
