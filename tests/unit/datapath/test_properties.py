"""What holds for every pool, also one that remembers overlapping blocks on a host that others share."""

import ipaddress
import itertools

from hypothesis import given
from hypothesis import strategies as st
from unit.datapath.fake_kernel import applied, repaired
from unit.datapath.nodes import PRIMARY, SECOND, THIRD, container, node
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.model import FROM_POOL, TO_POOL
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.routes import Rule
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block

ENIS = [PRIMARY, SECOND, THIRD]
# Each with an address to lease. There are few, so that single addresses often lie in a prefix.
CIDRS = {
    "10.0.4.16/28": "10.0.4.20",
    "10.0.4.17/32": "10.0.4.17",
    "10.0.4.18/32": "10.0.4.18",
    "10.0.4.40/32": "10.0.4.40",
    "2001:db8:0:a:1::/80": "2001:db8:0:a:1::7",
}
BLOCKS = st.builds(
    Block,
    cidr=st.sampled_from(list(CIDRS)),
    eni=st.sampled_from([eni.id for eni in ENIS]),
    state=st.sampled_from(["held", "missing", "sighted", "lost", "returned"]),
    since=st.sampled_from([1.0, 2.0]),
)
OTHER_RULES = st.sampled_from(
    [Rule(1, 2000), Rule(2, 2000), Rule(8601, 2000), Rule(3, 2000, mark=0x100, mask=0x100), Rule(9, mark=4, mask=4)]
)


@st.composite
def nodes(draw):
    blocks = draw(st.lists(BLOCKS, min_size=2, max_size=5, unique_by=lambda block: block.cidr))
    leases = []
    for number, block in enumerate(blocks):
        if draw(st.booleans()):
            leases.append(container(f"vpcn-{number}", CIDRS[block.cidr]))
    others = draw(st.lists(OTHER_RULES, max_size=3))
    return node(ENIS, blocks, leases, snat=draw(st.booleans())).with_others(rules=tuple(others))


def covers(cidr, address):
    return ipaddress.ip_address(address) in ipaddress.ip_network(cidr)


def link_out(kernel, source):
    """The link that an unmarked packet from this address leaves the node by."""
    default = "::/0" if ":" in source else "0.0.0.0/0"
    for rule in kernel.rules:
        if rule.priority == FROM_POOL and covers(rule.source, source):
            (route,) = [each for each in kernel.routes if (each.table, each.destination) == (rule.table, default)]
            return route.link
    return "eth0" if default == "0.0.0.0/0" else None


@seeded
@given(nodes())
def test_no_two_blocks_rules_overlap(host):
    rules = repaired(host).kernel.rules
    for priority in (TO_POOL, FROM_POOL):
        cidrs = [ipaddress.ip_network(rule.source or rule.destination) for rule in rules if rule.priority == priority]
        for one, other in itertools.combinations(cidrs, 2):
            assert not one.overlaps(other)


@seeded
@given(nodes())
def test_a_leased_address_is_reached_and_leaves_by_its_eni_whatever_ec2_says(host):
    kernel = repaired(host).kernel
    for address, lease in host.state.holders.items():
        eni = host.state.enis[host.state.block_of(address).eni]
        assert link_out(kernel, address) == f"eth{eni.device}"
        assert any(rule.priority == TO_POOL and covers(rule.destination, address) for rule in kernel.rules)
        assert any(route.link == lease.link and covers(route.destination, address) for route in kernel.routes)


@seeded
@given(nodes())
def test_no_table_is_shared_with_another_eni_or_with_somebody_else(host):
    ours = list(host.claims().tables.values())
    assert len(set(ours)) == len(ours)
    assert set(ours).isdisjoint(rule.table for rule in host.kernel.others.rules)


@seeded
@given(nodes())
def test_a_plan_applied_to_its_own_result_has_nothing_to_do_even_if_nothing_could_be_recorded(host):
    assert applied(host, host.fixes()).fixes() == []


@seeded
@given(nodes(), nodes())
def test_one_repair_leads_from_any_pool_to_any_other_and_leaves_nothing_behind(earlier, later):
    old = repaired(earlier)
    for lease in earlier.state.leases.values():
        old = old.without_link(lease.link)
    changed = later.with_kernel(routes=old.kernel.routes, rules=old.kernel.rules, claims=old.kernel.claims)

    result = repaired(changed)

    from_nothing = repaired(later.with_kernel(claims=result.kernel.claims))
    assert result.fixes() == []
    assert (result.kernel.routes, result.kernel.rules) == (from_nothing.kernel.routes, from_nothing.kernel.rules)
