"""Our network against Docker's bridge."""

from integration.differential.comparison import compare

RUNTIME = "docker"


def test_our_network_does_what_the_bridge_does(shared, scenario):
    findings = compare(shared, scenario)
    assert not findings.found, str(findings)
