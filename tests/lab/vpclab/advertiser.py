"""The VPC's router advertisements (RFC 4861). They offer a default route and no prefix, so there is no SLAAC.

radvd cannot serve: it sends at most one in three seconds, and has to reread its file for each port that comes or goes.
"""

import contextlib
import socket
import struct
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass

from . import layout

SOLICITATION, ADVERTISEMENT = 133, 134
ALL_NODES = "ff02::1"
ICMP6_FILTER = 1
PACKET_INFO = struct.Struct("16sI")
TICK_SECONDS = 0.1


@dataclass(frozen=True)
class Schedule:
    """Both are in seconds. A lifetime of 0 withdraws the route. Without an interval, none is sent unasked."""

    lifetime: int = 1800
    interval: float | None = 10

    def __post_init__(self) -> None:
        if self.lifetime not in range(9001):
            raise ValueError("lifetime must be a whole number of seconds from 0 to 9000")
        if self.interval is not None and self.interval < TICK_SECONDS:
            raise ValueError(f"interval must be at least {TICK_SECONDS} seconds")


class Advertiser:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._nodes: dict[str, str] = {}
        self._last_sent: dict[str, float] = {}
        self._schedules: dict[str, Schedule] = {}
        self._socket = _open_socket()
        threading.Thread(target=self._answer_solicitations, daemon=True).start()
        threading.Thread(target=self._repeat, daemon=True).start()

    def serve(self, nodes: Mapping[str, str]) -> None:
        """`nodes` maps each port that gets advertisements to the name of its node."""
        with self._lock:
            self._nodes = dict(nodes)
            self._last_sent = {port: sent for port, sent in self._last_sent.items() if port in nodes}

    def reschedule(self, node: str, schedule: Schedule) -> None:
        with self._lock:
            self._schedules[node] = schedule
            self.advertise(node)

    def advertise(self, node: str) -> None:
        """Send one now on each of the node's ports."""
        with self._lock:
            for port in (port for port, owner in self._nodes.items() if owner == node):
                self._send(port)

    def _schedule(self, port: str) -> Schedule:
        return self._schedules.get(self._nodes[port], Schedule())

    def _send(self, port: str) -> None:
        # The kernel fills in the checksum. The zeros leave the node's hop limit and neighbour timers as they are.
        message = struct.pack("!BBHBBHII", ADVERTISEMENT, 0, 0, 0, 0, self._schedule(port).lifetime, 0, 0)
        self._last_sent[port] = time.monotonic()
        # The node's end may be down or gone.
        with contextlib.suppress(OSError):
            index = socket.if_nametoindex(port)
            source = PACKET_INFO.pack(socket.inet_pton(socket.AF_INET6, layout.IPV6_GATEWAY), index)
            options = [(socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, source)]
            self._socket.sendmsg([message], options, socket.MSG_DONTWAIT, (ALL_NODES, 0, 0, index))

    def _answer_solicitations(self) -> None:
        while True:
            _message, options, _flags, _source = self._socket.recvmsg(1500, socket.CMSG_SPACE(PACKET_INFO.size))
            for _level, _kind, data in options:
                with self._lock, contextlib.suppress(OSError):
                    port = socket.if_indextoname(PACKET_INFO.unpack(data)[1])
                    if port in self._nodes:
                        self._send(port)

    def _repeat(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                for port in self._nodes:
                    interval = self._schedule(port).interval
                    if interval and time.monotonic() >= self._last_sent.get(port, float("-inf")) + interval:
                        self._send(port)


def _open_socket() -> socket.socket:
    opened = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
    # Linux blocks the types whose bit is set.
    blocked = [0xFFFFFFFF] * 8
    blocked[SOLICITATION // 32] ^= 1 << SOLICITATION % 32
    opened.setsockopt(socket.IPPROTO_ICMPV6, ICMP6_FILTER, struct.pack("8I", *blocked))
    opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, 0)
    # A node discards an advertisement with any other hop limit.
    opened.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
    return opened
