"""The playbook selftest, under the lab's IAM."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from integration.nodes import assigned, no_packet_lost, on_both_enis
from integration.selftest.runs import SELFTEST, ec2_state, host_state, kill_during, start_until, with_status
from integration.settling import settle
from integration.tiers import first_of
from tools import iam
from vpclab.testing import wait_until

JOURNAL = "/var/lib/vpcnet-selftest.json"
POLICY = iam.statements("node")
ASSIGN_IPV6, UNASSIGN_IPV6 = "ec2:AssignIpv6Addresses", "ec2:UnassignIpv6Addresses"


def test_a_bare_node_passes_with_every_call_that_the_pool_needs_and_is_left_as_it_was(lab, launch, selftest):
    node, other = launch("c6i.32xlarge"), launch()
    before = ec2_state(lab), host_state(node)
    play, report = selftest(node, vpcnet_ip_families=["ipv4", "ipv6"])
    assert (report["passed"], with_status(report, "held")) == (True, [step["name"] for step in report["steps"]])
    assert {"may_assign_ipv6", "ipv6_prefix_traffic", "ipv6_prefix_metadata"} < set(with_status(report, "held"))
    assert {"secondary_traffic", "address_traffic", "prefix_traffic", "source_check"} < set(with_status(report, "held"))
    assert host_state(node) == before[1]
    assert (ec2_state(lab), play.changed) == (before[0], [])
    untried = [action for _sid, action in iam.needless(POLICY, lab.call_log(node), node.instance_id)]
    optional = ["DescribeSecurityGroupVpcAssociations", "DescribeSecurityGroups", "GetSubnetCidrReservations"]
    assert untried == [f"ec2:{action}" for action in optional]
    assert report["calls"] == node.calls()
    assert "The self-test passed" in play.output

    node.set_policy([iam.without(iam.without(each, ASSIGN_IPV6), UNASSIGN_IPV6) for each in POLICY])
    lab.play(SELFTEST, limit=[node, other], vars={"vpcnet_selftest_report": f"{lab.directory}/both.json"})
    assert other.calls() == {}


@pytest.mark.parametrize("sid", [statement["Sid"] for statement in POLICY])
@pytest.mark.extended
def test_without_a_statement_it_fails_and_names_that_one(lab, node, selftest, sid):
    (statement,) = (each for each in POLICY if each["Sid"] == sid)
    node.set_policy([each for each in POLICY if each is not statement])
    before = ec2_state(lab)
    play, report = selftest(node, may_fail=True)
    assert (play.ok, report["passed"]) == (False, False)
    assert {each["statement"] for each in report["missing_permissions"]} == {sid}
    assert {each["action"] for each in report["missing_permissions"]} <= set(iam.listed(statement["Action"]))
    assert f"statement {sid} allows" in play.failed[0].result["msg"]
    assert ec2_state(lab) == before
    assert lab.account not in json.dumps(report)
    assert "Encoded" not in json.dumps(report)


@pytest.mark.extended
def test_an_eni_that_nobody_may_delete_is_named_and_the_next_run_deletes_it(lab, node, selftest):
    before = ec2_state(lab)
    node.set_policy([iam.without(each, "ec2:DeleteNetworkInterface") for each in POLICY])
    lab.fault("error", code="UnauthorizedOperation", node="controller")
    play, _report = selftest(node, may_fail=True)
    (left,) = (eni["NetworkInterfaceId"] for eni in ec2_state(lab)[0] if eni not in before[0])
    assert f"{left} is left" in play.failed[0].result["msg"]
    node.set_policy(POLICY)
    assert "put_back_earlier" in with_status(selftest(node)[1], "held")
    assert ec2_state(lab) == before


@pytest.mark.extended
def test_a_primary_eni_without_its_tag_is_told_so_unless_the_pool_is_not_to_use_it(lab, node, selftest):
    lab.ec2.delete_tags(Resources=[node.eni_id], Tags=[{"Key": "vpcnet:primary"}])
    assert "lacks the tag vpcnet:primary=true" in selftest(node, may_fail=True)[0].failed[0].result["msg"]
    assert selftest(node, vpcnet_use_primary_eni=False)[1]["passed"]


@pytest.mark.extended
def test_what_does_not_hold_of_ec2_fails_its_step(lab, node, selftest):
    before = ec2_state(lab)
    node.fault("slow-hotplug")
    node.fault("error", code="Unheard.Of", action="DeleteNetworkInterface", count=1)
    _play, report = selftest(node, may_fail=True, vpcnet_selftest_timeout=2)
    assert with_status(report, "failed") == ["link", "in_use"]
    assert ec2_state(lab) == before


@pytest.mark.extended
def test_late_reads_and_a_slow_detach_are_waited_for_and_timed(node, selftest):
    for kind in ("stale", "stale-metadata", "slow-detach"):
        node.fault(kind, seconds=1)
    _play, report = selftest(node)
    assert with_status(report, "failed") == []


@pytest.mark.extended
def test_containers_lose_no_packet_and_the_pool_is_as_it_was(lab, boot, launch, selftest):
    node, peer = boot(), launch()
    first, second = on_both_enis(node)
    settle(node, ready=3)
    before = ec2_state(lab), host_state(node), node.status()["leases"]
    with no_packet_lost(peer, first.address), no_packet_lost(second, lab.outside_address):
        _play, report = selftest(node, vpcnet_agent_environment={"SOME_SECRET": "do-not-show-this"})
    assert with_status(report, "skipped") == ["assign_by_name", "ena_express"]
    assert host_state(node) == before[1]
    assert (ec2_state(lab), node.status()["leases"]) == (before[0], before[2])
    assert "do-not-show-this" not in node.journal()
    assert len(node.add_many(12)) == 12

    play, _report = selftest(node, may_fail=True)
    assert "as many ENIs as it can take" in play.failed[0].result["msg"]


@pytest.mark.parametrize(
    ("action", "skip", "when"),
    first_of(
        [
            ("AssignPrivateIpAddresses", 1, "before"),
            ("AssignPrivateIpAddresses", 1, "after"),
            ("CreateNetworkInterface", 0, "before"),
            ("ModifyNetworkInterfaceAttribute", 0, "after"),
        ]
    ),
)
def test_a_run_that_is_killed_puts_everything_back_even_a_call_that_arrives_later(lab, node, action, skip, when):
    before = ec2_state(lab), host_state(node)
    kill_during(node, action, skip, when)
    assert (ec2_state(lab), host_state(node)) == before


@pytest.mark.extended
def test_after_a_power_cut_the_next_run_puts_back_the_address_and_leaves_the_pools_alone(lab, boot, selftest):
    node = boot()
    settle(node, ready=3)
    pools, before = assigned(node), ec2_state(lab)
    with start_until(node, "AssignPrivateIpAddresses", 1) as play, ThreadPoolExecutor() as threads:
        wait_until(lambda: assigned(node) > pools)
        threads.submit(play.communicate)
        node.reboot()
    lab.clear_faults()
    assert JOURNAL in node.run("vpcnet doctor").stdout
    selftest(node)
    assert ec2_state(lab) == before
    assert not node.exists(JOURNAL)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"check": True}, "no check mode"),
        ({"vars": {"vpcnet_selftest_timeout": 0}}, "1 or more"),
        ({"vars": {"vpcnet_selftest_report": "/tmp"}}, "cannot be written"),
        ({"vars": {"vpcnet_mode": "prefixes"}}, "mode"),
    ],
)
@pytest.mark.extended
def test_bad_input_is_refused_before_any_call(node, options, cause):
    assert cause in node.play(SELFTEST, may_fail=True, **options).failed[0].result["msg"]
    assert node.calls() == {}
