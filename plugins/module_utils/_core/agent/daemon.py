"""The agent's loop: it expires cooldowns and waiters, and decides when the reconcile process is needed."""

from __future__ import annotations

import gc
import logging
import random
import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .. import paths
from ..aws_node import checkpoint
from ..errors import VpcnetError
from ..install.upgrade import single_ports_file
from ..node import repair
from ..node.session import Session
from ..pool.model import Lease, NodeState
from ..pool.planning import auto_policy, planner
from ..pool.planning.waits import Wait
from ..pool.reserved import custody
from ..pool.snapshot import PoolSnapshot
from ..runtimes import plugin_calls
from ..runtimes.cni.verbs import CniVerbs
from ..runtimes.docker import calls, loose_ends
from ..runtimes.docker.verbs import DockerVerbs
from ..runtimes.podman.verbs import NetavarkVerbs
from ..runtimes.server import Server
from ..runtimes.starts import Starts
from . import metrics, store_watch, systemd
from .current_settings import CurrentSettings
from .exporter import Exporter
from .metadata_watch import MetadataWatch
from .repairs import Repairs
from .worker_supervisor import WorkerSupervisor

log = logging.getLogger("vpcnet")

_TICK = 0.5
_COALESCE_SECONDS = 0.03  # between rounds, so that a burst of calls is planned for as one
_FLUSH_GAP = 2.0  # so that a run of DELs shares one walk through the tracked connections
_FLUSH_AGE = 15.0  # a container that reloads keeps its own, and with several networks it is away for seconds
_SWEEP = 10.0
_START_JITTER = 2.0
_LAST_RETURNS = 8.0


