"""Keep the guards on each container's link, as the settings ask for them."""

from __future__ import annotations

import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from ..datapath.guards import filters
from ..datapath.guards.program import Policy
from ..datapath.isolation import tables
from ..datapath.linux import veth
from ..datapath.model import MAIN
from ..errors import KernelError
from ..kernel import events
from ..kernel.netlink import Netlink
from ..pool.model import Lease, NodeState

log = logging.getLogger("vpcnet")

_LAST_CHAINS_SECONDS = 1.0


class GuardWatch:
    """For one thread. It looks at a link when that is new or its filters have changed, and at all for a new policy."""

    def __init__(self, current: Callable[[], NodeState | None], policy: Callable[[], Policy]) -> None:
        self._current = current
        self._policy = policy
        self._events = events.FilterEvents()
        self._sound: set[Lease] = set()
        self._sound_for: object = None
        self._in_chain: set[Lease] = set()  # they count as sound until their other plugins' time is up

    def is_due(self) -> bool:
        node = self._current()
        if node is None:
            return False
        self._note_changes(node)
        overdue = {lease for lease in self._in_chain if abs(time.time() - lease.since) >= filters.CHAIN_SECONDS}
        self._in_chain -= overdue
        self._sound -= overdue
        return not self._sound.issuperset(_containers(node))

    def mend(self) -> None:
        node = self._current()
        if node is not None:
            self._sound &= _containers(node)
            guarded, in_chain = self._close_gaps(node, _containers(node) - self._sound, filters.CHAIN_SECONDS)
            self._sound |= guarded | in_chain
            self._in_chain |= in_chain

    def finish(self) -> None:
        """As the agent stops, for any thread. No link is left waiting for its filter."""
        node = self._current()
        if node is None:
            return
        young = {lease for lease in _containers(node) if abs(time.time() - lease.since) < 2 * filters.CHAIN_SECONDS}
        left = young - self._close_gaps(node, young, _LAST_CHAINS_SECONDS)[0]
        if any(veth.exists(lease.link) for lease in left):
            time.sleep(_LAST_CHAINS_SECONDS)
            self._close_gaps(node, left, 0)

    def _note_changes(self, node: NodeState) -> None:
        changed = set(self._events.drain())
        named = [lease for lease in node.leases.values() if not lease.is_container]
        state = self._policy(), named, self._of_named_pools(node)
        names = set()
        for index in changed:
            if isinstance(index, int):
                with suppress(OSError):  # its container has ended
                    names.add(socket.if_indextoname(index))
        is_of_a_shaper = any(name.startswith(filters.SHAPER_PREFIX) for name in names)
        if state != self._sound_for or events.Overflow() in changed or is_of_a_shaper:
            self._sound, self._sound_for = set(), state
        elif names:
            self._sound = {lease for lease in self._sound if lease.link not in names}

    def _of_named_pools(self, node: NodeState) -> object:
        """Their containers' filters have the node's addresses in them."""
        enis = {eni.id: eni.pool for eni in node.enis.values() if tables.of_eni(eni) != MAIN}
        if not enis:
            return None
        with Netlink() as channel:
            return enis, filters.node_addresses(channel)

    def _close_gaps(self, node: NodeState, leases: set[Lease], chain_seconds: float) -> tuple[set[Lease], set[Lease]]:
        """Returns those that have their guards now, and those that wait for the rest of their chain."""
        failure, closed, in_chain = None, 0, set()
        with Netlink() as channel:
            sound = {lease for lease in leases if filters.complete_link(channel, lease)}
            for lease, gap in filters.gaps(channel, node, list(sound), self._policy()):
                if filters.waits_for_chain(lease, gap, time.time(), chain_seconds):
                    sound.discard(lease)
                    in_chain.add(lease)
                    continue
                try:
                    filters.close(channel, gap)
                    closed += 1
                except KernelError as error:
                    sound.discard(lease)
                    if veth.exists(gap.link.name):
                        failure = error
        if closed:
            log.info("kernel: set the guards of %d link%s", closed, "" if closed == 1 else "s")
        if failure:
            raise failure
        return sound, in_chain


def _containers(node: NodeState) -> set[Lease]:
    return {lease for lease in node.leases.values() if lease.is_container}
