"""The VPC: the lab's own network namespace, with one port for each attached ENI.

Each address that an ENI holds has a route to that ENI's MAC, and nothing else has one. Strict
reverse-path filtering then makes the same routes EC2's source check.
"""

import itertools
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path

from . import layout, netconfig
from .edge import Edge
from .group_filter import GroupFilter
from .ipv6_router import Ipv6Router

SYSCTLS = {
    "ipv4/ip_forward": 1,
    "ipv4/conf/all/rp_filter": 1,
    "ipv4/conf/default/rp_filter": 1,
    "ipv4/conf/all/proxy_arp": 1,
    "ipv4/conf/all/send_redirects": 0,
    "ipv4/conf/default/send_redirects": 0,
}


@dataclass(frozen=True)
class Link:
    """An ENI plugged into one boot of one node."""

    machine: object
    pid: int
    attachment_id: str
    mac: str
    address: str
    gateway: str
    subnet: str
    position: int
    primary: bool


class Router:
    def __init__(self):
        self._ports, self._routes = {}, {}
        self._numbers = itertools.count(1)
        netconfig.sysctl(SYSCTLS)
        own = (layout.CONTROLLER_ADDRESS, layout.EC2_ADDRESS, layout.METADATA_ADDRESS)
        addresses = [f"address add {address}/32 dev lo" for address in own]
        netconfig.ip(["link set lo up", "route add blackhole default", *addresses])
        self._edge, self.ipv6, self.groups = Edge(), Ipv6Router(), GroupFilter()

    def node_at(self, address):
        if ":" in address:
            return self.ipv6.node_at(address)
        routes = self._routes
        link = routes.get(address) or routes.get(str(IPv4Network(f"{address}/28", strict=False)))
        return link and link.machine.name

    def sync(self, wanted, wanted_ipv6, guards, elastic, cuts):
        """`wanted` maps each Link, a node's primary first, to the IPv4 blocks that its ENI holds.

        `wanted_ipv6` maps those in a subnet with IPv6 to an Ipv6Port, and `guards` each to its ENI's Guard.
        `elastic` maps private addresses to Elastic IPs, and `cuts` a node's name to the services that it cannot reach.
        """
        gone = {self._ports.pop(link): link for link in list(self._ports) if link not in wanted}
        for port, link in gone.items():
            link.machine.unplug(port)
        # A port vanishes by itself with the namespace of its other end.
        netconfig.ip([f"link delete {port}" for port in gone], quiet=True)
        for link in wanted:
            if link not in self._ports:
                self._plug(link)
        self.groups.sync({int(self._ports[link].removeprefix("port")): guard for link, guard in guards.items()})
        self._route({block: link for link, blocks in wanted.items() for block in blocks})
        self.ipv6.sync({self._ports[link]: port for link, port in wanted_ipv6.items()}, set(self._ports.values()))
        public = {link.address for link in wanted if link.primary}
        self._edge.sync(public, elastic, {port: cuts.get(link.machine.name, ()) for link, port in self._ports.items()})

    def _plug(self, link):
        port = self._ports[link] = f"port{next(self._numbers)}"
        link.machine.plug(port, link)
        netconfig.ip(
            [
                f"address replace {link.gateway}/32 dev lo",
                f"neighbour replace {link.address} lladdr {link.mac} dev {port} nud permanent",
            ]
        )
        delay = Path(f"/proc/sys/net/ipv4/neigh/{port}/proxy_delay")
        if delay.exists():
            delay.write_text("0")

    def _route(self, routes):
        previous, self._routes = self._routes, routes
        removed = [
            f"route delete {block}" for block, link in previous.items() if block not in routes and link in self._ports
        ]
        added = [
            f"route replace {block} via {link.address} dev {self._ports[link]} onlink src {layout.CONTROLLER_ADDRESS}"
            for block, link in routes.items()
            if previous.get(block) != link
        ]
        netconfig.ip(removed + added)
