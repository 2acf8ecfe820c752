"""Targets, limits and selection, on nodes that really ask EC2."""

from collections import Counter

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import targets


def places(node, leases):
    return [node.state.enis[node.state.block_of(lease.address).eni].place for lease in leases]


@pytest.mark.parametrize(
    ("instance_type", "options", "grown", "shrunk"),
    [
        ("m5.xlarge", {"warm_ip_target": 2}, [14, 14, 9], [8]),
        ("m5.xlarge", {"warm_eni_target": 1}, [14, 14, 14, 14], [14, 14]),
        ("t3.nano", {"mode": "prefix", "warm_ip_target": 1}, [1, 1], [1]),
        ("m5.large", {"mode": "prefix", "warm_prefix_target": 1}, [4], [2]),
    ],
)
def test_replacing_the_last_containers_one_by_one_frees_what_they_pinned(rig, instance_type, options, grown, shrunk):
    node = rig(instance_type, **options)
    leases = node.start(30 if instance_type == "t3.nano" else 35)
    assert node.held == grown
    survivors = leases[2::5][-6:]
    node.release(*(lease for lease in leases if lease not in survivors))
    for lease in survivors:
        node.run(40)
        node.start(1)
        node.release(lease)
    node.run(40)
    assert node.held == shrunk


def test_a_released_address_cools_across_a_restart(rig, clock):
    node = rig(warm_ip_target=0, minimum_ip_target=1, max_addresses=1)
    (lease,) = node.start(1)
    node.release(lease, lease)
    clock.now += 29
    node.restart()
    with pytest.raises(NoAddress, match="cooling"):
        node.lease()
    clock.now += 1
    assert node.lease().address == lease.address


def test_cooling_ends_on_time_after_the_clock_is_set_back(rig, clock):
    node = rig(warm_ip_target=0, minimum_ip_target=1)
    node.release(*node.start(1))
    clock.now -= 86400
    node.run(40)
    assert len(node.ready) == 1


def test_a_surplus_must_last_release_delay(rig):
    node = rig(warm_ip_target=2, release_delay=100, cooldown=0)
    node.release(*node.start(3))
    node.run(80)
    assert node.held == [5]
    node.run(40)
    assert node.held == [2]


def test_max_deviation_never_leaves_a_caller_waiting(rig, clock):
    node = rig(warm_ip_target=2, max_deviation=5)
    node.settle()
    assert node.held == [0]
    node.store.update(
        lambda pool: leasing.wait(pool, node.settings, LeaseRequest("named", Owner("first")), clock.now, clock.now + 30)
    )
    node.settle()
    assert node.held == [3]


@pytest.mark.parametrize(
    ("limit", "held"),
    [({"max_eni": 2}, [9, 9]), ({"max_addresses": 11}, [9, 2]), ({"use_primary_eni": False}, [0, 9, 9])],
)
def test_a_limit_holds_when_set_before_or_after_growth(rig, limit, held):
    fresh, full = rig(warm_ip_target=50, **limit), rig(warm_ip_target=50)
    full.settle()
    full.configure(warm_ip_target=50, **limit)
    for node in (fresh, full):
        assert node.settle()
        assert (node.held, node.snapshot.counts.capacity) == (held, sum(held))
        assert f"capacity of {sum(held)}" in targets.beyond_capacity(node.snapshot)[0]


def test_a_lowered_max_addresses_holds_before_the_surplus_has_gone_back(rig):
    node = rig(warm_ip_target=5)
    node.start(2)
    node.configure(warm_ip_target=5, max_addresses=2)
    assert len(node.ready) == 5
    with pytest.raises(NoAddress, match="at_capacity"):
        node.lease()


def test_spread_alternates_enis_and_network_cards(rig):
    node = rig("m6in.32xlarge", selection="spread", warm_eni_target=4)
    node.settle()
    assert places(node, [node.lease() for _ in range(5)]) == [(0, 0), (1, 0), (0, 1), (1, 1), (0, 0)]


def test_growth_goes_on_to_the_next_network_card_when_the_first_is_full(rig):
    node = rig("m6in.32xlarge", warm_eni_target=9)
    node.settle()
    assert [(eni.card, eni.device) for eni in node.truth] == [(0, device) for device in range(8)] + [(1, 0)]


def test_random_uses_every_eni(rig):
    node = rig(selection="random", warm_eni_target=3)
    node.settle()
    assert len(Counter(places(node, [node.lease() for _ in range(15)]))) == 3


@pytest.mark.parametrize(("selection", "device"), [("fullest", 1), ("lowest_device", 0)])
def test_fullest_prefers_a_used_prefix_to_a_low_device(rig, selection, device):
    node = rig("t3.nano", mode="prefix", minimum_ip_target=32, selection=selection, cooldown=0)
    node.release(*node.start(17)[:16])
    assert places(node, [node.lease()]) == [(0, device)]


def test_an_owner_keeps_its_address_and_cannot_swap_it_silently(rig):
    node = rig(warm_ip_target=2)
    (lease,) = node.start(1)
    assert (
        leasing.lease(node.state, node.settings, LeaseRequest(lease.kind, lease.owner), node.clock.now + 5)[1] == lease
    )
    with pytest.raises(InvalidInput, match="release that"):
        leasing.lease(
            node.state, node.settings, LeaseRequest(lease.kind, lease.owner, (min(node.ready),)), node.clock.now
        )


def test_a_named_address_displaces_an_idle_one_on_a_full_node(rig, clock):
    node = rig(warm_eni_target=3)
    node.settle()
    wanted = LeaseRequest("named", Owner("vm"), ("10.0.7.7",))
    node.store.update(lambda pool: leasing.wait(pool, node.settings, wanted, clock.now, clock.now + 30))
    node.settle()
    assert "10.0.7.7" in node.assigned - node.ready
    assert leasing.lease(node.state, node.settings, wanted, clock.now)[1].address == "10.0.7.7"
