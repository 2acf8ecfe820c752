"""Our link inside a container's namespace: give it its addresses and routes, and check them."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from dataclasses import replace

from ...errors import KernelError
from ...ip_addresses import IPV4, address_at, family_of, order, single, size, within
from ...kernel import links, routes
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...kernel.routes import DEFAULTS, Address, Route
from .. import multihoming
from ..model import FURTHER_GATEWAYS, GATEWAY, GATEWAYS, MAIN, PROTOCOL
from . import veth

_TO_GATEWAY = f"{GATEWAY}/32"
_IPV6 = {"accept_dad": "0", "accept_ra": "0", "disable_ipv6": "0"}


def enable_ipv6(ifname: str) -> None:
    """In the container's namespace, before its end is up. It may have inherited a host's defaults that turn it off."""
    veth.set_ipv6(ifname, _IPV6)
    veth.set_ipv6("lo", {"disable_ipv6": "0"})


def configure(inside: Netlink, link: Link, addresses: Sequence[str]) -> None:
    links.bring_loopback_up(inside)  # not every runtime does
    links.change(inside, link, up=True)
    for address in addresses:
        routes.add(inside, Address(link.index, address), f"put {address} on {link.name}")
        if family_of(address) == IPV4:
            _add_gateway_route(inside, link)
        _add_default_route(inside, link, address)


def take_default_route(inside: Netlink, link: Link) -> None:
    """For IPv4, and only from another link of ours, which then stands by."""
    route = Route(MAIN, DEFAULTS[IPV4], link.index, GATEWAY, protocol=PROTOCOL)
    for other in routes.routes(inside):
        if other.place == route.place and other.protocol == PROTOCOL and other.link != link.index:
            for each in (multihoming.standby_route(other.link, IPV4, other.gateway), route):
                routes.add(inside, each, f"move the default route to {link.name}", replace=True)


def has_address(inside: Netlink, link: Link, address: str) -> bool:
    listed = routes.addresses(inside, family_of(address))
    return any(each.link == link.index and each.local == address for each in listed)


def has_gateway(inside: Netlink, link: Link, family: str) -> bool:
    wanted = (DEFAULTS[family], GATEWAYS[family], link.index)
    return any((each.destination, each.gateway, each.link) == wanted for each in routes.routes(inside, family=family))


def holder_of(inside: Netlink, address: str) -> Link | None:
    indexes = {each.link for each in routes.addresses(inside, family_of(address)) if each.local == address}
    if not indexes:
        return None
    for link in links.every(inside):
        if link.index in indexes:
            return link
    return None


def has_gateway_route(inside: Netlink, link: Link, family: str = IPV4) -> bool:
    """To the usual gateway, or to one that the link has to itself."""
    gateways = single(GATEWAYS[family]), FURTHER_GATEWAYS[family]
    listed = routes.routes(inside, family=family)
    return any(each.link == link.index and within(each.destination, gateways) for each in listed)


def give_own_gateway(host: Netlink, outer: Link, family: str) -> str:
    """Returns an address that the node has on this link alone. `outer` is the node's end."""
    choices = FURTHER_GATEWAYS[family]
    gateway = address_at(order(choices) + outer.index % size(choices))
    # With itself as its peer, an IPv4 address has link scope, and so is the source of nothing that the node sends.
    address = Address(outer.index, gateway, peer=gateway if family == IPV4 else "")
    routes.add(host, address, f"put the gateway {gateway} on {outer.name}", replace=True)
    return gateway


def _add_default_route(inside: Netlink, link: Link, address: str) -> None:
    family, purpose = family_of(address), "add the default route"
    route = Route(MAIN, DEFAULTS[family], link.index, GATEWAYS[family], protocol=PROTOCOL)
    try:
        routes.add(inside, route, purpose)
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise
        routes.add(inside, multihoming.standby_route(link.index, family, route.gateway), purpose, replace=True)


def _add_gateway_route(inside: Netlink, link: Link) -> None:
    """Without it, the kernel refuses the container's own routes through the gateway, such as a VPN client's."""
    route = Route(MAIN, _TO_GATEWAY, link.index, protocol=PROTOCOL, link_scope=True)
    purpose = "add the route to the gateway"
    try:
        routes.add(inside, route, purpose)
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise
        # Another network of the container has the same gateway.
        routes.add(inside, replace(route, metric=multihoming.LINK_TABLES + link.index), purpose)
