"""What people type for the roles and playbooks."""

import pytest
from ansible.template import Templar

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import agent_units, credentials
from ansible_collections.vpcnet.cni.plugins.module_utils._core.verify import traffic
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _variables


def test_variables_from_a_command_line_get_their_types():
    given = _variables.read({"vpcnet_mtu": "1500", "vpcnet_take_over": "no", "vpcnet_mode": None}, Templar())
    assert (given["mtu"], given["take_over"], given["mode"]) == (1500, False, None)


def test_a_wrong_type_names_the_variable():
    with pytest.raises(InvalidInput, match="vpcnet_warm_ip_target"):
        _variables.read({"vpcnet_warm_ip_target": "many"}, Templar())


@pytest.mark.parametrize("environment", [{"A B": "1"}, {"A": "1\nExecStart=x"}, {"A": ["1"]}, {"A": None}])
def test_the_agents_environment_is_one_line_a_variable(environment):
    with pytest.raises(InvalidInput, match="vpcnet_agent_environment"):
        agent_units.render(environment, None)


@pytest.mark.parametrize("path", ["metrics/a.prom", "/a\nUser=x/a.prom", '/a"b/a.prom', "/a/../a.prom"])
def test_a_metrics_path_cannot_add_to_the_unit(path):
    with pytest.raises(InvalidInput, match="vpcnet_metrics_textfile"):
        agent_units.render({}, path)


@pytest.mark.parametrize(
    "text", ["", "db.internal:443", "10.0.0.1:", "10.0.0.1:70000", "10.0.0.256", "[2001:db8::5]:", "fe80::1%eth0"]
)
def test_a_target_is_an_address_and_perhaps_a_port(text):
    with pytest.raises(InvalidInput, match="vpcnet_verify_targets"):
        traffic.parse_target(text)


def test_an_ipv6_target_has_a_port_only_after_brackets():
    typed = [" 2001:DB8:0::5 ", "2001:db8::5:443", "[2001:db8::5]:443"]
    found = [("2001:db8::5", None), ("2001:db8::5:443", None), ("2001:db8::5", 443)]
    assert list(map(traffic.parse_target, typed)) == [traffic.Target(*each) for each in found]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("[default]\nregion = eu-west-1\n", False),
        ("[default]\n# aws_access_key_id = old\n", False),
        ("\ufeff[default]\r\nAWS_ACCESS_KEY_ID=x\r\n", True),
        ("[profile a]\ncredential_process = /bin/x\n", True),
    ],
)
def test_a_file_counts_only_if_it_leads_to_credentials(tmp_path, monkeypatch, text, found):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_bytes(text.encode())
    assert credentials.are_configured({"BOTO_CONFIG": str(tmp_path / "none")}) is found
