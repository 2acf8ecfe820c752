"""The option reserved_addresses, as people type it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved.entries import ReservedAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse

ENTRY = {"address": "10.0.0.9", "owner": "db", "elastic_ip": "eipalloc-1a", "allow_reassignment": True}
VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.text(), max_size=2)


def entries(value, **more):
    return parse({"reserved_addresses": value, **more}).reserved_addresses


@pytest.mark.parametrize(
    "typed",
    [
        ENTRY,
        [ENTRY, ENTRY],
        [{"address": " 10.0.0.9/32", "owner": "/db ", "elastic_ip": "eipalloc-1a\n", "allow_reassignment": "Yes"}],
        [{**ENTRY, "pool": "default"}],
    ],
)
def test_each_way_of_writing_an_entry_means_the_same(typed):
    assert entries(typed) == (ReservedAddress(**ENTRY),)


def test_an_address_alone_is_an_entry():
    assert entries("10.0.0.10, 10.0.0.9") == entries(["10.0.0.9", {"address": "10.0.0.10"}]) != ()


@pytest.mark.parametrize(
    ("value", "more", "cause"),
    [
        ([{"owner": "db"}], {}, "has no address"),
        ([{**ENTRY, "allow_reasignment": True}], {}, "write allow_reassignment"),
        ([{**ENTRY, "owner": None}], {}, "owner of 10.0.0.9 in reserved_addresses is empty"),
        ([{**ENTRY, "owner": "db-*"}], {}, "one container's name"),
        ([{**ENTRY, "owner": False}], {}, "one container's name"),
        ([{**ENTRY, "elastic_ip": "198.51.100.7"}], {}, "such as eipalloc-"),
        (["2001:db8::9"], {}, "only IPv4"),
        (["10.0.0.0/28"], {}, "write an IPv4 address"),
        ([ENTRY, "10.0.0.9"], {}, "two different entries"),
        ([ENTRY, {**ENTRY, "address": "10.0.0.10"}], {}, "to both 10.0.0.9 and 10.0.0.10"),
        ([{**ENTRY, "pool": "db"}], {}, "has the pool db"),
        ([{**ENTRY, "owner": "pay/db"}], {"pools": {"db": {"namespaces": ["pay"]}}}, "give it that pool"),
        ([ENTRY], {"exclude_addresses": ["10.0.0.0/24"]}, "also in exclude_addresses"),
        ([ENTRY], {"refill": "controller", "warm_ip_target": 1}, "needs refill: node"),
        ([ENTRY], {"ip_families": ["ipv6"]}, "needs ipv4"),
        (["10.0.0.9"] * 5000, {}, "at most 4096"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_cause(value, more, cause):
    with pytest.raises(InvalidInput, match=cause):
        entries(value, **more)


@given(st.sampled_from([*ENTRY, "pool"]), VALUES)
def test_any_value_is_refused_or_survives_being_stored(key, value):
    try:
        settings = parse({"reserved_addresses": [{**ENTRY, key: value}]})
    except InvalidInput:
        return
    assert parse(json.loads(json.dumps(settings.as_options()))) == settings
