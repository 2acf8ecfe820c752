"""Whether the servers of the pool payments answer exactly those whom its security group admits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from integration.datapath.stations import leaks, station, tries
from integration.nodes import START, STATE, STOP, link_of, no_packet_lost
from integration.pool_networks import eni_with
from vpclab.testing import wait_until
from vpclab.testing.containers import Container

# All are asked at once, since silence takes time.
_ANSWERING = "for each in {}; do curl -fso /dev/null -m 1.5 http://$each && echo $each & done; wait"
_PID_WITH = """for pid in $(lsns --type net --noheadings --output PID); do
    nsenter --target $pid --net ip -oneline address show to {} 2>/dev/null | grep -q . && echo $pid && break
done"""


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


def container_at(node, address):
    """The running container with this address, whichever runtime has started it."""
    return Container(node, address, address, f"/proc/{node.sh(_PID_WITH.format(address))}/ns/net")


@contextmanager
def flushed_with_no_agent(nodes):
    for node in nodes:
        node.sh(f"{STOP}; nft flush ruleset")
    yield
    for node in nodes:
        node.sh(START)


def assert_closed_through_faults(lab, group, members, strangers):
    """Against a forged source, a downed ENI and a lost store.

    `members` are two containers of one node, in the pool that has `group`. `strangers` are of other pools, and the
    first is the default pool's on that node. Meanwhile the group admits itself, so a member's address is worth forging.
    """
    node = members[0].node
    lab.admit(group, group)
    with ExitStack() as stack:
        till, ledger, *others = (stack.enter_context(station(each.name, each)) for each in (*members, *strangers))
        neighbour = others[0].place.address

        def intrusions():
            own_and_forged = [("", ""), (ledger.place.address, "")]
            target = [till.place.address]
            return leaks(
                [call for each in others for by in own_and_forged for call in tries(each, till, target, sources=by)]
            )

        def check():
            assert not (found := intrusions()), found
            assert ledger.seen_as(till.place.address) == [ledger.place.address]
            assert till.seen_as(neighbour) == [till.place.address]

        check()
        with flushed_with_no_agent([node]):
            check()
            node.sh(f"ip link set {link_of(node, eni_with(node, till.place.address))} down")
            assert [*intrusions(), *leaks(tries(till, others[0], [neighbour]))] == []
        wait_until(lambda: till.place.ping(neighbour, wait=1), what="the ENI's link")
        check()

        before = _pools_of_leases(node)
        with no_packet_lost(till.place, neighbour):
            node.sh(f"{STOP}; rm -r {STATE}/*; {START}; vpcnet wait-ready --timeout 60")
        assert _pools_of_leases(node) == before
        check()
    lab.revoke(group, group)


def _pools_of_leases(node):
    return {each["address"]: each["pool"] for each in node.status()["leases"]}


def _answering(servers, clients):
    command = _ANSWERING.format(" ".join(servers))
    with ThreadPoolExecutor() as threads:
        return list(threads.map(lambda client: set(client.sh(command).split()), clients))
