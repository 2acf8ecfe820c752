"""The program of vpcnet-ports.service. It keeps the sockets that the agent has bound, so they outlast the agent.

An upgrade does not restart it, so its requests must stay as they are. It imports nothing of ours, and ends when it has
held nothing for a while. Each request and each answer is one message:

    hold LINK    with descriptors, which are added to the link's       ok
    drop LINK                                                          ok
    list                                                               ok LINK:COUNT ...
"""

from __future__ import annotations

import os
import select
import socket
import time

MOST_DESCRIPTORS = 250  # in one message; the kernel takes 253
_LISTENER = 3  # from systemd
_SWEEP_SECONDS = 2
_IDLE_SECONDS = 10


class Holder:
    def __init__(self) -> None:
        self.held: dict[str, list[int]] = {}

    def serve(self, client: socket.socket) -> bool:
        """One request. False once the client has gone."""
        try:
            request, descriptors, flags, _address = socket.recv_fds(client, 256, MOST_DESCRIPTORS)
            if request:
                client.send(self._answer(request.decode(errors="replace"), descriptors, flags).encode())
        except OSError:
            return False
        return bool(request)

    def sweep(self) -> None:
        """A container may end while no agent runs."""
        for link in list(self.held):
            if not os.path.exists(f"/proc/sys/net/ipv4/conf/{link}"):
                self._drop(link)

    def _answer(self, request: str, descriptors: list[int], flags: int) -> str:
        verb, _, link = request.partition(" ")
        if verb == "hold":
            self.held.setdefault(link, []).extend(descriptors)
            return "it has too many open files" if flags & socket.MSG_CTRUNC else "ok"
        if verb == "drop":
            self._drop(link)
            return "ok"
        if verb == "list":
            return " ".join(["ok", *(f"{name}:{len(held)}" for name, held in self.held.items())])
        return "it does not know the request"

    def _drop(self, link: str) -> None:
        for descriptor in self.held.pop(link, ()):
            os.close(descriptor)


def main() -> None:
    holder = Holder()
    listener = socket.socket(fileno=_LISTENER)
    clients: dict[int, socket.socket] = {}
    watch = select.poll()
    watch.register(listener, select.POLLIN)
    used_at = swept_at = time.monotonic()
    while holder.held or time.monotonic() < used_at + _IDLE_SECONDS:
        for descriptor, _events in watch.poll(1000 * _SWEEP_SECONDS):
            used_at = time.monotonic()
            if descriptor == _LISTENER:
                client = listener.accept()[0]
                client.settimeout(1)
                clients[client.fileno()] = client
                watch.register(client, select.POLLIN)
            elif not holder.serve(clients[descriptor]):
                watch.unregister(descriptor)
                clients.pop(descriptor).close()
        if time.monotonic() >= swept_at + _SWEEP_SECONDS:
            swept_at = time.monotonic()
            holder.sweep()


if __name__ == "__main__":
    main()
