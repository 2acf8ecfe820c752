"""Our network against upstream's bridge and portmap plugins."""

from integration.differential.comparison import compare

RUNTIME = "cni"


def test_our_network_does_what_the_bridge_does(shared, scenario):
    findings = compare(shared, scenario)
    assert not findings.found, str(findings)
