"""A container's link: made, checked and deleted with prepared netlink messages."""

from __future__ import annotations

import errno
import os
import socket
import struct
import threading
from contextlib import suppress

from ...errors import KernelError, VpcnetError
from ...kernel import links, netlink, sysctl
from ...kernel.links import Link
from ...kernel.netlink import Netlink, attribute, number, text
from ..plan import GATEWAY, MAIN, PROTOCOL

_NEW_ADDRESS, _GET_ADDRESS, _NEW_ROUTE, _GET_ROUTE, _NEW_RULE = 20, 22, 24, 26, 32
_ADDRESS = struct.Struct("=BBBBI")  # family, prefix length, flags, scope, link
_ROUTE = struct.Struct(
    "=BBBBBBBBI"
)  # family, lengths of destination and source, tos, table, protocol, scope, type, flags
_PEER, _LOCAL, _ADDRESS_FLAGS = 1, 2, 8
_DESTINATION, _SOURCE, _OIF, _VIA, _TABLE = 1, 2, 4, 5, 15
_LINK_INFO, _NAMESPACE, _TX_QUEUES, _RX_QUEUES = 18, 28, 31, 32
_LINK_SCOPE, _NO_PREFIX_ROUTE, _ONLINK, _UNICAST = 253, 0x200, 4, 1
_SECOND_TABLES = 10000
_GATEWAY = socket.inet_aton(GATEWAY)


def create(host: Netlink, name: str, namespace: int, ifname: str, mtu: int) -> Link:
    """The pair, down, with one end in `namespace`. udev replaces only a MAC that the kernel chose, so we choose."""
    peer = links.HEADER.pack(0, 0, 0, 0, 0) + _end(ifname, mtu) + number(_NAMESPACE, namespace)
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
    packed = socket.inet_aton(address)
    # With the container as its peer, the address satisfies any arp_ignore and records the lease in the kernel.
    gateway = attribute(_LOCAL, _GATEWAY) + attribute(_PEER, packed) + number(_ADDRESS_FLAGS, _NO_PREFIX_ROUTE)
    header = _ADDRESS.pack(socket.AF_INET, 32, 0, _LINK_SCOPE, link.index)
    host.request(f"put the gateway on {link.name}", _NEW_ADDRESS, header + gateway, netlink.CREATE)
    links.change(host, link, up=True)
    # Global scope makes the node speak from its own address. CREATE fails if another link has the address: the last
    # defence against two containers with one.
    host.request(
        f"route {address} to {link.name}", _NEW_ROUTE, _route(link, 32, attribute(_DESTINATION, packed)), netlink.CREATE
    )


def configure_container_end(inside: Netlink, link: Link, address: str) -> None:
    packed = socket.inet_aton(address)
    links.change(inside, link, up=True)
    request = _ADDRESS.pack(socket.AF_INET, 32, 0, 0, link.index) + attribute(_LOCAL, packed) + attribute(_PEER, packed)
    inside.request(f"put {address} on {link.name}", _NEW_ADDRESS, request, netlink.CREATE)
    default = _route(link, 0, attribute(_VIA, _GATEWAY), _ONLINK)
    try:
        inside.request("add the default route", _NEW_ROUTE, default, netlink.CREATE)
    except KernelError as error:
        if error.errno != errno.EEXIST:
            raise
        # A second network: what is sent from our address leaves by our link, the rest as before.
        table = number(_TABLE, _SECOND_TABLES + link.index)
        inside.request("add the default route", _NEW_ROUTE, default + table, netlink.REPLACE)
        rule = _ROUTE.pack(socket.AF_INET, 0, 32, 0, 0, 0, 0, _UNICAST, 0) + attribute(_SOURCE, packed) + table
        inside.request(f"add a rule for {address}", _NEW_RULE, rule, netlink.REPLACE)


def is_routed(host: Netlink, link: Link, address: str) -> bool:
    request = _ROUTE.pack(socket.AF_INET, 32, 0, 0, 0, 0, 0, 0, 0) + attribute(_DESTINATION, socket.inet_aton(address))
    try:
        answer = host.request(f"look up {address}", _GET_ROUTE, request)[0]
    except KernelError:
        return False
    return netlink.attributes(answer[_ROUTE.size :]).get(_OIF) == struct.pack("=I", link.index)


def has_address(inside: Netlink, link: Link, address: str) -> bool:
    answers = inside.request(
        "list the addresses", _GET_ADDRESS, _ADDRESS.pack(socket.AF_INET, 0, 0, 0, 0), netlink.DUMP
    )
    on_link = (each for each in answers if _ADDRESS.unpack_from(each)[4] == link.index)
    return any(netlink.attributes(each[_ADDRESS.size :]).get(_LOCAL) == socket.inet_aton(address) for each in on_link)


def has_gateway(inside: Netlink, link: Link) -> bool:
    answers = inside.request("list the routes", _GET_ROUTE, _ROUTE.pack(socket.AF_INET, *[0] * 8), netlink.DUMP)
    defaults = (netlink.attributes(each[_ROUTE.size :]) for each in answers if _ROUTE.unpack_from(each)[1] == 0)
    return any((each.get(_VIA), each.get(_OIF)) == (_GATEWAY, struct.pack("=I", link.index)) for each in defaults)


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


def _end(name: str, mtu: int) -> bytes:
    mac = b"\x02" + os.urandom(5)
    queues = number(_TX_QUEUES, 1) + number(_RX_QUEUES, 1)
    return text(links.NAME, name) + attribute(links.MAC, mac) + number(links.MTU, mtu) + queues


def _route(link: Link, length: int, attributes: bytes, flags: int = 0) -> bytes:
    header = _ROUTE.pack(socket.AF_INET, length, 0, 0, MAIN, PROTOCOL, 0, _UNICAST, flags)
    return header + attributes + number(_OIF, link.index)
