"""The emulated EC2 keeps the parts of EC2's contract that stock moto does not."""

import contextlib
from collections import Counter

import pytest
from botocore.exceptions import ClientError
from vpclab.ec2 import Cloud

pytestmark = pytest.mark.extended


@contextlib.contextmanager
def refused(code, message=None):
    with pytest.raises(ClientError, match=message) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code


def create(cloud, **options):
    options = {"SubnetId": cloud.subnet_id, **options}
    return cloud.ec2.create_network_interface(**options)["NetworkInterface"]["NetworkInterfaceId"]


def attach(cloud, instance, eni_id, device, **options):
    return cloud.ec2.attach_network_interface(
        NetworkInterfaceId=eni_id, InstanceId=instance.instance_id, DeviceIndex=device, **options
    )["AttachmentId"]


def assign(cloud, eni_id, **options):
    reply = cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni_id, **options)
    addresses = [entry["PrivateIpAddress"] for entry in reply["AssignedPrivateIpAddresses"]]
    return addresses + [entry["Ipv4Prefix"] for entry in reply["AssignedIpv4Prefixes"]]


def describe(cloud, eni_id):
    return cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[eni_id])["NetworkInterfaces"][0]


def matching(cloud, name, *values):
    found = cloud.ec2.describe_network_interfaces(Filters=[{"Name": name, "Values": values}])
    return [eni["NetworkInterfaceId"] for eni in found["NetworkInterfaces"]]


def free(cloud, subnet_id):
    return cloud.ec2.describe_subnets(SubnetIds=[subnet_id])["Subnets"][0]["AvailableIpAddressCount"]


def test_a_client_token_creates_one_eni(cloud):
    assert create(cloud, ClientToken="a") == create(cloud, ClientToken="a") != create(cloud, ClientToken="b")
    with refused("IdempotentParameterMismatch"):
        create(cloud, ClientToken="a", Description="other")


def test_assign_returns_only_new_blocks_up_to_the_limit_of_the_type(cloud):
    eni_id = cloud.launch().eni_id
    assert assign(cloud, eni_id, SecondaryPrivateIpAddressCount=2) == ["10.0.0.5", "10.0.0.6"]
    assert assign(cloud, eni_id, Ipv4PrefixCount=1) == ["10.0.0.16/28"]
    with refused("PrivateIpAddressLimitExceeded"):
        assign(cloud, eni_id, SecondaryPrivateIpAddressCount=7)
    assert len(assign(cloud, eni_id, SecondaryPrivateIpAddressCount=6)) == 6
    assert free(cloud, cloud.subnet_id) == 4091 - 9 - 16


@pytest.mark.parametrize(
    ("address", "code"),
    [
        ("10.0.0.3", "InvalidParameterValue"),
        ("10.0.15.255", "InvalidParameterValue"),
        ("10.0.16.9", "InvalidParameterValue"),
        ("10.0.0.4", "InvalidIPAddress.InUse"),
    ],
)
def test_a_named_address_must_be_free_and_in_the_subnet(cloud, address, code):
    cloud.launch()
    with refused(code):
        create(cloud, PrivateIpAddress=address)
    with refused("InvalidParameterValue"):
        assign(cloud, create(cloud), PrivateIpAddresses=[address])


def test_a_full_subnet_refuses_the_whole_request(cloud):
    subnet_id = cloud.create_subnet("10.0.16.0/28")
    eni_id = create(cloud, SubnetId=subnet_id)
    with refused("InsufficientFreeAddressesInSubnet"):
        assign(cloud, eni_id, SecondaryPrivateIpAddressCount=11)
    with refused("InsufficientFreeAddressesInSubnet"):
        create(cloud, SubnetId=subnet_id, SecondaryPrivateIpAddressCount=10)
    assert free(cloud, subnet_id) == 10
    cloud.ec2.delete_network_interface(NetworkInterfaceId=eni_id)
    assert free(cloud, subnet_id) == 11


def test_a_fragmented_subnet_has_no_prefix(cloud):
    eni_id = create(cloud, SubnetId=cloud.create_subnet("10.0.16.0/26"))
    assign(cloud, eni_id, PrivateIpAddresses=["10.0.16.20", "10.0.16.40"])
    with refused("InsufficientCidrBlocks"):
        assign(cloud, eni_id, Ipv4PrefixCount=1)


