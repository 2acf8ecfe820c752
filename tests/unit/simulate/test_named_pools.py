"""pool_simulate for one pool of several."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.simulate.trace import Container
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _simulation

POOLS = {"payments": {}}


def run(containers, **given):
    arguments = {**dict.fromkeys(_simulation.ARGUMENTS), "instance_type": "m5.large", "pools": POOLS, **given}
    return _simulation.run(arguments, {"node": [Container(*each) for each in containers]}, None, check=True)


@pytest.mark.parametrize(("second", "waited"), [(300, 50), (3000, 100)])
def test_a_pool_without_a_target_has_a_start_wait_for_its_eni_and_gives_that_back_when_it_is_unused(second, waited):
    found = run([(0, 10), (second, None)], pool="payments")
    assert (found["waited_percent"], found["mean_wait_seconds"]) == (waited, 6)


@pytest.mark.parametrize("pool", ["default", "payments"])
def test_the_other_pools_place_is_not_there_for_the_replayed_one(pool):
    found = run([(60 * number, None) for number in range(20)], pool=pool)
    assert found["unserved_percent"] == 100 * (20 - 18) / 20


def test_compare_changes_the_pool_that_is_replayed():
    compare = [{"warm_ip_target": 3}, {"warm_ip_target": None, "cooldown": 5}]
    found = run([(0, None)], pool="payments", pools={"payments": {"warm_ip_target": 1}}, compare=compare)
    assert [(each["name"], each["waited_percent"]) for each in found["comparison"]] == [
        ("warm_ip_target: 1", 0),
        ("warm_ip_target: 3", 0),
        ("policy: auto, cooldown: 5", 100),
    ]
    assert [each["idle_per_node"] for each in found["comparison"][:2]] == [0 + 1, 2 + 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "set pool to one of default, payments"),
        ({"pool": "paymnts"}, "choose one of default, payments"),
        ({"pools": None, "compare": [{"pools": POOLS}]}, "entry 1 of compare: pools is set"),
        ({"pool": "payments", "compare": [{"pools": None}]}, "entry 1 of compare: pool is 'payments'"),
    ],
)
def test_pools_are_never_ignored(given, message):
    with pytest.raises(InvalidInput, match=message):
        run([(0, None)], **given)
