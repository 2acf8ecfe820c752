import pytest
from integration.firewalls.traffic import POOL


@pytest.fixture(scope="module")
def peer(boot_shared):
    """A container on a node without a firewall."""
    return boot_shared(**POOL).add()