def test_reservations_steer_allocation(cloud):
    for cidr, kind in (("10.0.0.0/27", "explicit"), ("10.0.1.0/28", "prefix"), ("10.0.0.32/29", "prefix")):
        cloud.ec2.create_subnet_cidr_reservation(SubnetId=cloud.subnet_id, Cidr=cidr, ReservationType=kind)
    eni_id = create(cloud)
    assert describe(cloud, eni_id)["PrivateIpAddress"] == "10.0.0.40"
    assert assign(cloud, eni_id, Ipv4PrefixCount=2) == ["10.0.1.0/28", "10.0.0.48/28"]
    assert assign(cloud, eni_id, PrivateIpAddresses=["10.0.0.9"]) == ["10.0.0.9"]
    listed = cloud.ec2.get_subnet_cidr_reservations(SubnetId=cloud.subnet_id)
    assert len(listed["SubnetIpv4CidrReservations"]) == 3


def test_prefixes_need_nitro_or_bare_metal(cloud):
    assert assign(cloud, cloud.launch("m5.metal").eni_id, Ipv4PrefixCount=1)
    xen = cloud.launch("m4.large")
    with refused("InvalidParameterValue"):
        assign(cloud, xen.eni_id, Ipv4PrefixCount=1)
    with refused("InvalidParameterValue"):
        attach(cloud, xen, create(cloud, Ipv4PrefixCount=1), 1)


def test_unassign_refuses_the_primary_and_strangers_and_then_changes_nothing(cloud):
    instance = cloud.launch(addresses=1)
    for address in (instance.address, "10.0.3.3"):
        with refused("InvalidParameterValue"):
            cloud.ec2.unassign_private_ip_addresses(
                NetworkInterfaceId=instance.eni_id, PrivateIpAddresses=["10.0.0.5", address]
            )
    assert matching(cloud, "addresses.private-ip-address", "10.0.0.5") == [instance.eni_id]


def test_attach_keeps_the_rules_of_the_instance(cloud):
    instance, first = cloud.launch(), create(cloud)
    attach(cloud, instance, first, 1)
    with refused("InvalidNetworkInterface.InUse"):
        attach(cloud, instance, first, 2)
    with refused("InvalidParameterValue"):
        attach(cloud, instance, create(cloud), 1)
    with refused("InvalidParameterCombination"):
        attach(cloud, instance, create(cloud, SubnetId=cloud.create_subnet("10.0.16.0/24", "us-east-1b")), 2)
    with refused("InvalidInterface.IpAddressLimitExceeded"):
        attach(cloud, instance, create(cloud, SecondaryPrivateIpAddressCount=10), 2)
    attach(cloud, instance, create(cloud), 2)
    with refused("AttachmentLimitExceeded"):
        attach(cloud, instance, create(cloud), 3)
    assert matching(cloud, "attachment.device-index", "1") == [first]


def test_each_network_card_has_its_own_device_indexes(cloud):
    instance, eni_id = cloud.launch("p4d.24xlarge", enis=2), create(cloud)
    attach(cloud, instance, eni_id, 1, NetworkCardIndex=3)
    assert describe(cloud, eni_id)["Attachment"]["NetworkCardIndex"] == 3
    with refused("InvalidParameterValue"):
        attach(cloud, instance, create(cloud), 1, NetworkCardIndex=4)


def test_an_eni_goes_by_detach_and_then_delete(cloud):
    instance, eni_id = cloud.launch(), create(cloud)
    attachment_id = attach(cloud, instance, eni_id, 1)
    with refused("OperationNotPermitted"):
        cloud.ec2.detach_network_interface(AttachmentId=describe(cloud, instance.eni_id)["Attachment"]["AttachmentId"])
    with refused("InvalidNetworkInterface.InUse"):
        cloud.ec2.delete_network_interface(NetworkInterfaceId=eni_id)
    cloud.ec2.detach_network_interface(AttachmentId=attachment_id)
    with refused("InvalidAttachmentID.NotFound"):
        cloud.ec2.detach_network_interface(AttachmentId=attachment_id)
    with refused("DryRunOperation"):
        cloud.ec2.delete_network_interface(NetworkInterfaceId=eni_id, DryRun=True)
    cloud.ec2.delete_network_interface(NetworkInterfaceId=eni_id)
    with refused("InvalidNetworkInterfaceID.NotFound"):
        cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[instance.eni_id, eni_id])


def test_termination_deletes_only_the_enis_marked_for_it(cloud):
    instance, marked, kept = cloud.launch(), create(cloud), create(cloud)
    attachment = {"AttachmentId": attach(cloud, instance, marked, 1), "DeleteOnTermination": True}
    cloud.ec2.modify_network_interface_attribute(NetworkInterfaceId=marked, Attachment=attachment)
    attach(cloud, instance, kept, 2)
    cloud.ec2.terminate_instances(InstanceIds=[instance.instance_id])
    assert matching(cloud, "vpc-id", cloud.vpc_id) == matching(cloud, "status", "available") == [kept]
    assert cloud.ec2.describe_instances()["Reservations"][0]["Instances"][0]["State"]["Name"] == "terminated"
    with refused("IncorrectInstanceState"):
        attach(cloud, instance, kept, 1)


