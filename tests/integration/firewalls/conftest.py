import pytest
from integration.firewalls.traffic import POOL
from integration.nodes import peer_echo


@pytest.fixture(scope="module")
def peer(boot_shared):
    """A web server in a container on a node without a firewall."""
    container = boot_shared(**POOL).add()
    with peer_echo(container, 80):
        yield container
