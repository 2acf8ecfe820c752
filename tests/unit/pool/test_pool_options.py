"""The option `pools`, as people write it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import PoolSettings, overridden, parse

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-1, 20)
    | st.sampled_from(["", "sg-1", "subnet-1", "prefix", "shop", " a "]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["mtu", "a", 1]), inner, max_size=2),
    max_leaves=3,
)
OPTIONS = st.dictionaries(st.sampled_from([*PoolSettings.__dataclass_fields__, "mtu", 7]), VALUES, max_size=2)


@given(st.dictionaries(st.sampled_from(["a", "b", " a", "A", "default", 1, None]), OPTIONS | VALUES, max_size=2))
def test_any_value_is_refused_with_a_cause_or_survives_being_stored(pools):
    try:
        parsed = parse({"pools": pools})
    except InvalidInput as error:
        assert ": " in str(error)
    else:
        assert len(parsed.named_pools) == len(pools)
        assert parse(json.loads(json.dumps(parsed.as_options()))) == parsed


def test_a_named_pool_inherits_nothing_and_their_order_means_nothing():
    own = {"mode": "prefix", "security_groups": ["sg-1"], "warm_ip_target": 5, "tags": {"team": "web"}}
    parsed = parse(own | {"pools": {"b": None, "a": {}}})
    assert list(parsed.pools.items())[1:] == [("a", PoolSettings()), ("b", PoolSettings())]


@pytest.mark.parametrize(
    ("pools", "cause"),
    [
        (["payments"], "use a mapping from each pool's name"),
        ({"Payments": {}}, "no name for a pool"),
        ({"../etc": {}}, "no name for a pool"),
        ({"default": {}}, "the other options describe"),
        ({"host": {}}, "container runtimes use"),
        ({f"p{number}": {} for number in range(65)}, "at most 64"),
        ({"a": ["sg-1"]}, "pool a: its options are"),
        ({"a": {"security_group": "sg-1"}}, "pool a: security_group is not a pool option: write security_groups"),
        ({"a": {"vpcnet_mode": "prefix"}}, "write mode"),
        ({"a": {"snat": False}}, "pool a: snat is an option of the whole node"),
        ({"a": {"use_primary_eni": True}}, "set it outside pools"),
        ({"a": {"security_groups": ["payments"]}}, "pool a: security_groups has 'payments'"),
        *(({"a": {"security_groups": empty}}, "security_groups is empty") for empty in ([], "", " ", None)),
        ({"a": {"subnets": []}}, "subnets is empty"),
        ({"a": {"namespaces": []}}, "namespaces is empty"),
        ({"a": {"namespaces": ["shop-*"]}}, "whole name"),
        ({"a": {"namespaces": [False]}}, "in quotes"),
        ({"a": {"namespaces": "x, y"}, "b": {"namespaces": ["y"]}}, "a and b both list the namespace y"),
        ({"a": {"warm_prefix_target": 1}}, "pool a: warm_prefix_target needs mode: prefix"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(pools, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse({"pools": pools})


def test_the_controller_refills_only_pools_with_fixed_targets():
    with pytest.raises(InvalidInput, match="pool a: refill: controller needs fixed targets"):
        parse({"refill": "controller", "warm_ip_target": 1, "pools": {"a": {}}})


def test_a_warning_names_its_pool():
    parsed = parse({"pools": {"a": {"warm_ip_target": 1, "max_idle_addresses": 3}}})
    assert overridden(parsed) == ["pool a: max_idle_addresses has no effect with fixed targets"]
