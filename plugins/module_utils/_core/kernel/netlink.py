"""Just enough netlink for links, addresses, routes, rules and tracked connections.

pyroute2 does not fit here. Importing it costs 280 ms and 20 MB, its encoder doubles the time of an ADD, and on a busy
node it lists addresses too slowly to finish between two container starts.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Iterator

from .. import retry
from ..errors import KernelError

ROUTE = 0
NETFILTER = 12

DUMP = 0x300
CREATE = 0x600  # with NLM_F_EXCL: what exists already is an error
REPLACE = 0x500
NESTED = 0x8000

_DUMP_TRIES = 100

_REQUEST_AND_ACK = 0x5
_INTERRUPTED = 0x10
_ERROR, _DONE = 2, 3
_HEADER = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(_ATTRIBUTE.size + len(value), kind) + value + bytes(-len(value) % 4)


def number(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=I", value))


def text(kind: int, value: str) -> bytes:
    return attribute(kind, os.fsencode(value) + b"\0")


def attributes(data: bytes) -> dict[int, bytes]:
    found = {}
    offset = 0
    while offset + _ATTRIBUTE.size <= len(data):
        length, kind = _ATTRIBUTE.unpack_from(data, offset)
        found[kind & 0x3FFF] = data[offset + _ATTRIBUTE.size : offset + length]
        offset += max(_ATTRIBUTE.size, length + -length % 4)
    return found


def messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each message in one datagram."""
    return ((kind, body) for kind, flags, body in _split(data))


def _split(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    offset = 0
    while offset + _HEADER.size <= len(data):
        length, kind, flags = _HEADER.unpack_from(data, offset)[:3]
        yield kind, flags, data[offset + _HEADER.size : offset + length]
        offset += max(_HEADER.size, length + -length % 4)


class Netlink:
    """A socket for one thread at a time. It stays bound to the network namespace that it was opened in."""

    def __init__(self, protocol: int = ROUTE) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)

    def __enter__(self) -> Netlink:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()

    def request(self, purpose: str, kind: int, body: bytes, flags: int = 0) -> list[bytes]:
        """Send one request and return the bodies of its answers. `purpose` completes "cannot ...".

        A listing that a change interrupted may lack entries, so it is asked for again.
        """
        message = _HEADER.pack(_HEADER.size + len(body), kind, flags | _REQUEST_AND_ACK, 0, 0) + body
        for _attempt in retry.attempts(0.001, 0.05, tries=_DUMP_TRIES):
            answers, whole = self._exchange(purpose, message)
            if whole:
                return answers
        raise KernelError(f"cannot {purpose}: they keep changing; try again", errno.EAGAIN)

    def _exchange(self, purpose: str, message: bytes) -> tuple[list[bytes], bool]:
        self._socket.send(message)
        answers: list[bytes] = []
        whole = True
        while True:
            for kind, flags, answer in _split(self._socket.recv(65536)):
                whole = whole and not flags & _INTERRUPTED
                if kind not in (_ERROR, _DONE):
                    answers.append(answer)
                    continue
                code = -struct.unpack_from("=i", answer)[0]
                if code:
                    raise KernelError(f"cannot {purpose}: {os.strerror(code)}", code)
                return answers, whole
