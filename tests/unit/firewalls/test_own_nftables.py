"""An operator's own table in nftables: which rules block containers, and the edits that open it."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from unit.datapath.nodes import dual_stack
from unit.datapath.words import lines
from unit.firewalls.fake_nftables import (
    ACCEPT,
    COUNTER,
    CT_STATE,
    DROP,
    IIFNAME,
    OIFNAME,
    REJECT,
    RETURN,
    Nftables,
    field,
    goto,
    jump,
    match,
    prefix,
    vmap,
)
from unit.firewalls.host import open_for_any_container, prose
from unit.firewalls.typical import ESTABLISHED, NO_MAIL, drop_policy
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import chains, openings, samples
from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls.chains import Packet

PACKETS = [Packet("vpcn-a", "eth0", "10.0.0.7", "10.0.0.2"), Packet("vpcn-a", "eth0", "2001:db8::7", "2001:db8::2")]
BOTH = ["ipv4", "ipv6"]
SADDR = field("ip", "saddr")
# In nft's words, in its JSON, and the families of PACKETS that it drops.
RULES = [
    ("counter log reject", [COUNTER, {"log": None}, REJECT], BOTH),
    ('iifname "vpcn-*" drop', [match(IIFNAME, "vpcn-*"), DROP], BOTH),
    ('oifname != { "eth0", "eth1" } drop', [match(OIFNAME, {"set": ["eth0", "eth1"]}, "!="), DROP], []),
    ("ip saddr 10.0.0.0/16 drop", [match(SADDR, prefix("10.0.0.0", 16)), DROP], ["ipv4"]),
    ("ip saddr != 10.0.0.0/16 drop", [match(SADDR, prefix("10.0.0.0", 16), "!="), DROP], []),
    ("ip saddr 10.0.0.5-10.0.0.9 drop", [match(SADDR, {"range": ["10.0.0.5", "10.0.0.9"]}), DROP], ["ipv4"]),
    ("ip saddr @banned drop", [match(SADDR, "@banned"), DROP], ["ipv4"]),
    ("ip saddr > 10.0.0.7 drop", [match(SADDR, "10.0.0.7", ">"), DROP], []),
    ("ip6 daddr 2001:db8::2 drop", [match(field("ip6", "daddr"), "2001:db8::2"), DROP], ["ipv6"]),
    ("meta nfproto ipv6 drop", [match({"meta": {"key": "nfproto"}}, "ipv6"), DROP], ["ipv6"]),
    ("ct state invalid,new drop", [match(CT_STATE, ["invalid", "new"], "in"), DROP], BOTH),
    ("ct state vmap { invalid : drop }", [vmap(CT_STATE, {"invalid": DROP})], []),
    ('oifname vmap { "lo" : return, "eth0" : goto shut }', [vmap(OIFNAME, {"lo": RETURN, "eth0": goto("shut")})], BOTH),
    ("ip saddr vmap { 10.9.0.1 : accept, * : drop }", [vmap(SADDR, {"10.9.0.1": ACCEPT, "*": DROP})], ["ipv4"]),
    ("ct state vmap { new : continue, * : drop }", [vmap(CT_STATE, {"new": {"continue": None}, "*": DROP})], []),
    ("jump shut", [jump("shut")], BOTH),
    ("tcp dport 25 drop", NO_MAIL, []),
    ("limit rate over 9/second drop", [{"limit": {"rate": 9, "burst": 5, "per": "second", "inv": True}}, DROP], []),
]


def dropped_families(firewall):
    return [drop.packet.family for drop in chains.drops(firewall.table(), "forward", PACKETS)]


@pytest.mark.parametrize(("rule", "families"), [pytest.param(*rest, id=words) for words, *rest in RULES])
def test_a_rule_blocks_the_families_of_which_it_drops_every_new_connection(rule, families):
    firewall = Nftables({"forward": [rule], "shut": [[DROP]]}, sets={"banned": [prefix("10.0.0.0", 24)]})
    assert dropped_families(firewall) == families


@pytest.mark.parametrize(("name", "families"), [("inet own", BOTH), ("ip own", ["ipv4"]), ("ip6 own", ["ipv6"])])
def test_a_table_sees_only_the_packets_of_its_family(name, families):
    assert dropped_families(drop_policy(name=name)) == families


def test_a_drop_policy_is_opened_at_the_end_of_its_chain_on_request_and_closed_again(host):
    host.firewall = drop_policy()
    assert host.verdicts() == [
        prose("""
            The host's firewall blocks containers' traffic: in the chain inet filter forward, its policy drops traffic
            from 10.0.0.7 to 10.0.0.2. Set vpcnet_open_firewall to true and run vpcnet.cni.site, or open the firewall
            yourself: run `nft 'add rule inet filter forward iifname "vpcn-*" accept'` and
            `nft 'add rule inet filter forward oifname "vpcn-*" accept'`.
            Add the same rules to whatever loads your firewall at boot.
        """)
    ]
    assert host.mend(open_firewall=False) == []

    assert host.mend(open_firewall=True) == lines("""
        $ nft --file -
        add rule inet filter forward iifname "vpcn-*" accept comment "vpcnet open_firewall"
        add rule inet filter forward oifname "vpcn-*" accept comment "vpcnet open_firewall"
    """)
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []

    assert host.mend(open_firewall=False) == lines("""
        $ nft --file -
        delete rule inet filter forward handle 3
        delete rule inet filter forward handle 4
    """)
    assert host.firewall.listing() == drop_policy().listing()


def test_a_closing_reject_is_opened_just_before_it(host):
    host.firewall = Nftables({"forward": [ESTABLISHED, NO_MAIL, [REJECT]]})
    (verdict,) = host.verdicts()
    assert "the rule with handle 3 in chain forward drops traffic" in verdict
    assert """`nft 'insert rule inet filter forward position 3 iifname "vpcn-*" accept'`""" in verdict

    assert host.mend(open_firewall=True) == lines("""
        $ nft --file -
        insert rule inet filter forward position 3 iifname "vpcn-*" accept comment "vpcnet open_firewall"
        insert rule inet filter forward position 3 oifname "vpcn-*" accept comment "vpcnet open_firewall"
    """)
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []


def test_the_operators_own_accept_rules_are_enough_and_stay_at_removal(host):
    accepts = [[match(IIFNAME, "vpcn-*"), ACCEPT], [match(OIFNAME, "vpcn-*"), ACCEPT]]
    host.firewall = Nftables({"forward": accepts}, "drop")
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []
    assert host.remove() == []


def test_a_dormant_table_blocks_nothing(host):
    host.firewall = drop_policy(flags=["dormant"])
    assert host.verdicts() == []


@pytest.mark.parametrize(
    ("table", "remedy"),
    [
        pytest.param({"flags": ["owner"]}, "Only the program that made this table can change it", id="locked"),
        pytest.param({"name": "ip mangle"}, "vpcnet_open_firewall does not overrule this", id="of iptables"),
    ],
)
def test_a_table_that_is_not_ours_to_edit_is_only_reported(host, table, remedy):
    host.firewall = drop_policy(**table)
    assert host.mend(open_firewall=True) == []
    assert remedy in host.verdicts(open_firewall=True)[0]


NO_NEW = [vmap(CT_STATE, {"established": ACCEPT, "new": DROP})]
NFPROTO, DADDR6 = {"meta": {"key": "nfproto"}}, field("ip6", "daddr")
FROM, TO = 'iifname "vpcn-*"', 'oifname "vpcn-*"'


def both_ways(tests):
    return [f"{FROM} {tests}", f"{TO} {tests}"]


@pytest.mark.parametrize(
    ("key", "entries", "accepted"),
    [
        (CT_STATE, {"established": ACCEPT, "new": DROP}, both_ways("ct state new")),
        (CT_STATE, {"new": jump("shut"), "invalid": DROP}, both_ways("ct state new")),
        (CT_STATE, {"invalid": DROP, "*": DROP}, both_ways("ct state != invalid")),
        (IIFNAME, {"wg0": DROP, "vpcn-*": DROP}, [FROM]),
        (OIFNAME, {"eth0": DROP, "wg0": DROP, "eth1": DROP}, [f'{FROM} oifname "eth0"', f'{FROM} oifname "eth1"']),
        (SADDR, {"10.0.0.0/16": DROP, "192.0.2.1": DROP}, both_ways("ip saddr 10.0.0.0/16")),
        (SADDR, {"9.9.9.9": DROP, "10.0.0.1-10.0.9.9": DROP}, both_ways("ip saddr 10.0.0.1-10.0.9.9")),
        (
            SADDR,
            {"9.9.9.9": DROP, "11.0.0.0/8": DROP, "*": DROP},
            both_ways("ip saddr != 9.9.9.9 ip saddr != 11.0.0.0/8"),
        ),
        (DADDR6, {"::1": DROP, "2001:db8::/32": DROP}, both_ways("ip6 daddr 2001:db8::/32")),
        (NFPROTO, {"ipv4": ACCEPT, "ipv6": DROP}, both_ways("meta nfproto ipv6")),
    ],
)
def test_a_verdict_map_is_opened_once_and_only_for_the_entries_that_block(host, key, entries, accepted):
    host.node, host.firewall = dual_stack(), Nftables({"forward": [NO_MAIL, [vmap(key, entries)]], "shut": [[DROP]]})
    assert host.mend(open_firewall=True)[1:] == [
        f'insert rule inet filter forward position 2 {tests} accept comment "vpcnet open_firewall"'
        for tests in accepted
    ]
    assert host.verdicts() == []
    assert host.mend(open_firewall=True) == []


def test_what_passes_a_verdict_map_is_opened_where_it_is_dropped(host):
    host.firewall = Nftables({"forward": [[vmap(CT_STATE, {"new": DROP, "invalid": DROP})], NO_MAIL]}, "drop")
    assert host.mend(open_firewall=True) == lines("""
        $ nft --file -
        insert rule inet filter forward position 1 iifname "vpcn-*" ct state new accept comment "vpcnet open_firewall"
        insert rule inet filter forward position 1 oifname "vpcn-*" ct state new accept comment "vpcnet open_firewall"
        add rule inet filter forward iifname "vpcn-*" accept comment "vpcnet open_firewall"
        add rule inet filter forward oifname "vpcn-*" accept comment "vpcnet open_firewall"
    """)
    invalid = Packet("vpcn-a", "eth0", "10.0.0.7", "10.0.0.2", "invalid")
    assert chains.drop_of(host.firewall.table(), "forward", invalid).rule.source == "1"


TESTS = [
    [],
    [match(IIFNAME, "vpcn-*")],
    [match(OIFNAME, "vpcn-*")],
    [match(IIFNAME, "eth0", "!=")],
    [match(SADDR, prefix("10.0.0.0", 16))],
    [match(field("tcp", "dport"), 25)],
    [match(CT_STATE, "established", "in")],
]
KEYS = [
    (CT_STATE, ["new", "established", "invalid"]),
    (IIFNAME, ["vpcn-*", "eth0", "wg0"]),
    (OIFNAME, ["vpcn-*", "eth0", "eth1"]),
    (SADDR, ["10.0.0.2", "10.0.0.3-10.0.0.9", "10.0.1.0/24"]),
    (DADDR6, ["2001:db8::/32", "::1"]),
    (NFPROTO, ["ipv4", "ipv6"]),
]


def rules(*verdicts):
    verdict = st.sampled_from(verdicts)
    maps = [
        st.builds(vmap, st.just(key), st.dictionaries(st.sampled_from([*values, "*"]), verdict, min_size=1))
        for key, values in KEYS
    ]
    rule = st.builds(lambda tests, last: [*tests, last], st.sampled_from(TESTS), verdict | st.one_of(maps))
    return st.lists(rule, max_size=4)


@seeded
@given(
    st.sampled_from(["accept", "drop"]),
    rules(ACCEPT, DROP, RETURN, jump("own"), goto("own")),
    rules(ACCEPT, DROP, RETURN),
)
@example("accept", [NO_NEW], [])
@example("accept", [[match(CT_STATE, "established", "in"), RETURN], NO_MAIL, [DROP]], [])
@example("accept", [[vmap(CT_STATE, {"established": goto("own")})], NO_MAIL, [DROP]], [])
def test_any_chain_can_be_opened_and_opening_twice_equals_opening_once(policy, in_forward, own):
    node, firewall = dual_stack(), Nftables({"forward": in_forward, "own": own}, policy)
    theirs = firewall.table()

    open_for_any_container(firewall, node)

    assert chains.drops(firewall.table(), "forward", samples.of_any_container(node.state, node.kernel.links)) == []
    assert openings.without_ours(firewall.table()) == theirs
    assert open_for_any_container(firewall, node) == []
