"""What a container's start is at every front door: wait for the store and for an address, and count the outcome."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from ..aws_node import checkpoint
from ..datapath.guards.program import Policy
from ..ec2 import metadata
from ..errors import NoAddress, NotReady, StoreDamaged, VpcnetError
from ..node.attachments import Attachments, AttachRequest, Attempt
from ..node.container_link import Attachment
from ..node.session import Session
from ..pool.leases.outlook import WAIT_SECONDS
from ..pool.model import Lease, NodeState
from ..pool.settings import Settings
from .server import Caller, ClientGone, Restarting

STORE_NOT_READY = "the pool's store is not ready: see journalctl -u vpcnet-agent"


class Count(Protocol):
    def __call__(self, result: str, seconds: float, *, waited: bool) -> None:
        """Note how one start has ended."""


class Starts:
    """Shared by the front doors. `wake` tells the agent's loop that the pool may have changed."""

    def __init__(
        self, session: Session, settings: Callable[[], Settings], count: Count, wake: Callable[[], None]
    ) -> None:
        self.store = session.store
        self.attachments = Attachments(session.store, self.guards)
        self.aws_node = session.aws_node
        self.stopping = threading.Event()
        self.settings = settings
        self.wake = wake
        self._count = count
        self._boot_id = session.boot_id
        self._metadata = metadata.listener()

    def guards(self) -> Policy:
        return Policy.of(self.settings(), self.current(), self._metadata)

    def current(self) -> NodeState | None:
        """The pool, once the reconcile process has made the store fit this instance and this boot."""
        try:
            node = self.store.read()
        except StoreDamaged:
            return None
        return node if node and node.boot_id == self._boot_id else None

    @contextmanager
    def counted(self, caller: Caller) -> Iterator[Start]:
        start, result = Start(self, caller), "error"
        try:
            yield start
            result = "ok"
        except NoAddress as refusal:
            result = refusal.reason
            raise
        finally:
            self._count(result, time.monotonic() - caller.started, waited=start.waited)


class Start:
    def __init__(self, starts: Starts, caller: Caller) -> None:
        self.waited = False
        self._starts = starts
        self._caller = caller
        self._deadline = time.monotonic() + WAIT_SECONDS

    def wait_for_store(self) -> None:
        try:
            self._starts.settings()
        except VpcnetError as error:
            raise NotReady(str(error)) from None
        while self._starts.current() is None:
            if time.monotonic() > self._deadline:
                raise NotReady(STORE_NOT_READY)
            self._pause()

    def reserve(self, attempt: Attempt) -> Lease:
        while True:
            self._starts.aws_node.before_lease()
            if lease := self._starts.attachments.reserve(attempt, self._starts.settings(), self._deadline):
                return lease
            self._pause()

    @contextmanager
    def attached(self, wanted: AttachRequest, namespace: int) -> Iterator[Attachment]:
        """Reply to the runtime in the body, so that a container which it never hears of is undone."""
        attachments = self._starts.attachments
        with attachments.attempt(wanted) as attempt:
            attachments.refuse_duplicate(wanted, namespace)
            made = attachments.connect(attempt, self.reserve(attempt), namespace)
            self._starts.aws_node.before_use(checkpoint.write)
            yield made

    def _pause(self) -> None:
        """Wait until the pool has changed, or time alone may have changed what is ready."""
        self.waited = True
        self._starts.wake()
        before, deadline = self._blocks(), time.monotonic() + 0.5
        while time.monotonic() < deadline:
            if self._starts.stopping.wait(0.04):
                raise Restarting
            if self._caller.is_abandoned():
                raise ClientGone
            if self._blocks() is not before:
                return

    def _blocks(self) -> object:
        node = self._starts.current()
        return node.blocks if node else None
