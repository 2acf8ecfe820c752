"""A scenario's containers, and who calls whom. A probe is put in names, so it means the same on both nodes."""

import itertools
from typing import NamedTuple

from integration.differential.firewalls import BLOCKED_PORT
from integration.differential.prober import METADATA
from integration.differential.runtimes import Port, Spec

PROTOCOLS = ("tcp", "udp")
CONTAINERS = ("web", "peer", "neighbour")
# Every place serves these. Only the first is behind a published port, and a firewall closes the last.
SERVED, UNPUBLISHED = 90, 91
SERVED_PORTS = (SERVED, UNPUBLISHED, BLOCKED_PORT)
PUBLISHED = {"web": 8080, "neighbour": 8090}
ON_LOCALHOST, TO_BLOCKED = 8081, 8082


class Target(NamedTuple):
    """`at` is whose address is called: the owner's on that network, its `own`, or one of the node's."""

    owner: str
    at: str
    port: int

    @property
    def is_published(self):
        return self.at in ("node", "localhost", "tunnel")

    def __str__(self):
        if self.is_published:
            return f"{self.owner}'s published port {self.at}:{self.port}"
        return f"{self.owner}'s address{f' on {self.at}' * (self.at != 'own')}, port {self.port}"


class Probe(NamedTuple):
    caller: str
    target: Target
    protocol: str
    family: int
    # Or `before` or `during` the event, for a flow that is used again after it.
    begun: str = "now"

    @property
    def anew(self):
        return self if self.begun == "now" else self._replace(begun="now")

    @property
    def ends(self):
        return {self.caller, self.target.owner}


def containers(scenario):
    """`web` is the scenario's subject, `peer` is on its main network, and `neighbour` on a bridge."""
    networks = ["main"]
    if scenario.networks != "alone":
        networks.insert(scenario.order == "ours-first", "side" if scenario.is_beside_a_bridge else "second")
    ports = [(PUBLISHED["web"], SERVED, "")]
    ports += [(ON_LOCALHOST, SERVED, "127.0.0.1")] * (4 in scenario.families)
    ports += [(TO_BLOCKED, BLOCKED_PORT, "")] * (scenario.firewall != "no-firewall")
    return {
        "neighbour": Spec("neighbour", ("side",), _over_both([(PUBLISHED["neighbour"], SERVED, "")])),
        "web": Spec("web", tuple(networks), _over_both(ports)),
        "peer": Spec("peer", ("main",)),
    }


def _over_both(ports):
    return tuple(Port(host, inner, protocol, address) for host, inner, address in ports for protocol in PROTOCOLS)


def published_port(caller, owner="web"):
    """Where this caller finds it."""
    return Target(owner, "tunnel" if caller == "far end" else "node", PUBLISHED[owner])


def probes(scenario):
    found = []
    for (caller, target), protocol, family in itertools.product(_calls(scenario), PROTOCOLS, scenario.families):
        if target.owner == METADATA and (protocol, family) != ("tcp", 4):
            continue
        if target.port != ON_LOCALHOST or family == 4:
            found.append(Probe(caller, target, protocol, family))
    return found


def _calls(scenario):
    remote = ["other node", "outside", *["far end"] * (scenario.tunnel != "no-tunnel")]
    hosts = ["node", *remote, *["guest"] * (scenario.lease == "lease")]
    for caller in (*CONTAINERS, *hosts):
        for spec in containers(scenario).values():
            if spec.name != caller:
                for network, port in itertools.product(spec.networks, (SERVED, UNPUBLISHED)):
                    yield caller, Target(spec.name, network, port)
        yield from ((caller, published_port(caller, owner)) for owner in PUBLISHED)
        yield caller, published_port(caller)._replace(port=ON_LOCALHOST)
    yield from (("node", Target(owner, "localhost", port)) for owner, port in PUBLISHED.items())
    yield "node", Target("web", "localhost", ON_LOCALHOST)
    for caller, host in itertools.product(CONTAINERS, hosts):
        yield caller, Target(host, "own", SERVED)
    if scenario.firewall != "no-firewall":
        yield from ((caller, published_port(caller)._replace(port=TO_BLOCKED)) for caller in remote)
        yield from (("web", Target(host, "own", BLOCKED_PORT)) for host in ("node", *remote))
    # Beside a bridge, a container has the bridge's way there too.
    for caller in ("peer", *["web"] * (not scenario.is_beside_a_bridge)):
        yield caller, Target(METADATA, "own", 80)
