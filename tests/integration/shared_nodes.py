"""A node that outlives a test is as the test found it, so that no test depends on which others have run."""

from integration.nodes import SETTINGS
from integration.settling import settle

# podman makes its lock, and the lab's kubelet brings a loopback plugin, when each is first used.
_STATE = f"""
find /etc/cni /opt/cni /etc/vpcnet/*.env /etc/vpcnet/tuning.json ! -type d ! -name cni.lock ! -name loopback \\
    -exec cksum {{}} + 2>/dev/null
test ! -e {SETTINGS} || echo settings: $(cat {SETTINGS})
test ! -S /run/vpcnet/agent.sock || echo agent: active
ip -brief link | grep -o '^vpcn-[^@ ]*'
ip rule | grep -v 'proto 86'
"""


class SharedNode:
    def __init__(self, node):
        self._node = node
        self._containers = set(node.containers)
        self._before = self._state()

    def put_back(self):
        """Ends the containers that the test started, and restores the pool's settings. The test undoes the rest."""
        node = self._node
        started = [each for each in node.containers if each not in self._containers]
        node.stop(*started)
        state = self._state()
        if _settings(state) != _settings(self._before) and _settings(self._before):
            node.put(f"{SETTINGS}.new", _settings(self._before))
            node.sh(f"mv {SETTINGS}.new {SETTINGS}")
            if "agent: active" in state:
                settle(node)
            state = self._state()
        gone, new = self._before - state, state - self._before
        assert not gone | new, f"later tests use {node.name} too, but it has lost {gone} and gained {new}"

    def _state(self):
        return set(self._node.sh(_STATE).splitlines())


def _settings(state):
    return next((line.removeprefix("settings: ") for line in state if line.startswith("settings: ")), None)
