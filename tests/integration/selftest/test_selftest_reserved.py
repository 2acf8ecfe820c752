"""The playbook selftest beside a reserved address and an Elastic IP that are in use."""

import pytest
from integration.reserved_addresses import asking_for, elastic_ip, reserved
from integration.selftest.runs import ec2_state, with_status
from integration.settling import settle

pytestmark = pytest.mark.extended

OF_MOVES = ["move_enis", "held_refused", "locate", "move", "late_return", "move_away"]


def test_moves_and_permissions_are_tried_without_touching_an_entry(lab, boot, selftest):
    address, public, untagged = reserved(lab), elastic_ip(lab), lab.allocate_elastic_ip()
    entries = [{"address": address, "elastic_ip": public.allocation_id}]
    node = boot(reserved_addresses=entries)
    node.add_policies("elastic-ip")
    server = node.add(env=asking_for(address))
    settle(node)
    before, earlier = ec2_state(lab), len(lab.call_log(node))

    _play, report = selftest(node, vpcnet_reserved_addresses=entries)
    of_elastic_ips = ["read_elastic_ips", "may_associate", "may_associate_primary"]
    assert with_status(report, "held")[-10:] == [*OF_MOVES, *of_elastic_ips, "put_back"]
    made = lab.call_log(node)[earlier:]
    assert not [call for call in made if f"'{address}'" in str(call["params"])]
    assert [call["params"]["DryRun"] for call in made if call["action"] == "AssociateAddress"] == [True, True]
    assert (ec2_state(lab), server.fetch(lab.outside)) == (before, public.address)

    entries.append({"address": reserved(lab), "elastic_ip": untagged.allocation_id})
    before = ec2_state(lab)
    node.fault("error", action="UnassignPrivateIpAddresses", code="InvalidAction", skip=5, count=1)
    play, report = selftest(node, may_fail=True, vpcnet_reserved_addresses=entries)
    assert with_status(report, "failed") == ["late_return", *of_elastic_ips[1:]]
    assert "the Elastic IP policy's statement UseTaggedElasticIps" in play.output
    assert ec2_state(lab) == before
