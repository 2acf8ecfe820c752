"""Make, read, change and delete links."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from ..errors import KernelError
from . import netlink
from .netlink import MessageClass, Netlink
from .pyroute2 import ifinfmsg, rtnl

LOOPBACK_INDEX = 1
_VETH_TXQLEN = 1000
_RTEXT_FILTER_SKIP_STATS = 0x8  # pyroute2 has no name for it
# All that we read or change. Whatever else other people's links have is passed over.
_ATTRIBUTES = {
    "IFLA_ADDRESS": "cdata",  # pyroute2's l2addr writes only addresses of six bytes
    "IFLA_IFNAME": "asciiz",
    "IFLA_MTU": "uint32",
    "IFLA_TXQLEN": "uint32",
    "IFLA_IFALIAS": "cdata",  # the kernel takes 255 bytes, and would count the zero that asciiz adds
    "IFLA_GROUP": "uint32",
    "IFLA_NET_NS_FD": "uint32",
    "IFLA_EXT_MASK": "uint32",
    "IFLA_CARRIER_UP_COUNT": "uint32",
}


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
    group: int = 0


def parse(data: bytes) -> Link:
    message = netlink.parse(_link_message(), data)
    found = netlink.attributes(message, _ATTRIBUTES)
    flags = message["flags"]
    return Link(
        index=message["index"],
        name=netlink.text(found["IFLA_IFNAME"]),
        mac=found.get("IFLA_ADDRESS", b"").hex(":"),
        mtu=found.get("IFLA_MTU", 0),
        txqlen=found.get("IFLA_TXQLEN", 0),
        up=bool(flags & ifinfmsg.IFF_UP),
        promisc=bool(flags & ifinfmsg.IFF_PROMISC),
        allmulti=bool(flags & ifinfmsg.IFF_ALLMULTI),
        alias=netlink.text(found.get("IFLA_IFALIAS", b"").rstrip(b"\0")),
        had_carrier=bool(found.get("IFLA_CARRIER_UP_COUNT")),
        group=found.get("IFLA_GROUP", 0),
    )


def find(channel: Netlink, name: str) -> Link | None:
    attributes = {"IFLA_IFNAME": os.fsencode(name), "IFLA_EXT_MASK": _RTEXT_FILTER_SKIP_STATS}
    try:
        answers = channel.request(f"read the link {name}", rtnl.RTM_GETLINK, netlink.build(_link_message(), attributes))
    except KernelError as error:
        if error.errno == errno.ENODEV:
            return None
        raise
    return parse(answers[0])


def every(channel: Netlink) -> list[Link]:
    request = netlink.build(_link_message(), {"IFLA_EXT_MASK": _RTEXT_FILTER_SKIP_STATS})
    return [parse(data) for data in channel.dump("list the links", rtnl.RTM_GETLINK, request)]


def by_mac(found: Iterable[Link]) -> dict[str, Link]:
    """A VLAN or a bridge repeats the MAC of the link below it, which has the lower index."""
    highest_first = sorted(found, key=lambda link: link.index, reverse=True)
    return {link.mac: link for link in highest_first}


def create_veth(
    channel: Netlink, name: str, peer_name: str, peer_namespace: tuple[int, Netlink] | None, mtu: int
) -> tuple[Link, Link]:
    """Both ends, which are down. The peer stays beside the first, unless a namespace and a socket in it are given."""
    namespace, peer_channel = peer_namespace or (None, channel)
    near, far = _veth_end(name, mtu), _veth_end(peer_name, mtu)
    peer = netlink.nested({**_as_attributes(far), "IFLA_NET_NS_FD": namespace})
    info = netlink.nested({"IFLA_INFO_KIND": "veth", "IFLA_INFO_DATA": netlink.nested({"VETH_INFO_PEER": peer})})
    request = netlink.build(ifinfmsg.ifinfmsg, {**_as_attributes(near), "IFLA_LINKINFO": info})
    channel.create(f"create the veth {name} with MTU {mtu}", rtnl.RTM_NEWLINK, request)
    return replace(near, index=channel.index_of(name)), replace(far, index=peer_channel.index_of(peer_name))


def bring_loopback_up(channel: Netlink) -> None:
    request = netlink.build(_link_message(), {}, index=LOOPBACK_INDEX, flags=ifinfmsg.IFF_UP, change=ifinfmsg.IFF_UP)
    channel.request("bring lo up", rtnl.RTM_NEWLINK, request)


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
    switches = {ifinfmsg.IFF_UP: up, ifinfmsg.IFF_PROMISC: promisc, ifinfmsg.IFF_ALLMULTI: allmulti}
    flags = sum(flag for flag, value in switches.items() if value)
    changing = sum(flag for flag, value in switches.items() if value is not None)
    attributes: dict[str, object] = {"IFLA_MTU": mtu, "IFLA_TXQLEN": txqlen}
    if mac is not None:
        attributes["IFLA_ADDRESS"] = bytes.fromhex(mac.replace(":", ""))
    if alias is not None:
        attributes["IFLA_IFALIAS"] = os.fsencode(alias)
    request = netlink.build(_link_message(), attributes, index=link.index, flags=flags, change=changing)
    given = {"mac": mac, "mtu": mtu, "txqlen": txqlen, "up": up, "promisc": promisc, "allmulti": allmulti}
    wanted = ", ".join(f"{name} {value}" for name, value in given.items() if value is not None)
    channel.request(f"set {wanted or 'the alias'} on {link.name}", rtnl.RTM_NEWLINK, request)


def move(channel: Netlink, link: Link, namespace: int) -> None:
    """Into the network namespace that this descriptor is open on."""
    request = netlink.build(_link_message(), {"IFLA_NET_NS_FD": namespace}, index=link.index)
    channel.request(f"move {link.name} to another namespace", rtnl.RTM_NEWLINK, request)


def delete(channel: Netlink, link: Link) -> None:
    """Delete by index, since the name may belong to a newer link by now. One that is gone already is no error."""
    request = netlink.build(_link_message(), {}, index=link.index)
    try:
        channel.request(f"delete the link {link.name}", rtnl.RTM_DELLINK, request)
    except KernelError as error:
        if error.errno != errno.ENODEV:
            raise


@cache
def _link_message() -> MessageClass:
    return netlink.narrowed(ifinfmsg.ifinfmsg, _ATTRIBUTES)


def _veth_end(name: str, mtu: int) -> Link:
    """udev replaces only a MAC that the kernel chose, so we choose."""
    mac = "02:" + os.urandom(5).hex(":")
    return Link(0, name, mac, mtu, _VETH_TXQLEN, up=False, promisc=False, allmulti=False, alias="")


def _as_attributes(end: Link) -> dict[str, object]:
    return {
        "IFLA_IFNAME": os.fsencode(end.name),
        "IFLA_ADDRESS": end.mac,
        "IFLA_MTU": end.mtu,
        "IFLA_NUM_TX_QUEUES": 1,
        "IFLA_NUM_RX_QUEUES": 1,
    }
