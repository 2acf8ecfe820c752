"""The namespaces that our veths lead to. The kernel gives each a number, by which it can be asked and heard."""

from __future__ import annotations

import errno
import glob
import os
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from ..errors import KernelError
from . import netlink
from .netlink import MessageClass, Netlink
from .pyroute2 import core, rtnl

_OF_PROCESSES = "/proc/[0-9]*/ns/net"
# A new iproute2 keeps its mounts from the services that are running already, so those must look through process 1.
_PLACES = ("/run/netns/*", "/run/docker/netns/*", "/proc/1/root/run/netns/*", _OF_PROCESSES)
# Neither pyroute2 nor the socket module has a name for it.
_NETLINK_LISTEN_ALL_NSID = 8
_NUMBER = struct.Struct("=i")


def paths() -> Iterator[str]:
    """One path to each network namespace, those that runtimes have named first."""
    seen = set()
    for pattern in _PLACES:
        for path in glob.glob(pattern):
            try:
                inode = os.stat(path).st_ino
            except OSError:
                continue
            if inode not in seen:
                seen.add(inode)
                yield path


def numbers(host: Netlink) -> set[int]:
    listed = host.dump("list the namespaces", rtnl.RTM_GETNSID, netlink.build(_number_message(), {}))
    return {_number_in(data) for data in listed}


def any_has_processes(host: Netlink) -> bool:
    own = os.stat("/proc/self/ns/net").st_ino
    for path in glob.glob(_OF_PROCESSES):
        with suppress(OSError), open(path, "rb") as namespace:
            if os.fstat(namespace.fileno()).st_ino != own and _number_of(host, namespace.fileno()) >= 0:
                return True
    return False


class Finder:
    """For one thread. It keeps paths and no descriptors, which would keep an ended container's links alive."""

    def __init__(self) -> None:
        self._paths: dict[int, str] = {}

    @contextmanager
    def opened(self, host: Netlink, number: int) -> Iterator[int | None]:
        """A descriptor of the namespace, or None if no path leads to it."""
        for path in self._candidates(number):
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            except OSError:
                continue
            try:
                found = _number_of(host, descriptor)
                self._paths[found] = path
                if found == number:
                    yield descriptor
                    return
            finally:
                os.close(descriptor)
        yield None

    def _candidates(self, number: int) -> Iterator[str]:
        """Both numbers and paths are used again, so what is known only decides the order."""
        if number in self._paths:
            yield self._paths[number]
        known = set(self._paths.values())
        yield from (path for path in paths() if path not in known)
        yield from known


class Changes:
    """Hears of addresses, routes and rules that change there. Without CAP_NET_BROADCAST that is a PermissionError."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, core.NETLINK_ROUTE)
        self._socket.setsockopt(core.SOL_NETLINK, _NETLINK_LISTEN_ALL_NSID, 1)
        self._socket.bind((0, 0))
        for group in (
            *(rtnl.RTNLGRP_IPV4_IFADDR, rtnl.RTNLGRP_IPV4_ROUTE, rtnl.RTNLGRP_IPV4_RULE),
            *(rtnl.RTNLGRP_IPV6_IFADDR, rtnl.RTNLGRP_IPV6_ROUTE, rtnl.RTNLGRP_IPV6_RULE),
        ):
            self._socket.setsockopt(core.SOL_NETLINK, core.NETLINK_ADD_MEMBERSHIP, group)

    def wait(self, seconds: float) -> None:
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        poller.poll(seconds * 1000)

    def drain(self) -> set[int] | None:
        """The namespaces that have changed since the last call. None if the kernel has dropped some of its news."""
        changed: set[int] = set()
        is_whole = True
        while True:
            try:
                _cut_off, notes, _flags, _sender = self._socket.recvmsg(1, socket.CMSG_SPACE(_NUMBER.size))
            except BlockingIOError:
                return changed if is_whole else None
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                is_whole = False
                continue
            changed.update(_NUMBER.unpack(data)[0] for _level, _kind, data in notes)


def _number_of(host: Netlink, descriptor: int) -> int:
    """Negative for a namespace that has none, and for a file that is no namespace."""
    request = netlink.build(_number_message(), {"NETNSA_FD": descriptor})
    with suppress(KernelError):
        return _number_in(host.request("identify a namespace", rtnl.RTM_GETNSID, request)[0])
    return -1


def _number_in(data: bytes) -> int:
    return int(netlink.parse(_number_message(), data).get_attr("NETNSA_NSID"))


@cache
def _number_message() -> MessageClass:
    """pyroute2's class takes the number for unsigned."""
    attributes = ((1, "NETNSA_NSID", "int32"), (3, "NETNSA_FD", "uint32"))
    return type("nsidmsg", (core.nlmsg,), {"fields": (("family", "B"), ("__pad", "3x")), "nla_map": attributes})
