"""Read, change and delete links."""

from __future__ import annotations

import errno
import os
import struct
from dataclasses import dataclass

from ..errors import KernelError
from . import netlink
from .netlink import Netlink

NEW, DELETE, GET = 16, 17, 18
MAC, NAME, MTU, TXQLEN, ALIAS = 1, 3, 4, 13, 20
NAMESPACE = 28
_CARRIER_UPS = 47
_LOOPBACK_INDEX = 1
UP, PROMISC, ALLMULTI = 0x1, 0x100, 0x200
HEADER = struct.Struct("=BxHiII")  # family, type, index, flags, flags to change
_SKIP_STATISTICS = netlink.number(29, 0x8)


@dataclass(frozen=True)
class Link:
    index: int
    name: str
    mac: str
    mtu: int
    txqlen: int
    up: bool
    promisc: bool
    allmulti: bool
    alias: str
    had_carrier: bool = False  # at any time; a veth has one while both of its ends are up


def parse(body: bytes) -> Link:
    index, flags = HEADER.unpack_from(body)[2:4]
    found = netlink.attributes(body[HEADER.size :])
    return Link(
        index=index,
        name=os.fsdecode(found[NAME].rstrip(b"\0")),
        mac=found.get(MAC, b"").hex(":"),
        mtu=struct.unpack("=I", found[MTU])[0],
        txqlen=struct.unpack("=I", found.get(TXQLEN, bytes(4)))[0],
        up=bool(flags & UP),
        promisc=bool(flags & PROMISC),
        allmulti=bool(flags & ALLMULTI),
        alias=os.fsdecode(found.get(ALIAS, b"").rstrip(b"\0")),
        had_carrier=any(found.get(_CARRIER_UPS, b"")),
    )


def find(channel: Netlink, name: str) -> Link | None:
    try:
        request = HEADER.pack(0, 0, 0, 0, 0) + netlink.text(NAME, name) + _SKIP_STATISTICS
        return parse(channel.request(f"read the link {name}", GET, request)[0])
    except KernelError as error:
        if error.errno == errno.ENODEV:
            return None
        raise


def bring_loopback_up(channel: Netlink) -> None:
    channel.request("bring lo up", NEW, HEADER.pack(0, 0, _LOOPBACK_INDEX, UP, UP))


def every(channel: Netlink) -> list[Link]:
    request = HEADER.pack(0, 0, 0, 0, 0) + _SKIP_STATISTICS
    return [parse(body) for body in channel.request("list the links", GET, request, netlink.DUMP)]


def change(
    channel: Netlink,
    link: Link,
    *,
    mac: str | None = None,
    mtu: int | None = None,
    txqlen: int | None = None,
    up: bool | None = None,
    promisc: bool | None = None,
    allmulti: bool | None = None,
    alias: str | None = None,
) -> None:
    """Set what is given. The kernel does not undo the first attributes of a request when a later one fails."""
    switches = {UP: up, PROMISC: promisc, ALLMULTI: allmulti}
    flags = sum(flag for flag, value in switches.items() if value)
    mask = sum(flag for flag, value in switches.items() if value is not None)
    body = HEADER.pack(0, 0, link.index, flags, mask)
    if mac is not None:
        body += netlink.attribute(MAC, bytes.fromhex(mac.replace(":", "")))
    if mtu is not None:
        body += netlink.number(MTU, mtu)
    if txqlen is not None:
        body += netlink.number(TXQLEN, txqlen)
    if alias is not None:
        body += netlink.attribute(ALIAS, os.fsencode(alias))
    given = {"mac": mac, "mtu": mtu, "txqlen": txqlen, "up": up, "promisc": promisc, "allmulti": allmulti}
    wanted = ", ".join(f"{name} {value}" for name, value in given.items() if value is not None)
    channel.request(f"set {wanted or 'the alias'} on {link.name}", NEW, body)


def move(channel: Netlink, link: Link, namespace: int) -> None:
    """Into the network namespace that this descriptor is open on."""
    body = HEADER.pack(0, 0, link.index, 0, 0) + netlink.number(NAMESPACE, namespace)
    channel.request(f"move {link.name} to another namespace", NEW, body)


def delete(channel: Netlink, link: Link) -> None:
    """Delete by index, since the name may belong to a newer link by now. One that is gone already is no error."""
    try:
        channel.request(f"delete the link {link.name}", DELETE, HEADER.pack(0, 0, link.index, 0, 0))
    except KernelError as error:
        if error.errno != errno.ENODEV:
            raise
