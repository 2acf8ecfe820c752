import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unit.strategies import POOL_OPTIONS, seeded, settings_of

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import OPTIONS, overridden, parse


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"warm_ip_taget": 1}, "write warm_ip_target"),
        ({"warm_ip_target": -1}, "negative"),
        ({"warm_ip_target": True}, "whole number"),
        ({"cooldown": "30s"}, "whole number"),
        ({"warm_prefix_target": 1}, "needs mode: prefix"),
        ({"mode": "prefix", "warm_eni_target": 1}, "needs mode: secondary"),
        ({"policy": "auto", "warm_ip_target": 1}, "remove warm_ip_target"),
        ({"refill": "controller"}, "needs fixed targets"),
        ({"mode": "prefix", "max_addresses": 10}, "at least 16"),
        ({"exclude_addresses": ["10.0.0.5/24"]}, "host bits"),
        ({"subnets": [{}]}, "every subnet"),
        ({"subnets": ["pods"]}, "subnet-"),
        ({"tags": {"vpcnet:owner": "me"}}, "reserved"),
        ({"link_prefix": "eth"}, "one of eni, cali"),
        ({"mark_mask": "0x80"}, "five neighbouring bits"),
        ({"mark_mask": "7c"}, "five neighbouring bits"),
        ({"mark_mask": 0x1F000}, "kube-proxy"),
        ({"ip_families": []}, r"use \[ipv4\]"),
        ({"ip_families": ["ipv6", "IPv6"]}, r"use \[ipv4\]"),
        ({"ip_families": "dual"}, r"use \[ipv4\]"),
        ({"ip_families": ["ipv6"], "mtu": 1279}, "IPv6 needs 1280"),
        ({"exclude_addresses": ["2001:db8::/80"]}, "write IPv4 addresses"),
        ({"fleet": "a*"}, "wildcards"),
        ({"endpoint_url": "https://me:secret@example.com"}, "without a user name"),
    ],
)
def test_bad_settings_name_their_cause(options, cause):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        parse(options)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"warm_ip_target": " 5 ", "cooldown": 10.0}, {"warm_ip_target": 5, "cooldown": 10}),
        ({"snat": "No", "mtu": "", "mode": " prefix "}, {"snat": False, "mode": "prefix"}),
        ({"exclude_addresses": "10.0.0.9, 10.0.0.2"}, {"exclude_addresses": ["10.0.0.2/32", "10.0.0.9/32"]}),
        ({"subnets": {"tags": {"role/cni": 1}}}, {"subnets": [{"role/cni": "1"}]}),
        ({"ip_families": "IPv6, IPv4"}, {"ip_families": ["ipv6", "ipv4"]}),
        ({"adopt_addresses": "2001:DB8:0:0:1::/80"}, {"adopt_addresses": ["2001:db8:0:0:1::/80"]}),
        ({"metrics_listen": 9100}, {"metrics_listen": "127.0.0.1:9100"}),
    ],
)
def test_values_as_people_type_them(typed, clean):
    assert parse(typed) == parse(clean)


def test_the_policy_is_auto_until_a_target_is_set():
    given = [{}, {"minimum_ip_target": 0}, {"policy": "fixed"}, {"policy": "auto", "minimum_ip_target": 9}]
    assert [parse(options).default_pool.auto for options in given] == [True, False, False, True]


def test_an_overridden_target_gets_a_warning():
    assert "warm_eni_target has no effect" in overridden(parse({"warm_eni_target": 1, "warm_ip_target": 1}))[0]
    assert overridden(parse({"warm_eni_target": 1, "warm_ip_target": 0})) == []
    assert "warm_ip_target has no effect" in overridden(parse({"ip_families": ["ipv6"], "warm_ip_target": 1}))[0]
    assert "gives way" in overridden(parse({"policy": "auto", "minimum_ip_target": 9, "max_idle_addresses": 5}))[0]


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=12)
    | st.sampled_from(["sg-1", "subnet-1", "10.0.0.1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(st.sampled_from(list(OPTIONS)), VALUES, max_size=2))
def test_any_input_is_refused_clearly_or_survives_being_stored(options):
    try:
        parsed = parse(options)
    except InvalidInput as error:
        assert any(name in str(error) for name in options)
    else:
        assert parse(json.loads(json.dumps(parsed.as_options()))) == parsed


@seeded
@given(POOL_OPTIONS, st.booleans())
def test_valid_options_are_accepted_with_their_values_also_as_text(options, as_text):
    typed = {name: str(value) if as_text and isinstance(value, int) else value for name, value in options.items()}
    assert parse(json.loads(json.dumps(typed))) == settings_of(options)
