"""Gives each file the history that it names."""

import contextlib

import pytest

pytest.register_assert_rewrite("integration.histories.variables")

from integration.histories import draw  # noqa: E402
from integration.histories.world import World  # noqa: E402
from integration.optional import require  # noqa: E402
from tools.release_node import RELEASES  # noqa: E402


@pytest.fixture
def history(request):
    seed = request.config.getoption("--history-seed")
    return draw.history(draw.DEFAULT_SEED if seed is None else seed, request.param)


@pytest.fixture(scope="module")
def world(request, lab, disks_folder):
    version = getattr(request.module, "RELEASE", request.config.getoption("--release"))
    release = version and {one.version: one for one in RELEASES}[version]
    if release:
        require(release.is_unpacked(), release.remedy)
    with contextlib.closing(World(lab, disks_folder, release)) as made:
        yield made


@pytest.fixture(autouse=True)
def _no_node_outlives_its_history(lab):
    yield
    for node in lab.nodes:
        node.terminate()
