"""An operator's own rules in iptables: which of them block containers, and the edits that open them."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from unit.datapath.nodes import node
from unit.datapath.words import lines
from unit.firewalls.fake_iptables import Iptables
from unit.firewalls.host import open_for_any_container, prose
from unit.firewalls.typical import DOCKER
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import chains, openings, samples
from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls.chains import Packet

OUTGOING = Packet("vpcn-a", "eth0", "10.0.0.7", "10.0.0.2")


def forward(policy, *rules, own=()):
    """`own` has the rules of the chain OWN."""
    saved = [f":FORWARD {policy} [0:0]", ":OWN - [0:0]"]
    saved += [f"-A FORWARD {rule}" for rule in rules]
    saved += [f"-A OWN {rule}" for rule in own]
    return Iptables("\n".join(saved))


def passes(firewall):
    return chains.drop_of(firewall.table(), "FORWARD", OUTGOING) is None


@pytest.mark.parametrize(
    ("rule", "blocks"),
    [
        ("-j DROP", True),
        ("-j REJECT --reject-with icmp-host-prohibited", True),
        ("-i vpcn-+ -j DROP", True),
        ("-i vpcn- -j DROP", False),
        ("-o vpcn-+ -j DROP", False),
        ("! -i eth0 -o eth0 -j DROP", True),
        ("-s 10.0.0.0/16 -j DROP", True),
        ("! -s 10.0.0.0/16 -j DROP", False),
        ("-d 10.0.0.7/32 -j DROP", False),
        ("-m conntrack --ctstate INVALID,NEW -j DROP", True),
        ("-m state --state INVALID -j DROP", False),
        ('-m comment --comment "not -j ACCEPT" -j DROP', True),
        ("-p tcp -m tcp --dport 25 -j DROP", False),
        ("-m mark --mark 0x1 -j DROP", False),
        ("-j LOG", False),
    ],
)
def test_a_rule_blocks_if_it_drops_every_new_connection(rule, blocks):
    assert passes(forward("ACCEPT", rule)) != blocks


@pytest.mark.parametrize(
    ("firewall", "blocks"),
    [
        pytest.param(forward("DROP", "-j OWN", own=["-j ACCEPT"]), False, id="a chain accepts"),
        pytest.param(forward("ACCEPT", "-j OWN", own=["-j RETURN", "-j DROP"]), False, id="it returns first"),
        pytest.param(forward("ACCEPT", "-j OWN", "-j DROP"), True, id="a jump comes back"),
        pytest.param(forward("ACCEPT", "-g OWN", "-j DROP"), False, id="a goto does not"),
        pytest.param(forward("DROP", "-j RETURN", "-j ACCEPT"), True, id="a return leads to the policy"),
        pytest.param(forward("DROP", "-p icmp -j ACCEPT"), True, id="only pings pass"),
        pytest.param(forward("DROP", "-j OWN", own=["-j OWN"]), True, id="a loop ends"),
    ],
)
def test_a_packet_is_followed_through_the_chains(firewall, blocks):
    assert passes(firewall) != blocks


def test_our_rules_go_after_the_narrower_rules_and_before_the_one_that_drops_everything(host):
    host.firewall = forward("ACCEPT", "-p tcp -m tcp --dport 25 -j DROP", "-j OWN", own=["-j REJECT"])
    assert host.verdicts() == [
        prose("""
            The host's firewall blocks containers' traffic: in the chain iptables FORWARD, `-A OWN -j REJECT` drops
            traffic from 10.0.0.7 to 10.0.0.2. Set vpcnet_open_firewall to true and run vpcnet.cni.site, or open the
            firewall yourself: run `iptables-nft -I FORWARD 2 -i vpcn-+ -j ACCEPT` and
            `iptables-nft -I FORWARD 2 -o vpcn-+ -j ACCEPT`.
            Add the same rules to whatever loads your firewall at boot.
        """)
    ]
    assert host.mend(open_firewall=False) == []
    assert host.mend(open_firewall=True) == lines("""
        $ iptables-nft-restore --wait --noflush
        *filter
        :VPCNET-FORWARD - [0:0]
        -I FORWARD 2 -i vpcn-+ -j VPCNET-FORWARD
        -I FORWARD 3 -o vpcn-+ -j VPCNET-FORWARD
        -A VPCNET-FORWARD -j ACCEPT
        COMMIT
    """)
    assert host.verdicts() == []


def test_only_the_blocked_direction_is_opened(host):
    host.firewall = forward("DROP", "-i vpcn-+ -j ACCEPT")
    assert "drops traffic from 10.0.0.2 to 10.0.0.7" in host.verdicts()[0]
    assert [line for line in host.mend(open_firewall=True) if "vpcn-+" in line] == [
        "-A FORWARD -o vpcn-+ -j VPCNET-FORWARD"
    ]


def test_a_rule_that_cuts_off_one_eni_is_opened_too(host):
    host.firewall = forward("DROP", "-o eth1 -j DROP")
    assert [line for line in host.mend(open_firewall=True) if "vpcn-+" in line] == [
        "-I FORWARD 1 -i vpcn-+ -j VPCNET-FORWARD",
        "-A FORWARD -o vpcn-+ -j VPCNET-FORWARD",
    ]
    assert host.verdicts() == []


def test_a_chain_that_lets_only_the_first_packet_through_is_opened(host):
    host.firewall = forward("DROP", "-m conntrack --ctstate NEW -j ACCEPT")
    assert "-A FORWARD -i vpcn-+ -j VPCNET-FORWARD" in host.mend(open_firewall=True)


def test_a_rule_against_one_container_is_reported_and_never_overruled(host):
    host.firewall = forward("DROP", "-s 10.0.1.7/32 -j DROP")
    host.mend(open_firewall=True)
    (verdict,) = host.verdicts(open_firewall=True)
    assert "`-A FORWARD -s 10.0.1.7/32 -j DROP` drops traffic from 10.0.1.7 to 10.0.0.2" in verdict
    assert "vpcnet_open_firewall does not overrule this" in verdict


EARLY_RETURN, NO_MAIL = "-m state --state ESTABLISHED -j RETURN", "-p tcp --dport 25 -j DROP"
JUMPS = ["-i vpcn-+ -j VPCNET-FORWARD", "-o vpcn-+ -j VPCNET-FORWARD"]


@pytest.mark.parametrize("way_out", [EARLY_RETURN, "-m state --state ESTABLISHED -g OWN"])
def test_our_rules_stay_behind_a_narrower_rule_when_some_packets_leave_the_chain_early(host, way_out):
    host.firewall = forward("ACCEPT", way_out, NO_MAIL, "-j DROP")
    host.mend(open_firewall=True)
    assert host.firewall.listing() == with_jumps("ACCEPT", way_out, NO_MAIL, *JUMPS, "-j DROP").listing()
    assert host.mend(open_firewall=True) == []


def with_jumps(policy, *rules):
    firewall = forward(policy, *rules)
    firewall.load(":VPCNET-FORWARD - [0:0]\n-A VPCNET-FORWARD -j ACCEPT")
    return firewall


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param([EARLY_RETURN, NO_MAIL, *JUMPS], [EARLY_RETURN, NO_MAIL, *JUMPS], id="never ahead"),
        pytest.param([*JUMPS, NO_MAIL], [NO_MAIL, *JUMPS], id="behind a new narrower rule"),
        pytest.param(["-j DROP", *JUMPS], [*JUMPS, "-j DROP"], id="ahead of a new drop of everything"),
        pytest.param(
            ["-i vpcn-+ -j ACCEPT", *JUMPS], ["-i vpcn-+ -j ACCEPT", JUMPS[1]], id="away if no policy matters"
        ),
    ],
)
def test_where_our_rules_move_while_the_policy_accepts(host, before, after):
    host.firewall = with_jumps("ACCEPT", *before)
    host.mend(open_firewall=True)
    assert host.firewall.listing() == with_jumps("ACCEPT", *after).listing()


def test_rules_that_are_only_kept_do_not_move_to_docker_user(host):
    host.firewall = Iptables(f"{DOCKER}-A FORWARD -j DROP")
    host.mend(open_firewall=True)
    host.firewall.load("-D FORWARD -j DROP")
    host.firewall = Iptables(host.firewall.listing().replace(":FORWARD DROP", ":FORWARD ACCEPT"))
    assert host.mend(open_firewall=True) == []


TESTS = ["", "-i vpcn-+ ", "-o vpcn-+ ", "! -i eth0 ", "-s 10.0.0.0/16 ", "-p tcp ", "-m state --state ESTABLISHED "]


def rules(*verdicts):
    return st.lists(st.tuples(st.sampled_from(TESTS), st.sampled_from(verdicts)).map("".join), max_size=4)


CHAINS = (
    st.sampled_from(["ACCEPT", "DROP"]),
    rules("-j ACCEPT", "-j DROP", "-j RETURN", "-j OWN", "-g OWN"),
    rules("-j ACCEPT", "-j DROP", "-j RETURN"),
)


@seeded
@given(*CHAINS)
def test_any_chain_can_be_opened_and_the_operators_rules_stay_as_they_are(policy, in_forward, own):
    table = forward(policy, *in_forward, own=own).table()
    packets = samples.of_any_container(node().state, node().kernel.links)

    opened = openings.opened(table, packets, open_firewall=True)

    assert chains.drops(opened, "FORWARD", packets) == []
    assert openings.without_ours(opened) == table
    assert openings.opened(table, packets, open_firewall=False) == table


@seeded
@given(*CHAINS)
@example("ACCEPT", [EARLY_RETURN, NO_MAIL, "-j DROP"], [])
@example("ACCEPT", ["-m state --state ESTABLISHED -g OWN", NO_MAIL, "-j DROP"], [])
def test_opening_twice_equals_opening_once(policy, in_forward, own):
    firewall = forward(policy, *in_forward, own=own)
    open_for_any_container(firewall, node())
    assert open_for_any_container(firewall, node()) == []
