"""The rest of the longer histories."""

import pytest
from integration.histories.draw import SHAPES
from integration.histories.journey import travel

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("history", range(2, len(SHAPES), 2), indirect=True, ids="history{}".format)
def test_a_node_is_as_a_fresh_one_of_its_inventory(world, history):
    findings = travel(world, history)
    if findings.found:
        pytest.fail(str(findings), pytrace=False)
