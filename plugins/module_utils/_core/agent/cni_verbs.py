"""The CNI verbs of the main plugin."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from functools import partial

from ..cni import protocol
from ..cni.protocol import CniError, Code, Request
from ..errors import NoAddress, StoreDamaged, VpcnetError
from ..kernel import netns
from ..node import session
from ..node.attachments import Attachments
from ..pool import leasing, placement
from ..pool.model import Pool
from ..pool.settings import Settings
from ..store.database import Store
from .metrics import AddMetrics
from .server import Call, ClientGone, Restarting

# How long ADD waits for an address that can come. Runtimes give up after a minute or more.
_ADD_WAIT_SECONDS = 30.0


class CniVerbs:
    def __init__(
        self, store: Store, settings: Callable[[], Settings], add_metrics: AddMetrics, wake: Callable[[], None]
    ) -> None:
        self.attachments = Attachments(store, settings)
        self.stopping = threading.Event()
        self._store = store
        self._settings = settings
        self._add_metrics = add_metrics
        self._wake = wake
        self._boot_id = session.boot_id()

    def __call__(self, call: Call) -> None:
        request = protocol.parse_request(call.variables, call.config)
        if request.command == "VERSION":
            call.reply(protocol.version_result(request))
        elif request.command == "ADD":
            self._add(call, request)
        else:
            if request.command == "DEL":
                self.attachments.delete(request)
            elif request.command == "CHECK":
                self.attachments.check(request, _namespace(call, request))
            elif request.command == "GC":
                self._collect(request)
            else:
                self._status()
            call.reply()
        if request.command in ("ADD", "DEL", "GC"):
            self._wake()

    def current(self) -> Pool | None:
        """The pool, once the reconcile process has made the store fit this instance and this boot."""
        try:
            pool = self._store.read()
        except StoreDamaged:
            return None
        return pool if pool and pool.boot_id == self._boot_id else None

    def _add(self, call: Call, request: Request) -> None:
        until = time.time() + _ADD_WAIT_SECONDS
        waits: list[None] = []
        pause = partial(self._pause, call, waits)
        result = "error"
        try:
            namespace = _namespace(call, request)
            self._required_settings(Code.TRY_AGAIN_LATER)
            while self.current() is None:
                if time.time() > until:
                    raise CniError(
                        Code.TRY_AGAIN_LATER, "the pool's store is not ready: see journalctl -u vpcnet-agent"
                    )
                pause()
            self.attachments.add(request, namespace, until, pause, call.reply)
            result = "ok"
        except NoAddress as refusal:
            result = refusal.reason
            raise
        finally:
            self._add_metrics.count_add(result, time.monotonic() - call.started, waited=bool(waits))

    def _pause(self, call: Call, waits: list[None]) -> None:
        """Until the pool has changed, or time alone may have changed what is ready."""
        waits.append(None)
        self._wake()
        before, deadline = self.current(), time.monotonic() + 0.5
        while time.monotonic() < deadline:
            if self.stopping.wait(0.04):
                raise Restarting
            if call.is_abandoned():
                raise ClientGone
            now = self.current()
            if (now and now.blocks) is not (before and before.blocks):
                return

    def _collect(self, request: Request) -> None:
        valid = request.valid_attachments()
        dead = self.attachments.without_link() if self.current() else []
        ours = (lease for lease in dead if lease.owner.network == request.network)
        self.attachments.collect([lease for lease in ours if (lease.owner.name, lease.owner.ifname) not in valid])

    def _status(self) -> None:
        """A node with containers is never reported unavailable for being full: Kubernetes would evict them."""
        settings = self._required_settings(Code.NOT_AVAILABLE)
        pool = self.current()
        if pool is None:
            raise CniError(Code.NOT_AVAILABLE, "the pool's store is not ready: see journalctl -u vpcnet-agent")
        snapshot = placement.take_snapshot(pool, settings, time.time())
        servable = snapshot.ready or (
            pool.primary and leasing.worth_waiting(snapshot, snapshot.now + _ADD_WAIT_SECONDS)
        )
        if not (pool.leases or servable):
            raise CniError(Code.NOT_AVAILABLE, str(leasing.refusal(snapshot)))

    def _required_settings(self, code: Code) -> Settings:
        try:
            return self._settings()
        except VpcnetError as error:
            raise CniError(code, str(error)) from None


def _namespace(call: Call, request: Request) -> int:
    if not call.descriptors:
        cause = call.variables.get("NETNS_ERROR", "the plugin passed no descriptor")
        raise CniError(
            Code.INVALID_ENVIRONMENT, f"cannot open CNI_NETNS {request.netns} ({cause}): give an existing namespace"
        )
    namespace = call.descriptors[0]
    if not netns.is_network_namespace(namespace):
        raise CniError(
            Code.INVALID_ENVIRONMENT, f"CNI_NETNS {request.netns} is not a network namespace: give the container's"
        )
    if netns.is_current(namespace):
        raise CniError(
            Code.INVALID_ENVIRONMENT, f"CNI_NETNS {request.netns} is the host's namespace: give the container's"
        )
    return namespace
