"""Other people's forward chains, as the real nft and iptables list them."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import forwarding
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.collect import forward_chains

LAB = {"nodes": 1}
PACKETS = [
    forwarding.Packet("vpcn-abcdefghij", "eth0", "10.0.0.7", "10.0.0.2"),
    forwarding.Packet("eth0", "vpcn-abcdefghij", "10.0.0.2", "10.0.0.7"),
]


def iptables(*rules):
    return "; ".join(f"iptables {rule}" for rule in rules)


def nft(rules, policy="accept", rest="", family="inet"):
    chain = f"chain f {{ type filter hook forward priority 0; policy {policy}; {rules}; }}"
    return f"nft 'table {family} t {{ {rest}\n{chain}; }}'"


@pytest.mark.parametrize(
    ("command", "blocks"),
    [
        (iptables("-A FORWARD -j REJECT --reject-with icmp-host-prohibited"), True),
        (iptables("-A FORWARD -d 10.0.0.0/16 -m comment --comment 'no \"entry\"' -j DROP"), True),
        (iptables("-P FORWARD DROP", "-A FORWARD -i docker0 -j ACCEPT", "-A FORWARD -m mark --mark 1 -j ACCEPT"), True),
        (iptables("-P FORWARD DROP", "-A FORWARD -i vpcn-+ -j ACCEPT"), True),
        (iptables("-P FORWARD DROP", "-A FORWARD -i vpcn-+ -j ACCEPT", "-A FORWARD -o vpcn-+ -j ACCEPT"), False),
        (iptables("-P FORWARD DROP", "-N U", "-A U -s 10.0.0.0/8 -j ACCEPT", "-A FORWARD -j U"), False),
        (iptables("-N U", "-A U -j RETURN", "-A U -j DROP", "-A FORWARD -j U"), False),
        (iptables("-A FORWARD -m conntrack --ctstate INVALID -j DROP", "-A FORWARD ! -s 10.0.0.0/8 -j DROP"), False),
        (iptables("-A FORWARD -p tcp --dport 25 -j REJECT", "-A FORWARD -j LOG"), False),
        (nft("ct state established,related accept", "drop"), True),
        (nft("ct state vmap { invalid : drop, established : accept }; jump z; reject", rest="chain z { }"), True),
        (
            nft(
                "ip saddr @bad drop",
                rest="set bad { type ipv4_addr; flags interval; elements = { 10.0.0.5-10.0.0.9 }; }",
            ),
            True,
        ),
        (nft('iifname "vpcn-*" accept; oifname "vpcn-*" accept', "drop"), False),
        (
            nft(
                'iifname vmap { "eth0" : goto z }; ip saddr { 10.0.0.7, 10.1.0.0/16 } accept',
                "drop",
                "chain z { accept; }",
            ),
            False,
        ),
        (nft("meta nfproto ipv6 drop; ip6 saddr ::1 drop; limit rate over 9/second drop; tcp flags syn drop"), False),
        (nft("counter", "drop", family="ip6"), False),
    ],
)
def test_a_chain_counts_only_if_it_drops_all_of_a_containers_new_connections(lab, command, blocks):
    node = lab.node()
    node.sh(f"set -e; nft flush ruleset; {command}")

    def run(arguments):
        done = node.run(arguments)
        return done.returncode, done.stdout, done.stderr

    assert bool(list(forwarding.blocked(list(forward_chains.tables(run)), PACKETS))) == blocks