class Daemon:
    def __init__(self) -> None:
        self._session = Session()
        self._store = self._session.store
        self._aws_node = self._session.aws_node
        self._watch = store_watch.StoreWatch(self._session)
        self._settings = CurrentSettings(self._session)
        self._wake = threading.Event()
        self._add_metrics = metrics.AddMetrics()
        self._starts = Starts(self._session, self._settings, self._add_metrics.count_add, self._on_call, self._on_wait)
        self._docker = DockerVerbs(self._starts)
        self._exporter = Exporter(self._metrics)
        self._repairs = Repairs(self._session, self._starts, lambda: self._docker.deleted_networks)
        self._metadata = MetadataWatch(self._store, self._starts.current, self._settings)
        self._supervisor = WorkerSupervisor()
        self._started = time.time()
        # The jitter keeps a fleet that starts together from reading EC2 all at once.
        self._resync_at: float | None = time.monotonic() + random.uniform(0, _START_JITTER)
        self._sweep_at = self._collect_at = self._flush_at = self._cooldown = 0.0
        self._unused: set[Lease] | None = None
        self._last_error = ""
        self._terminated = False

    def run(self) -> int:
        systemd.log_to_journal()
        server = self._server()
        signal.signal(signal.SIGTERM, self._terminate)
        self._starts.attachments.recover()
        single_ports_file.split()
        self._starts.attachments.ports.recover()
        self._round()
        writable = self._watch.is_writable()
        gc.freeze()  # so that a full collection has next to nothing to look at
        self._repairs.start()
        self._metadata.start()
        server.start()
        systemd.notify("READY=1")
        while server.is_alive() and not self._terminated:
            systemd.notify("WATCHDOG=1")
            self._wake.wait(_TICK)
            time.sleep(_COALESCE_SECONDS)
            self._wake.clear()
            if writable and not self._watch.is_writable():
                # The unit's only writable view of a deleted folder went with it. systemd makes both anew.
                log.error("%s is gone or read-only, so restart", paths.STATE_DIR)
                break
            self._round()
            if time.monotonic() >= self._collect_at:
                self._collect_at = time.monotonic() + _TICK
                gc.collect()  # only this makes Python let go of the thousands of freed tuples that it keeps for reuse
        self._starts.stopping.set()
        server.stop(10)
        self._give_reserved_back()
        with suppress(VpcnetError):  # the next agent tries again, and says why it fails
            self._repairs.guards.finish()
        self._supervisor.stop(2)
        return int(not self._terminated)

    def _give_reserved_back(self) -> None:
        """The runtimes have just stopped their containers, and other nodes should not wait for this one's next boot."""
        deadline = time.monotonic() + _LAST_RETURNS
        with suppress(VpcnetError):
            while time.monotonic() < deadline and (node := self._starts.current()):
                if not (node.custody and custody.owed(node, self._settings())):
                    return
                self._round()
                time.sleep(_TICK / 5)

    def _server(self) -> Server:
        for_plugins = partial(plugin_calls.answer, CniVerbs(self._starts), NetavarkVerbs(self._starts))
        for_docker = partial(calls.answer, self._docker)
        handlers = {}
        for listener in systemd.listeners():
            is_dockers = listener.getsockname() == str(paths.DOCKER_PLUGIN_SOCKET)
            handlers[listener] = for_docker if is_dockers else for_plugins
        return Server(handlers)

    def _on_call(self) -> None:
        self._wake.set()
        self._repairs.wake()

    def _on_wait(self) -> None:
        self._repairs.wake()

    def _terminate(self, *signalled: object) -> None:
        self._terminated = True

    def _round(self) -> None:
        # The age and the gap both end within the cooldown, or the next ADD would have to flush.
        if time.monotonic() >= self._flush_at and self._starts.attachments.flush(min(_FLUSH_AGE, self._cooldown / 2)):
            self._flush_at = time.monotonic() + min(_FLUSH_GAP, self._cooldown / 4)
        try:
            self._maintain_pool()
            self._last_error = ""
        except VpcnetError as error:
            if str(error) != self._last_error:
                log.warning("%s", error)
            self._last_error = str(error)

    def _maintain_pool(self) -> None:
        sweep = time.monotonic() >= self._sweep_at
        if sweep:
            self._sweep_at = time.monotonic() + _SWEEP
        if sweep or self._aws_node.seen_conflict:
            self._aws_node.watch(self._starts.current())
        self._watch.check()
        node = self._starts.current()
        if node is not None and sweep:
            self._sweep(node)
        settings = self._settings()
        self._cooldown = settings.cooldown
        try:
            if node is None:
                self._supervisor.ask()
                return
            with self._store.edit(synced=False) as draft:
                plan = planner.plan(self._with_first_read(draft.node), settings, time.time())
                draft.node = plan.node
            if settings.refill == "node" and self._has_step(plan):
                self._supervisor.ask()
            elif any(map(_expects_refill, plan.snapshots.values())):
                self._supervisor.prepare()
            self._aws_node.follow(plan.node, checkpoint.write)
        finally:
            # While a module runs its pass, a second process could only wait.
            self._supervisor.poll(may_start=not self._session.is_locked())
            self._exporter.publish(settings)

    def _sweep(self, node: NodeState) -> None:
        """End leases whose link has been gone or abandoned for two sweeps, so that the runtime can send its DEL.

        The first sweep after a start ends them at once.
        """
        try:
            repair.adopt_running(self._store)
            attachments = self._starts.attachments
            earlier = self._unused
            self._unused = {*attachments.without_link(), *loose_ends.abandoned(node)}
            dead = self._unused if earlier is None else self._unused & earlier
            loose_ends.delete(dead)
            attachments.collect(dead)
        except VpcnetError as error:  # a full disk must not hold up the rest of the round
            log.warning("%s", error)

    def _with_first_read(self, node: NodeState) -> NodeState:
        if self._resync_at is not None and time.monotonic() >= self._resync_at:
            self._resync_at = None
            if node.read_at < self._started:
                node = replace(node, read_wanted=True)
        return node

    def _has_step(self, plan: planner.Plan) -> bool:
        node, step = plan.node, plan.step
        if any(not job.remote for job in node.jobs):
            return not self._session.is_locked()
        now = time.time()
        due = step.until <= now if isinstance(step, Wait) else step is not None
        return due or (not node.jobs and planner.routine_read(node, now) is not None)

    def _metrics(self) -> str:
        node = self._starts.current()
        if node is None:
            raise VpcnetError("the store is not ready")
        blockages = len(self._repairs.host_firewall.blocking)
        return metrics.render(node, self._settings(), self._add_metrics, time.time(), blockages)


def _expects_refill(snapshot: PoolSnapshot) -> bool:
    is_sized_by_demand = snapshot.pool.auto and snapshot.settings.ipv4
    return is_sized_by_demand and auto_policy.expects_refill(snapshot.pool_state.demand, snapshot.now, snapshot.supply)
