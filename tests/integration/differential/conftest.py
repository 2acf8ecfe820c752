"""Gives each runtime's file its scenarios. `make test` runs the first of them."""

import contextlib

import pytest
from integration.differential import scenarios
from integration.differential.shared import Shared
from integration.optional import require
from integration.tiers import first_of
from tools.release_node import RELEASES


def pytest_ignore_collect(collection_path, config):
    if collection_path.name == "test_on_a_release.py" and config.getoption("--scenario"):
        return True
    return None


def pytest_generate_tests(metafunc):
    if "scenario" in metafunc.fixturenames:
        option = metafunc.config.getoption
        if option("--scenario"):
            drawn = [scenarios.Scenario.of(choices.split(",")) for choices in option("--scenario")]
        else:
            drawn = scenarios.draw(option("--scenario-seed"))
        own = [one for one in drawn if one.runtime == metafunc.module.RUNTIME]
        metafunc.parametrize("scenario", first_of(own), ids=str)


@pytest.fixture(scope="module")
def shared(request, lab, disks_folder):
    version = getattr(request.module, "RELEASE", request.config.getoption("--release"))
    release = version and {one.version: one for one in RELEASES}[version]
    if release:
        require(release.is_unpacked(), release.remedy)
    with contextlib.closing(Shared(lab, disks_folder, release)) as made:
        yield made
