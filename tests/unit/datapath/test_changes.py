"""What a repair does, and in which order, when something changes on a node that was right."""

from dataclasses import replace

import pytest
from unit.datapath.fake_kernel import applied, repaired
from unit.datapath.nodes import PRIMARY, SECOND, block, container, dual_stack, named, node, two_enis
from unit.datapath.words import commands, lines

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Address


def with_blocks(before, *blocks):
    return replace(before, state=before.state.with_blocks(blocks))


def with_lease(before, lease):
    return before.with_pool(leases={**before.state.leases, lease.address: lease})


def test_nothing_is_planned_without_the_primary_eni_or_its_link():
    assert node(enis=[]).fixes() == []
    assert repaired(two_enis()).without_link("eth0").fixes() == []


def test_an_eni_is_found_by_its_mac_and_a_vlan_on_it_is_passed_over():
    with_vlan = repaired(two_enis()).with_link("eth1.7", mac=SECOND.mac)
    assert with_vlan.fixes() == []


def test_a_new_block_gets_its_rules_and_its_first_container_adds_none():
    grown = with_blocks(repaired(two_enis()), block("10.0.1.16/28", SECOND))
    assert commands(grown.fixes()) == lines("""
        ip route add unreachable 10.0.1.16/28 metric 4096
        ip rule add 512: from all to 10.0.1.16/28 lookup main
        ip rule add 1532: from 10.0.1.16/28 lookup main suppress_prefixlength 1
        ip rule add 1536: from 10.0.1.16/28 lookup 2
    """)

    lease = container("vpcn-c", "10.0.1.17")
    started = with_lease(repaired(grown), lease).with_link("vpcn-c", alias=str(lease.owner))
    assert commands(started.fixes()) == lines("""
        ip address add 169.254.1.1 peer 10.0.1.17 dev vpcn-c
        ip route add 10.0.1.17 dev vpcn-c
    """)


def test_a_link_that_add_has_not_finished_is_left_to_it():
    half_made = repaired(node()).with_link("vpcn-c", up=False)
    assert with_lease(half_made, container("vpcn-c", "10.0.0.7")).fixes() == []


def test_a_containers_link_is_brought_up_but_a_named_leases_link_is_waited_for():
    both = node(leases=[container("vpcn-a", "10.0.0.7"), named("vm", "10.0.0.8", "tap0")])
    down = repaired(both).with_link("vpcn-a", up=False).with_link("tap0", up=False)
    down = down.with_kernel(routes=frozenset(route for route in down.kernel.routes if route.link == "eth0"))
    assert commands(down.fixes()) == ["ip link set vpcn-a up", "ip route add 10.0.0.7 dev vpcn-a"]


def test_a_returned_block_loses_its_rules():
    before = repaired(node([PRIMARY, SECOND], [block("10.0.1.7/32", SECOND)]))
    assert commands(with_blocks(before, block("10.0.1.7/32", SECOND, "returned")).fixes()) == lines("""
        ip rule del 512: from all to 10.0.1.7 lookup main
        ip rule del 1532: from 10.0.1.7 lookup main suppress_prefixlength 1
        ip rule del 1536: from 10.0.1.7 lookup 2
        ip route del unreachable 10.0.1.7 metric 4096
    """)


def test_a_leased_address_of_a_lost_prefix_follows_the_block_that_has_it_now():
    before = node([PRIMARY, SECOND], [block("10.0.1.16/28", PRIMARY, "lost")], [container("vpcn-a", "10.0.1.17")])
    regained = with_blocks(repaired(before), block("10.0.1.17/32", SECOND))
    assert commands(regained.fixes()) == lines("""
        ip rule add 1532: from 10.0.1.17 lookup main suppress_prefixlength 1
        ip rule add 1536: from 10.0.1.17 lookup 2
    """)


def test_a_move_to_another_table_adds_the_new_way_before_it_removes_the_old():
    crowded = repaired(two_enis()).with_others(tables={("ipv4", 2): False})
    assert commands(crowded.fixes()) == lines("""
        ip route add default via 10.0.0.1 dev eth1 table 8601
        ip rule add 1536: from 10.0.1.5 lookup 8601
        ip rule add 1536: from 10.0.1.7 lookup 8601
        ip rule add 1024: from all fwmark 0x100/0xf80 lookup 8601
        ip rule del 1024: from all fwmark 0x100/0xf80 lookup 2
        ip rule del 1536: from 10.0.1.5 lookup 2
        ip rule del 1536: from 10.0.1.7 lookup 2
        ip route del default via 10.0.0.1 dev eth1 table 2
    """)


