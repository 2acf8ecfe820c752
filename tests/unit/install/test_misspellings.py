"""Which names are taken for misspellings of ours, and which for the user's own."""

import pytest
from ansible.template import Templar

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _misspellings, _variables

MISSES = {
    "vpcnet_security_groups": [
        *("vpcnet_security_group", "vpcnet_securitygroups", "vpcnet_security_group_ids", "vpcnet_sec_groups"),
        *("vpnet_security_groups", "vcpnet_security_groups", "vpc_net_security_groups", "vpcnet__security_groups"),
        *("VPCNET_SECURITY_GROUPS", "vpcnetsecurity_groups", "vpcnet_cni_security_groups", "vpcent_security_group"),
    ],
    "vpcnet_warm_ip_target": [
        "vpcnet_warm_ip_targt",
        "vpcnet_ip_warm_target",
        "vpcnet_warm_ips",
        "vpcnet-warm-ip-target",
    ],
    "vpcnet_minimum_ip_target": ["vpcnet_min_ip_target"],
    "vpcnet_ip_families": ["vpcnet_ip_family"],
    "vpcnet_agent_environment": ["vpcnet_agent_env"],
    "vpcnet_cooldown": ["vpcnet_cool_down", "vpcnet_cooldown_seconds"],
    "vpcnet_mtu": ["vpcnet_MTU", "vpcnet_mut"],
    "vpcnet_take_over": ["vpcnet_takeover"],
    "vpcnet_hosts": ["vpcnet_host"],
}
OWN = [
    *("vpcnet_team", "vpcnet_owner", "vpcnet_version", "vpcnet_node", "vpcnet_stage", "vpcnet_vpc_id", "vpcnet_notes"),
    *("vpcnet_subnets_by_zone", "vpcnet_enabled", "vpcnet_name", "vpcnet_", "vpcnet", "vpc_subnets", "vnet_subnets"),
    *("vault_vpcnet_secret_key", "_vpcnet_mode", "__vpcnet_step", "vpc_network_name", "mtu"),
]


@pytest.mark.parametrize(("typed", "meant"), [(typed, meant) for meant in MISSES for typed in MISSES[meant]])
def test_a_near_miss_is_refused_with_the_name_that_was_meant(typed, meant):
    with pytest.raises(InvalidInput, match=rf"^{typed} is not .* Did you mean {meant}\?"):
        _misspellings.refuse_names({typed: 1, "vpcnet_serial": 1, "other": 1})


def test_every_variable_is_refused_with_any_one_letter_left_out():
    passed = []
    for name in _variables.specs():
        for typed in {name[:place] + name[place + 1 :] for place in range(len(name))}:
            try:
                _misspellings.refuse_names({typed: 1})
                passed.append(typed)
            except InvalidInput:
                continue
    assert passed == []


def test_our_variables_nested_under_the_prefix_are_refused():
    with pytest.raises(InvalidInput, match="Did you mean vpcnet_mode"):
        _misspellings.refuse_names({"vpcnet": {"mode": "prefix"}})


def test_a_users_own_variables_pass_and_those_with_our_prefix_get_a_warning():
    variables = dict.fromkeys([*OWN, *_variables.specs()], 1)
    _misspellings.refuse_names(variables)
    warned = [warning.split()[0] for warning in _misspellings.warnings(variables)]
    assert warned == sorted(name for name in OWN if name.startswith("vpcnet_"))


def test_a_result_or_a_variable_that_one_of_ours_is_made_from_is_no_misspelling():
    variables = {
        "vpcnet_security_group": "sg-1",
        "vpcnet_security_groups": ["{{ vpcnet_security_group }}"],
        "vpcnet_subnet": {"changed": False},
    }
    _misspellings.refuse_names(variables)
    assert _misspellings.warnings(variables) == []


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("container_tuning", {"sysctls": {}}, "sysctls"),
        ("host_tuning", {"enis": {"txqlne": 1}}, "txqlne"),
        ("networks", [{"name": "a", "tunning": {}}], "tunning"),
        ("chained_plugins", [{"type": "bandwidth", "egresRate": 1}], "egresRate"),
        ("chained_plugins", [{"type": "portmap", "capabilites": {}}], "capabilites"),
        ("chained_plugins", [{"type": "portmap", "capabilities": {"portMapping": True}}], "portMapping"),
        ("agent_environment", {"HTTPS_PORXY": "x"}, "HTTPS_PORXY"),
        ("agent_environment", {"aws_profile": "x"}, "aws_profile"),
    ],
)
def test_a_misspelt_key_is_refused(name, value, key):
    with pytest.raises(InvalidInput, match=key):
        _misspellings.refuse_keys({f"vpcnet_{name}": value}, Templar())


def test_keys_that_others_read_pass():
    environment = dict.fromkeys(["FTP_PROXY", "Https_Proxy", "NO_PROXY", "AWS_ENDPOINT_URL_STS", "TZ"], "x")
    plugins = [{"type": "portmap", "SNAT": True}, {"type": "bandwidth", "unshapedSubnets": []}, {"type": "x", "typ": 1}]
    _misspellings.refuse_keys({"vpcnet_agent_environment": environment, "vpcnet_chained_plugins": plugins}, Templar())
