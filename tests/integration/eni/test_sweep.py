import time

import pytest
from tools import iam

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.eni import sweep as sweeping
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import tags


def leak(cloud, age=3600, owner="pool", fleet="web", **changes):
    marks = {**tags.ownership(owner, fleet, "i-0dead", time.time() - age), **changes}
    tagging = [{"ResourceType": "network-interface", "Tags": calls.tag_list({k: v for k, v in marks.items() if v})}]
    made = cloud.ec2.create_network_interface(SubnetId=cloud.subnet_id, TagSpecifications=tagging)
    return made["NetworkInterface"]["NetworkInterfaceId"]


def attach(cloud, eni_id):
    cloud.ec2.attach_network_interface(NetworkInterfaceId=eni_id, InstanceId=cloud.launch().instance_id, DeviceIndex=1)
    return eni_id


def existing(cloud):
    return {eni["NetworkInterfaceId"] for eni in cloud.ec2.describe_network_interfaces()["NetworkInterfaces"]}


def sweep(client, check=False, **options):
    given = {"fleet": "web", "min_age": 600, "delete": True, "vpc_id": None, **options}
    done = sweeping.sweep(client, given, check=check)
    return {**done.values, "warnings": done.warnings}


def test_only_the_fleets_old_unattached_pool_enis_go(cloud, client):
    leaked, elastic = leak(cloud), leak(cloud)
    allocation = cloud.ec2.allocate_address(Domain="vpc")["AllocationId"]
    cloud.ec2.associate_address(AllocationId=allocation, NetworkInterfaceId=elastic)
    kept = {
        elastic: "elastic_ip",
        leak(cloud, age=3): "too_young",
        leak(cloud, age=-3600): "too_young",
        leak(cloud, **{tags.CREATED_AT: None}): "no_timestamp",
        leak(cloud, **{tags.CREATED_AT: "yesterday"}): "no_timestamp",
    }
    for others in ({"owner": "operator"}, {"owner": None}, {"fleet": "web2"}, {"fleet": "Web"}):
        leak(cloud, **others)
    attach(cloud, leak(cloud))
    before = existing(cloud)

    listed, predicted = sweep(client, delete=False), sweep(client, check=True)
    assert ([each["id"] for each in listed["leaked"]], listed["deleted"]) == ([leaked], [])
    assert set(cloud.calls()) == {"DescribeNetworkInterfaces"}
    done = sweep(client)
    assert done["deleted"] == predicted["deleted"] == [leaked]
    assert {each["id"]: each["reason"] for each in done["kept"]} == kept
    assert existing(cloud) == before - {leaked}
    assert sweep(client)["deleted"] == []
    policy = iam.statements("sweep")
    assert (iam.refused(policy, cloud.call_log()), iam.needless(policy, cloud.call_log())) == ([], [])


def test_a_stale_read_of_an_eni_that_was_attached_or_deleted_since_is_harmless(cloud, client):
    attached, deleted = leak(cloud), leak(cloud)
    cloud.fault("stale")
    attach(cloud, attached)
    cloud.ec2.delete_network_interface(NetworkInterfaceId=deleted)
    done = sweep(client)
    assert (done["deleted"], [(each["id"], each["reason"]) for each in done["kept"]]) == ([], [(attached, "in_use")])


def test_a_long_sweep_goes_on_past_throttling_lost_replies_and_a_refusal(cloud, client):
    ids = sorted(leak(cloud) for _number in range(60))
    cloud.fault("error", action="Delete*", code="UnauthorizedOperation", count=1)
    cloud.fault("throttle", action="Delete*", rate=5)
    cloud.fault("lost-reply", count=3)
    done = sweep(client)
    assert (done["deleted"], existing(cloud)) == (ids[1:], {ids[0]})
    assert f"could not be deleted: 1, such as {ids[0]}" in done["msg"]


@pytest.mark.parametrize(
    "options", [{"fleet": ""}, {"fleet": " "}, {"fleet": "*"}, {"min_age": -1}, {"vpc_id": "vpc-*"}]
)
def test_bad_input_makes_no_call(cloud, client, options):
    with pytest.raises(InvalidInput):
        sweep(client, **options)
    assert not cloud.calls()


def test_a_refusal_to_delete_what_is_already_gone_is_no_failure(cloud, client):
    theirs, ours = leak(cloud), leak(cloud)
    cloud.fault("error", code="UnauthorizedOperation", untagged=tags.OWNER)
    cloud.fault("stale", count=2)
    cloud.fault("lost-reply", count=1)
    cloud.ec2.delete_network_interface(NetworkInterfaceId=theirs)
    done = sweep(client)
    assert (done["failed"], done["deleted"], existing(cloud)) == (False, [ours], set())
    assert [call["outcome"] for call in cloud.call_log()].count("UnauthorizedOperation") == 2