def test_a_route_that_is_in_the_way_of_its_successor_goes_first():
    before = repaired(node(leases=[named("vm", "10.0.0.7", "tap0")])).with_link("tap1")
    assert commands(with_lease(before, named("vm", "10.0.0.7", "tap1")).fixes()) == lines("""
        ip route del 10.0.0.7 dev tap0
        ip address add 169.254.1.1 peer 10.0.0.7 dev tap1
        ip route add 10.0.0.7 dev tap1
        ip address del 169.254.1.1 peer 10.0.0.7 dev tap0
    """)


def test_a_container_keeps_its_rules_and_its_table_until_a_read_has_shown_its_block():
    rebuilt_store = repaired(two_enis()).with_pool(enis={PRIMARY.id: PRIMARY}, blocks={})
    kernel = repaired(rebuilt_store).kernel
    assert {(rule.source, rule.destination) for rule in kernel.rules if rule.table and not rule.mark} == {
        ("", "10.0.0.7/32"),
        ("", "10.0.1.7/32"),
        ("10.0.1.7/32", ""),
    }
    assert [route.link for route in kernel.routes if route.table == 2] == ["eth1"]


def test_ipv6_leaves_with_its_last_block():
    before = node([PRIMARY], [block("2001:db8:0:a:1::/80", PRIMARY)], ip_families=["ipv4", "ipv6"])
    switched_off = repaired(before).with_options(ip_families=["ipv4"]).with_pool(ip_families=("ipv4",))
    assert switched_off.fixes() == []
    assert commands(switched_off.with_pool(blocks={}).fixes()) == lines("""
        ip -6 rule del 512: from all to 2001:db8:0:a:1::/80 lookup main
        ip -6 rule del 1024: from all fwmark 0xe00/0xf80 goto 1535
        ip -6 rule del 1024: from all fwmark 0xf00/0xf80 lookup 8600
        ip -6 rule del 1530: from all fwmark 0x80/0xf80 goto 1537
        ip -6 rule del 1530: from all fwmark 0xe80/0xf80 goto 1537
        ip -6 rule del 1531: from all to 2001:db8:0:a::/64 goto 1535
        ip -6 rule del 1532: from 2001:db8:0:a:1::/80 lookup main suppress_prefixlength 1
        ip -6 rule del 1535: from all nop
        ip -6 rule del 1536: from 2001:db8:0:a:1::/80 lookup 8600
        ip -6 rule del 1537: from all nop
        ip -6 route del default via fe80:ec2::1 dev eth0 table 8600 metric 1024
        ip -6 route del unreachable 2001:db8:0:a:1::/80 metric 4096
        nft delete table ip6 vpcnet
    """)


@pytest.mark.parametrize(
    ("option", "tables"), [("snat", ["ip"]), ("source_guard", ["ip", "ip6"]), ("metadata_guard", ["ip", "ip6"])]
)
def test_a_switch_replaces_only_the_tables_that_it_concerns(option, tables):
    switched = repaired(dual_stack()).with_options(**{option: False})
    assert commands(switched.fixes()) == [f"nft replace table {family} vpcnet" for family in tables]


def test_removal_takes_all_but_what_goes_with_a_containers_link():
    leases = [container("vpcn-a", "10.0.1.17"), named("vm", "10.0.1.18", "tap0"), named("service", "10.0.1.19", "lo")]
    before = repaired(node([PRIMARY, SECOND], [block("10.0.1.16/28", SECOND)], leases))
    after = applied(before, plan.removals(before.state, before.observed)).without_link("vpcn-a")
    assert not after.kernel.addresses | after.kernel.routes | after.kernel.rules
    assert not after.nftables


def test_other_softwares_use_of_the_same_gateway_is_left_alone():
    before = repaired(two_enis()).with_link("tap9")
    theirs = Address("tap9", "169.254.1.1", "192.168.7.2")
    shared = before.with_kernel(addresses=before.kernel.addresses | {theirs})
    assert shared.fixes() == []
    assert theirs not in [fix.item for fix in plan.removals(shared.state, shared.observed)]
