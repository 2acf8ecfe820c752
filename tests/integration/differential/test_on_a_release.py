"""The comparison can fail: on release 0.2.0 it finds faults that the release is known to have."""

from dataclasses import replace

import pytest
from integration.differential import scenarios
from integration.differential.comparison import compare
from integration.differential.probes import published_port
from integration.differential.verdicts import FAILS, LEAKS

pytestmark = pytest.mark.extended

RELEASE = "0.2.0"

UNANSWERED = "a port of a container that is on a bridge too does not answer another node"
CUT_OFF = "a container on a bridge does not reach ours on a pool ENI"
TAKEN = "a container on a bridge takes a port of ours"


def known_faults(findings):
    scenario = findings.scenario
    for one in findings.found:
        call = one.probe and (one.probe.caller, one.probe.target)
        if one.verdict == FAILS and one.probe and findings.doctor[one.moment] is None:
            if scenario.is_beside_a_bridge and call == ("other node", published_port("other node")):
                yield UNANSWERED
            if scenario.eni == "pool-eni" and call == ("neighbour", published_port("neighbour")):
                yield CUT_OFF
        if one.verdict == LEAKS and one.subject.startswith("a further container on side"):
            yield TAKEN


def test_the_drawn_scenarios_find_the_faults_of_the_release(shared):
    """None of these faults needs an event or a lease, or passes with time, so the test saves all three."""
    missing = {UNANSWERED, CUT_OFF, TAKEN}
    for scenario in scenarios.draw(scenarios.DEFAULT_SEED):
        if missing and scenario.runtime == "docker" and not scenario.pool:  # the release has no named pools
            missing -= set(known_faults(compare(shared, replace(scenario, events=(), lease="no-lease"), patience=3)))
    assert not missing
