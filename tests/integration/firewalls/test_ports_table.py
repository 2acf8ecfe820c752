"""The table of published ports, which we write by netlink, as the real nft lists, edits and loads it."""

import re
import subprocess

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import events
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel.nft_transactions import NfTables
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports import inspection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.index import Published, shares
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.mappings import PortMapping
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports.table import elements, table

MAPPINGS = (PortMapping("tcp", 8080, "", 80), PortMapping("udp", 53, "10.0.0.5", 5353))
WEB = shares({"vpcn-a": Published("id", "web", ("10.0.0.7", "2001:db8::7"), MAPPINGS)})
OURS = "ip vpcnet_ports"


@pytest.fixture
def kernel(sealed):
    with NfTables() as opened:
        for family in ("ipv4", "ipv6"):
            opened.add_table(table(family), elements(family, WEB))
        yield opened


def nft(script):
    return subprocess.run(["nft", "--file", "-"], input=script, check=True, capture_output=True, text=True).stdout


def is_right(kernel, family="ipv4"):
    return inspection.is_right(family, kernel.read(table(family)), elements(family, WEB))


def test_nft_lists_what_we_mean(kernel):
    listed = re.sub(r"\s+", " ", nft("list ruleset")).replace("addr . port to", "to")
    listed = re.sub(r"meta l4proto tcp (.*?)\bth dport", r"\1tcp dport", listed)  # as older versions say it
    for words in (
        "tcp . 8080 : 10.0.0.7 . 80",
        "tcp . 8080 : 2001:db8::7 . 80",
        "10.0.0.5 . 53 : 10.0.0.7 . 5353",
        '"vpcn-a" . 10.0.0.7',
        "ip daddr 127.0.0.0/8 iifname . iifname @guarded_links drop",
        "ip daddr != 127.0.0.0/8 fib daddr type local dnat ip to meta l4proto . tcp dport map @on_all_addresses",
        "ip6 daddr != ::1 fib daddr type local dnat ip6 to ip6 daddr . tcp dport map @tcp_on_one_address",
        "ct status dnat ip daddr . ip daddr @containers oifname . ip daddr != @links drop",
        "ct status dnat ip6 saddr . ip6 daddr @containers snat to ct original ip6 daddr",
    ):
        assert words in listed


def test_a_saved_ruleset_loads_and_is_the_same_table(kernel):
    saved = nft("list ruleset")
    nft(f"flush ruleset\n{saved}")
    assert nft("list ruleset") == saved
    assert is_right(kernel, "ipv4") and is_right(kernel, "ipv6")


@pytest.mark.parametrize(
    "edit",
    [
        f"delete element {OURS} on_all_addresses {{ tcp . 8080 }}",
        f"add element {OURS} on_all_addresses {{ tcp . 22 : 10.0.0.7 . 22 }}",
        f"flush map {OURS} on_all_addresses; add element {OURS} on_all_addresses {{ tcp . 8080 : 10.0.0.8 . 80 }}",
        f"flush set {OURS} guarded_links",
        f"flush chain {OURS} way_back",
        f"insert rule {OURS} from_network accept",
        f"add chain {OURS} guard_loopback {{ policy drop; }}",
        f"add chain {OURS} theirs",
        f"add table {OURS} {{ flags dormant; }}",
        f"flush table {OURS}",
        f"delete table {OURS}",
    ],
)
def test_anybody_elses_edit_is_announced_noticed_and_mended_and_our_own_is_not_announced(kernel, edit):
    announced = events.FirewallEvents(kernel.port_id)
    nft(edit)
    assert (set(announced.drain()), is_right(kernel)) == ({"vpcnet_ports"}, False)
    kernel.add_table(table("ipv4"), {}, replace=True)
    kernel.change(table("ipv4"), {}, elements("ipv4", WEB))
    assert (set(announced.drain()), is_right(kernel)) == (set(), True)


def test_somebody_elses_table_of_our_name_is_not_removed(kernel):
    nft(f"delete table {OURS}; table {OURS} {{ chain mine {{ counter; }}; }}")
    assert inspection.removals(check=False) == ["remove nftables table ip6 vpcnet_ports"]
    assert nft("list tables") == f"table {OURS}\n"
