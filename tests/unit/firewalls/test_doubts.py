"""A chain is said to block only if it is certain to, and to be in doubt if a test that we cannot make decides."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unit.firewalls.fake_nftables import ACCEPT, DROP, IIFNAME, OIFNAME, Nftables, field, jump, match
from unit.firewalls.test_own_iptables import OUTGOING, forward, passes

from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import doubts, observe

IN_SET = "-m set --match-set vpc src"
MARK = {"meta": {"key": "mark"}}
GROUP = match({"meta": {"key": "iifgroup"}}, 7)


def verdict(host, firewall):
    host.firewall = firewall
    found = host.verdicts()
    return "passes" if not found else "doubt" if "may block" in found[0] else "blocks"


@pytest.mark.parametrize(
    ("firewall", "expected"),
    [
        (forward("DROP", f"{IN_SET} -j ACCEPT"), "doubt"),
        (forward("DROP", f"{IN_SET} -j OWN", own=["-j ACCEPT"]), "doubt"),
        (forward("ACCEPT", "-j OWN", own=[f"{IN_SET} -j RETURN", "-j DROP"]), "doubt"),
        (forward("ACCEPT", "-m set ! --match-set vpc src -j DROP"), "doubt"),
        (forward("DROP", "-m iprange --src-range 10.0.0.1-10.0.9.9 -j ACCEPT"), "doubt"),
        (forward("DROP", "-p tcp -j ACCEPT", "-p udp -j ACCEPT"), "doubt"),
        (forward("DROP", "-p tcp -m tcp ! --dport 25 -j ACCEPT"), "doubt"),
        (forward("DROP", "-p tcp -m tcp --dport 1024:65535 -j ACCEPT"), "doubt"),
        (forward("DROP", "-j NFQUEUE --queue-num 1"), "doubt"),
        (forward("DROP", f"-i wg0 {IN_SET} -j ACCEPT"), "blocks"),
        (forward("DROP", f"{IN_SET} -j LOG"), "blocks"),
        (forward("DROP", f"{IN_SET} -j DROP"), "blocks"),
        (forward("DROP", "-j DROP", f"{IN_SET} -j ACCEPT"), "blocks"),
        (forward("DROP", "-p icmp -j ACCEPT", "-p tcp -m tcp --dport 443 -j ACCEPT"), "blocks"),
        (forward("ACCEPT", f"{IN_SET} -j ACCEPT", "-p tcp -m tcp --dport 25 -j DROP"), "passes"),
        (Nftables({"forward": [[GROUP, ACCEPT]]}, "drop"), "doubt"),
        (Nftables({"forward": [[GROUP, jump("open")]], "open": [[ACCEPT]]}, "drop"), "doubt"),
        (Nftables({"forward": [[match({"concat": [IIFNAME, OIFNAME]}, "@pairs"), ACCEPT]]}, "drop"), "doubt"),
        (Nftables({"forward": [[{"queue": {"num": 0}}]]}, "drop"), "doubt"),
        (Nftables({"forward": [[GROUP, match(IIFNAME, "wg0"), ACCEPT]]}, "drop"), "blocks"),
        (Nftables({"forward": [[match({"ct": {"key": "status"}}, "dnat", "in"), ACCEPT]]}, "drop"), "blocks"),
        (Nftables({"forward": [[match(field("tcp", "dport"), 443), ACCEPT]]}, "drop"), "blocks"),
        (Nftables({"forward": [[{"mangle": {"key": MARK, "value": 1}}, DROP]]}), "blocks"),
        (Nftables({"forward": [[{"mangle": {"key": MARK, "value": 1}}, ACCEPT]]}, "drop"), "passes"),
    ],
)
def test_the_verdict_is_what_a_packet_would_meet(host, firewall, expected):
    assert verdict(host, firewall) == expected


@pytest.mark.parametrize(("is_set", "expected"), [(True, "doubt"), (False, "blocks")])
def test_a_mark_matters_only_where_somebody_sets_marks(host, monkeypatch, is_set, expected):
    monkeypatch.setattr(observe, "sets_marks", lambda: is_set)
    assert verdict(host, forward("DROP", "-m mark --mark 0x1 -j ACCEPT")) == expected
    assert verdict(host, Nftables({"forward": [[match(MARK, 1), ACCEPT]]}, "drop")) == expected


def rules(targets):
    return st.lists(st.tuples(st.booleans(), st.sampled_from(targets)), max_size=4)


ENDS = ["-j ACCEPT", "-j DROP", "-j RETURN", "-j LOG"]


@given(st.sampled_from(["ACCEPT", "DROP"]), rules([*ENDS, "-j OWN", "-g OWN"]), rules(ENDS), st.data())
def test_a_verdict_without_doubt_holds_whatever_the_sets_contain(policy, hooked, own, data):
    def written(chain):
        return [f"{IN_SET} {target}" if has_test else target for has_test, target in chain]

    def decided(chain):
        return [target for has_test, target in chain if not has_test or data.draw(st.booleans())]

    firewall = forward(policy, *written(hooked), own=written(own))
    in_doubt = doubts.of_packets(firewall.table(), "FORWARD", [OUTGOING], bool)
    assert in_doubt or passes(firewall) == passes(forward(policy, *decided(hooked), own=decided(own)))
