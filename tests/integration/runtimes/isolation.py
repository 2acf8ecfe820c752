"""Whether the servers of the pool payments answer exactly those whom its security group admits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from integration.nodes import START, STOP
from vpclab.testing import wait_until

# All are asked at once, since silence takes time.
_ANSWERING = "for each in {}; do curl -fso /dev/null -m 1.5 http://$each && echo $each & done; wait"


class Isolation:
    """The pools payments and front, each with a group of its own that admits nobody."""

    def __init__(self, lab, label):
        self._lab = lab
        self.groups = {name: lab.create_group(f"{name}-{label}") for name in ("payments", "front")}
        self.pools = {name: {"security_groups": [group]} for name, group in self.groups.items()}
        self.pools["payments"] |= {"namespaces": ["pay"], "tuning": {"sysctl": {"net.core.somaxconn": 777}}}

    def check(self, servers, of_front, of_default):
        """The last two are lists of containers, with one on each node."""
        servers, rule = set(servers), (self.groups["payments"], self.groups["front"], "tcp", 80)
        assert _answering(servers, of_front + of_default) == [set()] * len(of_front + of_default)
        self._lab.admit(*rule)
        wait_until(lambda: _answering(servers, of_front) == [servers] * len(of_front), what="every server's answer")
        assert _answering(servers, of_default) == [set()] * len(of_default)
        self._lab.revoke(*rule)


def clients_on(nodes):
    return [[node.add(network=network) for node in nodes] for network in ("front", "vpcnet")]


@contextmanager
def flushed_with_no_agent(nodes):
    for node in nodes:
        node.sh(f"{STOP}; nft flush ruleset")
    yield
    for node in nodes:
        node.sh(START)


def _answering(servers, clients):
    command = _ANSWERING.format(" ".join(servers))
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda client: set(client.sh(command).split()), clients))
