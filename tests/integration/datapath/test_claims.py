"""The datapath looks before it takes a table, a mark or a setting, and gives back only what nobody else needs."""

import json
from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath import diversions
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import repair, teardown

TUNNEL = "ip link add tun7 up type veth peer far7; ip link set far7 up; ip address add 172.30.9.1/24 dev tun7"
EVERYTHING = "ip -4 rule; ip -4 route show table all; ip -4 -brief address; nft list ruleset"
FORWARDING = "cat /proc/sys/net/ipv4/ip_forward"


def table(host):
    (rule,) = json.loads(host.sh("ip -json -N rule show from 10.0.0.20 priority 1536"))
    return int(rule["table"])


def way_out(host, more=""):
    """The link by which a packet from the second ENI's address leaves."""
    return json.loads(host.sh(f"ip -json route get 10.0.8.8 from 10.0.0.20 iif lo {more}"))[0]["dev"]


def remove():
    return teardown.remove_datapath(force=False, check=False)


def test_a_free_table_has_the_number_that_aws_node_would_give(host):
    assert (host.repair(), table(host), host.drift()) == ([], 2, [])
    assert json.loads((host.folder / "routing.json").read_text())["tables"] == [
        {"network_card": 0, "device": 0, "table": 8600},
        {"network_card": 0, "device": 1, "table": 2},
    ]


@pytest.mark.parametrize(
    "theirs",
    [
        "ip route add default via 172.30.9.2 dev tun7 table 2",
        "ip route add 192.168.7.0/24 dev tun7 table 2",
        "ip route add blackhole default table 2",
        "ip rule add from 172.30.9.0/24 lookup 2 priority 1536",
        "ip route add default dev tun7 table 2; ip route add default dev tun7 table 8601",
    ],
)
@pytest.mark.parametrize("first", ["they", "we"])
def test_a_table_that_others_use_is_left_to_them(host, theirs, first):
    host.sh(f"{TUNNEL}; ip link set eth1 up")
    if first == "we":
        host.repair()
        theirs = theirs.replace("route add", "route append")
    host.sh(theirs)

    def not_ours():
        return host.sh("{ ip -4 rule; ip -4 route show table all; } | grep -v -e 'proto 86' -e eth1")

    before = not_ours()
    assert (host.repair(), host.drift(), way_out(host)) == ([], [], "eth1")
    assert table(host) != 2
    assert "proto 86" not in host.sh("ip -4 route show table all | grep ' table 2 ' || true")
    assert not_ours() == before
    remove()
    assert host.sh("ip -4 rule; ip -4 route show table all") == before


def test_a_table_with_a_name_is_not_taken(host):
    (host.folder / "rt_tables").write_text("# 8601 unused\n0x2 vpn\n")
    host.repair()
    assert table(host) == 8601


def test_a_node_with_no_record_keeps_the_table_that_it_is_in(host):
    """As release 0.1.0 leaves it. The operator may have given that table a name since."""
    host.repair()
    before = host.sh(EVERYTHING)
    (host.folder / "routing.json").unlink()
    (host.folder / "rt_tables").write_text("2 second-eni\n")
    assert host.drift() == []
    host.repair()
    assert host.sh(EVERYTHING) == before


@pytest.mark.parametrize("record", ["kept", "lost", "damaged"])
def test_a_spare_table_stays_when_the_usual_one_comes_free(host, record):
    host.sh("ip route add blackhole default table 2")
    host.repair()
    host.sh("ip route flush table 2")
    if record == "kept":
        host.sh("ip link set eth1 down; while ip rule del priority 1536; do :; done")
    else:
        host.sh(f"rm {host.folder}/routing.json" if record == "lost" else f"echo '[' >{host.folder}/routing.json")
    assert (host.repair(), table(host)) == ([], 8601)


def test_a_newer_releases_record_is_left_as_it_is(host):
    record = host.folder / "routing.json"
    record.write_text('{"format": 99}')
    assert (host.repair(), way_out(host), record.read_text()) == ([], "eth1", '{"format": 99}')


