"""Our link inside a container's namespace: give it its addresses and routes, and check them."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from dataclasses import replace

from ...errors import KernelError
from ...ip_addresses import IPV4, family_of, single
from ...kernel import links, routes
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...kernel.routes import DEFAULTS, Address, Route, Rule
from ..model import GATEWAY, GATEWAYS, MAIN, PROTOCOL
from . import veth

_SECOND_TABLES = 10000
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
    wanted = single(GATEWAYS[family]), link.index
    return any((each.destination, each.link) == wanted for each in routes.routes(inside, family=family))


def _add_default_route(inside: Netlink, link: Link, address: str) -> None:
    family, purpose = family_of(address), "add the default route"
    route = Route(MAIN, DEFAULTS[family], link.index, GATEWAYS[family], protocol=PROTOCOL)
    try:
        routes.add(inside, route, purpose)
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise
        # The container has another network. What it sends from our address leaves by our link, the rest as before.
        table = _SECOND_TABLES + link.index
        routes.add(inside, replace(route, table=table), purpose, replace=True)
        routes.add(inside, Rule(table, source=address, family=family), f"add a rule for {address}", replace=True)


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
        routes.add(inside, replace(route, metric=_SECOND_TABLES + link.index), purpose)
