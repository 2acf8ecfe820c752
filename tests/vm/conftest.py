"""The tests of virtual machines have the fixtures of the integration tests."""

import pytest
from integration.conftest import _nothing_outlives_its_test, lab, launch, pytest_runtest_makereport, start_lab

__all__ = ["_nothing_outlives_its_test", "lab", "launch", "pytest_runtest_makereport", "start_lab"]


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3600))
