"""Ping every live container through the VPC, and time each silence.

The lab's router carries a ping only to the ENI that EC2 assigns the address to, and back only from it. A silence lasts
from the first unanswered ping to the latest, so a pause of this process never lengthens one.
"""

import select
import socket
import struct
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress

from .ledger import is_in

_PERIOD = 0.25
# For each family: its protocol, a request, and where a reply has which type.
_ECHOES = {
    socket.AF_INET: (socket.IPPROTO_ICMP, struct.pack("!BBHHH", 8, 0, 0xF7FF, 0, 0), 20, 0),
    socket.AF_INET6: (socket.IPPROTO_ICMPV6, struct.pack("!BBHHH", 128, 0, 0, 0, 0), 0, 129),
}
_RECEIVE_BUFFER_FORCE = 33
_REPAIR_PATIENCE = 120


class Traffic:
    """`limit` is the longest silence, in seconds, that is no breach."""

    def __init__(self, ledger, limit):
        self.limit = limit
        self.probes = 0
        self.longest = 0.0
        self.excused = defaultdict(set)  # by cause, the containers whose silence was a fault's own doing
        self.closed = threading.Event()
        self._ledger = ledger
        self._unplugged, self._agents_down, self._broken = [], [], []
        self._last_round = (0.0, set())  # when its pings left, and the nodes that awaited a repair

    def watch(self):
        silent_since, reported = {}, set()
        while not self.closed.is_set():
            asked, sent_at = self._ledger.holders(), time.monotonic()
            addresses = unanswered({holder.address for holder in asked})
            self.probes += len(asked)
            causes = {each: self._excuse(each) for each in asked & self._ledger.holders() if each.address in addresses}
            self._last_round = sent_at, {each.node for each, cause in causes.items() if cause in (None, "agent down")}
            silent_since = {each: silent_since.get(each, sent_at) for each, cause in causes.items() if not cause}
            for holder in filter(causes.get, causes):
                self.excused[causes[holder]].add(holder)
            self.longest = max([self.longest, *(sent_at - since for since in silent_since.values())])
            if overdue := {each for each, since in silent_since.items() if sent_at - since > self.limit} - reported:
                reported |= overdue
                names = ", ".join(sorted(f"{each.name} ({each.address})" for each in overdue))
                self._ledger.breach(f"without traffic for over {self.limit:g} s: {names}")
            self.closed.wait(sent_at + _PERIOD - time.monotonic())

    def unplugged(self, node, blocks):
        """While an ENI has no link. A container that asks more than `limit` later must get an address elsewhere."""
        return _listed(self._unplugged, (node, blocks, time.monotonic() + self.limit))

    def agent_down(self, node):
        return _listed(self._agents_down, node)

    @contextmanager
    def broken(self, node):
        """Around what breaks a node's routes. It ends once the node's containers answer again."""
        with _listed(self._broken, node):
            yield
            broken_at = time.monotonic()
            while time.monotonic() < broken_at + _REPAIR_PATIENCE and not self.closed.wait(0.1):
                sent_at, silent_nodes = self._last_round
                if sent_at > broken_at and node not in silent_nodes:
                    break

    def _excuse(self, holder):
        if self._ledger.is_robbed(holder):
            return "address taken"
        for node, blocks, until in list(self._unplugged):
            if holder.node == node and is_in(holder.address, blocks) and holder.asked_at < until:
                return "link absent"
        # Containers need no agent, except to mend what the run has broken.
        return "agent down" if holder.node in self._agents_down and holder.node in self._broken else None


@contextmanager
def _listed(entries, entry):
    entries.append(entry)
    try:
        yield
    finally:
        entries.remove(entry)


def unanswered(addresses):
    silent = set(addresses)
    with ExitStack() as stack:
        channels = []
        for family, (protocol, request, *_reply) in _ECHOES.items():
            channels.append(stack.enter_context(socket.socket(family, socket.SOCK_RAW, protocol)))
            channels[-1].setsockopt(socket.SOL_SOCKET, _RECEIVE_BUFFER_FORCE, 4 << 20)
            for address in (each for each in silent if (":" in each) == (family == socket.AF_INET6)):
                with suppress(OSError):  # the VPC has no route to it
                    channels[-1].sendto(request, (address, 0))
        deadline = time.monotonic() + 5
        while silent and time.monotonic() < deadline and (ready := select.select(channels, [], [], _PERIOD)[0]):
            for channel in ready:
                packet, source = channel.recvfrom(128)
                place, reply = _ECHOES[channel.family][2:]
                if packet[place] == reply:
                    silent.discard(source[0])
    return silent
