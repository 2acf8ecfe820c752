"""The agent's loop: it expires cooldowns and waiters, and decides when the reconcile process is needed."""

from __future__ import annotations

import gc
import logging
import random
import signal
import threading
import time
from dataclasses import replace

from .. import paths
from ..errors import VpcnetError
from ..node import aws_node, repair
from ..node.session import Session
from ..pool import planner
from ..pool.model import Lease, Pool
from ..pool.settings import Settings
from . import metrics, store_watch, systemd
from .cni_verbs import CniVerbs
from .current_settings import CurrentSettings
from .metadata_watch import MetadataWatch
from .repairs import Repairs
from .server import Server
from .worker_supervisor import WorkerSupervisor

log = logging.getLogger("vpcnet")

_TICK = 0.5
_COALESCE_SECONDS = 0.03  # between rounds, so that a burst of calls is planned for as one
_FLUSH_GAP = 1.0  # so that a run of DELs shares one walk through the tracked connections
_SWEEP = 10.0
_START_JITTER = 2.0


class Daemon:
    def __init__(self) -> None:
        self._session = Session()
        self._store = self._session.store
        self._watch = store_watch.StoreWatch(self._session)
        self._settings = CurrentSettings(self._session)
        self._wake = threading.Event()
        self._add_metrics = metrics.AddMetrics()
        self._verbs = CniVerbs(self._session, self._settings, self._add_metrics, self._on_call)
        self._exporter = metrics.Exporter(self._metrics)
        self._repairs = Repairs(self._session, self._verbs.current, self._settings)
        self._metadata = MetadataWatch(self._store, self._verbs.current, self._settings)
        self._supervisor = WorkerSupervisor()
        self._started = time.time()
        # The jitter keeps a fleet that starts together from reading EC2 all at once.
        self._resync_at: float | None = time.monotonic() + random.uniform(0, _START_JITTER)
        self._sweep_at = self._flush_at = self._flush_gap = 0.0
        self._linkless: set[Lease] | None = None
        self._last_error = ""
        self._terminated = False

    def run(self) -> int:
        systemd.log_to_journal()
        server = Server(systemd.listener(), self._verbs)
        signal.signal(signal.SIGTERM, self._terminate)
        self._verbs.attachments.recover()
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
            gc.collect()  # only this makes Python let go of the thousands of freed tuples that it keeps for reuse
        self._verbs.stopping.set()
        server.stop(10)
        self._supervisor.stop(2)
        return int(not self._terminated)

    def _on_call(self) -> None:
        self._wake.set()
        self._repairs.wake()

    def _terminate(self, *signalled: object) -> None:
        self._terminated = True

    def _round(self) -> None:
        if time.monotonic() >= self._flush_at and self._verbs.attachments.flush():
            self._flush_at = time.monotonic() + self._flush_gap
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
            self._settings.refusal = aws_node.conflict_message()
        self._watch.check()
        pool = self._verbs.current()
        if pool is not None and sweep:
            self._sweep()
        settings = self._settings()
        self._flush_gap = min(_FLUSH_GAP, settings.cooldown / 2)  # or the next ADD would have to do it
        try:
            if pool is not None:
                pool = self._store.update(lambda pool: self._tick(pool, settings), synced=False)
            if pool is None or self._has_step(pool, settings):
                self._supervisor.ask()
        finally:
            # While a module runs its pass, a second process could only wait.
            self._supervisor.poll(may_start=not self._session.is_locked())
            self._exporter.publish(settings)

    def _sweep(self) -> None:
        """End leases whose link has been gone for two sweeps, so that the runtime has time to send its DEL.

        The first sweep after a start ends them at once.
        """
        try:
            repair.adopt_running(self._store)
            earlier, self._linkless = self._linkless, set(self._verbs.attachments.without_link())
            self._verbs.attachments.collect(self._linkless if earlier is None else self._linkless & earlier)
        except VpcnetError as error:  # a full disk must not hold up the rest of the round
            log.warning("%s", error)

    def _tick(self, pool: Pool, settings: Settings) -> Pool:
        if self._resync_at is not None and time.monotonic() >= self._resync_at:
            self._resync_at = None
            if pool.read_at < self._started:
                pool = replace(pool, read_wanted=True)
        return planner.tick(pool, settings, time.time())

    def _has_step(self, pool: Pool, settings: Settings) -> bool:
        if settings.refill != "node":
            return False
        if pool.job and not pool.job.remote:
            return not self._session.is_locked()
        now = time.time()
        step = planner.next_step(pool, settings, now)
        due = step.until <= now if isinstance(step, planner.Wait) else step is not None
        return due or (pool.job is None and planner.routine_read(pool, now) is not None)

    def _metrics(self) -> str:
        pool = self._verbs.current()
        if pool is None:
            raise VpcnetError("the store is not ready")
        blockages = len(self._repairs.host_firewall.blocking)
        return metrics.render(pool, self._settings(), self._add_metrics, time.time(), blockages)