def test_a_mark_that_others_route_by_is_left_to_them(host):
    host.sh(f"{TUNNEL}; ip route add default dev tun7 table 50; ip rule add fwmark 0x100 lookup 50 priority 2000")
    assert (host.repair(), host.drift()) == ([], [])
    assert "dev tun7" in host.sh("ip route get 10.0.200.8 mark 0x100")
    assert "dev eth1" in host.sh("ip route get 10.0.200.8 mark 0x8")
    assert "meta mark set meta mark & 0xffffff8b | 0x00000008" in host.sh("nft list table ip vpcnet")


def test_anothers_route_in_the_place_of_ours_stays_and_its_block_is_not_handed_out(host):
    host.sh("ip route add blackhole 10.0.0.10/32 metric 4096")
    (cause,) = host.repair()
    assert "somebody else's route is in its place" in cause
    assert host.sh("ip route show 10.0.0.10/32") == "blackhole 10.0.0.10 metric 4096"
    assert host.store.read().blocks["10.0.0.20/32"].configured


def test_anothers_firewall_table_of_our_name_is_neither_replaced_nor_removed(host):
    host.sh("nft 'add table ip vpcnet; add chain ip vpcnet mine; add rule ip vpcnet mine counter'")
    theirs = host.sh("nft list ruleset")
    (cause,) = host.repair()
    assert "give their table another name" in cause
    assert not any(block.configured for block in host.store.read().blocks.values())
    remove()
    assert host.sh("nft list ruleset") == theirs


def test_anothers_use_of_our_gateway_address_stays(host):
    host.sh("ip link add cali0 up type veth peer pod0; ip address add 169.254.1.1 peer 192.168.0.9 dev cali0")
    host.repair()
    remove()
    assert "169.254.1.1 peer 192.168.0.9" in host.sh("ip address show dev cali0")


@pytest.mark.parametrize(
    ("rule", "diverts"),
    [
        ("priority 100", True),
        ("not fwmark 51820 priority 100", True),
        ("from 10.0.0.0/24 priority 1536", True),
        ("priority 1537", False),
        ("from 172.30.9.0/24 priority 100", False),
        ("to 192.168.0.0/16 priority 100", False),
        ("suppress_prefixlength 0 priority 100", False),
    ],
)
def test_a_rule_that_comes_before_ours_is_reported_and_not_outranked(host, rule, diverts):
    host.sh(f"{TUNNEL}; ip route add default dev tun7 table 50; ip rule add {rule} lookup 50")
    host.repair()
    pool = host.store.read()
    assert bool(list(diversions.find(pool, repair.observe(pool)))) == diverts
    assert way_out(host) == ("tun7" if diverts else "eth1")


def test_removal_leaves_the_host_as_it_was(host):
    host.sh("ip link set eth1 up")
    before = host.sh(f"{EVERYTHING}; {FORWARDING}")
    host.repair()
    assert host.sh(FORWARDING) == "1"
    assert teardown.kept_settings() == []
    remove()
    assert host.sh(f"{EVERYTHING}; {FORWARDING}") == before


@pytest.mark.parametrize(
    ("dependent", "reason"),
    [
        (TUNNEL, "the link tun7 may need it"),
        (
            "nft 'add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; };"
            " add rule ip nat out masquerade'",
            "the firewall's table ip nat translates addresses",
        ),
        ("echo 'net.ipv4.ip_forward = 1' >FOLDER/90-router.conf", "90-router.conf sets it"),
    ],
    ids=["link", "NAT", "sysctl.d"],
)
def test_removal_leaves_forwarding_on_for_whoever_needs_it_now(host, dependent, reason):
    host.repair()
    host.sh(dependent.replace("FOLDER", str(host.folder)))
    (warning,) = [each for each in teardown.kept_settings() if each.startswith("net.ipv4.ip_forward stays 1")]
    assert reason in warning
    remove()
    assert host.sh("cat /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv4/conf/eth0/forwarding").split() == ["1", "1"]


@pytest.mark.parametrize(("since", "left"), [("true", "1500"), ("ip link set eth0 mtu 1300", "1300")])
def test_removal_restores_the_mtu_unless_somebody_has_set_another(host, since, left):
    host.settings = replace(host.settings, mtu=1400)
    host.repair()
    host.sh(since)
    remove()
    assert host.sh("cat /sys/class/net/eth0/mtu") == left
