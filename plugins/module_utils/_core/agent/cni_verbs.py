"""The front door for CNI: it turns each verb of the main plugin into a request to the node, and replies."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

from ..cni import protocol, results
from ..cni.protocol import CniError, Code, Request
from ..errors import AlreadyAttached, NoAddress, NotAttached, StoreDamaged, VpcnetError
from ..kernel import netns
from ..node import dry_start
from ..node.attachments import Attachment, Attachments, AttachRequest
from ..node.session import Session
from ..pool import outlook, placement
from ..pool.model import Owner, Pool
from ..pool.settings import Settings
from ..tuning import precedence
from ..tuning.apply import allowlist_file
from .metrics import AddMetrics
from .server import Call, ClientGone, Restarting

# How long ADD waits for an address that can come. Runtimes give up after a minute or more.
_ADD_WAIT_SECONDS = 30.0
# How Kubernetes and podman name a container in CNI_ARGS, and how Nomad does.
_NAMING_ARGUMENTS = (
    ("K8S_POD_NAMESPACE", "K8S_POD_NAME"),
    ("NOMAD_NAMESPACE", "NOMAD_JOB_ID", "NOMAD_GROUP_NAME"),
)
_STORE_NOT_READY = "the pool's store is not ready: see journalctl -u vpcnet-agent"


class CniVerbs:
    def __init__(
        self, session: Session, settings: Callable[[], Settings], add_metrics: AddMetrics, wake: Callable[[], None]
    ) -> None:
        self.attachments = Attachments(session.store)
        self.stopping = threading.Event()
        self._store = session.store
        self._settings = settings
        self._add_metrics = add_metrics
        self._wake = wake
        self._boot_id = session.boot_id

    def __call__(self, call: Call) -> None:
        request = protocol.parse_request(call.variables, call.config)
        if request.command == "VERSION":
            call.reply(protocol.version_result(request))
        elif request.config.get(dry_start.KEY) is True and request.command in ("ADD", "DEL"):
            self._dry_start(call, request)
        elif request.command == "ADD":
            self._add(call, request)
        else:
            if request.command == "DEL":
                self.attachments.detach(_owner(request))
            elif request.command == "CHECK":
                self._check(request, _namespace(call, request))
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
        deadline = time.monotonic() + _ADD_WAIT_SECONDS
        result, waited = "error", False
        try:
            namespace = _namespace(call, request)
            waited = self.current() is None
            wanted = self._admit(call, request, deadline)
            with self.attachments.attempt(wanted) as attempt:
                self.attachments.refuse_duplicate(wanted.owner, namespace)
                while not (lease := self.attachments.reserve(attempt, self._settings(), deadline)):
                    waited = True
                    self._pause(call)
                call.reply(_result(request, self.attachments.connect(attempt, lease, namespace)))
            result = "ok"
        except AlreadyAttached as error:
            raise CniError(Code.INTERFACE_EXISTS, f"{error}: DEL it first") from None
        except NoAddress as refusal:
            result = refusal.reason
            raise
        finally:
            self._add_metrics.count_add(result, time.monotonic() - call.started, waited=waited)

    def _admit(self, call: Call, request: Request, deadline: float) -> AttachRequest:
        """Wait for the store, and refuse an ADD that cannot work before anything is leased."""
        self._required_settings(Code.TRY_AGAIN_LATER)
        while self.current() is None:
            if time.monotonic() > deadline:
                raise CniError(Code.TRY_AGAIN_LATER, _STORE_NOT_READY)
            self._pause(call)
        wanted = _attach_request(request)
        allowlist_file.enforce(wanted.tuning.keys)  # the allowlist binds ADD alone
        results.previous(request)
        return wanted

    def _dry_start(self, call: Call, request: Request) -> None:
        if request.command == "DEL":
            dry_start.disconnect(AttachRequest(_owner(request)))
            call.reply()
            return
        wanted = self._admit(call, request, time.monotonic() + _ADD_WAIT_SECONDS)
        pool = self._store.update(lambda pool: pool)  # as a lease would, this needs the store open for writing
        call.reply(_result(request, dry_start.connect(wanted, _namespace(call, request), pool.mtu)))

    def _check(self, request: Request, namespace: int) -> None:
        previous = results.previous(request)
        routes = [route.get("dst") for route in previous["routes"]]
        try:
            lease, drift = self.attachments.check(_attach_request(request), namespace, routes)
        except NotAttached as error:
            raise CniError(Code.UNKNOWN_CONTAINER, f"{error}: ADD it first") from None
        reported = [ip.get("address") for ip in previous["ips"]]
        if reported and f"{lease.address}/32" not in reported:
            drift.insert(0, f"prevResult lacks its address {lease.address}")
        if drift:
            raise CniError(Code.DRIFTED, f"{lease.holder} is not as ADD left it: {'; '.join(drift)}")

    def _pause(self, call: Call) -> None:
        """Wait until the pool has changed, or time alone may have changed what is ready."""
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
            raise CniError(Code.NOT_AVAILABLE, _STORE_NOT_READY)
        if pool.drained:
            raise CniError(Code.NOT_AVAILABLE, outlook.DRAINED)
        snapshot = placement.take_snapshot(pool, settings, time.time())
        servable = snapshot.ready or (
            pool.primary and outlook.worth_waiting(snapshot, snapshot.now + _ADD_WAIT_SECONDS)
        )
        if not (pool.leases or servable):
            raise CniError(Code.NOT_AVAILABLE, str(outlook.refusal(snapshot)))

    def _required_settings(self, code: Code) -> Settings:
        try:
            return self._settings()
        except VpcnetError as error:
            raise CniError(code, str(error)) from None


def _result(request: Request, made: Attachment) -> dict[str, Any]:
    return results.added(request, made.host_end, made.container_end, made.lease.address, made.gateway)


def _owner(request: Request) -> Owner:
    return Owner(request.container_id, request.network, request.ifname)


def _attach_request(request: Request) -> AttachRequest:
    own = precedence.field(request.config, "tuning", dict)
    mac = precedence.mac_of(request.args, strict=own is not None)
    tuning = precedence.resolve(own or {}, request.config, mac, request.ifname)
    return AttachRequest(_owner(request), _label(request), tuning)


def _label(request: Request) -> str:
    arguments = dict(pair.partition("=")[::2] for pair in request.args.split(";"))
    names = ("/".join(filter(None, map(arguments.get, keys))) for keys in _NAMING_ARGUMENTS)
    name = next(filter(None, names), "")
    return name[:320] if name.isprintable() else ""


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
