"""A container's link: make it, check it and delete it."""

from __future__ import annotations

import errno
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...errors import KernelError, VpcnetError
from ...ip_addresses import IPV4, IPV6, of_family
from ...kernel import links, routes, sysctl
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...kernel.routes import Address, Route
from ..model import GATEWAY, GATEWAYS, IPV6_MARK, MAIN, PROTOCOL

# A link has two ends and we know both, so neither looks for duplicate addresses, which would take over a second.
# The node's end has no address but the gateway, and takes no container for a router.
_IPV6_AT_HOST_END = {"addr_gen_mode": "1", "accept_ra": "0", "disable_ipv6": "0"}


def existing(channel: Netlink, name: str) -> Link:
    link = links.find(channel, name)
    if link is None:
        raise KernelError(f"the link {name} went away while it was being set up", errno.ENODEV)
    return link


def ipv6_gateway(index: int) -> Address[int]:
    return Address(index, GATEWAYS[IPV6], length=64, metric=IPV6_MARK)


def configure_host_end(host: Netlink, link: Link, addresses: Sequence[str], table: int = MAIN) -> None:
    """The host answers for the gateway, since a pinned neighbour entry would not survive a change of either MAC."""
    if of_family(addresses, IPV6):
        set_ipv6(link.name, _IPV6_AT_HOST_END)
        routes.add(host, ipv6_gateway(link.index), f"put the IPv6 gateway on {link.name}")
    else:
        with suppress(VpcnetError):  # a kernel without IPv6
            set_ipv6(link.name, {"disable_ipv6": "1"})
    if ipv4 := of_family(addresses, IPV4):
        sysctl.write(f"net/ipv4/conf/{link.name}/arp_notify", "1")
        # With the container as its peer, the address satisfies any arp_ignore and records the lease in the kernel.
        routes.add(host, Address(link.index, GATEWAY, peer=ipv4), f"put the gateway on {link.name}")
    links.change(host, link, up=True)
    for address in addresses:
        # This fails if another link has the address, which is the last defence against two containers with one.
        routes.add(host, Route(table, address, link.index, protocol=PROTOCOL), f"route {address} to {link.name}")


def is_routed(host: Netlink, link: Link, address: str) -> bool:
    return routes.link_towards(host, address) == link.index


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


def set_ipv6(name: str, values: Mapping[str, str]) -> None:
    for key, value in values.items():
        sysctl.write(f"net/ipv6/conf/{name}/{key}", value)
