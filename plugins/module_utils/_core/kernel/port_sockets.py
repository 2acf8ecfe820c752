"""Sockets that keep a port from every other program, and take in nothing."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES

_TYPES = {
    "tcp": (socket.SOCK_STREAM, socket.IPPROTO_TCP),
    "udp": (socket.SOCK_DGRAM, socket.IPPROTO_UDP),
    "sctp": (socket.SOCK_STREAM, 132),
}
# The socket module has no names for these.
_IP_FREEBIND = 15
_TCP_REPAIR = 19
_LISTENING = "0A"


class Place(NamedTuple):
    protocol: str
    port: int
    family: str
    address: str  # empty for all of the family

    @property
    def kind(self) -> str:
        return f"{self.protocol}/{self.family}"


@cache
def has_protocol(protocol: str) -> bool:
    """A kernel without SCTP forwards it all the same, and no program there can take such a port."""
    try:
        socket.socket(socket.AF_INET, *_TYPES[protocol]).close()
    except OSError as error:
        return error.errno not in (errno.EPROTONOSUPPORT, errno.ESOCKTNOSUPPORT)
    return True


def bound(place: Place, link: str = "") -> socket.socket:
    """Raises OSError. The address need not be the node's yet. A TCP socket that does not listen refuses every caller.

    A UDP one would take datagrams in silence, so it is then tied to `link`. Those from elsewhere find the port closed.
    """
    held = socket.socket(SOCKET_FAMILIES[place.family], *_TYPES[place.protocol])
    try:
        held.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)
        if place.family == IPV6:
            held.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        if not _binds(held, place):
            _bind_beside_connections(held, place)
        if link and place.protocol == "udp":
            held.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, link.encode())
    except BaseException:
        held.close()
        raise
    return held


def is_in_use(place: Place) -> bool:
    if not has_protocol(place.protocol):
        return False
    try:
        bound(place).close()
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def has_dual_stack_owner(place: Place) -> bool:
    """Whether one IPv6 socket has this TCP or UDP port in both families."""
    in_ipv4 = Place(place.protocol, place.port, IPV4, "")
    if not (is_in_use(in_ipv4._replace(family=IPV6)) and is_in_use(in_ipv4)):
        return False
    states = set(_states(place.protocol, place.port))
    return _LISTENING not in states if place.protocol == "tcp" else not states


def is_own_address(address: str, family: str) -> bool:
    with socket.socket(SOCKET_FAMILIES[family], socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True


def _binds(held: socket.socket, place: Place) -> bool:
    try:
        held.bind((place.address, place.port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE or place.protocol != "tcp":
            raise
        return False
    return True


def _bind_beside_connections(held: socket.socket, place: Place) -> None:
    """A connection that has ended, or one that the node made from this port, keeps no server out."""
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if not _binds(held, place):  # that option counts only if the connection's own socket had it too
        states = {*_states("tcp", place.port), *_states("tcp6", place.port)}
        if not states or _LISTENING in states:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        held.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 1)
        held.bind((place.address, place.port))
    # Until somebody has listened on the port, the kernel lets every socket with SO_REUSEADDR bind it unchecked.
    held.listen(0)
    held.shutdown(socket.SHUT_RD)
    held.setsockopt(socket.IPPROTO_TCP, _TCP_REPAIR, 0)  # this clears SO_REUSEADDR too


def _states(listing: str, port: int) -> Iterator[str]:
    """Of each socket with this local port. A TCP socket that is only bound is not listed."""
    with suppress(FileNotFoundError), Path("/proc/net", listing).open() as rows:
        for row in rows:
            _slot, local, _remote, state, _rest = row.split(None, 4)
            if local.endswith(f":{port:04X}"):
                yield state
