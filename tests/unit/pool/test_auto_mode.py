"""Auto mode, through the planner."""

import random
from contextlib import suppress
from statistics import median

import pytest
from hypothesis import example, given
from hypothesis import settings as budget
from hypothesis import strategies as st
from unit.rehearsed_node import LARGE, SMALL, Node

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import status
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.auto_mode import slots
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing, outlook
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits

DAY = 86400
TYPES = st.sampled_from([Limits(2, 1, (2,), True), Limits(3, 3, (3,), True), Limits(3, 5, (3,), True), SMALL])
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "warm_ip_target": st.integers(0, 20),
        "minimum_ip_target": st.integers(0, 40),
        "max_idle_addresses": st.integers(0, 30),
        "max_addresses": st.integers(1, 70),
        "max_eni": st.integers(2, 3),
        "use_primary_eni": st.booleans(),
        "release_delay": st.sampled_from([5, 600]),
        "selection": st.sampled_from(["fullest", "spread", "random"]),
    },
)
# So many starts, so far apart, after which this share of the containers stops and so much time passes.
WAVES = st.lists(
    st.tuples(
        st.integers(1, 40), st.sampled_from([0, 0.3, 20]), st.sampled_from([0, 0.5, 0.9]), st.sampled_from([31, 400])
    ),
    max_size=3,
)


def sizes(node):
    """How many single addresses and how many prefixes it holds."""
    prefixes = sum(block.is_prefix for block in node.snapshot.blocks)
    return len(node.snapshot.blocks) - prefixes, prefixes


def running(node):
    return [lease.owner for lease in node.state.leases.values()]


def fill(node, most, gap):
    """As the agent serves them. Returns how many containers run once one is refused."""
    while len(node.state.leases) < most:
        wanted = LeaseRequest("container", Owner(str(len(node.owners)), "net"))
        node.owners.append(wanted.owner)
        node.state, answer = leasing.serve(node.state, node.settings, wanted, node.now, node.now + 30)
        if answer is None:
            node.wait(0)
            with suppress(NoAddress):
                node.state, answer = leasing.lease(node.state, node.settings, wanted, node.now)
        if answer is None or isinstance(answer, NoAddress):
            node.state = leasing.give_up(node.state, wanted.owner)
            break
        node.wait(gap)
    return len(node.state.leases)


def go_through(node, waves, chance):
    for starts, gap, share, seconds in waves:
        fill(node, len(node.state.leases) + starts, gap)
        node.stop([owner for owner in running(node) if chance.random() < share])
        node.wait(seconds, every=130)


@pytest.mark.parametrize("limits", [SMALL, LARGE])
def test_single_starts_get_single_addresses_until_only_the_slots_for_prefixes_are_left(limits):
    node = Node(limits, mode="auto")
    assert (sizes(node), node.extra_enis) == ((8, 0), 0)
    singles = {SMALL: 20, LARGE: 224}[limits]
    node.start(singles - 3, gap=20)
    assert sizes(node) == (singles, 0)
    node.start(1, gap=20)
    assert sizes(node) == (singles, 1)


@pytest.mark.parametrize("gap", [0, 0.25, 60])
def test_an_m5_large_holds_110_containers_at_any_pace(gap):
    node = Node(SMALL, mode="auto")
    assert status.max_pods(node.snapshot) == 20 + 7 * 16 + 2
    assert fill(node, 110, gap) == 110
    assert status.max_pods(node.snapshot) == 20 + 7 * 16 + 2


@pytest.mark.parametrize("arrived", [48, 110])
def test_a_burst_of_110_gets_its_prefixes_in_one_call_even_before_half_of_it_has_arrived(arrived):
    node = Node(mode="auto")
    for number in range(arrived):
        wanted = LeaseRequest("container", Owner(str(number), "net"))
        node.state = leasing.serve(node.state, node.settings, wanted, node.now, node.now + 30)[0]
    first = node.wait(0)[0]
    assert (first.action, first.prefixes) == ("AssignPrivateIpAddresses", True) and 16 * first.count >= 102


@pytest.mark.parametrize("containers", range(0, 60, 7))
def test_a_slot_is_kept_for_a_burst_however_many_containers_run(containers):
    node = Node(mode="auto")
    node.start(containers, gap=20)
    node.wait(60)
    assert node.snapshot.prefix_slot


