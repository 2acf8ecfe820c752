"""The one way to a node's pool: its settings, its store, the lock, and the checks that come before any write."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

from .. import paths
from ..ec2 import metadata
from ..errors import LockHeld, StoreDamaged, VpcnetError
from ..ip_addresses import IPV6
from ..pool.events import lifecycle
from ..pool.model import EndedLease, Identity, NodeState
from ..pool.settings import Settings
from ..pool.steps import describe_step
from ..store import rescue, settings_file
from ..store.database import Store
from . import aws_node, pass_lock, remnants

log = logging.getLogger("vpcnet")

_LOCK = paths.RUN_DIR / "reconcile.lock"
LOCK_SECONDS = 180  # the wait for the lock, where the caller has no limit of its own
_SHORTEST_WAIT = 2  # outlasts the agent's look at a settled pool


class Session:
    """Making one touches nothing. Reading takes no lock and leaves no file behind; writing needs locked().

    The agent's ADD, DEL and kernel repair are the exception: they edit `store` without the lock, so that no EC2 call
    can hold them up. `adopts_pods` is for a takeover and a handback, which see to the pods that aws-node has started.
    """

    def __init__(self, *, adopts_pods: bool = False) -> None:
        self.store = Store(paths.STORE)
        self._reader = Store(paths.STORE, read_only=True)
        self.aws_node = aws_node.Guard(self.store, self._reader, adopts_pods=adopts_pods)

    @cached_property
    def boot_id(self) -> str:
        return paths.BOOT_ID.read_text().strip()

    @property
    def has_pool(self) -> bool:
        return paths.SETTINGS.exists()

    @property
    def has_store(self) -> bool:
        """Whether there is a store, or a rescue copy to build one from."""
        return self.store.path.exists() or rescue.load(self.store.path) is not None

    @property
    def has_ipv6(self) -> bool:
        node = self._reader.read()
        return node is not None and IPV6 in node.families

    def stored_settings(self) -> Settings | None:
        return settings_file.load(paths.SETTINGS)

    def settings(self) -> Settings:
        settings = self.stored_settings()
        if settings is None:
            raise VpcnetError(
                f"this node has no pool ({paths.SETTINGS} is missing): run vpcnet.cni.site or warm_pool first"
            )
        return settings

    def settings_stamp(self) -> object:
        """A value that changes whenever the settings file does."""
        with suppress(OSError):
            status = os.stat(paths.SETTINGS)
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def save_settings(self, settings: Settings) -> None:
        settings_file.save(paths.SETTINGS, settings)

    def preview(self, identity: Identity | None = None) -> NodeState:
        """The pool as initialise() would leave it. A damaged store is an error unless an identity is given."""
        try:
            stored = self._reader.read()
        except StoreDamaged:
            if identity is None:
                raise
            stored = None
        if stored and stored.boot_id == self.boot_id and identity is None:
            return stored
        return self._for_this_boot(stored or self._from_rescue_copy(), identity or metadata.identify())

    def peek(self) -> NodeState | None:
        """The stored pool, if it is this boot's. No writer holds this up, not even one in this process."""
        stored = self._reader.read()
        return stored if stored and stored.boot_id == self.boot_id else None

    def last_known(self) -> NodeState | None:
        """As the store or else its rescue copy has it, of whichever boot."""
        with suppress(StoreDamaged):
            if stored := self._reader.read():
                return stored
        return rescue.load(self.store.path)

    def history(self) -> list[EndedLease]:
        return self._reader.history() if self._reader.path.exists() else []

    def manages_eni(self, mac: str) -> bool:
        """Until the pool has read EC2, any ENI may turn out to be the pool's."""
        node = self._reader.read()
        if node is None or node.primary is None:
            return True
        return any(eni.mac == mac and eni.is_ours for eni in node.enis.values())

    def refuse_beside_aws_node(self) -> None:
        self.aws_node.before_write()

    @contextmanager
    def locked(
        self, timeout: float = LOCK_SECONDS, *, wait: bool = True, allow_aws_node: bool = False
    ) -> Iterator[None]:
        """Be the only one who reconciles. Raises LockHeld after `timeout` seconds, or without `wait` at once.

        `allow_aws_node` is for work that neither hands out a pool address nor returns one to EC2.
        """
        if not allow_aws_node:
            self.refuse_beside_aws_node()
        paths.RUN_DIR.mkdir(mode=0o700, exist_ok=True)
        seconds = max(timeout, _SHORTEST_WAIT) if wait else 0
        with ExitStack() as stack:
            try:
                stack.enter_context(pass_lock.held(_LOCK, seconds))
            except LockHeld as error:
                if not wait:
                    raise
                raise LockHeld(
                    f"the pool is still busy after {seconds:.0f} s, since {error}{self._call_under_way()}: "
                    "let that process finish or end it, or raise wait_timeout or --timeout"
                ) from None
            if not allow_aws_node:
                self.refuse_beside_aws_node()  # it may have started during the wait
            yield

    @contextmanager
    def writing(self, timeout: float = LOCK_SECONDS, *, allow_aws_node: bool = False) -> Iterator[NodeState]:
        """Take the lock, and give the pool once its store belongs to this instance and this boot."""
        with self.locked(timeout, allow_aws_node=allow_aws_node):
            self.initialise()
            if not allow_aws_node:
                self.aws_node.before_lease()
            yield self.store.current()

    def is_locked(self) -> bool:
        return pass_lock.is_held(_LOCK)

    def initialise(self, identity: Identity | None = None) -> NodeState:
        """Under the lock, make the store fit this instance and this boot, whatever is on the disk.

        Unless an identity is given, the metadata service is asked only once after each boot.
        """
        try:
            stored = self.store.read()
        except StoreDamaged as error:
            log.error("%s; it is kept as %s", error, self.store.set_aside())
            stored = None
        if stored and stored.boot_id == self.boot_id and identity in (None, stored.identity):
            return stored
        identity = identity or metadata.identify()
        if stored and stored.identity.instance_id == identity.instance_id:
            return self.store.update(lambda node: self._for_this_boot(node, identity))
        known = stored or self._from_rescue_copy()
        node = self._for_this_boot(known, identity)
        node = node if known else remnants.adopted_by(node)
        self.store.create(node)
        log.info("new store for %s, with %d blocks from the rescue copy", identity.instance_id, len(node.blocks))
        return node

    def _call_under_way(self) -> str:
        with suppress(VpcnetError):
            if (node := self.peek()) and node.jobs and not node.jobs[0].remote:
                return f" and waits for EC2 to {describe_step(node.jobs[0].step)}"
        return ""

    def _from_rescue_copy(self) -> NodeState | None:
        copy = rescue.load(self.store.path)
        if copy is None:
            return None
        return lifecycle.from_rescue_copy(copy, time.time())

    def _for_this_boot(self, node: NodeState | None, identity: Identity) -> NodeState:
        if node is None:
            return NodeState(identity, self.boot_id)
        if (node.boot_id, node.identity.instance_id) == (self.boot_id, identity.instance_id):
            return replace(node, identity=identity)
        return lifecycle.begin_boot(node, identity, self.boot_id, time.time())
