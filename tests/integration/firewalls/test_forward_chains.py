"""An operator's own rules in iptables and nftables: what status says of them, and both ways to open them."""

import pytest
from integration.firewalls.traffic import POOL, blockages, firewall_steps, follow, is_cut_off, passes, rules
from integration.nodes import START, STOP, configure, with_core
from integration.tiers import first_of
from vpclab.testing import wait_until

RESET = """
nft list tables | grep -v ' vpcnet$' | sed 's/^/delete /' | nft --file -
if grep -q filter /proc/net/ip_tables_names; then iptables-legacy -P FORWARD ACCEPT; iptables-legacy -F; fi
"""
BLOCKAGES = """
import json
from _core.node import host_firewall, session
pool = session.Session().preview() if session.Session().has_pool else None
found = host_firewall.blockages(pool, open_firewall={}, address={!r})
print(json.dumps([[each.subject, each.found, each.we_open] for each in found]))
"""
REPAIRS_AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
from _core.agent.firewall_watch import FirewallWatch
from _core.node.session import Session
pool, watches = Session().preview(), [FirewallWatch(Session().settings, int) for _ in range(6)]
print(len(list(ThreadPoolExecutor(6).map(lambda watch: watch.mend(pool), watches))))
"""


def iptables(*lines, program="iptables"):
    return "; ".join(f"{program} {line}" for line in lines)


def nft(lines, policy="accept", rest="", family="inet", table="t"):
    chain = f"chain f {{ type filter hook forward priority 0; policy {policy}; {lines}; }}"
    return f"nft 'table {family} {table} {{ {rest}\n{chain}; }}'"


BLOCKING = [
    iptables("-A FORWARD -j LOG", "-A FORWARD -j REJECT --reject-with icmp-host-prohibited"),
    iptables("-A FORWARD -d 10.0.0.0/16 -m comment --comment 'no \"entry\"' -j DROP"),
    iptables("-P FORWARD DROP", "-A FORWARD -i docker0 -j ACCEPT", "-A FORWARD -m mark --mark 1 -j ACCEPT"),
    iptables("-P FORWARD DROP", "-A FORWARD -i vpcn-+ -j ACCEPT"),
    iptables("-P FORWARD DROP", program="iptables-legacy"),
    nft("ct state established,related accept", "drop"),
    nft("ct state vmap { invalid : drop, established : accept }; jump z; reject", rest="chain z { }"),
    nft("ip saddr @bad drop", rest="set bad { type ipv4_addr; flags interval; elements = { 10.0.0.2-10.0.9.9 }; }"),
    nft("counter", "drop", family="ip", table="filter"),
    nft("ct state vmap { established : accept, new : drop }"),
    nft("ip saddr vmap { 10.0.0.2-10.0.9.9 : drop, 192.0.2.7 : accept }"),
    nft('iifname vmap { "lo" : accept, * : drop }'),
]
HARMLESS = [
    iptables("-P FORWARD DROP", "-A FORWARD -i vpcn-+ -j ACCEPT", "-A FORWARD -o vpcn-+ -j ACCEPT"),
    iptables("-P FORWARD DROP", "-N U", "-A U -s 10.0.0.0/8 -j ACCEPT", "-A FORWARD -j U"),
    iptables("-N U", "-A U -j RETURN", "-A U -j DROP", "-A FORWARD -j U"),
    iptables("-A FORWARD -m conntrack --ctstate INVALID -j DROP", "-A FORWARD ! -s 10.0.0.0/8 -j DROP"),
    iptables("-A FORWARD -p tcp --dport 25 -j REJECT", "-A FORWARD -j LOG"),
    nft('iifname "vpcn-*" accept; oifname "vpcn-*" accept', "drop"),
    nft('iifname vmap { "eth0" : goto z }; ip saddr { 10.0.0.0/20, 10.1.0.7 } accept', "drop", "chain z { accept; }"),
    nft("meta nfproto ipv6 drop; ip6 saddr ::1 drop; limit rate over 900/second drop; tcp flags urg drop"),
    nft("counter", "drop", family="ip6"),
    nft("counter", "drop", rest="flags dormant;"),
]


@pytest.fixture(scope="module")
def shared(boot_shared):
    return boot_shared(**POOL).add()


@pytest.fixture
def container(shared):
    yield shared
    switch(shared.node, False)
    wait_until(lambda: not has_our_rules(shared.node))
    shared.node.sh(RESET)


def switch(node, open_firewall, **more):
    configure(node, **POOL, open_firewall=open_firewall, **more)


def has_our_rules(node):
    return bool({"VPCNET-FORWARD", ":VPCNET-FORWARD", 'open_firewall"'} & set(rules(node)))


@pytest.mark.parametrize("command", first_of(HARMLESS))
def test_a_chain_that_lets_containers_through_is_no_problem(container, peer, command):
    container.node.sh(f"set -e; {command}")
    assert blockages(container.node) == []
    assert passes(container, peer)


@pytest.mark.parametrize("command", first_of(BLOCKING))
def test_a_blocking_chain_is_opened_on_request_closed_again_and_opened_by_its_remedy(container, peer, command):
    node = container.node
    node.sh(f"set -e; {command}")
    before = rules(node)
    assert not peer.ping(container, wait=1)
    switch(node, True)
    assert passes(container, peer)
    assert (blockages(node), firewall_steps(node, open_firewall=True, check=True)) == ([], [])

    switch(node, False)
    wait_until(lambda: rules(node) == before)
    (problem,) = blockages(node)
    assert "Set vpcnet_open_firewall to true" in problem
    follow(node, problem)
    assert passes(container, peer)
    assert blockages(node) == []


@pytest.mark.parametrize("program", ["iptables", "nft"])
def test_an_opening_outlasts_a_reload_and_leaves_narrower_rules_and_the_host_closed(container, peer, program):
    node = container.node
    load = {
        "iptables": iptables(
            *("-F", "-X", "-N C", "-A C -j REJECT", "-A INPUT -i vpcn-+ -j C"),
            *("-A FORWARD -p tcp --dport 7000 -j REJECT", "-A FORWARD -j C"),
        ),
        "nft": "nft flush ruleset; "
        + nft(
            "tcp dport 7000 reject; jump c",
            rest='chain c { reject; }\nchain i { type filter hook input priority 0; iifname "vpcn-*" jump c; }',
        ),
    }[program]
    switch(node, True)
    for _load in range(2):
        node.sh(f"set -e; {load}")
        assert passes(container, peer)
    outside = node.lab.outside_address
    assert container.sh(f"curl -sm3 http://{outside}") == node.address
    assert container.run(f"curl -sm3 telnet://{outside}:7000").returncode == 7
    assert not container.ping(node, wait=1)


def test_a_rule_against_one_container_is_reported_and_not_overruled(container, peer):
    node, metrics = container.node, "/var/lib/vpcnet/vpcnet.prom"
    other = node.add()
    node.sh(iptables(f"-A FORWARD -s {container.address} -j DROP", "-P FORWARD DROP"))
    switch(node, True, metrics_textfile=metrics)
    assert passes(other, peer)
    assert is_cut_off(container, peer)
    (problem,) = blockages(node)
    assert f"`-A FORWARD -s {container.address}/32 -j DROP`" in problem
    assert "does not overrule" in problem

    def gauge():
        lines = node.read(metrics).splitlines() if node.exists(metrics) else []
        return [line[-1] for line in lines if "firewall_blocks" in line]

    # The agent may write the file once before its own look at the firewall.
    wait_until(lambda: gauge() == ["1"], what="the metric to show the blockage")
    assert problem in node.call("pool_info")["problems"]
    found = f"`-A FORWARD -s {container.address}/32 -j DROP` drops traffic from {container.address} to 10.0.0.2"
    assert with_core(node, BLOCKAGES.format(True, container.address)) == [["iptables FORWARD", found, False]]
    assert with_core(node, BLOCKAGES.format(True, other.address)) == []


def test_repairs_at_the_same_moment_add_each_rule_once(container):
    node = container.node
    node.sh(f"{STOP}; iptables -P FORWARD DROP; {nft('counter', 'drop')}")
    try:
        switch(node, True)
        assert with_core(node, REPAIRS_AT_ONCE) == 6
        assert node.sh("iptables -S | grep -c vpcn-; nft list table inet t | grep -c vpcn-").split() == ["2", "2"]
    finally:
        node.sh(START)


def test_only_the_blocked_direction_is_opened_however_often_the_pool_looks(container):
    node = container.node
    node.sh("iptables -A FORWARD -o vpcn-+ -j DROP")
    assert firewall_steps(node, open_firewall=True) == ["let containers' traffic through iptables FORWARD"]
    assert firewall_steps(node, open_firewall=True) == []
    assert node.sh("iptables -S FORWARD | grep VPCNET") == "-A FORWARD -o vpcn-+ -j VPCNET-FORWARD"


def test_a_node_with_neither_a_pool_nor_nft_is_judged_by_its_own_link(node):
    node.sh("dpkg --purge nftables")
    assert with_core(node, BLOCKAGES.format(False, "")) == []
    node.sh("iptables -P FORWARD DROP")
    found = ["iptables FORWARD", "its policy drops traffic from 10.0.0.3 to 10.0.0.2"]
    assert with_core(node, BLOCKAGES.format(False, "")) == [[*found, False]]
    assert with_core(node, BLOCKAGES.format(True, "")) == [[*found, True]]
    node.sh(iptables("-N DOCKER-USER", "-A FORWARD -j DOCKER-USER"))
    assert with_core(node, BLOCKAGES.format(False, "")) == [[*found, True]]


def test_a_table_that_another_program_has_locked_is_reported(container, peer):
    node = container.node
    table = "table inet t { flags owner; chain f { type filter hook forward priority 0; policy drop; }; }"
    node.sh(["systemd-run", "--unit=owner", "sh", "-c", f"(echo '{table}'; sleep infinity) | nft --interactive"])
    try:
        switch(node, True)
        (problem,) = wait_until(lambda: blockages(node))
        assert "Only the program that made this table can change it" in problem
        assert is_cut_off(container, peer)
    finally:
        node.sh("systemctl stop owner")


def test_status_says_so_when_it_cannot_read_the_firewall(container):
    node = container.node
    status = node.json("setpriv --bounding-set=-net_admin --inh-caps=-net_admin vpcnet status --json")
    assert [problem for problem in status["problems"] if "is unknown, since `nft" in problem]


def test_nothing_is_added_and_no_table_made_where_nothing_blocks(boot):
    node = boot(**POOL)
    assert node.call("warm_pool", {**POOL, "open_firewall": True})["steps"] == ["store the settings"]
    assert node.sh("nft list tables; cat /proc/net/ip_tables_names") == "table ip vpcnet"
