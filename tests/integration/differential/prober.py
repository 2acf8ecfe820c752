"""Servers and callers in any of a lab's network namespaces, all served by one loop in the test's own process.

So a probe costs a socket and no process, and the prober knows who received a request even when no answer comes back.
"""

import contextlib
import functools
import itertools
import os
import selectors
import socket
import time

from vpclab import namespaces

# The kernel carries a packet across a lab within the call that sends it, so silence shows itself soon.
QUIET_SECONDS = 0.15
# Who answers in HTTP. The lab's stand-in is the only server that is not the prober's own.
METADATA = "the metadata service"

_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
_KINDS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}
_IP_PKTINFO = 8
# Callers never share one. NAT would give the second another port, and whether that outlives an event is chance.
_SOURCE_PORTS = range(10000, 32768)
# It makes a message over TCP too large for a tunnel's packet, so that the sender has to learn the path's MTU.
_PADDING = {"tcp": " " * 2000, "udp": ""}


class Prober:
    def __init__(self):
        self.selector = selectors.DefaultSelector()
        self.flows = {}  # by the number in their latest request
        self.numbers = itertools.count()
        self.source_ports = itertools.cycle(_SOURCE_PORTS)

    def run(self, quiet=QUIET_SECONDS):
        """Serve until nothing has happened for this long. A tunnel's own chatter cannot hold it up for good."""
        deadline = time.monotonic() + quiet + 5
        while (ready := self.selector.select(quiet)) and time.monotonic() < deadline:
            for key, _events in ready:
                # An error on a socket is an ICMP message or a reset, and so just a probe without an answer.
                with contextlib.suppress(OSError):
                    key.data()


class Place:
    """A network namespace. Its sockets keep it alive, so close it before whatever ends the namespace."""

    def __init__(self, prober, name, path):
        self.prober, self.name = prober, name
        self._namespace = path.open()
        self._files = set()

    @contextlib.contextmanager
    def entered(self):
        with open("/proc/thread-self/ns/net") as home:
            namespaces.setns(self._namespace)
            try:
                yield
            finally:
                namespaces.setns(home)

    def socket(self, family, protocol):
        with self.entered():
            made = socket.socket(_FAMILIES[family], _KINDS[protocol] | socket.SOCK_NONBLOCK)
        if family == 6:
            made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        return made

    def watch(self, file, handler, events=selectors.EVENT_READ):
        selector = self.prober.selector
        (selector.modify if file in self._files else selector.register)(file, events, handler)
        self._files.add(file)

    def drop(self, file):
        if file in self._files:
            self._files.remove(file)
            self.prober.selector.unregister(file)
        file.close()

    def close(self):
        for file in list(self._files):
            self.drop(file)
        self._namespace.close()

    @property
    def is_closed(self):
        return self._namespace.closed

    def bound(self, family, protocol, port):
        """A socket that is bound as a usual server binds it. Raises OSError if the port is taken."""
        server = self.socket(family, protocol)
        try:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "tcp")
            server.bind(("", port))
            if protocol == "tcp":
                server.listen(1024)
        except OSError:
            server.close()
            raise
        return server

    def serve(self, ports):
        for family, port in itertools.product(_FAMILIES, ports):
            listener, datagrams = self.bound(family, "tcp", port), self.bound(family, "udp", port)
            option = (socket.IPPROTO_IP, _IP_PKTINFO) if family == 4 else (socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO)
            datagrams.setsockopt(*option, 1)
            self.watch(listener, functools.partial(self._accept, listener))
            self.watch(datagrams, functools.partial(self._answer_datagram, datagrams))

    def forward(self, source, destination):
        """Carry packets from one tun device's file to another's."""
        self.watch(source, lambda: os.write(destination.fileno(), os.read(source.fileno(), 65536)))

    def _accept(self, listener):
        connection, _caller = listener.accept()
        connection.setblocking(False)
        self.watch(connection, functools.partial(self._answer_stream, connection, bytearray()))

    def _answer_stream(self, connection, unread):
        if data := _read(connection):
            connection.send(self._answers(_whole_lines(unread, data), "tcp"))
        else:
            self.drop(connection)

    def _answer_datagram(self, server):
        """From the address that was called, as a server with several addresses must. Routing chooses the link."""
        request, [(level, kind, called)], _flags, caller = server.recvmsg(4096, 64)
        source = bytes(4) + called[8:12] + bytes(4) if level == socket.IPPROTO_IP else called[:16] + bytes(4)
        server.sendmsg([self._answers(request.decode().splitlines(), "udp")], [(level, kind, source)], 0, caller)

    def _answers(self, requests, protocol):
        numbers = [int(line.split()[1][1:]) for line in requests if line]
        for number in numbers:
            if flow := self.prober.flows.get(number):
                flow.receiver = self.name
        return "".join(f"{number} {self.name}{_PADDING[protocol]}\n" for number in numbers).encode()


class Flow:
    """One socket that calls one address. It can ask again later, over the same connection or from the same port."""

    def __init__(self, place, protocol, address, port):
        self.place, self.destination = place, (address, port)
        self._protocol = protocol
        self._socket = place.socket(6 if ":" in address else 4, protocol)
        self._number, self._unread = None, bytearray()
        self.forget()
        if protocol == "tcp":
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
            self._socket.bind(("", next(place.prober.source_ports)))
        self._socket.connect_ex(self.destination)
        place.watch(self._socket, self._connected, selectors.EVENT_WRITE)

    def forget(self):
        """What earlier requests bring no longer counts."""
        self.receiver = self.answerer = None
        self.place.prober.flows.pop(self._number, None)
        self._number = next(self.place.prober.numbers)
        self.place.prober.flows[self._number] = self

    def ask(self):
        with contextlib.suppress(OSError):
            self._socket.send(f"GET /{self._number} HTTP/1.0{_PADDING[self._protocol]}\r\n\r\n".encode())

    def close(self):
        self.place.prober.flows.pop(self._number, None)
        self.place.drop(self._socket)

    def _connected(self):
        self.place.watch(self._socket, self._hear)
        self.ask()

    def _hear(self):
        data = _read(self._socket)
        if not data and self._protocol == "tcp":
            self.place.drop(self._socket)
        for line in _whole_lines(self._unread, data):
            number, _space, name = line.partition(" ")
            if number.startswith("HTTP/"):
                self.receiver = self.answerer = METADATA
            elif number == str(self._number):
                self.answerer = name


def _whole_lines(unread, data):
    """What is left of the last line stays in `unread`."""
    *lines, unread[:] = (unread + data).split(b"\n")
    return [line.decode(errors="replace").strip() for line in lines]


def _read(connection):
    try:
        return connection.recv(65536)
    except BlockingIOError:
        raise
    except OSError:
        return b""
