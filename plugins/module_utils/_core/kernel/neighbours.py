"""Make the kernel keep back packets for a neighbour, as it does while it asks for the neighbour's MAC."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from ..errors import KernelError
from ..ip_addresses import SOCKET_FAMILIES, family_of
from . import netlink
from .links import Link
from .netlink import Message, Netlink
from .pyroute2 import ndmsg, rtnl


@contextmanager
def held_back(channel: Netlink, link: Link, addresses: Iterable[str]) -> Iterator[None]:
    """Packets for these addresses wait until the body ends, or until the neighbour itself asks for our MAC."""
    with ExitStack() as stack:
        for address in addresses:
            if link.up and not _is_pinned(channel, link, address):
                _set(channel, link, address, state=ndmsg.NUD_INCOMPLETE)
                # In this order backwards: the entry is idle again, and then the kernel asks at once.
                stack.callback(_set, channel, link, address, flags=ndmsg.NTF_USE)
                stack.callback(_set, channel, link, address, state=ndmsg.NUD_NONE)
        yield


def _is_pinned(channel: Netlink, link: Link, address: str) -> bool:
    try:
        (answer,) = channel.request(f"read the neighbour {address}", rtnl.RTM_GETNEIGH, _request(link, address))
    except KernelError as error:
        if error.errno != errno.ENOENT:
            raise
        return False
    return bool(netlink.parse(ndmsg.ndmsg, answer)["state"] & (ndmsg.NUD_PERMANENT | ndmsg.NUD_NOARP))


def _set(channel: Netlink, link: Link, address: str, **fields: int) -> None:
    request = _request(link, address, **fields)
    channel.create(f"set the neighbour {address} on {link.name}", rtnl.RTM_NEWNEIGH, request, replace=True)


def _request(link: Link, address: str, **fields: int) -> Message:
    family = SOCKET_FAMILIES[family_of(address)]
    return netlink.build(ndmsg.ndmsg, {"NDA_DST": address}, family=family, ifindex=link.index, **fields)
