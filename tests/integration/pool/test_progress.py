"""A node that could serve does, whatever failed before. One that cannot says why."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import backoff

NO_ROOM = "There aren't sufficient free Ipv4 addresses or prefixes"


def refusals(answers):
    return [str(answer) for answer in answers if isinstance(answer, NoAddress)]


def listed(node):
    return " | ".join(node.problems)


def test_an_eni_whose_link_never_appears_is_replaced_while_the_caller_waits(rig):
    node = rig(warm_ip_target=2, use_primary_eni=False)
    node.links_to_lose = 1
    (lease,) = node.ask()
    assert not refusals([lease])
    (bad,) = node.unlinked
    assert node.state.block_of(lease.address).eni != bad
    assert f"the link of {bad}" in listed(node)
    node.run(90)
    assert node.held == [0, 3]
    assert bad not in [eni.id for eni in node.truth]
    assert node.unattached() == []


def test_a_node_where_no_link_appears_says_so_and_makes_few_enis(rig):
    node = rig(warm_ip_target=2, use_primary_eni=False)
    node.links_to_lose = 1000
    (refusal,) = refusals(node.ask())
    assert "has not appeared" in refusal
    node.run(1800)
    assert "has not appeared" in listed(node)
    assert len(node.unlinked) < 15
    node.links_to_lose = 0
    node.unlinked.clear()
    assert not refusals(node.ask())


def test_an_eni_that_loses_its_link_stays_while_a_lease_is_on_it(rig):
    node = rig(warm_ip_target=2, use_primary_eni=False)
    (lease,) = node.start(1)
    node.unlinked.add(node.truth[1].id)
    node.run(200)
    assert node.held == [0, 1, 2]
    assert lease.address in node.assigned


def test_a_refused_creation_does_not_refuse_starts_that_fit_on_the_primary_eni(rig, timed_cloud):
    node = rig(warm_ip_target=2, cooldown=0)
    timed_cloud.fault("error", action="CreateNetworkInterface", code="NetworkInterfaceLimitExceeded")
    leases = node.start(8)
    assert "quota" in listed(node)
    node.release(*leases)
    node.run(10)
    assert node.held == [2]
    assert not refusals(node.ask(6))


@pytest.mark.parametrize("code", ["UnauthorizedOperation", "InternalError", "InvalidParameterValue"])
def test_an_eni_that_ec2_will_not_assign_to_blocks_no_other(rig, timed_cloud, code):
    node = rig(warm_ip_target=1)
    timed_cloud.fault("error", action="AssignPrivateIpAddresses", eni=node.instance.eni_id, code=code)
    assert not refusals(node.ask(3))
    assert node.held[0] == 0
    assert node.instance.eni_id in listed(node)


@pytest.mark.parametrize("action", ["CreateNetworkInterface", "AttachNetworkInterface"])
@pytest.mark.parametrize("code", ["UnauthorizedOperation", "InternalError"])
def test_a_subnet_that_ec2_refuses_blocks_no_other(rig, timed_cloud, action, code):
    bad, good = timed_cloud.create_subnet("10.0.64.0/24"), timed_cloud.create_subnet("10.0.65.0/24")
    node = rig(warm_ip_target=1, use_primary_eni=False, subnets=[bad, good])
    timed_cloud.fault("error", action=action, subnet=bad, code=code)
    (lease,) = node.ask()
    assert not refusals([lease])
    assert lease.address.startswith("10.0.65.")
    timed_cloud.clear_faults()
    node.run(600)
    assert node.unattached() == []


@pytest.mark.parametrize(
    "action",
    [
        "UnassignPrivateIpAddresses",
        "DetachNetworkInterface",
        "DeleteNetworkInterface",
        "ModifyNetworkInterfaceAttribute",
        "DescribeSubnets",
    ],
)
def test_a_refused_action_that_a_start_does_not_need_refuses_no_start(rig, timed_cloud, action):
    node = rig(warm_ip_target=1, cooldown=0)
    node.settle()
    timed_cloud.fault("error", action=action, code="UnauthorizedOperation")
    seen = ""
    for _round in range(2):
        leases = node.ask(14)
        assert not refusals(leases)
        seen += listed(node)
        node.release(*leases)
        node.run(70)
    assert action in seen + listed(node)


def test_a_start_right_after_the_cause_was_mended_is_served(rig, timed_cloud):
    node = rig(warm_ip_target=1)
    timed_cloud.fault("error", action="Assign*,Create*", code="UnauthorizedOperation")
    node.run(900)
    assert "not authorized" in refusals(node.ask())[0]
    timed_cloud.clear_faults()
    node.run(20)
    assert not refusals(node.ask())


@pytest.mark.parametrize("restart", [False, True])
def test_refills_resume_once_a_fast_clock_is_set_right(rig, timed_cloud, restart):
    node = rig(warm_ip_target=2)
    node.settle()
    node.skew = 3600
    timed_cloud.fault("error", code="RequestExpired")
    node.lease()
    node.run(60)
    assert "clock" in listed(node)
    node.skew = 0
    timed_cloud.clear_faults()
    if restart:
        node.restart()
    node.run(50)
    assert (len(node.ready), node.problems) == (2, [])


@pytest.mark.parametrize("jump", [3600, -3600, 20])
def test_a_cooldown_lasts_as_long_whichever_way_the_clock_jumps(rig, clock, jump):
    node = rig(warm_ip_target=0, minimum_ip_target=1, max_addresses=1)
    node.release(*node.start(1))
    node.skew = jump
    clock.now += 29
    assert node.ready == set()
    clock.now += 1
    assert len(node.ready) == 1


def test_a_shortage_that_ec2_gives_in_words_leads_to_the_next_subnet(rig, timed_cloud):
    full, roomy = timed_cloud.create_subnet("10.0.64.0/24"), timed_cloud.create_subnet("10.0.65.0/24")
    node = rig(mode="prefix", warm_prefix_target=1, use_primary_eni=False, subnets=[full, roomy])
    timed_cloud.fault("error", action="Create*", subnet=full, code="InvalidParameterValue", message=NO_ROOM)
    node.settle(0)
    assert [eni.subnet for eni in node.truth[1:]] == [roomy]


def test_a_shortage_that_ec2_gives_in_words_leads_to_single_addresses(rig, timed_cloud):
    node = rig(mode="prefix", warm_prefix_target=1, use_primary_eni=False)
    timed_cloud.fault("error", action="Create*", count=1, code="InvalidParameterValue", message=NO_ROOM)
    node.settle(0)
    assert [cidr[-3:] for cidr in node.truth[1].cidrs] == ["/32"] * 3
    assert "using single addresses" in listed(node)


def test_the_refusals_of_a_full_node_are_a_problem_for_five_minutes(rig):
    node = rig("t3.nano", warm_ip_target=1)
    assert len(refusals(node.ask(5))) == 3
    node.restart()
    node.run(240)
    assert "3 starts were refused" in listed(node)
    assert "at_capacity" in listed(node)
    node.run(70)
    assert node.problems == []


def test_no_refill_is_promised_where_none_is_planned(rig):
    node = rig(warm_ip_target=1, use_primary_eni=False, subnets=[{"role": "nowhere"}])
    node.settle()
    (refusal,) = refusals(node.ask())
    assert "matches subnets" in refusal
    assert "refilled" not in refusal


@pytest.mark.parametrize("options", [{"mode": "prefix", "warm_prefix_target": 1}, {"warm_ip_target": 3}])
def test_a_drained_node_refuses_starts(rig, options):
    node = rig(**options)
    node.start(1)
    node.store.update(lambda pool: replace(pool, drained=True))
    assert "drained" in refusals(node.ask())[0]
    node.settle()
    assert "drained" in refusals(node.ask())[0]


@pytest.mark.parametrize("action", ["detach", "delete"])
def test_a_tag_scoped_refusal_of_what_is_gone_is_no_problem(rig, timed_cloud, action):
    node = rig(use_primary_eni=False, warm_ip_target=1)
    node.settle()
    eni = node.truth[1]
    timed_cloud.fault("error", action="Detach*,Delete*", code="UnauthorizedOperation", untagged="vpcnet:instance")
    node.store.update(lambda pool: replace(pool, drained=True))
    job = node.step_until(action.title())
    if action == "detach":
        timed_cloud.ec2.detach_network_interface(AttachmentId=eni.attachment)
    timed_cloud.ec2.delete_network_interface(NetworkInterfaceId=eni.id)
    node.record(job, node.call(job))
    assert "UnauthorizedOperation" in [outcome for _action, outcome in node.log]
    assert not any(each.fatal for each in backoff.every(node.state))
    assert node.settle()
    assert (node.held, node.problems) == ([0], [])
