"""The auto policy, through the planner."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import settings as budget
from hypothesis import strategies as st
from unit.rehearsed_node import LARGE, SMALL, Node

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import auto_policy
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store.records import CODEC


@pytest.mark.parametrize(("mode", "ready"), [("secondary", 8), ("prefix", 16)])
@pytest.mark.parametrize("limits", [SMALL, LARGE])
def test_a_fresh_node_takes_one_small_step_and_then_writes_nothing(limits, mode, ready):
    node = Node(limits, mode=mode)
    assert (node.ready, node.extra_enis, len(node.writes)) == (ready, 0, 1)
    assert node.wait(86400, every=1800) == []
    assert node.aim == "3 to 8 ready (auto): no container started in the last 6 hours"


def test_single_starts_cost_one_call_in_six():
    node = Node()
    node.start(20, gap=60)
    assert [step.count for step in node.writes] == [8, 6, 6, 6]


def test_a_batch_raises_the_floor_and_brings_the_next_eni_early():
    node = Node()
    node.start(20, gap=0.25)
    node.wait(10)
    assert (
        node.aim == "8 to 13 ready (auto): in the last 6 hours, up to 12 started within 3 s and up to 20 in one batch"
    )
    assert sum(node.snapshot.empty_slots.values()) + node.ready >= 48
    assert node.extra_enis == 2


def test_a_large_batch_leaves_eni_slots_free_and_its_surplus_goes_back_in_minutes():
    node = Node()
    node.start(110, gap=0.01)
    node.wait(30)
    assert node.extra_enis == 5
    node.stop(node.owners[10:])
    node.wait(150, every=10)
    assert node.ready == 25


def test_no_eni_is_attached_early_in_the_last_place():
    node = Node(Limits(4, 14, (4,), True))
    node.start(10, gap=0.25)
    node.wait(10)
    assert node.extra_enis == 2


def test_a_load_that_wavers_about_the_size_of_an_eni_does_not_remove_it_each_time():
    node = Node()
    node.start(30, gap=60)
    for _ in range(3):
        node.stop(node.owners[-8:])
        node.wait(4 * 3600, every=900)
        assert node.extra_enis == 1
        node.start(8, gap=60)
    node.stop()
    node.wait(3600, every=900)
    assert node.extra_enis == 0


def test_a_load_that_only_wavers_costs_no_call():
    node = Node()
    node.start(12, gap=60)
    before = len(node.writes)
    for _ in range(5):
        node.stop(node.owners[-2:])
        node.wait(6 * 3600, every=1800)
        node.start(2, gap=60)
    assert (len(node.writes), node.ready) == (before, 8)


@pytest.mark.parametrize(("mode", "ready"), [("secondary", 8), ("prefix", 16)])
@pytest.mark.parametrize("limits", [SMALL, LARGE])
def test_all_goes_back_once_the_containers_have_stopped_and_their_batch_is_forgotten(limits, mode, ready):
    node = Node(limits, mode=mode)
    node.start(26, gap=0.25)
    node.stop()
    node.wait(2000)
    assert node.ready < ready + 16
    node.wait(auto_policy.MEMORY + 1800, every=600)
    assert (ready <= node.ready <= ready + 2, node.extra_enis) == (True, 0)


def test_ready_addresses_alone_do_not_keep_an_eni():
    node = Node(SMALL)
    node.start(14, gap=60)
    node.stop(node.owners[:9])
    node.wait(4000, every=300)
    node.stop()
    node.wait(8000, every=300)
    assert node.extra_enis == 0
    assert 3 <= node.ready <= 10


def test_a_large_surplus_goes_back_sooner_than_a_small_one():
    def minutes_until_return(count):
        node = Node()
        node.start(count, gap=10)
        node.stop()
        return next(minute for minute in range(60) if node.wait(60))

    assert (minutes_until_return(35), minutes_until_return(6)) == (2, 10)


def test_the_cap_takes_a_surplus_back_at_once():
    node = Node(max_idle_addresses=6)
    node.start(40, gap=0.25)
    node.stop()
    node.wait(30)
    assert 0 < node.ready + node.extra_enis <= 6
    assert "max_idle_addresses is 6" in node.aim


def test_a_cap_of_nothing_still_serves_a_caller():
    node = Node(max_idle_addresses=0)
    node.start(3, gap=1)
    assert (len(node.state.leases), node.ready) == (3, 0)


@pytest.mark.parametrize(("free", "ready"), [(80, 8), (50, 5), (20, 2), (3, 1)])
def test_a_node_takes_a_tenth_of_a_subnet_that_runs_low(free, ready):
    node = Node(subnet_free=free)
    assert node.ready == ready
    assert ("the subnet is running low" in node.aim) == (ready < 8)


def test_addresses_go_back_within_a_minute_when_others_have_filled_the_subnet():
    node = Node()
    node.state = replace(node.state, subnets={key: replace(each, free=12) for key, each in node.state.subnets.items()})
    node.wait(60)
    assert node.ready == 2


def test_a_minimum_is_a_floor():
    node = Node(policy="auto", minimum_ip_target=20)
    node.wait(7200, every=600)
    assert node.ready == 20


def test_what_was_learned_is_small_and_survives_the_store():
    demand, now = auto_policy.Demand(), 1_700_000_000.0
    for size in range(60, 0, -1):
        now += 100
        for _ in range(size):
            demand = auto_policy.note_start(demand, now)
    stored = CODEC.dumps(demand)
    assert len(stored) < 300
    assert auto_policy.aim(CODEC.loads(stored), now + 60, 29) == auto_policy.aim(demand, now + 60, 29)
    assert auto_policy.aim(demand, now + 60, 29).floor == 20


def test_what_was_learned_under_a_clock_far_ahead_is_forgotten():
    demand = auto_policy.Demand()
    for _ in range(40):
        demand = auto_policy.note_start(demand, 2e9)
    assert auto_policy.aim(demand, 1e9, 29) == auto_policy.aim(auto_policy.Demand(), 1e9, 29)


@budget(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    limits=st.sampled_from([Limits(3, 3, (3,), True), SMALL, LARGE]),
    mode=st.sampled_from(["secondary", "prefix"]),
    selection=st.sampled_from(["lowest_device", "spread", "random"]),
    cap=st.none() | st.integers(0, 30),
    subnet_free=st.integers(20, 400),
    starts=st.integers(0, 20),
    staying=st.integers(0, 10),
)
def test_a_node_left_alone_comes_to_rest_under_its_cap(limits, mode, selection, cap, subnet_free, starts, staying):
    node = Node(limits, subnet_free, mode=mode, selection=selection, max_idle_addresses=cap)
    node.start(starts, gap=0.25)
    node.stop(node.owners[staying:])
    node.wait(40)
    if cap is not None and mode == "secondary":
        assert node.ready <= cap
    node.wait(3 * 3600, every=900)
    assert node.wait(2 * 3600, every=1200) == []
    node.wait(4 * 3600, every=1200)
    assert node.wait(4 * 3600, every=1200) == []
