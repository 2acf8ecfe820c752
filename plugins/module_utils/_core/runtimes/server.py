"""The agent's sockets. Each call has a thread of its own, so a stalled client holds up nobody."""

from __future__ import annotations

import logging
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from ..errors import VpcnetError

log = logging.getLogger("vpcnet")

_READ_SECONDS = 10
_CREDENTIALS = struct.Struct("=iII")


class Restarting(VpcnetError):
    """A client that can is to repeat its call, which the next agent will answer."""

    def __init__(self) -> None:
        super().__init__("the vpcnet agent is restarting: try again")


class ClientGone(VpcnetError):
    def __init__(self) -> None:
        super().__init__("the caller went away")


@dataclass
class Caller:
    """One connection. Its limits are the same on every socket: root only, and a request within 10 seconds."""

    connection: socket.socket
    descriptors: list[int] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    @property
    def pid(self) -> int:
        return self._credentials()[0]

    def _credentials(self) -> tuple[int, ...]:
        return _CREDENTIALS.unpack(self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))

    def require_root(self) -> None:
        if self._credentials()[1] != 0:
            raise VpcnetError("the agent serves root only: run the plugin as root")

    def receive(self) -> bytes:
        """The next part of the request. It is empty at the end."""
        try:
            self.connection.settimeout(max(0.001, self.started + _READ_SECONDS - time.monotonic()))
            part, descriptors = socket.recv_fds(self.connection, 1 << 16, 1)[:2]
        except OSError:
            raise ClientGone from None
        self.descriptors += descriptors
        return part

    def send(self, answer: bytes) -> None:
        try:
            self.connection.settimeout(_READ_SECONDS)
            self.connection.sendall(answer)
            self.connection.shutdown(socket.SHUT_WR)
        except OSError:
            raise ClientGone from None

    def is_abandoned(self) -> bool:
        watch = select.poll()
        watch.register(self.connection, select.POLLHUP)
        return bool(watch.poll(0))


class Server:
    def __init__(self, handlers: Mapping[socket.socket, Callable[[Caller], None]]) -> None:
        self._handlers = {listener.fileno(): (listener, handle) for listener, handle in handlers.items()}
        self._stop = os.pipe()
        self._calls: set[threading.Thread] = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def start(self) -> None:
        self._acceptor.start()

    def is_alive(self) -> bool:
        return self._acceptor.is_alive()

    def stop(self, seconds: float) -> None:
        """Finish the calls that were taken. Later ones queue on the socket, which systemd keeps open."""
        os.write(self._stop[1], b"!")
        self._acceptor.join()
        deadline = time.monotonic() + seconds
        for thread in list(self._calls):
            thread.join(max(0, deadline - time.monotonic()))

    def _accept(self) -> None:
        while True:
            ready = select.select([*self._handlers, self._stop[0]], [], [])[0]
            if self._stop[0] in ready:
                return
            for descriptor in ready:
                listener, handle = self._handlers[descriptor]
                try:
                    connection = listener.accept()[0]
                except OSError as error:
                    log.error("cannot take a call: %s", error)
                    time.sleep(0.1)
                    continue
                thread = threading.Thread(target=self._serve, args=(handle, Caller(connection)), daemon=True)
                self._calls.add(thread)
                thread.start()

    def _serve(self, handle: Callable[[Caller], None], caller: Caller) -> None:
        try:
            with suppress(ClientGone):
                handle(caller)
        finally:
            for descriptor in caller.descriptors:
                os.close(descriptor)
            caller.connection.close()
            self._calls.discard(threading.current_thread())


def refusal(error: Exception, *names: str) -> VpcnetError:
    """Log why a call failed, and give what its caller is to be told. `names` are the verb's and the container's."""
    if isinstance(error, VpcnetError):
        log.warning("refuse %s: %s", " of ".join(f"{name!r:.70}" for name in names), error)
        return error
    log.error("a call failed", exc_info=error)
    return VpcnetError(f"the agent failed ({error!r}): see journalctl -u vpcnet-agent")
