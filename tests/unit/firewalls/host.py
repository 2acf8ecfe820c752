"""A node with a pool and a firewall in memory, judged and opened as `vpcnet status` and the agent do it."""

from unittest import mock

from unit.datapath.nodes import two_enis

from ansible_collections.vpcnet.cni.plugins.module_utils._core import programs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import routing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.firewalls import edits, openings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import host_firewall


class Host:
    def __init__(self):
        self.node = two_enis()
        self.firewall = None
        self._transcript = []

    def run(self, program, *arguments, script):
        self._transcript += [" ".join(("$", program, *arguments)), *script.splitlines()]
        self.firewall.load(script)

    def verdicts(self, open_firewall=False):
        """Each blockage's message and remedy."""
        found = host_firewall.in_tables([self.firewall.table()], self.node.state, open_firewall=open_firewall)
        return [f"{each.message} {each.remedy}" for each in found]

    def mend(self, open_firewall):
        """Makes the edits, and returns each command with its input."""
        tables = [self.firewall.table()]
        return self._make(host_firewall.rule_changes(tables, self.node.state, open_firewall=open_firewall))

    def remove(self):
        table = self.firewall.table()
        return self._make(edits.changes(table, openings.without_ours(table)))

    def _make(self, changes):
        self._transcript = []
        for change in changes:
            change.apply()
        return self._transcript


def open_for_any_container(firewall, node):
    """`Host.mend` for a property, whose examples cannot share a fixture."""
    host = Host()
    host.node, host.firewall = node, firewall
    with mock.patch.object(programs, "run", host.run), mock.patch.object(routing, "node_links") as node_links:
        node_links.return_value = node.kernel.links
        return host.mend(open_firewall=True)


def prose(text):
    return " ".join(text.split())
