"""The agent's kernel repair, in threads that wait for neither EC2, the pass lock nor each other.

Two of them mend damage, to the routing and to the firewall. They read the store past the agent's shared connection,
which can be stuck behind a writer. The third follows changes of the pool, and does what is slow or writes the store.
Others keep guards and published ports in place, other people's firewalls open, and the runtimes' networks there.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .. import retry
from ..datapath.linux import stray_flows
from ..datapath.linux.monitor import FirewallMonitor, RoutingMonitor
from ..errors import KernelError, StoreError, VpcnetError
from ..node import repair
from ..node.datapath import Datapath
from ..node.session import Session
from ..node.turns import Turns
from ..pool.model import NodeState
from ..runtimes.docker import forward_policy
from ..runtimes.docker.watch import DockerWatch
from ..runtimes.starts import Starts
from .firewall_watch import FirewallWatch
from .guard_watch import GuardWatch
from .mtu_watch import MtuWatch
from .namespace_watch import NamespaceWatch
from .network_watch import FileWatch
from .reserved_watch import ReservedWatch

log = logging.getLogger("vpcnet")

_POLL = 0.25
_ROUTINE = 900.0


class Repairs:
    def __init__(self, session: Session, starts: Starts, deleted_networks: Callable[[], int]) -> None:
        self._session = session
        self._current = starts.current
        self._settings = settings = starts.settings
        self._ports = starts.attachments.ports
        self._turns = starts.attachments.turns
        self._port_changes = 0
        self._files, self._docker = FileWatch(), DockerWatch(session.store, starts.current, deleted_networks)
        self._datapath = Datapath(session.store)
        self._routing, self._firewall = RoutingMonitor(), FirewallMonitor(self._ports.kernel.port_id)
        self.host_firewall = FirewallWatch(settings, lambda: self._firewall.foreign_changes)
        self.guards = GuardWatch(starts.current, starts.guards)
        self._node: NodeState | None = None  # the last that the store gave
        self._routine_at = 0.0
        self._has_seen_firewall = False
        self._mended = threading.Event()
        self._wake = threading.Event()

    def start(self) -> None:
        never, mtu = threading.Event(), MtuWatch(self._session, self._current, self._settings)
        reserved = ReservedWatch(self._session.store, self._current)
        policy = forward_policy.PolicyWatch(lambda: self._firewall.foreign_changes)
        for lane in (
            (self._routing_is_disturbed, self._mend_routing, never),
            (self._firewall_is_disturbed, self._mend_firewall, never),
            (self._pool_has_changed, self._follow_pool, self._wake),
            (self._host_firewall_is_due, self._mend_host_firewall, never),
            (self._ports_are_disturbed, self._ports.mend, never),
            (self._ports.needs_tending, self._ports.tend, never),
            (self.guards.is_due, self.guards.mend, never),
            (mtu.is_due, mtu.forget_original, never),
            (reserved.is_due, reserved.poll, never),
            (self._files.is_due, self._files.mend, never),
            (self._docker.is_due, self._docker.mend, never),
            (policy.is_due, self._settle_dockers_policy, never),
        ):
            threading.Thread(target=_run, args=(*lane, self._turns), daemon=True).start()
        threading.Thread(target=NamespaceWatch(self._current, self._turns.give_way).run, daemon=True).start()

    def wake(self) -> None:
        self._wake.set()

    def _routing_is_disturbed(self) -> bool:
        return self._node is not None and self._routing.disturbed(self._node)

    def _firewall_is_disturbed(self) -> bool:
        return self._node is not None and (self._firewall.disturbed() or not self._has_seen_firewall)

    def _ports_are_disturbed(self) -> bool:
        before, self._port_changes = self._port_changes, self._firewall.port_changes
        return before != self._port_changes or self._ports.take_doubt()

    def _host_firewall_is_due(self) -> bool:
        return self._node is not None and self.host_firewall.is_due(self._node)

    def _pool_has_changed(self) -> bool:
        node = self._current()
        if node is None:
            return False
        self._node = node
        if time.monotonic() >= self._routine_at:
            self._routine_at = time.monotonic() + _ROUTINE
            self._datapath.invalidate()
        return self._mended.is_set() or self._datapath.is_due(node, self._settings())

    def _mend_routing(self) -> None:
        made = repair.mend_routing(self._read, self._settings(), self._session.store)
        # A link may have come or gone, which the store has to hear of.
        self._mended.set()
        self._wake.set()
        _report(made)

    def _mend_firewall(self) -> None:
        """Also after a gap that somebody else has ended, by loading a saved rule set, or that no agent saw."""
        self._has_seen_firewall = True
        made = repair.mend_firewall(self._read, self._settings())
        _report(made)
        stray_flows.forget(made.node, self._settings())

    def _mend_host_firewall(self) -> None:
        if self._node is not None:
            self.host_firewall.mend(self._node)

    def _settle_dockers_policy(self) -> None:
        forward_policy.settle(self._node, open_firewall=self._settings().open_firewall)

    def _follow_pool(self) -> None:
        self._mended.clear()
        if self._current() is not None:
            before = self._datapath.failed
            self._datapath.repair(self._settings())
            if self._datapath.failed and self._datapath.failed != before:
                log.error("%s", repair.failures_in_words(self._datapath.failed))

    def _read(self) -> NodeState:
        """Rebuilding a damaged store needs the pass lock. Until then, containers are served by what it last held."""
        node = None
        with suppress(StoreError):
            node = self._session.peek()
        node = node or self._node
        if node is None:
            raise StoreError("the pool's store is not ready")
        return node


def _report(made: repair.Repair) -> None:
    made.log()
    if made.failed:
        raise KernelError(repair.failures_in_words(made.failed))


def _run(is_due: Callable[[], bool], work: Callable[[], None], wake: threading.Event, turns: Turns) -> None:
    """Work that fails is tried again, and its error is logged once."""
    failures, retry_at, last_error = 0, 0.0, ""
    while True:
        try:
            if is_due() or (failures and time.monotonic() >= retry_at):
                work()
                failures, last_error = 0, ""
        except Exception as error:
            failures += 1
            retry_at = time.monotonic() + retry.delay(failures, 0.5, 5)
            if str(error) != last_error:
                log.warning("a repair failed: %s", error, exc_info=not isinstance(error, VpcnetError))
            last_error = str(error)
        wake.wait(_POLL)
        turns.give_way()
        wake.clear()
