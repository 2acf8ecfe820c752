"""The playbook selftest with named pools, also against an EC2 that is not as the pools assume."""

import pytest
from integration.selftest.runs import ec2_state, host_state, kill_during, with_status
from tools import iam

pytestmark = pytest.mark.extended

POLICY = iam.statements("node") + iam.statements("selftest")
DUAL_STACK = ["ipv4", "ipv6"]
REFERENCES = ["reference_address", "reference_prefix", "reference_ipv6_prefix"]
OF_GROUPS = ["groups_allow", "groups_ingress", "groups_egress", "reference_to_others", *REFERENCES]


@pytest.fixture(scope="module")
def pools(lab):
    subnets = [lab.create_subnet(f"10.0.{64 + n}.0/24", ipv6_cidr=f"2001:db8:1:a0{n + 1}::/64") for n in range(2)]
    return {"payments": {"security_groups": [lab.create_group("payments")], "subnets": subnets}, "front": {}}


@pytest.fixture(autouse=True)
def _as_documented(lab):
    yield
    lab.set_group_behaviour()


def detail(report, name):
    return next(step["detail"] for step in report["steps"] if step["name"] == name)


def test_each_pool_and_each_assumption_is_tried_under_the_limit_and_no_group_of_the_users_is_changed(
    lab, node, pools, selftest
):
    (group,), subnets = pools["payments"].values()
    limit = iam.limit([lab.security_group_id, group], [lab.subnet_id, *subnets])
    node.set_policy(POLICY + limit)
    before = ec2_state(lab), host_state(node)
    _play, report = selftest(node, vpcnet_pools=pools, vpcnet_ip_families=DUAL_STACK)
    assert with_status(report, "held")[-11:] == ["pool_default", "pool_front", "pool_payments", *OF_GROUPS, "put_back"]
    assert (ec2_state(lab), host_state(node)) == before
    log = lab.call_log(node)
    created = [call["params"] for call in log if call["action"] == "CreateNetworkInterface"]
    assert {each["SubnetId"] for each in created if each["Groups"] == [group]} == set(subnets)
    on_groups = [call for call in log if "SecurityGroup" in call["action"] and "GroupId" in call["params"]]
    assert on_groups and not any(each["GroupId"] in str(on_groups) for each in before[0][2])
    others = iam.statements("node")
    assert (
        iam.needless(iam.statements("selftest"), [c for c in log if not iam.allows(others, c, node.instance_id)]) == []
    )
    foreign = [call | {"group_tags": {}} for call in on_groups]
    assert len(iam.refused(POLICY, foreign, node.instance_id)) == len(foreign)


@pytest.mark.parametrize(
    ("behaviour", "failed"),
    [
        (
            {"references": "primary-addresses", "unfiltered_on_one_instance": "egress"},
            ["groups_egress", *REFERENCES[:2]],
        ),
        ({"unfiltered_on_one_instance": "ingress"}, ["groups_ingress", "reference_to_others"]),
    ],
)
def test_what_does_not_hold_of_groups_fails_its_step(lab, node, selftest, behaviour, failed):
    node.set_policy(POLICY)
    lab.set_group_behaviour(**behaviour)
    before = ec2_state(lab)
    play, report = selftest(node, may_fail=True, vpcnet_pools={"front": {}}, vpcnet_selftest_timeout=4)
    assert (play.ok, with_status(report, "failed"), ec2_state(lab)) == (False, failed, before)


def test_a_bad_pool_fails_alone_and_the_group_steps_are_skipped_without_their_policy(lab, node, pools, selftest):
    bad = {"lost": {"security_groups": ["sg-0123456789abcdef0"]}, "nowhere": {"subnets": [{"Name": "nosuch"}]}}
    before = ec2_state(lab)
    _play, report = selftest(node, may_fail=True, vpcnet_pools=bad | {"payments": pools["payments"]})
    assert (with_status(report, "failed"), ec2_state(lab)) == (["pool_lost", "pool_nowhere"], before)
    assert "InvalidGroup.NotFound" in detail(report, "pool_lost")
    assert with_status(report, "skipped")[-6:] == OF_GROUPS[:-1] and report["missing_permissions"] == []
    assert "selftest.json" in detail(report, "groups_allow")


def test_the_group_steps_are_skipped_without_two_places(launch, selftest):
    _play, report = selftest(launch("t3.nano"), vpcnet_pools={"front": {}})
    assert "no room for two more ENIs" in detail(report, "groups_allow")


@pytest.mark.parametrize(("action", "skip"), [("CreateSecurityGroup", 1), ("CreateNetworkInterface", 5)])
def test_a_killed_run_removes_its_groups_and_both_enis_even_if_the_second_comes_later(lab, node, action, skip):
    node.set_policy(POLICY)
    before = ec2_state(lab), host_state(node)
    kill_during(node, action, skip, "before", vpcnet_pools={"front": {}})
    assert node.calls()["DeleteSecurityGroup"] >= 2
    assert (ec2_state(lab), host_state(node)) == before
