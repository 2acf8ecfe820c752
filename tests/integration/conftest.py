"""Fixtures for tests that need root: a lab for each module, and sealed namespaces."""

import contextlib
import functools
import os
import subprocess

import pytest
from integration import installed_disks
from integration.nodes import SETTINGS, settings_file
from integration.optional import require
from integration.pool_networks import offer_pools
from integration.shared_nodes import SharedNode
from vpclab import layout
from vpclab.testing import Lab, LabError, plays
from vpclab.testing.sealed import sealed as sealed_namespaces

JOURNAL_LINES = 80
# The folders whose files take longest go first, so that no worker is left with one of them at the end.
FIRST = ("histories", "differential", "pool", "audit", "runtimes", "takeover", "install", "agent", "store")

_running = []


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FIRST.index(folder) if (folder := item.path.parent.name) in FIRST else len(FIRST))


@contextlib.contextmanager
def _started(**options):
    with Lab.start(**options) as started:
        _running.append(started)
        try:
            yield started
        finally:
            _running.remove(started)


@pytest.fixture(scope="session", autouse=True)
def _plays_share_a_cache(tmp_path_factory):
    os.environ.update(plays.cache_in(tmp_path_factory.mktemp("play-cache")))


@pytest.fixture(scope="module")
def start_lab():
    """start_lab(nodes=2, instance_type="m5.large", ssh=False, system="debian12"): a lab until the module ends."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(_started(**options))


@pytest.fixture(scope="module")
def lab(request, start_lab):
    """The module's lab. It has no node unless the module sets, say, LAB = {"nodes": 2}."""
    return start_lab(**{"nodes": 0, **getattr(request.module, "LAB", {})})


@pytest.fixture
def launch(lab):
    """Like `lab.launch`, but the nodes are terminated when the test ends."""
    launched = []

    def launch_one(*arguments, **options):
        launched.append(lab.launch(*arguments, **options))
        return launched[-1]

    yield launch_one
    running = {node.name for node in lab.nodes}
    for node in launched:
        if node.name in running:
            node.terminate()


@pytest.fixture
def node(launch):
    """A fresh node with nothing installed, for this test alone."""
    return launch()


@pytest.fixture(scope="session")
def disks_folder(tmp_path_factory):
    """It is common to the run's processes."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def installed_disk(disks_folder):
    """installed_disk(system): the folder of a disk that has everything installed, and the default settings."""
    return lambda system: installed_disks.disk_of(system, disks_folder)


@pytest.fixture(scope="module")
def _boot_with(request, installed_disk):
    usual_system = getattr(request.module, "LAB", {}).get("system", layout.SYSTEMS[0])

    def boot_with(launch, instance_type=None, *, on=None, **settings):
        options = {"os": usual_system, **(on or {})}
        files = {SETTINGS: settings_file(**settings)}
        node = launch(instance_type, disk=str(installed_disk(options["os"])), files=files, **options)
        node.sh("vpcnet wait-ready --timeout 120")
        if settings.get("pools"):
            offer_pools(node, settings["pools"])
        return node

    return boot_with


@pytest.fixture
def boot(launch, _boot_with):
    """boot(instance_type, on={options of launch}, **pool settings): a node with a filled pool, for this test alone."""
    return functools.partial(_boot_with, launch)


@pytest.fixture(scope="module")
def boot_shared(lab, _boot_with):
    """The same, until the module ends."""
    return functools.partial(_boot_with, lab.launch)


@pytest.fixture
def sealed():
    """Run the test as root in an empty network namespace, with a mount namespace of its own."""
    if os.geteuid() != 0:
        pytest.fail("this test needs root: use `make integration`, or sudo -E pytest")
    with sealed_namespaces():
        yield


@pytest.fixture(scope="session")
def kubelet():
    """Ask for this before `node.start_kubelet()`, or a cluster."""
    require(layout.KUBELET.exists(), "Kubernetes is missing: install micromamba, then run `make setup`")


@pytest.fixture(scope="session")
def nomad():
    """Ask for this before `node.start_nomad()`."""
    require(layout.NOMAD.exists(), "Nomad is missing: install micromamba, then run `make setup`")


@pytest.fixture(autouse=True)
def _nothing_outlives_its_test():
    """The nodes that run now are those of the module's fixtures, which are set up first."""
    shared = [SharedNode(node) for running in _running for node in running.nodes]
    yield
    for running in _running:
        running.clear_faults()
    for node in shared:
        node.put_back()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    for running in _running if report.failed else ():
        with contextlib.suppress(LabError, subprocess.TimeoutExpired):
            report.sections += _evidence(running)
    return report


def _evidence(running):
    calls = ["{caller} {action} {params} -> {outcome}".format(**call) for call in running.call_log()[-20:]]
    journals = [(f"journal of {one.name}", one.journal(lines=JOURNAL_LINES)) for one in running.nodes]
    return [*journals, ("last EC2 calls", "\n".join(calls))]
