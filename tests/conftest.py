"""What every test gets: no way to reach AWS, the case files, and the emulated EC2."""

import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent
sys.path.insert(0, str(TESTS / "lab"))

from integration.differential.scenarios import DEFAULT_SEED  # noqa: E402
from tools.release_node import RELEASES  # noqa: E402
from vpclab import layout  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--cases",
        type=Path,
        default=TESTS / "data",
        metavar="DIR",
        help="directory of the case files for the conformance tests (default: tests/data)",
    )
    parser.addoption("--release", metavar="VERSION", help="give the lab this release in the checkout's place")
    differential = parser.getgroup("the differential test")
    differential.addoption("--scenario-seed", type=int, default=DEFAULT_SEED, metavar="N", help="draw other scenarios")
    differential.addoption("--scenario", action="append", metavar="CHOICE,...", help="run this one, and none drawn")
    histories = parser.getgroup("the test of histories")
    histories.addoption("--history-seed", type=int, metavar="N", help="draw other histories")


def pytest_configure(config):
    if not config.getoption("--cases").is_dir():
        raise pytest.UsageError(f"--cases: {config.getoption('--cases')} is not a directory")
    if version := config.getoption("--release"):
        releases = {one.version: one for one in RELEASES if one.is_unpacked()}
        if version not in releases:
            raise pytest.UsageError(f"--release: {version} is none of those that `make setup` has unpacked")
        os.environ[layout.OTHER_COLLECTIONS] = str(releases[version].folder)
    # Set before collection, so that imports and fixtures of any scope are covered too.
    for name in [name for name in os.environ if layout.leads_outside(name)]:
        del os.environ[name]
    os.environ.update(
        layout.DUMMY_AWS_SETTINGS,
        AWS_ENDPOINT_URL=layout.DEAD_ENDPOINT,
        AWS_EC2_METADATA_SERVICE_ENDPOINT=layout.DEAD_ENDPOINT,
        PATH=f"{os.environ['PATH']}:/usr/sbin:/sbin",
    )


@pytest.fixture(scope="session")
def cases(request):
    return request.config.getoption("--cases").resolve()


@pytest.fixture
def cloud():
    """The emulated EC2 in this process, with a VPC, a /20 and no instance yet."""
    from vpclab.ec2 import Cloud  # moto takes two seconds to import

    with Cloud() as made:
        yield made
