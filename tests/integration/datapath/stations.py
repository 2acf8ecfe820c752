"""A program that answers on TCP and UDP in both families, and calls others, for tests of who reaches whom."""

import itertools
import json
from contextlib import contextmanager

PORT = 700
# A call that should fail is waited for so long, and one that should work until it does.
REFUSAL_SECONDS, ANSWER_SECONDS = 0.7, 20
_PROGRAM = """
import json, socket, sys, threading, time
from concurrent.futures import ThreadPoolExecutor

IP_TRANSPARENT, IPV6_TRANSPARENT, PKTINFO = 19, 75, 8
heard = []

def plain(peer):
    return peer[0].removeprefix("::ffff:")

def serve_tcp(server):
    while True:
        connection, peer = server.accept()
        with connection:
            connection.sendall(plain(peer).encode())

def serve_udp(server):
    while True:
        token, called, _flags, peer = server.recvmsg(99, 256)
        heard.append(token.decode())
        try:
            server.sendmsg([plain(peer).encode()], called, 0, peer)
        except OSError:
            pass

def call(token, kind, address, port, source, seconds):
    is_ipv6 = ":" in address
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as client:
        client.settimeout(seconds)
        if source:
            level = (socket.IPPROTO_IPV6, IPV6_TRANSPARENT) if is_ipv6 else (socket.IPPROTO_IP, IP_TRANSPARENT)
            client.setsockopt(*level, 1)
            client.bind((source, 0))
        try:
            client.connect((address, port))
            if kind == "udp":
                client.send(token.encode())
            return client.recv(99).decode()
        except OSError:
            return ""

for port in map(int, sys.argv[1:]):
    tcp = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    udp.bind(("", port))
    threading.Thread(target=serve_tcp, args=(tcp,), daemon=True).start()
    threading.Thread(target=serve_udp, args=(udp,), daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    calls = json.loads(line)
    with ThreadPoolExecutor(64) as threads:
        print(json.dumps([list(threads.map(lambda each: call(*each), calls)), heard]), flush=True)
"""
_tokens = map(str, itertools.count())


class Station:
    def __init__(self, name, place, process):
        self.name, self.place, self._process = name, place, process

    def __repr__(self):
        return self.name

    @property
    def addresses(self):
        return [self.place.address, self.place.ipv6_address]

    def begin(self, calls):
        print(json.dumps(calls), file=self._process.stdin, flush=True)

    def finish(self):
        """The source that the other end saw of each call, or nothing, and the tokens that this station has heard."""
        return json.loads(self._process.stdout.readline())

    def heard(self):
        self.begin([])
        return set(self.finish()[1])

    def seen_as(self, *addresses, port=PORT, source=""):
        """The source that each address sees. Its answers over TCP and UDP must agree."""
        kinds = itertools.product(addresses, ("tcp", "udp"))
        self.begin([[next(_tokens), kind, address, port, source, ANSWER_SECONDS] for address, kind in kinds])
        answers = self.finish()[0]
        assert answers[::2] == answers[1::2], f"{self} calls {addresses}"
        return answers[::2]


@contextmanager
def station(name, place, ports=(PORT,)):
    with place.popen(["python3", "-IS", "-c", _PROGRAM, *map(str, ports)], stdin=-1) as process:
        try:
            assert process.stdout.readline()
            yield Station(name, place, process)
        finally:
            process.stdin.close()


def tries(caller, callee, addresses=None, *, sources=("", ""), port=PORT):
    """Calls for leaks(), to the callee's addresses or to these. `sources` has one for each family."""
    return [(caller, callee, each, port, sources[":" in each]) for each in addresses or callee.addresses]


def leaks(attempts):
    """Those that were answered, or of which even one datagram arrived. All are made at once."""
    calls = {}
    for caller, callee, address, port, source in attempts:
        for kind in ("tcp", "udp"):
            calls.setdefault(caller, []).append((callee, [next(_tokens), kind, address, port, source, REFUSAL_SECONDS]))
    for caller, own in calls.items():
        caller.begin([call for _callee, call in own])
    answers = {caller: caller.finish()[0] for caller in calls}
    found = []
    for caller, own in calls.items():
        for (callee, (token, kind, address, port, source, _seconds)), answer in zip(own, answers[caller]):
            if answer or token in callee.heard():
                found.append(f"{caller} {source} -> {callee} {address} {port}/{kind}")
    return found
