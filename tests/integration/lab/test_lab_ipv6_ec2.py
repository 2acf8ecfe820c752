"""IPv6 in the emulated EC2 and its metadata service."""

from ipaddress import IPv6Network

import boto3
import pytest
import urllib3
from botocore.config import Config
from botocore.exceptions import ClientError
from vpclab import layout
from vpclab.ec2.metadata import TTL_HEADER, role_key

pytestmark = pytest.mark.extended

FIRST, SECOND = "2001:db8:1:a00:1::/80", "2001:db8:1:a00:2::/80"
OTHER_CIDR = "2001:db8:1:a01::/64"
ONE_ATTEMPT = Config(retries={"total_max_attempts": 1})


def refused(code):
    return pytest.raises(ClientError, match=rf"\({code}\)")


def create(cloud, **options):
    options = {"SubnetId": cloud.subnet_id, **options}
    return cloud.ec2.create_network_interface(**options)["NetworkInterface"]["NetworkInterfaceId"]


def attach(cloud, instance, eni_id):
    cloud.ec2.attach_network_interface(NetworkInterfaceId=eni_id, InstanceId=instance.instance_id, DeviceIndex=1)


def assign(client, eni_id, **options):
    reply = client.assign_ipv6_addresses(NetworkInterfaceId=eni_id, **options)
    return reply["AssignedIpv6Addresses"] + reply["AssignedIpv6Prefixes"]


def held(client, eni_id):
    (eni,) = client.describe_network_interfaces(NetworkInterfaceIds=[eni_id])["NetworkInterfaces"]
    addresses = [entry["Ipv6Address"] for entry in eni["Ipv6Addresses"]]
    return addresses + [entry["Ipv6Prefix"] for entry in eni.get("Ipv6Prefixes", ())]


def subnet(cloud, subnet_id):
    return cloud.ec2.describe_subnets(SubnetIds=[subnet_id])["Subnets"][0]


def ranges(described):
    associations = described["Ipv6CidrBlockAssociationSet"]
    return {entry["Ipv6CidrBlock"]: entry["Ipv6CidrBlockState"]["State"] for entry in associations}


def metadata_reader(cloud, instance):
    url = cloud.serve_metadata(instance.name) + "/latest"
    token = urllib3.request("PUT", f"{url}/api/token", headers={TTL_HEADER: "600"}).data.decode()

    def read(name):
        path = f"{url}/meta-data/network/interfaces/macs/{instance.mac}/{name}"
        reply = urllib3.request("GET", path, headers={"X-aws-ec2-metadata-token": token})
        return reply.data.decode() if reply.status == 200 else reply.status

    return read


def test_the_first_vpc_and_subnet_are_dual_stack(cloud):
    (vpc,) = cloud.ec2.describe_vpcs(VpcIds=[cloud.vpc_id])["Vpcs"]
    first = subnet(cloud, cloud.subnet_id)
    assert ranges(vpc) == {layout.VPC_IPV6_CIDR: "associated"}
    assert ranges(first) == {layout.SUBNET_IPV6_CIDR: "associated"}
    assert [first[key] for key in ("Ipv6Native", "AssignIpv6AddressOnCreation", "EnableDns64")] == [False] * 3
    cloud.ec2.modify_subnet_attribute(SubnetId=cloud.subnet_id, EnableDns64={"Value": True})
    assert subnet(cloud, cloud.subnet_id)["EnableDns64"] is True


def test_a_further_vpc_and_subnet_have_ipv6_only_once_it_is_associated(cloud):
    ec2 = cloud.ec2
    vpc_id = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    subnet_id = ec2.create_subnet(VpcId=vpc_id, CidrBlock="10.9.0.0/24")["Subnet"]["SubnetId"]
    eni_id = create(cloud, SubnetId=subnet_id)
    with refused("InvalidParameterValue"):
        assign(ec2, eni_id, Ipv6PrefixCount=1)
    with refused("InvalidParameterValue"):
        create(cloud, SubnetId=subnet_id, Ipv6PrefixCount=1)
    assert (ranges(subnet(cloud, subnet_id)), subnet(cloud, subnet_id)["AvailableIpAddressCount"]) == ({}, 250)
    reply = ec2.associate_vpc_cidr_block(VpcId=vpc_id, AmazonProvidedIpv6CidrBlock=True)
    cidr = next(IPv6Network(reply["Ipv6CidrBlockAssociation"]["Ipv6CidrBlock"]).subnets(new_prefix=64))
    assert cidr.subnet_of(IPv6Network("2001:db8::/32"))
    ec2.associate_subnet_cidr_block(SubnetId=subnet_id, Ipv6CidrBlock=str(cidr))
    (prefix,) = assign(ec2, eni_id, Ipv6PrefixCount=1)
    assert IPv6Network(prefix).subnet_of(cidr)


