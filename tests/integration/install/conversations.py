"""Connections that stay open while something happens to the node that carries them."""

import subprocess
from contextlib import contextmanager

from integration.nodes import running

_ECHO = """
import socket, sys, threading
def echo(connection):
    while data := connection.recv(999):
        connection.sendall(data)
def streams(server):
    while True:
        threading.Thread(target=echo, args=[server.accept()[0]]).start()
def datagrams(server):
    while True:
        server.sendto(*server.recvfrom(999))
for host in sys.argv[2:]:
    family, address = socket.AF_INET6 if ":" in host else socket.AF_INET, (host, int(sys.argv[1]))
    server = socket.socket(family, socket.SOCK_DGRAM)
    server.bind(address)
    threading.Thread(target=datagrams, args=[server]).start()
    threading.Thread(target=streams, args=[socket.create_server(address, family=family)]).start()
print("listening", flush=True)
"""
# Each target has a connection that is busy, one that is silent until the end, and new ones. No datagram is sent twice.
# The long timeout is for a busy machine.
_TALKER = """
import itertools, select, socket, sys
def connect(target):
    protocol, host, port = target.split()
    kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
    connection.settimeout(30)
    connection.connect((host, int(port)))
    return connection
def talk(kind, connections=None):
    for target in targets:
        try:
            connection, word = connections[target] if connections else connect(target), b"%d" % next(numbers)
            connection.send(word)
            assert connection.recv(999) == word
        except (OSError, AssertionError) as error:
            sys.exit(print(f"{kind} {target}: {error!r}"))
targets, numbers = sys.argv[1:], itertools.count()
busy, silent = ({target: connect(target) for target in targets} for _each in range(2))
talk("first", busy)
talk("first", silent)
print("talking", flush=True)
while not select.select([sys.stdin], [], [], 0.25)[0]:
    talk("busy", busy)
    talk("new")
talk("busy", busy)
talk("silent", silent)
talk("new")
"""


def echoing(place, port, addresses):
    """Over TCP and UDP."""
    return running(place, ["python3", "-IS", "-c", _ECHO, port, *addresses])


@contextmanager
def no_connection_broken(source, targets):
    """Each target is a protocol, an address and a port, where `echoing` answers."""
    words = [" ".join(map(str, target)) for target in targets]
    with source.popen(["python3", "-IS", "-c", _TALKER, *words], stdin=subprocess.PIPE) as talker:
        assert talker.stdout.readline() == "talking\n"
        try:
            yield
        finally:
            failure, _ = talker.communicate()
    assert (source.name, failure, talker.returncode) == (source.name, "", 0)


def over_both_protocols(addresses, port):
    return [(protocol, address, port) for address in addresses for protocol in ("tcp", "udp")]
