"""What a refusal by IAM says."""

import shlex

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import (
    AssignIpv4,
    DescribeSubnets,
    UnassignIpv4,
)

DENIED = {"kind": "error", "code": "UnauthorizedOperation"}


def test_a_refusal_keeps_its_detail_and_reads_the_same_every_time(cloud, client):
    eni_id = cloud.launch().eni_id
    cloud.fault(**DENIED)
    first, second = (calls.perform(client, AssignIpv4(eni_id, 1)).failure.message for _call in range(2))
    assert first == second
    for detail in ("assumed-role/controller", f"network-interface/{eni_id}", "no identity-based policy allows"):
        assert detail in first
    assert "assumed-role/controller" in calls.perform(client, DescribeSubnets(cloud.vpc_id, cloud.zone)).failure.message


def test_an_untagged_primary_eni_is_named_with_a_command_that_mends_it(cloud, client):
    eni_id = cloud.launch(addresses=1).eni_id
    cloud.fault(**DENIED, untagged="vpcnet:primary")
    for step in (UnassignIpv4(eni_id, ("10.0.0.5/32",)), AssignIpv4(eni_id, 1)):
        words = shlex.split(calls.perform(client, step).failure.message.split("`")[1])
        assert words[:-1] == ["aws", "ec2", "create-tags", "--region", cloud.region, "--resources", eni_id, "--tags"]
    cloud.ec2.create_tags(Resources=[eni_id], Tags=[dict(part.split("=") for part in words[-1].split(","))])
    assert calls.perform(client, AssignIpv4(eni_id, 1)).failure is None


@pytest.mark.parametrize(
    ("device", "tagged", "cause"),
    [
        (0, True, None),
        (1, False, None),
        (0, False, "with an explicit deny in an identity-based policy"),
        (0, False, "because no service control policy allows the ec2:AssignPrivateIpAddresses action"),
    ],
)
def test_the_tag_is_not_blamed_where_it_would_not_help(cloud, client, device, tagged, cause):
    eni_id = cloud.model(cloud.launch(enis=2).name).nics[device].id
    if tagged:
        cloud.ec2.create_tags(Resources=[eni_id], Tags=[{"Key": "vpcnet:primary", "Value": "true"}])
    cloud.fault(**DENIED, action="Assign*", cause=cause)
    message = calls.perform(client, AssignIpv4(eni_id, 1)).failure.message
    assert "allow that action" in message and "create-tags" not in message
