"""The comparison can fail: on release 0.2.0 it finds faults that the release is known to have."""

import pytest
from integration.histories import draw
from integration.histories.findings import ONLY_FRESH, ONLY_WITH_HISTORY
from integration.histories.journey import travel
from integration.histories.state import FILES, NEW_CONTAINERS
from integration.histories.steps import POOL

pytestmark = pytest.mark.extended

RELEASE = "0.2.0"

OLD_GROUP = "a new container does not get the security group that the instance has been given"
FROZEN_METRICS = "a metrics file stays after it has left the inventory"


def known_faults(findings):
    for one in findings.found:
        step = findings.history.steps[one.step - 1]
        if step.is_first:
            continue
        is_inherited = step.lacks("security_groups") and step.previous.lacks("security_groups")
        if (one.part, one.side) == (NEW_CONTAINERS, ONLY_FRESH) and one.text.startswith(f"on {POOL}") and is_inherited:
            given = set(step.outside.groups) - set(step.previous.outside.groups)
            yield from (OLD_GROUP for group in given if group in one.text)
        former_metrics = f"{step.before('metrics_textfile')}:"
        if (one.part, one.side) == (FILES, ONLY_WITH_HISTORY) and one.text.startswith(former_metrics):
            yield FROZEN_METRICS


def test_a_drawn_history_finds_the_faults_of_the_release(world):
    """With no observation of a variable and no audit, so it is the comparison with a fresh node that finds them.

    It takes the history in which most outside changes meet pool ENIs that running containers keep.
    """
    histories = (draw.history(draw.DEFAULT_SEED, number) for number in range(len(draw.SHAPES)))
    history = max(histories, key=lambda one: sum(goal == draw.OLD_ENI for _name, goal in draw.met_by(one.steps)))
    findings = travel(world, history, only_compare=True)
    assert set(known_faults(findings)) == {OLD_GROUP, FROZEN_METRICS}, str(findings)
