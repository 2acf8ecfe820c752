import tempfile
from pathlib import Path

import pytest
from integration.pool.rig import Clock, Line, Rig


@pytest.fixture(scope="session")
def line():
    return Line().connect()


@pytest.fixture
def memory():
    """A directory where fsync costs nothing."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        yield Path(directory)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def timed_cloud(clock):
    """Every fault that a test sets here must strike."""
    from integration.pool.strict_cloud import StrictCloud  # moto takes two seconds to import

    with StrictCloud(clock=clock) as made:
        yield made
        assert made.idle_faults() == [], "these faults met no call"


@pytest.fixture
def rig(timed_cloud, clock, line, memory):
    """rig(instance_type, subnet_id, **settings): a fresh node."""
    return lambda *arguments, **options: Rig(timed_cloud, clock, line, memory, *arguments, **options)
