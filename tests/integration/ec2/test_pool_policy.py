"""Named pools under the policies of docs/iam, which the lab enforces."""

import pytest
from integration.settling import settle
from tools import iam

pytestmark = pytest.mark.extended

USUAL = {"warm_ip_target": 1, "cooldown": 0}


def pools_of(node):
    """Each ENI's pool, groups and subnet, as EC2 has them."""
    return [
        (
            {tag["Key"]: tag["Value"] for tag in eni["TagSet"]}.get("vpcnet:pool"),
            [group["GroupId"] for group in eni["Groups"]],
            eni["SubnetId"],
        )
        for eni in node.enis()[1:]
    ]


def test_a_limited_node_keeps_its_pools_and_gets_no_other_group_or_subnet(lab, boot):
    allowed, other = lab.create_group("payments"), lab.create_group("database")
    subnet, other_subnet = lab.create_subnet("10.0.64.0/24"), lab.create_subnet("10.0.65.0/24")
    limit = iam.limit([lab.security_group_id, allowed], [lab.subnet_id, subnet])
    node = boot(**USUAL)
    node.set_policy(iam.statements("node") + limit)
    payments = {"security_groups": [allowed], "subnets": [subnet], "warm_ip_target": 1}
    options = USUAL | {"pools": {"payments": payments}}
    node.call("warm_pool", options)
    settle(node)
    assert pools_of(node) == [("payments", [allowed], subnet)]

    container = node.add(config={"cniVersion": "1.0.0", "name": "payments", "type": "vpcnet", "pool": "payments"})
    eni_id = node.enis()[1]["NetworkInterfaceId"]
    lab.ec2.delete_tags(Resources=[eni_id], Tags=[{"Key": "vpcnet:pool"}])
    lab.ec2.modify_network_interface_attribute(NetworkInterfaceId=eni_id, Groups=[other])
    node.call("warm_pool", options)
    settle(node)
    assert pools_of(node) == [("payments", [allowed], subnet)]
    log = lab.call_log(node)
    assert {"CreateTags", "ModifyNetworkInterfaceAttribute"} <= {call["action"] for call in log}
    assert [call["action"] for call in log if call["outcome"] == "UnauthorizedOperation"] == []
    assert iam.refused(iam.statements("refill") + limit, log) == []

    further = {"warm_ip_target": 1}
    for pools, refused in (
        ({"payments": payments, "back": further | {"subnets": [other_subnet]}}, other_subnet),
        ({"payments": payments, "back": further | {"security_groups": [other]}}, other),
        ({"payments": payments | {"security_groups": [other]}}, other),
    ):
        result = node.call("warm_pool", USUAL | {"pools": pools}, may_fail=True)
        assert result["failed"] and refused in result["msg"] and "explicit deny" in result["msg"]
        assert pools_of(node) == [("payments", [allowed], subnet)] and lab.ping(container)


def test_a_group_of_another_vpc_is_refused_before_any_change_unless_it_is_associated(lab, boot):
    """EC2 describes such a group, and refuses it only on an ENI."""
    vpc = lab.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    group = lab.ec2.create_security_group(GroupName="payments", Description="elsewhere", VpcId=vpc)["GroupId"]
    node = boot(**USUAL)
    before = node.read("/etc/vpcnet/pool.json")
    result = node.call("warm_pool", USUAL | {"pools": {"payments": {"security_groups": [group]}}}, may_fail=True)
    assert result.get("failed") and group in result["msg"]
    assert node.read("/etc/vpcnet/pool.json") == before
    lab.ec2.associate_security_group_vpc(GroupId=group, VpcId=lab.vpc_id)
    node.call("warm_pool", USUAL | {"pools": {"payments": {"security_groups": [group], "warm_ip_target": 1}}})
    assert pools_of(node) == [("payments", [group], lab.subnet_id)]
