"""Each configuration has a file in pages/ with all of its settings, addresses, routes, rules and nftables rules."""

from dataclasses import replace
from pathlib import Path

import pytest
from unit.datapath.fake_kernel import repaired
from unit.datapath.nodes import DUAL_STACK, PRIMARY, SECOND, THIRD, block, container, dual_stack, named, node, two_enis
from unit.datapath.page import page_of
from unit.datapath.words import lines

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Address, Rule

PAGES = Path(__file__).parent / "pages"
ON_PRIMARY = [block("10.0.0.7/32", PRIMARY), block("10.0.0.8/32", PRIMARY)]
WEB = container("vpcn-a", "10.0.0.7")
IN_OTHER_SUBNET = replace(SECOND, address="100.64.0.5", subnet="subnet-b")
ON_SECOND_CARD = replace(SECOND, card=1)
OF_PAYMENTS = replace(SECOND, pool="payments")

CONFIGURATIONS = {
    "primary_eni": node([PRIMARY], ON_PRIMARY, [WEB]),
    "second_eni": two_enis(),
    "prefix_mode": node(
        [PRIMARY, SECOND],
        [block("10.0.0.16/28", PRIMARY), block("10.0.1.16/28", SECOND)],
        [container("vpcn-a", "10.0.1.17"), container("vpcn-b", "10.0.1.18")],
        mode="prefix",
    ),
    "other_subnet": node([PRIMARY, IN_OTHER_SUBNET], [block("100.64.0.7/32", IN_OTHER_SUBNET)]),
    "second_card": node([PRIMARY, ON_SECOND_CARD], [block("10.0.1.7/32", ON_SECOND_CARD)]),
    "foreign_eni": node([PRIMARY, replace(THIRD, role="foreign")], mtu=1400),
    "dual_stack": dual_stack(),
    "ipv6_alone": node(
        [PRIMARY],
        [block("2001:db8:0:a:1::/80", PRIMARY)],
        [container("vpcn-a", "2001:db8:0:a:1::7")],
        ip_families=["ipv6"],
    ),
    "snat_off": two_enis(snat=False),
    "snat_excluded_cidrs": node(snat_exclude_cidrs=["192.168.0.0/24", "10.200.0.0/16", "10.200.4.0/24"]),
    "source_guard_off": node(source_guard=False),
    "metadata_guard_off": node(metadata_guard=False),
    "guards_off": node(source_guard=False, metadata_guard=False, ip_families=["ipv4", "ipv6"]),
    "mark_mask": two_enis(mark_mask="0x1f000000"),
    "table_and_marks_taken": two_enis().with_others(
        tables={("ipv4", 2): True}, rules=(Rule(2, 2000, mark=0x100, mask=0x100),)
    ),
    "vpn_before_us": two_enis().with_others(
        tables={("ipv4", 51820): True},
        rules=(Rule(254, 510, suppress=0), Rule(51820, 511, mark=51820, mask=0xFFFFFFFF, inverted=True)),
        by_enis={"ipv4": ("0.0.0.0/0", "10.0.0.0/20", "172.31.0.0/16")},
    ),
    "vpn_after_us": dual_stack().with_others(
        tables={("ipv4", 52): True, ("ipv6", 52): True},
        rules=(Rule(52, 5270), Rule(254, 5260, family="ipv6", suppress=0), Rule(52, 5270, family="ipv6")),
        by_enis={"ipv6": ("::/0", "2001:db8:0:a::/64")},
        ipv6_in_main=("2001:db8:0:a::/64",),
    ),
    "lost_block": node(
        [PRIMARY, SECOND],
        [block("10.0.1.16/28", SECOND, "lost"), block("10.0.1.32/28", SECOND, "lost")],
        [container("vpcn-a", "10.0.1.17")],
        mode="prefix",
    ),
    "named_leases": node(
        [PRIMARY],
        [block("10.0.0.16/28", PRIMARY)],
        [named("vm", "10.0.0.17", "tap0"), named("service", "10.0.0.18", "lo"), named("spare", "10.0.0.19")],
        mode="prefix",
    ),
    "link_prefix": node([PRIMARY], ON_PRIMARY, [WEB, container("eni0123456789a", "10.0.0.8")], link_prefix="eni"),
    "named_pool": node(
        [PRIMARY, OF_PAYMENTS],
        [*ON_PRIMARY[:1], block("10.0.1.7/32", OF_PAYMENTS), block("2001:db8:0:a:2::/80", OF_PAYMENTS)],
        [WEB, container("vpcn-b", "10.0.1.7", "2001:db8:0:a:2::7")],
        **DUAL_STACK,
    ).with_kernel(addresses=frozenset({Address("eth0", "2001:db8:0:a::5")})),
    "named_pool_with_leases": node(
        [PRIMARY, OF_PAYMENTS, replace(THIRD, pool="payments")],
        [block("10.0.1.16/28", OF_PAYMENTS), block("10.0.2.16/28", THIRD)],
        [named("vm", "10.0.1.17", "tap0"), named("service", "10.0.2.18", "lo")],
    ).with_others(tables={("ipv4", 200): True}, rules=(Rule(200, 99),)),
}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_a_configuration_gets_the_datapath_on_its_page_and_nothing_else(name):
    assert page_of(CONFIGURATIONS[name]) == lines((PAGES / f"{name}.txt").read_text())


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_one_repair_is_enough(name):
    assert repaired(CONFIGURATIONS[name]).fixes() == []


def test_every_page_has_a_configuration():
    assert {path.stem for path in PAGES.iterdir()} == set(CONFIGURATIONS)
