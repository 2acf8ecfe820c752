"""What a container's start is at every front door: wait for the store and for an address, and count the outcome."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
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
from ..pool.model import Block, Lease, NodeState
from ..pool.settings import Settings
from .server import Caller, ClientGone, Restarting

STORE_NOT_READY = "the pool's store is not ready: see journalctl -u vpcnet-agent"

_GLANCE = 0.04  # seconds between a waiting start's looks at its caller and at the node's blocks
_RETRY = 0.5  # and between its requests while those stay the same


class Count(Protocol):
    def __call__(self, result: str, seconds: float, *, waited: bool) -> None:
        """Note how one start has ended."""


class Starts:
    """Shared by the front doors.

    `wake` tells the agent's loop that the pool may have changed, and `hurry` tells its repair that a start is waiting.
    """

    def __init__(
        self,
        session: Session,
        settings: Callable[[], Settings],
        count: Count,
        wake: Callable[[], None],
        hurry: Callable[[], None],
    ) -> None:
        self.store = session.store
        self.attachments = Attachments(session.store, self.guards)
        self.aws_node = session.aws_node
        self.stopping = threading.Event()
        self.settings = settings
        self.wake = wake
        self.missed_at: dict[str, float] = {}  # by pool, when a start that takes any address last found none
        self._seen: tuple[float, Mapping[str, Block] | None] = (0.0, None)
        self._hurry = hurry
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

    def blocks(self, age: float = 0.0) -> Mapping[str, Block] | None:
        """Those that have their routes, as they were at most `age` seconds ago.

        It is the same object until they change. So many waiting starts cost one read of the store.
        """
        read_at, found = self._seen
        now = time.monotonic()
        if now >= read_at + age:
            self._seen = now, found
            self._hurry()
            node = self.current()
            routed = {cidr: block for cidr, block in node.blocks.items() if block.configured} if node else None
            found = found if routed == found else routed
            self._seen = now, found
        return found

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
            self._pause("" if attempt.request.chosen else attempt.request.pool)

    @contextmanager
    def attached(self, wanted: AttachRequest, namespace: int) -> Iterator[Attachment]:
        """Reply to the runtime in the body, so that a container which it never hears of is undone."""
        attachments = self._starts.attachments
        with attachments.attempt(wanted) as attempt:
            attachments.refuse_duplicate(wanted, namespace)
            made = attachments.connect(attempt, self.reserve(attempt), namespace)
            self._starts.aws_node.before_use(checkpoint.write)
            yield made

    def _pause(self, pool: str = "") -> None:
        """Wait until the node's blocks have changed, or time alone may have changed what is ready.

        Of the starts that wait for any address of one `pool`, the first to ask again in vain has asked for all. Their
        requests would otherwise slow the starts of the other pools.
        """
        self.waited = True
        self._starts.wake()
        missed_at = self._starts.missed_at if pool else {}
        missed_at[pool], before = time.monotonic(), self._starts.blocks(_GLANCE / 2)
        while True:
            if self._starts.stopping.wait(_GLANCE):
                raise Restarting
            if self._caller.is_abandoned():
                raise ClientGone
            is_due = time.monotonic() >= min(missed_at[pool] + _RETRY, self._deadline)
            if is_due or self._starts.blocks(_GLANCE / 2) is not before:
                return
