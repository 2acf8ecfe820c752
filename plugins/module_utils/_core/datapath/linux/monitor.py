"""Notice when something takes our routes, rules, links or table away."""

from __future__ import annotations

import errno
import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress

from ...errors import KernelError
from ...kernel import links, netlink
from ...pool.model import LINK_PREFIX
from .. import firewall
from ..model import PROTOCOL
from . import veth

_GROUPS = (1, 5, 7, 8, 24)  # links; IPv4 addresses, routes, rules and sysctls
_NFTABLES_GROUPS = (7,)
_DELETE_ADDRESS, _DELETE_ROUTE, _DELETE_RULE, _NEW_NETCONF = 21, 25, 33, 80
_RULE_PROTOCOL, _OIF = 21, 4
_ALL_LINKS = struct.pack("=i", -1)
_FORCE_BUFFER = 33
_OVERFLOW = b""


class Monitor:
    def __init__(self) -> None:
        self._routing = _subscribe(netlink.ROUTE, _GROUPS)
        self._nftables = _subscribe(netlink.NETFILTER, _NFTABLES_GROUPS)
        self._suspects: set[str] = set()

    def disturbed(self, macs: Collection[str], names: Collection[str]) -> bool:
        """Whether anything of ours changed since the last call. `macs` and `names` are the links that matter."""
        # A container's link loses its route when it is deleted, too. It is damage only if the link is still there.
        found = any(map(veth.exists, self._suspects))
        self._suspects = set()
        for data in _drain(self._nftables):
            found |= data == _OVERFLOW or firewall.NAME.encode() + b"\0" in data
        for data in _drain(self._routing):
            found |= data == _OVERFLOW
            for kind, body in netlink.messages(data):
                found |= self._matters(kind, body, macs, names)
        return found

    def _matters(self, kind: int, body: bytes, macs: Collection[str], names: Collection[str]) -> bool:
        if kind in (links.NEW, links.DELETE) and body[0] == socket.AF_UNSPEC:
            link = links.parse(body)
            if link.name.startswith(LINK_PREFIX) and link.alias and not link.up:
                self._suspects.add(link.name)
            return link.mac in macs or link.name in names
        if kind == _DELETE_RULE:
            return netlink.attributes(body[12:]).get(_RULE_PROTOCOL) == bytes([PROTOCOL])
        if kind == _DELETE_ROUTE and body[5] == PROTOCOL:
            index = netlink.attributes(body[12:]).get(_OIF)
            return index is None or self._suspect(index)
        if kind == _DELETE_ADDRESS:
            return self._suspect(body[4:8])
        return kind == _NEW_NETCONF and _is_about(netlink.attributes(body[4:]).get(1, _ALL_LINKS), macs)

    def _suspect(self, index: bytes) -> bool:
        with suppress(OSError):
            self._suspects.add(socket.if_indextoname(struct.unpack("=I", index)[0]))
        return False


def _is_about(index: bytes, macs: Collection[str]) -> bool:
    """Whether a change of forwarding or rp_filter is to all links or to an ENI's. Each new link announces its own."""
    if index == _ALL_LINKS:
        return True
    with suppress(OSError, OverflowError, KernelError):
        name = socket.if_indextoname(struct.unpack("=I", index)[0])
        if not name.startswith(LINK_PREFIX):
            with netlink.Netlink() as channel:
                return veth.existing(channel, name).mac in macs
    return False


def _subscribe(protocol: int, groups: tuple[int, ...]) -> socket.socket:
    listener = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
    listener.setsockopt(socket.SOL_SOCKET, _FORCE_BUFFER, 8 << 20)
    listener.bind((0, sum(1 << (group - 1) for group in groups)))
    return listener


def _drain(listener: socket.socket) -> Iterator[bytes]:
    while True:
        try:
            yield listener.recv(65536)
        except BlockingIOError:
            return
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            yield _OVERFLOW
