"""`site` does not pass a node whose entry cannot work, and `remove` leaves no reserved address behind."""

import pytest
from integration.reserved_addresses import asking_for, elastic_ip, reserved

pytestmark = pytest.mark.extended


def test_the_proof_fails_until_the_elastic_ip_is_permitted_and_a_forced_removal_returns_both(lab, boot):
    address, public = reserved(lab), elastic_ip(lab)
    variables = {"vpcnet_reserved_addresses": [{"address": address, "elastic_ip": public.allocation_id}]}
    node = boot(reserved_addresses=variables["vpcnet_reserved_addresses"])
    assert "may not call ec2:DescribeAddresses" in node.module("_start_proof", vars=variables, may_fail=True)["msg"]

    node.add_policies("elastic-ip")
    tag = {"Resources": [public.allocation_id], "Tags": [{"Key": "vpcnet:elastic-ip", "Value": "true"}]}
    lab.ec2.delete_tags(**tag)
    assert "may not call ec2:AssociateAddress" in node.module("_start_proof", vars=variables, may_fail=True)["msg"]
    lab.ec2.create_tags(**tag)
    assert node.module("_start_proof", vars=variables)["outcome"] == "ready"
    assert lab.place_of(address) is lab.place_of(public) is None

    node.add(env=asking_for(address))
    removal = node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert lab.place_of(address) is lab.place_of(public) is None
    assert address not in "".join(line for line in removal.output.splitlines() if "WARNING" in line)