@pytest.mark.parametrize(
    ("cidr", "code"), [(layout.SUBNET_IPV6_CIDR, "InvalidSubnet.Conflict"), ("2001:db8:9::/64", "InvalidSubnet.Range")]
)
def test_a_subnets_range_must_be_a_free_part_of_the_vpcs(cloud, cidr, code):
    with refused(code):
        cloud.ec2.associate_subnet_cidr_block(SubnetId=cloud.create_subnet("10.0.16.0/24"), Ipv6CidrBlock=cidr)


def test_a_subnet_without_ipv4_is_described(cloud):
    made = cloud.ec2.create_subnet(VpcId=cloud.vpc_id, Ipv6CidrBlock=OTHER_CIDR, Ipv6Native=True)["Subnet"]
    described = subnet(cloud, made["SubnetId"])
    assert (described["Ipv6Native"], described["AvailableIpAddressCount"], "CidrBlock" in described) == (True, 0, False)


def test_an_instance_has_one_address_where_it_can(cloud):
    instance = cloud.launch()
    assert held(cloud.ec2, instance.eni_id) == [instance.ipv6_address] == ["2001:db8:1:a00::4"]
    without = [{"ipv6": False}, {"subnet_id": cloud.create_subnet("10.0.16.0/24")}, {"instance_type": "m3.medium"}]
    assert [cloud.launch(**options).ipv6_address for options in without] == [None] * 3


def test_blocks_are_unique_and_come_back_when_unassigned_or_deleted(cloud):
    ec2, first, second = cloud.ec2, create(cloud, Ipv6PrefixCount=1), create(cloud, Ipv6AddressCount=1)
    assert assign(ec2, second, Ipv6PrefixCount=1) == [SECOND]
    assert assign(ec2, second, Ipv6Addresses=["2001:DB8:1:A00:0:0:0:99"]) == ["2001:db8:1:a00::99"]
    assert held(ec2, second) == ["2001:db8:1:a00::4", "2001:db8:1:a00::99", SECOND]
    reply = ec2.unassign_ipv6_addresses(NetworkInterfaceId=second, Ipv6Prefixes=[SECOND])
    assert (reply["UnassignedIpv6Addresses"], reply["UnassignedIpv6Prefixes"]) == ([], [SECOND])
    with refused("InvalidParameterValue"):
        ec2.unassign_ipv6_addresses(NetworkInterfaceId=second, Ipv6Prefixes=[FIRST])
    for eni_id in (first, second):
        ec2.delete_network_interface(NetworkInterfaceId=eni_id)
    third = create(cloud, Ipv6Prefixes=[{"Ipv6Prefix": FIRST}, {"Ipv6Prefix": SECOND}])
    assert assign(ec2, third, Ipv6AddressCount=1) == ["2001:db8:1:a00::4"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "MissingParameter"),
        ({"Ipv6PrefixCount": 1, "Ipv6AddressCount": 1}, "InvalidParameterCombination"),
        ({"Ipv6Prefixes": ["2001:db8:1:a00:2::/96"]}, "InvalidParameterValue"),
        ({"Ipv6Prefixes": ["2001:db8:1:a00::/80"]}, "InvalidParameterValue"),
        ({"Ipv6Prefixes": ["2001:db8:1:a01:1::/80"]}, "InvalidParameterValue"),
        ({"Ipv6Addresses": ["10.0.0.99"]}, "InvalidParameterValue"),
        ({"Ipv6Prefixes": [SECOND, FIRST]}, "InvalidIPAddress.InUse"),
        ({"Ipv6Addresses": ["2001:db8:1:a00:1::7"]}, "InvalidIPAddress.InUse"),
    ],
)
def test_a_bad_assignment_changes_nothing(cloud, options, code):
    eni_id = create(cloud, Ipv6PrefixCount=1)
    with refused(code):
        assign(cloud.ec2, eni_id, **options)
    assert held(cloud.ec2, eni_id) == [FIRST]


def test_creation_takes_both_families_but_not_both_ipv6_counts(cloud):
    assert held(cloud.ec2, create(cloud, Ipv4PrefixCount=1, Ipv6PrefixCount=1)) == [FIRST]
    with refused("InvalidParameterCombination"):
        create(cloud, Ipv6PrefixCount=1, Ipv6AddressCount=1)


def test_a_subnet_can_give_each_new_eni_an_address(cloud):
    cloud.ec2.modify_subnet_attribute(SubnetId=cloud.subnet_id, AssignIpv6AddressOnCreation={"Value": True})
    assert held(cloud.ec2, create(cloud, Ipv6PrefixCount=1)) == ["2001:db8:1:a00::4", FIRST]
    assert held(cloud.ec2, create(cloud, Ipv6AddressCount=0)) == []


def test_prefixes_need_nitro_and_addresses_a_type_with_ipv6(cloud):
    (facts,) = cloud.ec2.describe_instance_types(InstanceTypes=["m4.large"])["InstanceTypes"]
    assert (facts["NetworkInfo"]["Ipv6Supported"], facts["NetworkInfo"]["Ipv6AddressesPerInterface"]) == (True, 10)
    xen = cloud.launch("m4.large")
    with refused("InvalidParameterValue"):
        assign(cloud.ec2, xen.eni_id, Ipv6PrefixCount=1)
    with refused("InvalidParameterValue"):
        attach(cloud, xen, create(cloud, Ipv6PrefixCount=1))
    with refused("InvalidParameterValue"):
        assign(cloud.ec2, cloud.launch("m3.medium").eni_id, Ipv6AddressCount=1)


