"""`site` does not pass a node whose entry cannot work, and `remove` leaves no reserved address behind."""

import pytest
from integration.reserved_addresses import asking_for, elastic_ip, reserved

pytestmark = pytest.mark.extended


def test_site_fails_until_the_elastic_ip_is_permitted_and_a_forced_removal_returns_both(lab, boot):
    address, public = reserved(lab), elastic_ip(lab)
    variables = {"vpcnet_reserved_addresses": [{"address": address, "elastic_ip": public.allocation_id}]}
    node = boot()
    refused = node.play("vpcnet.cni.site", vars=variables, may_fail=True)
    assert not refused.ok and "may not call ec2:DescribeAddresses" in refused.output

    node.add_policies("elastic-ip")
    proved = node.play("vpcnet.cni.site", vars=variables)
    assert "skipping:" not in proved.output
    assert lab.place_of(address) is lab.place_of(public) is None

    node.add(env=asking_for(address))
    removal = node.play("vpcnet.cni.remove", vars={"vpcnet_force": True})
    assert lab.place_of(address) is lab.place_of(public) is None
    assert address not in "".join(line for line in removal.output.splitlines() if "WARNING" in line)
