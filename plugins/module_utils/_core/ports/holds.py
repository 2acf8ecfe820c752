"""Keep published ports from the node's programs and from other networks' containers, by binding them.

The sockets go to holder.py, and the agent keeps none.
"""

from __future__ import annotations

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from .. import paths
from ..errors import KernelError, NotReady
from ..kernel import port_sockets
from ..kernel.port_sockets import Place
from .holder import MOST_DESCRIPTORS

_SECONDS = 10
_LONGEST_ANSWER = 1 << 17


class Holds:
    """For one thread at a time."""

    def __init__(self) -> None:
        self.losses = 0  # grows when the holder may have let go of everything
        self._connection: socket.socket | None = None

    def take(self, link: str, places: Sequence[Place]) -> list[Place]:
        """Returns those that somebody else has. The others are held."""
        in_use = []
        for start in range(0, len(places), MOST_DESCRIPTORS):
            with ExitStack() as closing:
                descriptors = []
                for place in places[start : start + MOST_DESCRIPTORS]:
                    try:
                        descriptors.append(closing.enter_context(port_sockets.bound(place, link)).fileno())
                    except OSError as error:
                        if error.errno != errno.EADDRINUSE:
                            raise KernelError(f"cannot bind the port {place.port}: {error.strerror}") from error
                        in_use.append(place)
                if descriptors:
                    self._ask(f"hold {link}", descriptors)
        return in_use

    def drop(self, link: str) -> None:
        """The ports are free when this returns."""
        self._ask(f"drop {link}")

    def counts(self) -> dict[str, int]:
        """How many sockets each link has."""
        pairs = (each.rsplit(":", 1) for each in self._ask("list").split())
        return {link: int(count) for link, count in pairs}

    def check(self) -> None:
        """Notice a holder that has ended."""
        if self._connection is not None:
            self._connection.setblocking(False)
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    self._connection.recv(1)
                self.close()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
            self.losses += 1

    def _ask(self, request: str, descriptors: Sequence[int] = ()) -> str:
        try:
            try:
                answer = self._exchange(request, descriptors)
            except ConnectionError:  # it has ended, and systemd starts another
                self.close()
                answer = self._exchange(request, descriptors)
        except OSError as error:
            self.close()
            answer = error.strerror or "it does not answer"
        status, _, rest = answer.partition(" ")
        if status != "ok":
            raise NotReady(f"vpcnet-ports.service cannot hold published ports ({answer}): run vpcnet.cni.site")
        return rest

    def _exchange(self, request: str, descriptors: Sequence[int]) -> str:
        if self._connection is None:
            self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self._connection.settimeout(_SECONDS)
            self._connection.connect(str(paths.PORTS_SOCKET))
        self._connection.settimeout(_SECONDS)
        socket.send_fds(self._connection, [request.encode()], descriptors)
        if answer := self._connection.recv(_LONGEST_ANSWER):
            return answer.decode()
        raise ConnectionResetError(errno.ECONNRESET, "it hung up")
