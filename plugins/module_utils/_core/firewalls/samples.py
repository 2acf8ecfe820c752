"""The packets that a firewall is tried with: between a container and another host of its subnet, both ways."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Mapping

from ..datapath import plan
from ..datapath.model import DEFAULT, MAIN
from ..ip_addresses import IPV4, first
from ..kernel import netlink, routes
from ..kernel.links import Link
from ..pool import link_names
from ..pool.model import NodeState
from .chains import Packet

# AWS gives neither of these addresses of a subnet to an instance, so no rule about one container names them.
_PEER, _ANY_CONTAINER = 2, 3
_LONGEST_NAME = 15


def of_containers(node: NodeState, links: Mapping[str, Link]) -> list[Packet]:
    """For each container, and for the next to start in each block that has none."""
    eni_links = plan.eni_links(node, links)
    found = []
    for block in node.blocks.values():
        if not block.exists or block.eni not in eni_links:
            continue
        subnet = _subnet(node, block.eni, block.family)
        if not subnet:
            continue
        for address, veth in _containers_in(node, block.cidr):
            found += _both_ways(eni_links[block.eni].name, subnet, veth, address)
    return found


def of_any_container(node: NodeState | None, links: Mapping[str, Link]) -> list[Packet]:
    """For no container in particular, through each ENI. Until the pool knows one, through the node's own link."""
    found = []
    for link, subnet in _uplinks(node, links):
        if not subnet:
            continue
        for veth in _next_links(node):
            found += _both_ways(link, subnet, veth, _address(subnet, _ANY_CONTAINER))
    return found


def prefixes_of(packets: Iterable[Packet]) -> list[str]:
    """Of the containers' links that they come from or go to."""
    found = []
    for packet in packets:
        for name in (packet.iif, packet.oif):
            prefix = link_names.prefix_of(name)
            if prefix and prefix not in found:
                found.append(prefix)
    return found


def _containers_in(node: NodeState, cidr: str) -> list[tuple[str, str]]:
    """The address and link of each container in a block, or else of the next to start there."""
    found = []
    for address in node.leased_within.get(cidr, ()):
        lease = node.holders[address]
        if lease.is_container:
            found.append((address, lease.link))
    if found:
        return found
    return [(first(cidr), veth) for veth in _next_links(node)]


def _uplinks(node: NodeState | None, links: Mapping[str, Link]) -> list[tuple[str, str]]:
    """Each ENI's link with its subnet, once for each family."""
    found = []
    if node:
        eni_links = plan.eni_links(node, links)
        for family in node.families:
            for eni_id, link in eni_links.items():
                found.append((link.name, _subnet(node, eni_id, family)))
    return found or list(_own_subnet(links).items())


def _subnet(node: NodeState, eni_id: str, family: str) -> str:
    subnet = node.subnets[node.enis[eni_id].subnet]
    return subnet.cidr if family == IPV4 else subnet.ipv6_cidr


def _next_links(node: NodeState | None) -> list[str]:
    """These stand for the links of containers that have yet to start."""
    return [(prefix + "a" * link_names.HASH_DIGITS)[:_LONGEST_NAME] for prefix in link_names.prefixes(node)]


def _both_ways(eni: str, subnet: str, veth: str, address: str) -> list[Packet]:
    peer = _address(subnet, _PEER)
    return [Packet(veth, eni, address, peer), Packet(eni, veth, peer, address)]


def _address(subnet: str, number: int) -> str:
    return str(ipaddress.ip_network(subnet).network_address + number)


def _own_subnet(links: Mapping[str, Link]) -> dict[str, str]:
    """The link of the default route, with the start of its subnet."""
    with netlink.Netlink() as channel:
        main = [route for route in routes.routes(channel) if route.table == MAIN]
    defaults = (route for route in main if route.destination == DEFAULT and route.gateway)
    default = min(defaults, key=lambda route: route.metric, default=None)
    if default is None:
        return {}
    # The gateway is the first address after the subnet's own, and the smallest subnet is a /28.
    subnet = str(ipaddress.ip_network(f"{default.gateway}/28", strict=False))
    return {link.name: subnet for link in links.values() if link.index == default.link}
