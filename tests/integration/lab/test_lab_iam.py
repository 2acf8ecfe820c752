"""The lab's IAM, at the call."""

import boto3
import pytest
from botocore.exceptions import ClientError
from tools import iam
from vpclab.ec2.metadata import role_key
from vpclab.testing import LabError

pytestmark = pytest.mark.extended

PRIMARY = {"vpcnet:primary": "true"}


@pytest.fixture
def as_node(cloud):
    """An instance under the node policy, and a client with its instance profile's key."""
    instance = cloud.launch()
    cloud.set_policy(instance.name, [{"Statement": iam.statements("node")}])
    session = boto3.Session(role_key(instance.instance_id), "secret")
    return instance, cloud.intercept(session.client("ec2", cloud.region), instance.name)


def test_a_refusal_is_ec2s_and_changes_nothing(cloud, as_node):
    instance, client = as_node
    request = {"NetworkInterfaceId": instance.eni_id, "SecondaryPrivateIpAddressCount": 1}
    with pytest.raises(ClientError) as refused:
        client.assign_private_ip_addresses(**request)
    answer = refused.value.response
    assert (answer["ResponseMetadata"]["HTTPStatusCode"], answer["Error"]["Code"]) == (403, "UnauthorizedOperation")
    assert (
        f"assumed-role/node/{instance.instance_id} is not authorized to perform: ec2:AssignPrivateIpAddresses on "
        f"resource: arn:aws:ec2:us-east-1:{cloud.account}:network-interface/{instance.eni_id} because no"
    ) in answer["Error"]["Message"]
    assert not cloud.call_log()[-1]["applied"]
    cloud.tag_primary_eni(instance.name, PRIMARY)
    assert len(client.assign_private_ip_addresses(**request)["AssignedPrivateIpAddresses"]) == 1


def test_a_deny_wins_and_a_dry_run_is_judged_too(cloud, as_node):
    instance, client = as_node
    everything = {"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}
    deny = {**everything, "Effect": "Deny", "Action": "ec2:Delete*"}
    cloud.set_policy(instance.name, [{"Statement": everything}, {"Statement": [deny]}])
    with pytest.raises(ClientError, match="DryRunOperation"):
        client.create_network_interface(SubnetId=cloud.subnet_id, DryRun=True)
    with pytest.raises(ClientError, match="explicit deny"):
        client.delete_network_interface(NetworkInterfaceId=instance.eni_id, DryRun=True)


def test_a_node_starts_under_the_node_policy_and_the_command_changes_that(lab, node):
    task = [{"vpcnet.cni.eni": {"name": "data"}}]
    node.play([{"hosts": "vpcnet", "gather_facts": False, "roles": ["vpcnet.cni.runtime"]}])
    assert "UnauthorizedOperation" in node.play(task, may_fail=True).failed[0].result["msg"]
    lab.sh(["lab", "policy", node.name, iam.POLICIES / "node.json", iam.POLICIES / "eni.json"])
    assert node.play(task).changed
    with pytest.raises(LabError, match="NotAction"):
        node.set_policy([{"Effect": "Allow", "NotAction": "ec2:*", "Resource": "*"}])
    assert "cannot read" in lab.run(["lab", "policy", node.name, "/etc/passwd"]).stderr
    node.set_policy([])
    lab.sh(["lab", "policy", node.name, "off"])
    assert node.module("eni", {"name": "data", "state": "absent"})["changed"]
