"""On a node with many addresses, the rules give the same answers after a short search, also while they change."""

import ipaddress
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st
from unit.datapath.fake_kernel import applied, repaired
from unit.datapath.nodes import PRIMARY, SECOND, THIRD, block, node

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import within
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Rule

ENIS = [PRIMARY, SECOND, replace(THIRD, address="100.64.0.5", subnet="subnet-b")]
STARTS = [ipaddress.ip_address(each) for each in ("10.0.0.0", "10.0.0.0", "100.64.0.0")]
TABLES = {"eni-0": 254, "eni-1": 2, "eni-2": 3}
MAIN, OWN_ENI, NODES_WAY = 254, 0xE00, 0x80
DRAWN = settings(max_examples=5, deadline=None, derandomize=True, database=None)


def with_addresses(numbers):
    blocks = [block(f"{STARTS[number % 3] + number}/32", ENIS[number % 3]) for number in numbers]
    return node(ENIS, blocks)


def search(rules, source, destination, mark, ours=()):
    """The priority and table of the rule that decides, and how many were tried. The main table has just `ours`."""
    tried, start = 0, 0
    for rule in sorted(rules, key=lambda rule: rule.priority):
        if rule.priority < start:
            continue
        tried += 1
        matches = mark & rule.mask == rule.mark
        matches = matches and (not rule.source or within(source, (rule.source,)))
        matches = matches and (not rule.destination or within(destination, (rule.destination,)))
        if matches == rule.inverted:
            continue
        if rule.goto and any(each.priority == rule.goto for each in rules):
            start = rule.goto
        elif rule.table and (rule.suppress is None or (rule.suppress == 31 and destination in ours)):
            return rule.priority, rule.table, tried
    return 32766, MAIN, tried


def check(kernel, blocks):
    for each in blocks:
        address = each.cidr.removesuffix("/32")
        assert search(kernel.rules, address, "10.0.0.2", 0)[1] == TABLES[each.eni]
        assert search(kernel.rules, address, "198.51.100.9", NODES_WAY)[0] == 32766
        assert search(kernel.rules, "10.0.1.5", address, 0, ours=[address])[0] < 1024


def numbers(least, most):
    sample = st.tuples(st.randoms(use_true_random=False, note_method_calls=False), st.integers(least, most))
    free = [number for number in range(8, 4000) if str(STARTS[0] + number) != SECOND.address]
    return sample.map(lambda drawn: drawn[0].sample(free, drawn[1]))


def test_700_scattered_addresses_take_a_search_of_under_40_rules():
    host = repaired(with_addresses(number * 17 % 3989 + 8 for number in range(700)))
    blocks = list(host.state.blocks.values())[::20]
    check(host.kernel, blocks)
    searches = [search(host.kernel.rules, each.cidr[:-3], "10.0.0.2", OWN_ENI)[2] for each in blocks]
    assert max(searches) < 40


@DRAWN
@given(numbers(100, 100), st.integers(40, 100), st.integers(40, 100))
def test_an_address_that_stays_keeps_its_way_after_each_step_of_a_repair(drawn, earlier, later):
    before = repaired(with_addresses(drawn[:earlier]))
    host = replace(with_addresses(drawn[:later]), kernel=before.kernel, nftables=before.nftables)
    staying = list(before.state.blocks.values())[: min(earlier, later) : 13]
    for fix in host.fixes():
        host = applied(host, [fix])
        check(host.kernel, staying)
    assert host.fixes() == []
    check(host.kernel, host.state.blocks.values())


def test_no_signpost_leads_past_somebody_elses_rule():
    many = with_addresses(range(8, 4000, 40))
    assert any(rule.inverted for rule in repaired(many).kernel.rules)
    assert not any(rule.inverted for rule in repaired(many.with_others(rules=(Rule(52, 1600),))).kernel.rules)
