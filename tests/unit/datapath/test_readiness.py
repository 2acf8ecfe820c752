"""What the datapath tells the pool: which containers run, and which ENIs and blocks can carry traffic."""

from dataclasses import replace

import pytest
from unit.datapath.fake_kernel import repaired
from unit.datapath.nodes import PRIMARY, SECOND, container, dual_stack, named, node, two_enis
from unit.datapath.words import commands

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import plan

IPV6_BLOCK = "2001:db8:0:a:2::/80"


def test_the_kernel_alone_shows_the_containers_leases():
    leases = [container("vpcn-a", "10.0.0.7", "2001:db8:0:a:1::7"), container("eni0123456789a", "10.0.0.8")]
    kernel = repaired(node(leases=[*leases, named("vm", "10.0.0.9", "tap0")])).kernel
    assert set(plan.running(kernel, 0.0)) == set(leases)


@pytest.mark.parametrize(("link", "alias"), [("vpcn-a", ""), ("eni0123456789a", "somebody else's")])
def test_a_link_without_our_alias_shows_no_lease(link, alias):
    kernel = repaired(node(leases=[container(link, "10.0.0.7")])).with_link(link, alias=alias).kernel
    assert plan.running(kernel, 0.0) == []


@pytest.mark.parametrize(
    ("failed", "held_back"),
    [
        ("sysctl net.ipv4.ip_forward=1", {PRIMARY.id, SECOND.id}),
        ("sysctl net.ipv4.conf.eth1.rp_filter=2", {SECOND.id}),
        ("ip link set eth1 up", {SECOND.id}),
        ("ip link set eth1 mtu 9001", set()),
        ("ip address add 10.0.1.5 dev eth1", {SECOND.id}),
        ("ip route add default via 10.0.0.1 dev eth1 table 2", {SECOND.id}),
        ("ip rule add 512: from all to 10.0.1.7 lookup main", {"10.0.1.7/32"}),
        ("ip rule add 1536: from 10.0.1.7 lookup 2", {"10.0.1.7/32"}),
        ("ip route add 10.0.1.7 dev vpcn-b", set()),
        ("sysctl net.ipv6.conf.all.forwarding=1", {IPV6_BLOCK}),
        ("ip -6 route add default via fe80:ec2::1 dev eth1 table 2 metric 1024", {IPV6_BLOCK}),
        ("ip -6 route add default via fe80:ec2::1 dev eth0 table 8600 metric 1024", set()),
        (f"ip -6 rule add 1536: from {IPV6_BLOCK} lookup 2", {IPV6_BLOCK}),
    ],
)
def test_a_fix_that_fails_holds_back_only_what_depends_on_it(failed, held_back):
    new = dual_stack()
    fixes = new.fixes()
    fix = fixes[commands(fixes).index(failed)]
    assert plan.needing(new.state, new.kernel, [fix]) == held_back
    assert plan.needing(new.state, new.kernel, [replace(fix, remove=True)]) == set()


def test_a_table_from_before_an_eni_came_serves_the_other_enis():
    grown = replace(two_enis(), nftables=repaired(node()).nftables)
    assert plan.firewall_serves(grown.state, grown.settings, grown.observed, PRIMARY.id)
    assert not plan.firewall_serves(grown.state, grown.settings, grown.observed, SECOND.id)


def test_a_table_with_somebody_elses_rule_serves_nobody_and_is_replaced():
    right = repaired(node())
    kernel = replace(right.observed, firewall={"ipv4": ("", *right.observed.firewall["ipv4"])})
    assert not plan.firewall_serves(right.state, right.settings, kernel, PRIMARY.id)
    assert commands(plan.fixes(right.state, right.settings, kernel)) == ["nft replace table ip vpcnet"]
