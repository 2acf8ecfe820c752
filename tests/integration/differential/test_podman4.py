"""Our network against the bridge of podman 4, with CNI."""

import pytest
from integration.differential.comparison import compare

pytestmark = pytest.mark.extended

RUNTIME = "podman4"


def test_our_network_does_what_the_bridge_does(shared, scenario):
    findings = compare(shared, scenario)
    assert not findings.found, str(findings)