def test_a_prefix_takes_an_ipv6_slot_by_default(cloud):
    instance = cloud.launch(addresses=9)
    assert len(assign(cloud.ec2, instance.eni_id, Ipv6PrefixCount=9)) == 9
    with refused("PrivateIpAddressLimitExceeded"):
        assign(cloud.ec2, instance.eni_id, Ipv6AddressCount=1)
    with refused("InvalidInterface.IpAddressLimitExceeded"):
        attach(cloud, instance, create(cloud, Ipv6PrefixCount=11))


def test_a_prefix_can_take_an_ipv4_slot_instead(cloud):
    cloud.set_ipv6_behaviour(prefix_slot="ipv4")
    instance = cloud.launch(addresses=8)
    assign(cloud.ec2, instance.eni_id, Ipv6PrefixCount=1)
    with refused("PrivateIpAddressLimitExceeded"):
        assign(cloud.ec2, instance.eni_id, Ipv6PrefixCount=1)
    with refused("PrivateIpAddressLimitExceeded"):
        cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=instance.eni_id, Ipv4PrefixCount=1)
    with refused("InvalidInterface.IpAddressLimitExceeded"):
        attach(cloud, instance, create(cloud, Ipv4PrefixCount=9, Ipv6PrefixCount=1))
    assert len(assign(cloud.ec2, instance.eni_id, Ipv6AddressCount=9)) == 9


@pytest.mark.parametrize(("choice", "listed"), [({}, [SECOND]), ({"assign_reply": "all"}, [FIRST, SECOND])])
def test_the_reply_lists_the_new_prefixes_or_all(cloud, choice, listed):
    cloud.set_ipv6_behaviour(**choice)
    assert assign(cloud.ec2, create(cloud, Ipv6PrefixCount=1), Ipv6PrefixCount=1) == listed


def test_faults_and_the_log_cover_ipv6(cloud):
    eni_id, client = create(cloud), cloud.client(config=ONE_ATTEMPT)
    cloud.fault("stale")
    cloud.fault("throttle", count=1)
    cloud.fault("lost-reply", eni=eni_id)
    for code in ("RequestLimitExceeded", "InternalError"):
        with refused(code):
            assign(client, eni_id, Ipv6PrefixCount=2)
    log = [(call["action"], call["applied"], call["eni"]["id"]) for call in cloud.call_log()]
    assert log == [("AssignIpv6Addresses", False, eni_id), ("AssignIpv6Addresses", True, eni_id)]
    assert held(client, eni_id) == []
    cloud.clear_faults()
    cloud.fault("partial", omit=[FIRST])
    assert held(client, eni_id) == [SECOND]


def test_iam_judges_the_calls_by_the_enis_tags(cloud):
    instance = cloud.launch()
    tagged = {"StringEquals": {"aws:ResourceTag/mine": "yes"}}
    allow = {"Effect": "Allow", "Action": "ec2:AssignIpv6Addresses", "Resource": "*", "Condition": tagged}
    cloud.set_policy(instance.name, [{"Statement": allow}])
    session = boto3.Session(role_key(instance.instance_id), "secret")
    client = cloud.intercept(session.client("ec2", cloud.region), instance.name)
    with refused("UnauthorizedOperation"):
        assign(client, instance.eni_id, Ipv6PrefixCount=1)
    cloud.tag_primary_eni(instance.name, {"mine": "yes"})
    assert assign(client, instance.eni_id, Ipv6PrefixCount=1) == [FIRST]
    with refused("UnauthorizedOperation"):
        client.unassign_ipv6_addresses(NetworkInterfaceId=instance.eni_id, Ipv6Prefixes=[FIRST])


def test_metadata_lists_ipv6_and_can_lag(cloud):
    instance = cloud.launch()
    read = metadata_reader(cloud, instance)
    assert read("ipv6s") == instance.ipv6_address
    assert read("subnet-ipv6-cidr-blocks") == layout.SUBNET_IPV6_CIDR
    assert read("vpc-ipv6-cidr-blocks") == layout.VPC_IPV6_CIDR
    cloud.fault("stale-metadata")
    assign(cloud.ec2, instance.eni_id, Ipv6PrefixCount=2)
    assert read("ipv6-prefix") == 404
    cloud.clear_faults()
    assert read("ipv6-prefix") == f"{FIRST}\n{SECOND}"


def test_metadata_has_no_ipv6_keys_in_an_ipv4_subnet(cloud):
    read = metadata_reader(cloud, cloud.launch(subnet_id=cloud.create_subnet("10.0.16.0/24")))
    assert [read(name) for name in ("ipv6s", "ipv6-prefix", "subnet-ipv6-cidr-blocks")] == [404] * 3
