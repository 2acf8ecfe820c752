"""Keep the routes of containers with several networks right.

No runtime tells us when it connects a container to another network, and Docker makes the namespace only after its last
call. So this listens to what the kernel says of the namespaces.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from ..datapath.linux import multihoming
from ..datapath.multihoming import GROUP
from ..errors import KernelError, VpcnetError
from ..kernel import link_groups, netns, peers
from ..kernel.link_groups import Member
from ..kernel.netlink import Netlink
from ..pool import link_names
from ..pool.model import NodeState

log = logging.getLogger("vpcnet")

_SETTLE = 0.005  # so that a link's addresses and routes are looked at together
_RETRY = 1.0
_GATEWAY_SECONDS = 15.0  # a new bridge gets its address after its first container, and may not use it at once
_ROUTINE = 120.0  # nftables' changes are not listened to
_WITHOUT_EVENTS = 3.0
_REST = 1.0  # times as long as the work, so a container that keeps changing its routes takes half a core at most


class NamespaceWatch:
    def __init__(self, current: Callable[[], NodeState | None], give_way: Callable[[], None]) -> None:
        self._give_way = give_way
        self._current = current
        self._finder = peers.Finder()
        self._changes: peers.Changes | None = None
        with suppress(PermissionError):  # until `site` has renewed the agent's unit
            self._changes = peers.Changes()
        self._due: set[int] = set()
        self._multihomed: set[int] = set()
        self._failed: dict[int, str] = {}
        self._awaited: dict[int, float] = {}  # those that lack a gateway, each with when we stop waiting for it
        self._sweep_at = self._retry_at = 0.0

    def run(self) -> None:
        while True:
            started = time.monotonic()
            try:
                self._round()
            except Exception as error:
                log.warning("a repair failed: %s", error, exc_info=not isinstance(error, VpcnetError))
                time.sleep(_RETRY)
            time.sleep(_REST * max(0.0, time.monotonic() - started - _SETTLE))
            if self._changes:
                self._changes.wait(_RETRY)
            time.sleep(_SETTLE if self._changes else _RETRY)
            self._give_way()

    def _round(self) -> None:
        changed = self._changes.drain() if self._changes else set()
        now = time.monotonic()
        self._due |= changed or set()
        for number in changed or ():
            self._awaited.pop(number, None)
        if now >= self._retry_at:
            self._retry_at = now + _RETRY
            self._due.update(self._failed)
            self._due.update(number for number, until in self._awaited.items() if now < until)
        is_sweep = changed is None or now >= self._sweep_at
        if not (self._due or is_sweep):
            return
        with Netlink() as host:
            if is_sweep:
                self._sweep_at = now + (_ROUTINE if self._changes else _WITHOUT_EVENTS)
                numbers = peers.numbers(host)
                self._due |= numbers
                if changed is not None:  # it may have had several networks while no agent ran
                    self._multihomed |= numbers
            if node := self._current():
                while self._due:
                    self._visit(host, self._due.pop(), node)

    def _visit(self, host: Netlink, number: int, node: NodeState) -> None:
        last_error = self._failed.pop(number, None)
        until = self._awaited.pop(number, time.monotonic() + _GATEWAY_SECONDS)
        links = []
        with suppress(KernelError):  # the namespace has gone
            links = link_groups.beside_loopback(host, number, at_least=1 if number in self._multihomed else 2)
        if not (multihoming.may_matter(links) and any(_is_our_business(host, number, link) for link in links)):
            self._multihomed.discard(number)
            return
        self._multihomed.add(number)
        try:
            with self._finder.opened(host, number) as namespace:
                if namespace is None or netns.is_current(namespace):
                    return
                if not multihoming.mend(namespace, self._current() or node):
                    self._awaited[number] = until
        except KernelError as error:
            # The first failure is usually that of a link which the runtime has just taken away.
            if last_error == "":
                log.warning("a container with several networks may answer by the wrong one: %s", error)
            self._failed[number] = "" if last_error is None else str(error)


def _is_our_business(host: Netlink, number: int, link: Member) -> bool:
    """An index means something only in its namespace, so the node's link with it must lead back to this one."""
    if link.group == GROUP:
        return True
    with suppress(KernelError):
        outer = link_groups.by_index(host, link.peer)
        return bool(link_names.prefix_of(outer.name)) and (outer.peer_namespace, outer.peer) == (number, link.index)
    return False
