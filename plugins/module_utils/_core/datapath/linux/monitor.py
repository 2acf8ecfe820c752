"""Notice when something takes our routes, rules, links or table away, or starts to use a table or mark of ours."""

from __future__ import annotations

import errno
import socket
import struct
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress

from ...errors import KernelError
from ...ip_addresses import short
from ...kernel import links, netlink, routes
from ...pool import link_names
from ...pool.model import NodeState
from .. import firewall
from ..model import MAIN, PROTOCOL
from . import claims_file, veth

_GROUPS = (1, 5, 7, 8, 24, 9, 11, 19, 25)  # links; then the addresses, routes, rules and sysctls of each family
_NFTABLES_GROUPS = (7,)
_DELETE_ADDRESS, _NEW_ROUTE, _DELETE_ROUTE, _NEW_RULE, _DELETE_RULE, _NEW_NETCONF = 21, 24, 25, 32, 33, 80
_LOCAL_TABLE = 255
_ALL_LINKS = struct.pack("=i", -1)
_FORCE_BUFFER = 33
_REMEMBERED_LINKS = 64
_OVERFLOW = b""
_NEW_GENERATION = 0xA0F  # ends each transaction of nftables
_OURS, _OUR_PORTS = (name.encode() + b"\0" for name in (firewall.NAME, firewall.PORTS_NAME))
_NOT_FILTERING = (b"nat\0", b"raw\0", _OURS, _OUR_PORTS)


class FirewallMonitor:
    def __init__(self) -> None:
        self._events = _subscribe(netlink.NETFILTER, _NFTABLES_GROUPS)
        self.foreign_changes = 0  # grows when disturbed() sees a change of a table that may filter forwarded packets
        self.port_changes = 0  # and this, of the table of published ports

    def disturbed(self) -> bool:
        """Whether our table changed since the last call."""
        found = foreign = of_ports = False
        for data in _drain(self._events):
            found |= data == _OVERFLOW or _OURS in data
            of_ports |= data == _OVERFLOW or _OUR_PORTS in data
            foreign = foreign or data == _OVERFLOW or any(_may_filter(*each) for each in netlink.messages(data))
        self.foreign_changes += foreign
        self.port_changes += of_ports
        return found


class RoutingMonitor:
    def __init__(self) -> None:
        self._events = _subscribe(netlink.ROUTE, _GROUPS)
        self._suspects: set[str] = set()
        self._shared: set[int] = set()  # the tables that others have added a route or a rule for
        # The caller's pool may be older than an ENI whose link has just appeared, so these are asked about again.
        self._unknown_macs: deque[str] = deque(maxlen=_REMEMBERED_LINKS)

    def disturbed(self, node: NodeState) -> bool:
        """Whether anything of the pool's changed since the last call."""
        macs = {eni.mac for eni in node.enis.values() if eni.role != "foreign"}
        # A container's link loses its route when it is deleted, too. It is damage only if the link is still there.
        found = any(map(veth.exists, self._suspects))
        self._suspects, self._shared = set(), set()
        for mac in macs.intersection(self._unknown_macs):
            self._unknown_macs.remove(mac)
            found = True
        for data in _drain(self._events):
            found |= data == _OVERFLOW
            for kind, body in netlink.messages(data):
                found |= self._matters(kind, body, node, macs)
        shared = self._shared - {MAIN, _LOCAL_TABLE}
        return found or bool(shared and shared.intersection(claims_file.load().tables.values()))

    def _matters(self, kind: int, body: bytes, node: NodeState, macs: Collection[str]) -> bool:
        if kind in (links.NEW, links.DELETE) and body[0] == socket.AF_UNSPEC:
            link = links.parse(body)
            if not link_names.prefix_of(link.name):
                if link.mac not in macs and link.mac not in self._unknown_macs:
                    self._unknown_macs.append(link.mac)
                return link.mac in macs or any(lease.link == link.name for lease in node.leases.values())
            if link.alias and not link.up:
                self._suspects.add(link.name)
        elif kind in (_NEW_RULE, _DELETE_RULE):
            rule = routes.parse_rule(body)
            if rule.protocol == PROTOCOL:
                return kind == _DELETE_RULE
            self._shared.add(rule.table)
            return bool(rule.mark)
        elif kind in (_NEW_ROUTE, _DELETE_ROUTE):
            return self._route_matters(routes.parse_route(body), node, deleted=kind == _DELETE_ROUTE)
        elif kind == _DELETE_ADDRESS:
            self._suspect(struct.unpack_from("=I", body, 4)[0])
        return kind == _NEW_NETCONF and _is_about(netlink.attributes(body[4:]).get(1, _ALL_LINKS), macs)

    def _route_matters(self, route: routes.Route, node: NodeState, *, deleted: bool) -> bool:
        if route.protocol != PROTOCOL:
            self._shared.add(route.table)
            # Somebody else's route may have taken the place of ours, or left it.
            return route.table == MAIN and (
                short(route.destination) in node.holders or route.destination in node.blocks
            )
        if deleted and route.index:
            self._suspect(route.index)
        return deleted and not route.index

    def _suspect(self, index: int) -> None:
        with suppress(OSError):
            self._suspects.add(socket.if_indextoname(index))


def _may_filter(kind: int, body: bytes) -> bool:
    """A message's first attribute names its table. kube-proxy and portmap change the table nat all the time."""
    return kind != _NEW_GENERATION and not body.startswith(_NOT_FILTERING, 8)


def _is_about(index: bytes, macs: Collection[str]) -> bool:
    """Whether a change of forwarding or rp_filter is to all links or to an ENI's. Each new link announces its own."""
    if index == _ALL_LINKS:
        return True
    with suppress(OSError, OverflowError, KernelError):
        name = socket.if_indextoname(struct.unpack("=I", index)[0])
        if not link_names.prefix_of(name):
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