def test_few_addresses_stay_idle_when_most_of_a_bursts_containers_stop():
    idle = []
    for seed in range(9):
        node = Node(mode="auto")
        fill(node, 110, gap=0)
        node.stop(random.Random(seed).sample(node.owners, 100))
        node.wait(240, every=10)
        idle.append(node.ready + node.extra_enis)
    assert median(idle) <= 80


def test_later_containers_are_steered_so_that_every_prefix_goes_back():
    node, chance = Node(mode="auto"), random.Random(1)
    fill(node, 110, gap=0)
    node.stop(chance.sample(node.owners, 104))
    for _ in range(14):  # each replaces the oldest
        node.wait(600, every=200)
        node.start(1, gap=0)
        node.stop(running(node)[:1])
    node.wait(3600, every=300)
    assert sizes(node)[1] == 0


@pytest.mark.parametrize(
    ("limits", "subnet_free", "advice"),
    [(Limits(3, 9, (3,), False), 4000, "a larger instance type"), (SMALL, 123, "128 free addresses")],
)
def test_it_stays_with_single_addresses_where_it_can_have_no_prefix(limits, subnet_free, advice):
    node = Node(limits, subnet_free, mode="auto")
    assert status.max_pods(node.snapshot) == 29
    assert fill(node, 110, gap=0) == 27
    assert sizes(node) == (27, 0)
    assert advice in str(outlook.refusal(node.snapshot))


def test_a_node_that_secondary_mode_has_filled_grows_once_a_container_has_ended():
    node = Node(SMALL)
    node.start(27, gap=1)
    node.settings = parse({"mode": "auto"})
    assert status.max_pods(node.snapshot) == 29
    node.stop(node.owners[:1])
    node.wait(40, every=10)
    assert fill(node, 110, gap=1) == 26 + 16


@pytest.mark.parametrize("target", ["warm_eni_target", "warm_prefix_target"])
def test_a_target_that_counts_in_one_size_is_refused(target):
    with pytest.raises(InvalidInput, match=f"{target} needs mode"):
        parse({"mode": "auto", target: 1})


@given(st.integers(0, 300), st.integers(1, 8), st.none() | st.integers(0, 400))
def test_a_split_stays_within_the_slots_and_max_addresses_and_is_no_worse_than_single_addresses(empty, owed, allowed):
    split = slots.split(empty, owed, allowed)
    assert min(split.singles, split.prefixes) >= 0 and split.singles + split.prefixes <= empty
    assert (empty if allowed is None else min(empty, allowed)) <= split.addresses <= (allowed or split.addresses)


@budget(max_examples=60, deadline=None, derandomize=True)
@given(TYPES, OPTIONS, WAVES, st.sampled_from([0, 20]), st.randoms(use_true_random=True))
@example(Limits(2, 1, (2,), True), {"warm_ip_target": 0}, [], 0, random.Random(0))
def test_what_max_pods_has_promised_can_start_whatever_came_before(limits, options, waves, gap, chance):
    node = Node(limits, mode="auto", **options)
    promised = status.max_pods(node.snapshot, 0)
    go_through(node, waves, chance)
    assert status.max_pods(node.snapshot, 0) == promised
    assert fill(node, promised, gap) >= promised
    assert sum(block.size for block in node.snapshot.blocks) <= options.get("max_addresses", 1000)


@budget(max_examples=60, deadline=None, derandomize=True)
@given(TYPES, OPTIONS, WAVES, st.sampled_from([100, 140, 200, 4000]), st.randoms(use_true_random=True))
def test_a_node_that_is_left_alone_comes_to_rest(limits, options, waves, subnet_free, chance):
    node = Node(limits, subnet_free, mode="auto", **options)
    go_through(node, waves, chance)
    node.wait(DAY, every=2000)
    assert node.wait(DAY / 4, every=2000) == []


@budget(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from([SMALL, LARGE]), WAVES, st.randoms(use_true_random=True))
def test_without_containers_it_ends_as_small_as_a_new_one(limits, waves, chance):
    node = Node(limits, mode="auto")
    go_through(node, waves, chance)
    node.stop(running(node))
    node.wait(DAY, every=2000)
    assert (sizes(node)[1], node.extra_enis) == (0, 0) and 3 <= node.ready <= 10