def test_groups_and_tags_can_be_changed(cloud):
    eni_id = cloud.launch().eni_id
    group = cloud.ec2.create_security_group(GroupName="b", Description="b", VpcId=cloud.vpc_id)["GroupId"]
    cloud.ec2.modify_network_interface_attribute(NetworkInterfaceId=eni_id, Groups=[group])
    assert [entry["GroupId"] for entry in describe(cloud, eni_id)["Groups"]] == [group]
    with refused("InvalidGroup.NotFound"):
        create(cloud, Groups=["sg-0"])
    cloud.ec2.create_tags(Resources=[eni_id], Tags=[{"Key": "a:b", "Value": "<one>"}])
    assert matching(cloud, "tag:a:b", "<o*") == [eni_id]
    assert matching(cloud, "tag:a:b", r"<o\*") == []
    cloud.ec2.delete_tags(Resources=[eni_id], Tags=[{"Key": "a:b"}])
    assert describe(cloud, eni_id)["TagSet"] == []


def test_an_elastic_ip_shows_on_its_secondary_address(cloud):
    eni_id, elastic = cloud.launch(addresses=1).eni_id, cloud.ec2.allocate_address(Domain="vpc")
    association = cloud.ec2.associate_address(
        AllocationId=elastic["AllocationId"], NetworkInterfaceId=eni_id, PrivateIpAddress="10.0.0.5"
    )
    primary, secondary = describe(cloud, eni_id)["PrivateIpAddresses"]
    assert ("Association" in primary, secondary["Association"]["PublicIp"]) == (False, elastic["PublicIp"])
    cloud.ec2.disassociate_address(AssociationId=association["AssociationId"])
    assert "Association" not in describe(cloud, eni_id)["PrivateIpAddresses"][1]


def test_run_instances_draws_from_the_same_allocator(cloud):
    create(cloud, SecondaryPrivateIpAddressCount=1)
    started = cloud.ec2.run_instances(
        ImageId="ami-1", MinCount=2, MaxCount=2, InstanceType="m5.large", SubnetId=cloud.subnet_id
    )
    assert [instance["PrivateIpAddress"] for instance in started["Instances"]] == ["10.0.0.6", "10.0.0.7"]


def test_a_large_fleet_is_read_in_pages_and_has_no_duplicate():
    with Cloud(subnet_cidr="10.0.0.0/18") as cloud:
        for _number in range(400):
            cloud.launch(enis=3, addresses=2)
        paginator = cloud.client().get_paginator("describe_network_interfaces")
        pages = paginator.paginate(PaginationConfig={"PageSize": 1000})
        addresses = list(pages.search("NetworkInterfaces[].PrivateIpAddresses[].PrivateIpAddress"))
        assert len(set(addresses)) == len(addresses) == 3600
        assert cloud.calls() == Counter(DescribeNetworkInterfaces=2)


def test_reads_keep_the_limits_on_filters_and_pages(cloud):
    eni_id = create(cloud)
    with refused("FilterLimitExceeded"):
        matching(cloud, "subnet-id", *map(str, range(201)))
    with refused("InvalidParameterValue"):
        matching(cloud, "no-such-filter", "a")
    with refused("InvalidParameterCombination"):
        cloud.ec2.describe_network_interfaces(NetworkInterfaceIds=[eni_id], MaxResults=5)
    with refused("InvalidParameterValue"):
        cloud.ec2.describe_network_interfaces(MaxResults=1001)


def test_clouds_share_nothing_and_leave_nothing(cloud):
    with Cloud() as other:
        other.launch()
        assert cloud.ec2.describe_network_interfaces()["NetworkInterfaces"] == []
    with Cloud() as later:
        assert later.ec2.describe_network_interfaces()["NetworkInterfaces"] == []


@pytest.mark.parametrize("cidr", ["10.0.16.0/28", "10.0.16.0/26"])
def test_creating_an_eni_without_room_for_its_prefixes_is_an_invalid_parameter(cloud, cidr):
    subnet_id = cloud.create_subnet(cidr)
    before = free(cloud, subnet_id)
    with pytest.raises(ClientError, match=r"InvalidParameterValue.* sufficient free Ipv4 addresses or prefixes"):
        create(cloud, SubnetId=subnet_id, Ipv4PrefixCount=3)
    assert free(cloud, subnet_id) == before


