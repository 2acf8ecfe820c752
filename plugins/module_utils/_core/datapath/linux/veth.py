"""A container's link: make it, check it and delete it."""

from __future__ import annotations

import errno
import os
import socket
import threading
from contextlib import suppress
from dataclasses import replace

from ...errors import KernelError, VpcnetError
from ...kernel import links, netlink, routes, sysctl
from ...kernel.links import Link
from ...kernel.netlink import Netlink, attribute, number, text
from ...kernel.routes import Address, Route, Rule
from ..model import DEFAULT, GATEWAY, MAIN, PROTOCOL

_LINK_INFO, _TX_QUEUES, _RX_QUEUES = 18, 31, 32
_SECOND_TABLES = 10000
_TO_GATEWAY = f"{GATEWAY}/32"


def create(host: Netlink, name: str, namespace: int | None, ifname: str, mtu: int) -> Link:
    """The pair, down, with one end in `namespace`. udev replaces only a MAC that the kernel chose, so we choose."""
    place = b"" if namespace is None else number(links.NAMESPACE, namespace)
    peer = links.HEADER.pack(0, 0, 0, 0, 0) + _end(ifname, mtu) + place
    info = attribute(_LINK_INFO, text(1, "veth") + attribute(2, attribute(1, peer)))
    request = links.HEADER.pack(0, 0, 0, 0, 0) + _end(name, mtu) + info
    host.request(f"create the veth {name} with MTU {mtu}", links.NEW, request, netlink.CREATE)
    return existing(host, name)


def existing(channel: Netlink, name: str) -> Link:
    link = links.find(channel, name)
    if link is None:
        raise KernelError(f"the link {name} went away while it was being set up", errno.ENODEV)
    return link


def configure_host_end(host: Netlink, link: Link, address: str) -> None:
    """The host answers ARP for the gateway, since a pinned neighbour entry would not survive a change of either MAC."""
    with suppress(VpcnetError):  # a kernel without IPv6
        sysctl.write(f"net/ipv6/conf/{link.name}/disable_ipv6", "1")
    sysctl.write(f"net/ipv4/conf/{link.name}/arp_notify", "1")
    # With the container as its peer, the address satisfies any arp_ignore and records the lease in the kernel.
    routes.add(host, Address(link.index, GATEWAY, peer=address), f"put the gateway on {link.name}")
    links.change(host, link, up=True)
    # This fails if another link has the address, which is the last defence against two containers with one address.
    routes.add(host, Route(MAIN, address, PROTOCOL, link.index), f"route {address} to {link.name}")


def configure_container_end(inside: Netlink, link: Link, address: str) -> None:
    links.bring_loopback_up(inside)  # not every runtime does
    links.change(inside, link, up=True)
    routes.add(inside, Address(link.index, address), f"put {address} on {link.name}")
    _add_gateway_route(inside, link)
    try:
        routes.add(inside, Route(MAIN, DEFAULT, PROTOCOL, link.index, GATEWAY), "add the default route")
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise
        # The container has another network. What it sends from our address leaves by our link, the rest as before.
        table = _SECOND_TABLES + link.index
        routes.add(inside, Route(table, DEFAULT, PROTOCOL, link.index, GATEWAY), "add the default route", replace=True)
        routes.add(inside, Rule(table, source=address), f"add a rule for {address}", replace=True)


def is_routed(host: Netlink, link: Link, address: str) -> bool:
    return routes.link_towards(host, address) == link.index


def has_address(inside: Netlink, link: Link, address: str) -> bool:
    return any((each.index, each.local) == (link.index, address) for each in routes.addresses(inside))


def has_gateway(inside: Netlink, link: Link) -> bool:
    wanted = (DEFAULT, GATEWAY, link.index)
    return any((each.destination, each.gateway, each.index) == wanted for each in routes.routes(inside))


def holder_of(inside: Netlink, address: str) -> Link | None:
    indexes = {each.index for each in routes.addresses(inside) if each.local == address}
    return next((link for link in links.every(inside) if link.index in indexes), None) if indexes else None


def has_gateway_route(inside: Netlink, link: Link) -> bool:
    return any((each.destination, each.index) == (_TO_GATEWAY, link.index) for each in routes.routes(inside))


def exists(name: str) -> bool:
    try:
        socket.if_nametoindex(name)
    except OSError:
        return False
    return True


def remove(name: str) -> None:
    """Return once the link is gone. The kernel then spends some 30 ms freeing it, which a thread waits out."""
    with Netlink() as host:
        link = links.find(host, name)
    if link is None:
        return
    failures: list[KernelError] = []

    def delete(doomed: Link) -> None:
        try:
            with Netlink() as channel:
                links.delete(channel, doomed)
        except KernelError as error:
            failures.append(error)

    thread = threading.Thread(target=delete, args=(link,))
    thread.start()
    pause = 0.0002
    while thread.is_alive() and exists(name):
        thread.join(pause)
        pause = min(0.01, pause * 1.5)
    if failures:
        raise failures[0]


def _add_gateway_route(inside: Netlink, link: Link) -> None:
    """Without it, the kernel refuses the container's own routes through the gateway, such as a VPN client's."""
    route, purpose = Route(MAIN, _TO_GATEWAY, PROTOCOL, link.index, link_scope=True), "add the route to the gateway"
    try:
        routes.add(inside, route, purpose)
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise
        # Another network of the container has the same gateway.
        routes.add(inside, replace(route, metric=_SECOND_TABLES + link.index), purpose)


def _end(name: str, mtu: int) -> bytes:
    mac = b"\x02" + os.urandom(5)
    queues = number(_TX_QUEUES, 1) + number(_RX_QUEUES, 1)
    return text(links.NAME, name) + attribute(links.MAC, mac) + number(links.MTU, mtu) + queues
