"""site does not refuse a node whose firewall lets containers through by a test that we cannot make."""

import sys

import pytest
from integration.firewalls.traffic import blockages, passes

FILL_SET = """
from pyroute2.ipset import IPSet
with IPSet() as sets:
    sets.create("vpc", stype="hash:net")
    sets.add("vpc", "10.0.0.0/16", etype="net")
"""
OPENINGS = {
    "ipset": "iptables -A FORWARD -m set --match-set vpc src -j ACCEPT",
    "mark": "iptables -t mangle -A PREROUTING -j MARK --or-mark 2; iptables -A FORWARD -m mark --mark 2/2 -j ACCEPT",
}


@pytest.mark.extended
@pytest.mark.parametrize("opening", OPENINGS)
def test_site_passes_with_a_warning(lab, node, peer, opening):
    init = node.file("/").parts[-2]
    lab.sh(["nsenter", f"--net=/proc/{init}/ns/net", sys.executable, "-c", FILL_SET])
    node.sh(f"set -e; iptables -P FORWARD DROP; {OPENINGS[opening]}")
    play = node.play("vpcnet.cni.site")
    assert "may block containers' traffic" in " ".join(play.output.split())
    assert passes(node.add(), peer)
    assert blockages(node) == []