def test_connection_tracking_timeouts_are_kept_within_their_ranges(cloud):
    assert "ConnectionTrackingConfiguration" not in describe(cloud, create(cloud))
    eni_id = create(cloud, ConnectionTrackingSpecification={"TcpEstablishedTimeout": 432000})
    modify = cloud.ec2.modify_network_interface_attribute
    modify(NetworkInterfaceId=eni_id, ConnectionTrackingSpecification={"UdpTimeout": 30})
    for bad in ({"TcpEstablishedTimeout": 59}, {"UdpStreamTimeout": 181}, {"UdpTimeout": 61}):
        with refused("InvalidParameterValue"):
            create(cloud, ConnectionTrackingSpecification=bad)
        with refused("InvalidParameterValue"):
            modify(NetworkInterfaceId=eni_id, ConnectionTrackingSpecification=bad)
    timeouts = describe(cloud, eni_id)["ConnectionTrackingConfiguration"]
    assert timeouts == {"TcpEstablishedTimeout": 432000, "UdpTimeout": 30}


def test_ena_express_belongs_to_an_attachment_on_a_type_that_has_it(cloud):
    def express(enabled, udp):
        return {"EnaSrdEnabled": enabled, "EnaSrdUdpSpecification": {"EnaSrdUdpEnabled": udp}}

    def modify(specification):
        cloud.ec2.modify_network_interface_attribute(NetworkInterfaceId=eni_id, EnaSrdSpecification=specification)

    instance, eni_id = cloud.launch("c6i.8xlarge"), create(cloud)
    with refused("InvalidParameterCombination"):
        attach(cloud, cloud.launch(), eni_id, 1, EnaSrdSpecification=express(True, False))
    with refused("InvalidParameterCombination"):
        modify(express(True, False))
    attachment_id = attach(cloud, instance, eni_id, 1, EnaSrdSpecification={"EnaSrdEnabled": True})
    assert describe(cloud, eni_id)["Attachment"]["EnaSrdSpecification"] == express(True, False)
    with refused("InvalidParameterCombination"):
        modify(express(False, True))
    modify(express(True, True))
    assert describe(cloud, eni_id)["Attachment"]["EnaSrdSpecification"] == express(True, True)
    cloud.ec2.detach_network_interface(AttachmentId=attachment_id)
    attach(cloud, instance, eni_id, 1)
    assert "EnaSrdSpecification" not in describe(cloud, eni_id)["Attachment"]


def test_an_eni_attaches_only_to_an_instance_of_its_own_placement(cloud):
    arn = "arn:aws:outposts:us-east-1:123456789012:outpost/op-0123456789abcdef0"
    place = {"VpcId": cloud.vpc_id, "AvailabilityZone": cloud.zone, "OutpostArn": arn}
    racked = cloud.ec2.create_subnet(CidrBlock="10.0.16.0/24", **place)["Subnet"]["SubnetId"]
    on_outpost = cloud.launch(subnet_id=cloud.create_subnet("10.0.17.0/24", outpost=arn))
    eni_id = create(cloud, SubnetId=racked)
    with refused("InvalidParameterCombination"):
        attach(cloud, cloud.launch(), eni_id, 1)
    with refused("InvalidParameterCombination"):
        attach(cloud, on_outpost, create(cloud), 1)
    attach(cloud, on_outpost, eni_id, 1)
    assert cloud.ec2.describe_subnets(SubnetIds=[racked])["Subnets"][0]["OutpostArn"] == arn
    assert describe(cloud, eni_id)["OutpostArn"] == arn


def test_a_public_subnet_gives_an_address_that_an_elastic_ip_replaces(cloud):
    assert "Association" not in describe(cloud, cloud.launch().eni_id)
    cloud.ec2.modify_subnet_attribute(SubnetId=cloud.subnet_id, MapPublicIpOnLaunch={"Value": True})
    eni_id = cloud.launch().eni_id
    automatic = describe(cloud, eni_id)["Association"]
    assert (automatic["IpOwnerId"], set(automatic)) == ("amazon", {"IpOwnerId", "PublicIp"})
    assert "Association" not in describe(cloud, create(cloud))
    elastic = cloud.ec2.allocate_address(Domain="vpc")
    cloud.ec2.associate_address(AllocationId=elastic["AllocationId"], NetworkInterfaceId=eni_id)
    association = describe(cloud, eni_id)["Association"]
    assert (association["IpOwnerId"], association["AllocationId"]) == (cloud.account, elastic["AllocationId"])
