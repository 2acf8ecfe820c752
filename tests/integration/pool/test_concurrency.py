"""Calls to EC2 that run side by side: which do, and that their order of answers changes nothing."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import backoff
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import concurrency
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import AssignIpv4, Attach, Create, Detach

ASSIGN, CREATE, ATTACH = AssignIpv4.action, Create.action, Attach.action


def wanting(rig, instance_type="m5.4xlarge", subnet_id=None, **options):
    """A node that has just read EC2 and holds nothing."""
    node = rig(instance_type, subnet_id, warm_ip_target=0)
    node.settle()
    node.configure(**options)
    return node


def settle_in_rounds(node, order=reversed):
    """Returns the steps of each round."""
    rounds = []
    while jobs := node.begin_all():
        rounds.append([job.step for job in jobs])
        node.finish(*order(jobs))
    return rounds


@pytest.mark.parametrize("order", [list, reversed])
def test_a_new_node_is_filled_in_one_round_and_in_device_order(rig, order):
    node = wanting(rig, warm_ip_target=110)
    first, second, _attributes = settle_in_rounds(node, order)
    assert [(step.action, step.count) for step in first] == [(ASSIGN, 29), (CREATE, 29), (CREATE, 29), (CREATE, 23)]
    assert [step.place for step in first[1:]] == [(0, 1), (0, 2), (0, 3)]
    assert [step.action for step in second] == [ATTACH] * 3
    assert (node.held, len(node.ready), node.problems) == ([29, 29, 29, 23], 110, [])


def test_each_creation_is_on_disk_with_its_own_token_so_a_kill_leaks_none(rig):
    node = wanting(rig, warm_ip_target=110)
    jobs = node.begin_all()
    for job in jobs[:3]:
        node.call(job)
    node.restart()
    assert len({step.token for step in node.state.creations}) == 3
    assert node.settle()
    assert (node.held, node.unattached()) == ([29, 29, 29, 23], [])


def test_no_more_calls_run_than_the_bound(rig):
    node = wanting(rig, "m5.24xlarge", warm_ip_target=700)
    assert max(map(len, settle_in_rounds(node))) == concurrency.MOST_CALLS
    assert node.held == [49] * 14 + [14]


def test_each_network_card_gets_its_share_of_places(rig):
    node = wanting(rig, "p4d.24xlarge", warm_ip_target=4 * 49, selection="spread")
    settle_in_rounds(node)
    assert ([eni.card for eni in node.truth], node.problems) == ([0, 1, 2, 3], [])


def test_a_need_that_grows_meanwhile_fills_the_enis_on_their_way_before_it_makes_another(rig):
    node = wanting(rig, warm_ip_target=30)
    jobs = node.begin_all()
    node.queue(28)
    assert node.begin_all(jobs) == jobs
    node.queue(1)
    jobs = node.begin_all(jobs)
    assert [step.count for step in node.state.creations] == [1, 1]
    node.finish(*jobs)
    settle_in_rounds(node)
    assert node.held == [29, 29, 1]


def test_calls_under_way_share_what_a_subnet_has_left(rig, timed_cloud):
    node = wanting(rig, subnet_id=timed_cloud.create_subnet("10.0.64.0/26"), warm_ip_target=110)
    settle_in_rounds(node)
    assert node.held == [29, 28]
    assert {outcome for _action, outcome in node.log} == {"ok"}


def test_calls_that_fail_together_are_one_failure_and_the_next_try_is_one_call(rig):
    node = wanting(rig, warm_ip_target=110)
    node.cloud.fault("error", action=CREATE, code="InvalidParameterValue", count=3)
    node.finish(*node.begin_all())
    assert [each.count for each in backoff.every(node.state)] == [1]
    node.clock.now += 2
    node.step()
    assert [job.step.action for job in node.begin_all()] == [CREATE]
    assert node.settle()
    assert (sum(node.held), len(node.held), node.unattached()) == (110, 4, [])


def test_a_throttled_node_makes_one_call_at_a_time_and_takes_no_eni_in_place_of_an_assignment(rig):
    node = wanting(rig, warm_ip_target=0)
    node.cloud.fault("throttle", action=ASSIGN, count=5)
    node.queue(5, patience=600)
    node.step()
    node.queue(80, patience=600)
    while not node.assigned:
        jobs = node.begin_all()
        assert len(jobs) <= 1
        node.finish(*jobs)
        node.clock.now += 1
    assert CREATE not in dict(node.log)
    assert [CREATE, CREATE] in [[step.action for step in steps] for steps in settle_in_rounds(node)]
    assert node.held == [29, 29, 27]


def test_a_node_that_was_throttled_attaches_no_eni_ahead_of_time_for_five_minutes(rig):
    node = rig("m5.4xlarge", policy="auto")
    node.cloud.fault("throttle", action=ASSIGN, count=1)
    node.settle()
    for _ in range(8):
        node.lease()
    node.run(280)
    assert len(node.held) == 1
    node.run(30)
    assert len(node.held) == 2


def test_enis_go_back_side_by_side_but_never_beside_a_call_that_could_get_their_addresses(rig):
    node = wanting(rig, warm_ip_target=110)
    settle_in_rounds(node)
    node.configure(warm_ip_target=29)
    jobs = node.begin_all()
    assert [job.step.action for job in jobs] == [Detach.action] * 3
    node.queue(10)
    assert node.begin_all(jobs) == jobs
    node.finish(*jobs)
    assert node.settle(20)
    assert (node.held, node.unattached()) == ([29, 10], [])


def test_a_returned_address_is_forgotten_without_another_read(rig):
    node = wanting(rig, warm_ip_target=2)
    node.settle()
    node.configure(warm_ip_target=1)
    node.settle()
    calls = len(node.log)
    node.run(320)
    assert (len(node.state.blocks), len(node.log)) == (1, calls)
