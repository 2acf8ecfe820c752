"""The IPv6 half of the VPC's router.

Each address and /80 that an ENI holds has a route to that ENI's MAC, so the router never solicits a node for one.
IPv6 has no rp_filter, so an nftables rule makes the same routes EC2's source check. Nothing is translated.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv6Network

from . import layout, netconfig
from .advertiser import Advertiser

# No node has this address. On each port it is only the name of a permanent neighbour entry with the ENI's MAC.
NEXT_HOP = "fe80:ec2::2"

SYSCTLS = {
    "ipv6/conf/all/disable_ipv6": 0,
    "ipv6/conf/all/forwarding": 1,
    # A port has no link-local address but the gateway's, and none at all in a subnet without IPv6.
    "ipv6/conf/default/addr_gen_mode": 1,
}

RULES = """
table ip6 vpc {
    chain source_check {
        type filter hook prerouting priority 0;
        ip6 saddr { ::, fe80::/10 } ip6 daddr { fe80::/10, ff02::/16 } accept
        iifname "port*" fib saddr . iif oif missing drop
    }
    chain no_redirects {
        type filter hook output priority 0;
        icmpv6 type nd-redirect drop
    }
}
"""


@dataclass(frozen=True)
class Ipv6Port:
    """What the router knows of an ENI in a subnet with IPv6."""

    node: str
    mac: str
    blocks: tuple[str, ...]
    advertised: bool


class Ipv6Router:
    def __init__(self) -> None:
        self._ports: dict[str, Ipv6Port] = {}
        self._routes: dict[str, str] = {}
        netconfig.sysctl(SYSCTLS)
        own = (layout.CONTROLLER_IPV6_ADDRESS, layout.METADATA_IPV6_ADDRESS)
        netconfig.ip(["route add blackhole ::/0", *(f"address add {address}/128 dev lo nodad" for address in own)])
        netconfig.nft(RULES)
        self.advertiser = Advertiser()

    def node_at(self, address: str) -> str | None:
        routes = self._routes
        name = routes.get(address) or routes.get(str(IPv6Network(f"{address}/80", strict=False)))
        port = self._ports.get(name) if name else None
        return port.node if port else None

    def sync(self, ports: Mapping[str, Ipv6Port], existing: set[str]) -> None:
        """Both hold the names of ports. `existing` also has those of subnets without IPv6."""
        gateway, commands = f"{layout.IPV6_GATEWAY}/10", []
        for name in (self._ports.keys() - ports.keys()) & existing:
            commands.append(f"address delete {gateway} dev {name}")
        for name in ports.keys() - self._ports.keys():
            commands.append(f"address replace {gateway} dev {name} nodad")
            commands.append(f"neighbour replace {NEXT_HOP} lladdr {ports[name].mac} dev {name} nud permanent")
        routes = {block: name for name, port in ports.items() for block in port.blocks}
        commands += [
            f"route delete {block}" for block, name in self._routes.items() if block not in routes and name in existing
        ]
        commands += [
            f"route replace {block} via {NEXT_HOP} dev {name} src {layout.CONTROLLER_IPV6_ADDRESS}"
            for block, name in routes.items()
            if self._routes.get(block) != name
        ]
        self._ports, self._routes = dict(ports), routes
        netconfig.ip(commands)
        self.advertiser.serve({name: port.node for name, port in ports.items() if port.advertised})
