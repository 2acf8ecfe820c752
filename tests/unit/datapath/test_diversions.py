"""Which of other people's routing rules are reported for taking the containers' traffic."""

from dataclasses import replace

import pytest
from unit.datapath.nodes import PRIMARY, SECOND, block, dual_stack, node, two_enis

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import diversions
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Rule

VPN = Rule(table=51, priority=100, takes_all=True)
HAS_DEFAULT_ROUTE = {("ipv4", 2): True, ("ipv4", 51): True, ("ipv6", 51): True, ("ipv4", 52): False}


def reported(host, *rules):
    shared = host.with_others(tables=HAS_DEFAULT_ROUTE, rules=rules)
    return list(diversions.find(shared.state, shared.kernel))


@pytest.mark.parametrize(
    ("host", "rule", "caught"),
    [
        pytest.param(two_enis(), VPN, "10.0.0.7/32", id="everything"),
        pytest.param(two_enis(), replace(VPN, priority=1536), "10.0.0.7/32", id="at our own priority"),
        pytest.param(two_enis(), replace(VPN, source="10.0.1.0/24"), "10.0.1.7/32", id="one ENI's addresses"),
        pytest.param(dual_stack(), replace(VPN, family="ipv6"), "2001:db8:0:a:2::/80", id="IPv6"),
    ],
)
def test_a_rule_that_takes_all_of_a_blocks_traffic_is_reported(host, rule, caught):
    assert reported(host, rule) == [
        f"the routing rule with priority {rule.priority} is not ours, "
        f"and sends traffic from {caught} to table {rule.table} in place of its ENI"
    ]


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(replace(VPN, priority=1537), id="after ours"),
        pytest.param(replace(VPN, takes_all=False), id="for some traffic"),
        pytest.param(replace(VPN, table=52), id="to a table without a default route"),
        pytest.param(replace(VPN, source="192.168.0.0/16"), id="for other sources"),
        pytest.param(replace(VPN, family="ipv6"), id="for the other family"),
        pytest.param(replace(VPN, table=254), id="to the main table, which our marks go before"),
    ],
)
def test_any_other_rule_is_passed_over(rule):
    assert reported(two_enis(), rule) == []


def test_a_vpn_that_leaves_the_nodes_own_network_to_the_main_table_is_passed_over():
    exception = Rule(254, 99, suppress=0)
    assert reported(two_enis(), exception, VPN) == []
    assert len(reported(two_enis(), VPN, replace(exception, priority=101))) == 1


def test_a_block_that_is_gone_has_no_traffic_to_take():
    assert reported(node([PRIMARY, SECOND], [block("10.0.1.7/32", SECOND, "returned")]), VPN) == []


def test_the_rule_of_aws_node_is_passed_over_only_on_a_node_that_was_taken_over():
    rule = Rule(2, 1536, "10.0.1.7/32", takes_all=True)
    assert len(reported(two_enis(), rule)) == 1
    assert reported(two_enis().with_pool(adopted_prefix="eni"), rule) == []
