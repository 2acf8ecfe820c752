"""Our network against the bridge of podman 5, with netavark."""

from integration.differential.comparison import compare

RUNTIME = "podman5"


def test_our_network_does_what_the_bridge_does(shared, scenario):
    findings = compare(shared, scenario)
    assert not findings.found, str(findings)
