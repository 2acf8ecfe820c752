"""Routing alone keeps pools apart: on any node, after each step of any repair, and with the store lost."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from unit.datapath.fake_kernel import applied, repaired
from unit.datapath.lookup import TUNNEL, way
from unit.datapath.nodes import DUAL_STACK, PRIMARY, SECOND, THIRD, block, container, node

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import diversions, plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.isolation import tables
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Rule

FOURTH = replace(THIRD, id="eni-3", mac="02:00:00:00:00:03", address="10.0.3.5", device=3)
ELSEWHERE = ("10.0.9.9", "2001:db8:0:a:99::9")
OUTSIDE = ("198.51.100.9", "2001:db8:ffff::9")
DRAWN = settings(max_examples=12, deadline=None, derandomize=True, database=None)
POOLS = st.lists(st.sampled_from(["default", "payments", "back"]), min_size=3, max_size=3)
# A VPN that takes everything, as wg-quick sets it up, at any priority that leaves room before it.
VPNS = st.sampled_from([None, 9, 99, 399, 403, 406, 511, 5270])


def host_of(pools, vpn=None, count=4, spare=()):
    """A container on each of the first `count` ENIs. The ENIs numbered in `spare` have an unused block too."""
    enis = [PRIMARY, *(replace(eni, pool=pool) for eni, pool in zip((SECOND, THIRD, FOURTH), pools))][:count]
    blocks, leases = [], []
    for number, eni in enumerate(enis):
        blocks += [block(f"10.0.{number}.16/28", eni), block(f"2001:db8:0:a:{number + 1}::/80", eni)]
        blocks += [block(f"10.0.{number}.40/32", eni)] * (number in spare)
        leases.append(container(f"vpcn-{number}", f"10.0.{number}.17", f"2001:db8:0:a:{number + 1}::7"))
    host = node(enis, blocks, leases, **DUAL_STACK)
    if vpn is None:
        return host
    rules = [Rule(254, vpn - 1, suppress=0), Rule(51820, vpn)]
    rules += [replace(rule, family="ipv6") for rule in rules]
    return host.with_others(rules=tuple(rules), tables={("ipv4", 51820): True, ("ipv6", 51820): True})


def members(host):
    """Each container's lease, with its pool and its ENI's link."""
    state = host.state
    enis = {lease: state.enis[state.block_of(lease.address).eni] for lease in state.leases.values()}
    return [(lease, eni.pool, f"eth{eni.device}") for lease, eni in enis.items()]


def assert_apart(kernel, listed):
    for family, (lease, pool, eni) in itertools.product((0, 1), listed):
        if pool == "default":
            continue
        own = lease.addresses[family]
        assert way(kernel, "lo", "10.0.0.5", own) == lease.link
        assert way(kernel, eni, ELSEWHERE[family], own) == lease.link
        for mark in (0, 0x80, 0xF00):
            assert way(kernel, lease.link, own, OUTSIDE[family], mark) == eni
        for link in ("docker0", TUNNEL):
            assert way(kernel, link, OUTSIDE[family], own) != lease.link
        for other, its_pool, its_eni in listed:
            theirs = other.addresses[family]
            if its_pool == pool:
                assert way(kernel, lease.link, own, theirs) == other.link
                continue
            assert way(kernel, lease.link, own, theirs) == eni
            assert way(kernel, other.link, theirs, own) in (its_eni, TUNNEL)
            assert way(kernel, eni, ELSEWHERE[family], theirs) is None
            for source in (own, theirs, ELSEWHERE[family]):
                assert way(kernel, its_eni, source, own) != lease.link
            if not kernel.others.rules:
                assert way(kernel, its_eni, own, theirs) == other.link


@DRAWN
@given(POOLS, VPNS)
def test_a_packet_between_pools_leaves_by_its_eni_and_one_within_a_pool_stays(pools, vpn):
    host = repaired(host_of(pools, vpn))
    assert_apart(host.kernel, members(host))
    assert host.fixes() == []
    assert applied(host_of(pools, vpn), host_of(pools, vpn).fixes()).fixes() == []


@DRAWN
@given(POOLS, VPNS, VPNS, st.integers(2, 4), st.integers(2, 4), st.sets(st.integers(0, 3)))
@example(["default", "default", "payments"], 9, None, 4, 4, set())
def test_that_holds_after_each_step_while_pools_blocks_and_other_peoples_rules_come_and_go(
    pools, vpn, later_vpn, count, later_count, spare
):
    before = repaired(host_of(pools, vpn, count, spare))
    for number in range(later_count, count):
        before = before.without_link(f"vpcn-{number}").without_link(f"eth{number}")
    host = host_of(pools, later_vpn, later_count, {0, 1, 2, 3} - spare)
    links = {**host.kernel.links, **before.kernel.links}
    host = replace(host, kernel=replace(before.kernel, links=links, others=host.kernel.others, sysctls={}))
    staying = members(host)[:count]
    # A VPN that has just come may be ahead of our rules until they have moved.
    is_safe = later_vpn is None or (vpn is not None and later_vpn >= vpn)
    for fix in plan.routing_fixes(host.state, host.settings, host.kernel):
        host = applied(host, [fix])
        if is_safe:
            assert_apart(host.kernel, staying)
    assert_apart(host.kernel, members(host))
    fresh = repaired(host_of(pools, later_vpn, later_count, {0, 1, 2, 3} - spare))
    assert (host.kernel.rules, host.kernel.routes) == (fresh.kernel.rules, fresh.kernel.routes)


@DRAWN
@given(POOLS, st.booleans())
def test_a_store_that_knows_the_leases_and_not_their_blocks_leaves_a_named_pool_as_it_is(pools, knows_enis):
    before = repaired(host_of(pools))
    named = [each for each in members(before) if each[1] != "default"]
    enis = before.state.enis if knows_enis else {PRIMARY.id: PRIMARY}
    host = before.with_pool(blocks={}, enis=enis)
    for fix in plan.routing_fixes(host.state, host.settings, host.kernel):
        host = applied(host, [fix])
        assert_apart(host.kernel, named)
    for lease, _pool, _eni in named:
        assert all(route.table != 254 for route in host.kernel.routes if route.link == lease.link)


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_pool_whose_eni_has_lost_its_link_has_no_way_out(is_repaired):
    host = repaired(host_of(["payments", "default", "payments"])).without_link("eth1")
    kernel = repaired(host).kernel if is_repaired else host.kernel
    (front, *_), (cut_off, *_), _other, (same_pool, *_) = members(host)
    for family, source in enumerate(cut_off.addresses):
        assert [way(kernel, cut_off.link, source, each[family]) for each in (front.addresses, OUTSIDE)] == [None, None]
        assert way(kernel, cut_off.link, source, same_pool.addresses[family]) == same_pool.link


def test_a_links_name_that_goes_to_another_pools_eni_loses_its_rules_before_it_comes_up():
    before = repaired(host_of(["payments"], count=2)).without_link("vpcn-1").without_link("eth1")
    later = host_of(["default"], count=2)
    host = later.with_kernel(rules=before.kernel.rules, routes=before.kernel.routes)
    for fix in host.fixes():
        host = applied(host, [fix])
        assert not (host.kernel.links["eth1"].up and any(rule.iif == "eth1" for rule in host.kernel.rules))


def test_containers_follow_an_eni_whose_tag_names_another_pool():
    before = repaired(host_of(["default", "payments", "back"]))
    later = host_of(["payments", "back", "default"])
    host = repaired(replace(before, state=later.state))
    assert_apart(host.kernel, members(host))
    assert host.kernel.routes == repaired(later).kernel.routes


def test_a_rule_that_leaves_no_room_before_it_is_reported():
    def found(priority):
        host = host_of(["payments"], count=2).with_others(rules=(Rule(200, priority, source="10.0.1.0/24"),))
        return list(diversions.find(host.state, host.kernel))

    assert found(8) == []
    assert "keep the pool payments apart" in found(7)[0]


def test_the_rules_stay_behind_a_local_table_that_somebody_has_moved():
    host = host_of(["payments"], count=2).with_others(rules=(Rule(2004, 9, mark=0x200, mask=0xF00), Rule(255, 100)))
    assert min(rule.priority for rule in repaired(host).kernel.rules) > 100


def test_a_start_is_refused_in_a_pool_whose_table_another_would_share():
    names = {}
    for name in map("pool-{}".format, itertools.count()):
        if (first := names.setdefault(tables.of_pool(name), name)) != name:
            break
    state = host_of([first, name, "back"]).state
    assert tables.for_start(state, state.leases["10.0.3.17"], "back") == tables.of_pool("back")
    with pytest.raises(InvalidInput, match=f"{first} and {name} would share"):
        tables.for_start(state, state.leases["10.0.1.17"], first)


def test_removal_leaves_no_rule_and_no_route_of_a_pool():
    host = repaired(host_of(["payments", "back", "default"]))
    for lease in host.state.leases.values():
        host = host.without_link(lease.link)
    left = applied(host, plan.removals(host.state, host.observed)).kernel
    assert (left.rules, left.routes) == (frozenset(), frozenset())
