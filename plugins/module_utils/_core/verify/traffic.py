"""Round trips from the calling thread's network namespace. A node need not have a ping program."""

from __future__ import annotations

import ipaddress
import os
import socket
import struct
import time
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvalidInput, VpcnetError

TIMEOUT = 1.0
_ECHO_REQUEST, _ECHO_REPLY = 8, 0


@dataclass(frozen=True)
class Target:
    """A TCP port, or with none an ICMP echo."""

    address: str
    port: int | None = None

    def __str__(self) -> str:
        return self.address if self.port is None else f"{self.address}:{self.port}"


def parse_target(text: str) -> Target:
    address, colon, port = text.strip().partition(":")
    try:
        if not colon or 0 < int(port) < 65536:
            return Target(str(ipaddress.IPv4Address(address)), int(port) if colon else None)
    except ValueError:
        pass
    raise InvalidInput(
        f"vpcnet_verify_targets has {text!r}: write an IPv4 address, or one with a TCP port as in 10.0.1.5:443"
    )


def answers(target: Target, source: str = "") -> bool:
    """Without `source`, the kernel chooses the address to send from."""
    try:
        if target.port is None:
            return _echoes(target.address, source)
        socket.create_connection((target.address, target.port), TIMEOUT, (source, 0)).close()
    except OSError:
        return False
    return True


def gateway() -> str:
    """The next hop of the best default route."""
    rows = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    defaults = sorted((int(row[6]), row[2]) for row in rows if row[1] == row[7] == "00000000")
    if not defaults:
        raise VpcnetError("this node has no default route: restore the primary ENI's network settings")
    return socket.inet_ntoa(struct.pack("=I", int(defaults[0][1], 16)))


def own_address() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as unused:
        unused.connect((gateway(), 9))  # sends nothing; the kernel only picks a source
        return str(unused.getsockname()[0])


def _echoes(address: str, source: str) -> bool:
    body = os.urandom(12)
    total = sum(struct.unpack("!6H", body)) + (_ECHO_REQUEST << 8)
    checksum = 0xFFFF - total % 0xFFFF
    deadline = time.monotonic() + TIMEOUT
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as channel:
        channel.bind((source, 0))
        channel.sendto(struct.pack("!BBH", _ECHO_REQUEST, 0, checksum) + body, (address, 0))
        while (left := deadline - time.monotonic()) > 0:
            channel.settimeout(left)
            packet = channel.recv(256)
            message = packet[(packet[0] & 0xF) * 4 :]
            if message[:1] == bytes([_ECHO_REPLY]) and message[4:] == body:
                return True
    return False
