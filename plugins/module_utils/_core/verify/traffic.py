"""Round trips from the calling thread's network namespace. A node need not have a ping program."""

from __future__ import annotations

import ipaddress
import os
import re
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InvalidInput, VpcnetError
from ..ip_addresses import IPV4, IPV6, SOCKET_FAMILIES, family_of, with_port

TIMEOUT = 1.0
_ECHOES = {IPV4: (socket.IPPROTO_ICMP, 8, 0), IPV6: (socket.IPPROTO_ICMPV6, 128, 129)}  # protocol, request and reply
_IPV6_RESOLVER = "fd00:ec2::253"
DNS = 53


@dataclass(frozen=True)
class Target:
    """A TCP port, or with none an ICMP echo."""

    address: str
    port: int | None = None

    def __str__(self) -> str:
        return self.address if self.port is None else with_port(self.address, self.port)


def parse_target(text: str) -> Target:
    address, port = _split_port(text.strip())
    with suppress(ValueError):
        number = None if port is None else int(port)
        if "%" not in address and (number is None or 0 < number < 65536):
            return Target(str(ipaddress.ip_address(address)), number)
    raise InvalidInput(
        f"vpcnet_verify_targets has {text!r}: write an IPv4 address or an IPv6 one, or one with a TCP port as in "
        "10.0.1.5:443 and [2001:db8::5]:443"
    )


def _split_port(text: str) -> tuple[str, str | None]:
    for pattern in (r"\[(.*)\]:(.*)", r"([^:]*):([^:]*)"):
        if match := re.fullmatch(pattern, text):
            return match[1], match[2]
    return text, None


def of_ipv6_subnet(address: str) -> list[Target]:
    """The VPC's router, as seen from this address, and its resolver. No security group applies to them."""
    return [Target(str(ipaddress.IPv6Network((address, 64), strict=False)[1])), Target(_IPV6_RESOLVER, DNS)]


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
    defaults = []
    for line in Path("/proc/net/route").read_text().splitlines()[1:]:
        _link, destination, next_hop, _flags, _references, _uses, metric, mask = line.split()[:8]
        if destination == mask == "00000000":
            defaults.append((int(metric), next_hop))
    if not defaults:
        raise VpcnetError("this node has no default route: restore the primary ENI's network settings")
    _metric, best = min(defaults)
    return socket.inet_ntoa(struct.pack("=I", int(best, 16)))


def own_addresses() -> list[str]:
    """The IPv4 address that the node sends from, and the IPv6 one if it has one."""
    found = []
    for destination in (gateway(), _IPV6_RESOLVER):
        with suppress(OSError), socket.socket(SOCKET_FAMILIES[family_of(destination)], socket.SOCK_DGRAM) as unused:
            unused.connect((destination, 9))  # sends nothing; the kernel only picks a source
            found.append(str(unused.getsockname()[0]))
    return [address for address in found if not ipaddress.ip_address(address).is_link_local]


def _echoes(address: str, source: str) -> bool:
    family, body = family_of(address), os.urandom(12)
    protocol, request, reply = _ECHOES[family]
    checksum = 0xFFFF - (sum(struct.unpack("!6H", body)) + (request << 8)) % 0xFFFF  # the kernel does that of IPv6
    deadline = time.monotonic() + TIMEOUT
    with socket.socket(SOCKET_FAMILIES[family], socket.SOCK_RAW, protocol) as channel:
        channel.bind((source, 0))
        channel.sendto(struct.pack("!BBH", request, 0, checksum) + body, (address, 0))
        while (left := deadline - time.monotonic()) > 0:
            channel.settimeout(left)
            packet = channel.recv(256)
            ip_header_size = (packet[0] & 0xF) * 4 if family == IPV4 else 0
            message = packet[ip_header_size:]
            if message[:1] == bytes([reply]) and message[4:] == body:
                return True
    return False
