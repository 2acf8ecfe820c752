"""The short history, which `make test` runs."""

import pytest
from integration.histories.journey import travel


@pytest.mark.parametrize("history", [0], indirect=True, ids="history{}".format)
def test_a_node_is_as_a_fresh_one_of_its_inventory(world, history):
    findings = travel(world, history)
    if findings.found:
        pytest.fail(str(findings), pytrace=False)
