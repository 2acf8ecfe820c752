import pytest
from unit.firewalls.host import Host

from ansible_collections.vpcnet.cni.plugins.module_utils._core import programs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import routing


@pytest.fixture
def host(monkeypatch):
    made = Host()
    monkeypatch.setattr(programs, "run", made.run)
    monkeypatch.setattr(routing, "node_links", lambda: made.node.kernel.links)
    return made
