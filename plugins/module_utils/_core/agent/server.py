"""The agent's socket. Each call has a thread of its own, so a stalled client holds up nobody."""

from __future__ import annotations

import json
import logging
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..cni import protocol
from ..cni.protocol import CniError, Code
from ..errors import VpcnetError

log = logging.getLogger("vpcnet")

_READ_SECONDS = 10
_MAX_BYTES = protocol.MAX_BYTES + (1 << 18)  # the config, and the variables before it
_CREDENTIALS = struct.Struct("=iII")


class Restarting(VpcnetError):
    """The client is to repeat its call, which the next agent will answer."""


class ClientGone(VpcnetError):
    def __init__(self) -> None:
        super().__init__("the caller went away")


@dataclass
class Call:
    """The wire format: each variable and a NUL, two more NULs, the config; back comes the exit status, then JSON."""

    connection: socket.socket
    variables: dict[str, str] = field(default_factory=dict)
    config: bytes = b""
    descriptors: list[int] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def reply(self, document: dict[str, Any] | None = None, status: bytes = b"0") -> None:
        try:
            self.connection.sendall(status + (b"" if document is None else json.dumps(document).encode() + b"\n"))
            self.connection.shutdown(socket.SHUT_WR)
        except OSError:
            raise ClientGone from None

    def is_abandoned(self) -> bool:
        watch = select.poll()
        watch.register(self.connection, select.POLLHUP)
        return bool(watch.poll(0))


class Server:
    def __init__(self, listener: socket.socket, handle: Callable[[Call], None]) -> None:
        self._listener = listener
        self._handle = handle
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
        while self._stop[0] not in select.select([self._listener.fileno(), self._stop[0]], [], [])[0]:
            try:
                connection = self._listener.accept()[0]
            except OSError as error:
                log.error("cannot take a call: %s", error)
                time.sleep(0.1)
                continue
            thread = threading.Thread(target=self._serve, args=(Call(connection),), daemon=True)
            self._calls.add(thread)
            thread.start()

    def _serve(self, call: Call) -> None:
        try:
            with suppress(ClientGone):
                self._answer(call)
        finally:
            for descriptor in call.descriptors:
                os.close(descriptor)
            call.connection.close()
            self._calls.discard(threading.current_thread())

    def _answer(self, call: Call) -> None:
        try:
            _receive(call)
            self._handle(call)
        except Restarting:
            call.reply(status=b"R")
        except VpcnetError as error:
            names = (call.variables.get(name, "") for name in ("CNI_COMMAND", "CNI_CONTAINERID"))
            log.warning("refuse %.20r of %.70r: %s", *names, error)
            call.reply(protocol.error_result(error, protocol.version_of(call.config)), b"1")
        except Exception as error:
            log.exception("a call failed")
            failure = CniError(Code.FAILED, f"the agent failed ({error!r}): see journalctl -u vpcnet-agent")
            call.reply(protocol.error_result(failure, protocol.version_of(call.config)), b"1")


def _receive(call: Call) -> None:
    credentials = call.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    if _CREDENTIALS.unpack(credentials)[1] != 0:
        raise CniError(Code.FAILED, "the agent serves root only: run the plugin as root")
    data = bytearray()
    try:
        while True:
            call.connection.settimeout(max(0.001, call.started + _READ_SECONDS - time.monotonic()))
            part, descriptors = socket.recv_fds(call.connection, 1 << 16, 1)[:2]
            call.descriptors += descriptors
            if not part:
                break
            data += part
            if len(data) > _MAX_BYTES or len(data) - data.find(b"\0\0\0") > protocol.MAX_BYTES + 4:
                raise CniError(Code.UNDECODABLE, "the request is over 1 MiB: shorten the network config")
    except OSError:
        raise ClientGone from None
    call.connection.settimeout(_READ_SECONDS)
    variables, call.config = bytes(data).partition(b"\0\0\0")[::2]
    call.variables = dict(pair.partition("=")[::2] for pair in os.fsdecode(variables).split("\0"))
