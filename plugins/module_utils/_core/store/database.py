"""The node's store: one SQLite file, shared by the agent, its reconcile process and the modules."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from .. import paths, retry
from ..errors import NewerFormat, StoreDamaged, StoreError, VpcnetError
from ..files import sync_directory
from ..pool.events import clock
from ..pool.model import EndedLease, Lease, NodeState
from . import filter_file, migrations, rescue, schema

_BUSY_SECONDS = 20
_ALONE_SECONDS = 5  # a reader holds the store for a moment, and an agent for good
_CACHE_KIB = 64
_SIGNS_OF_DAMAGE = ("no such table", "no such column", "unsupported file format", "Could not decode")
_LONGEST_READING = 0.5  # a process that was stopped in the middle of one would see a step


@dataclass
class Draft:
    """Whatever `node` is when the transaction ends is stored."""

    node: NodeState


def read_clock() -> clock.Reading:
    """The time since boot never steps, so a change in this reading is a step of the wall clock."""
    while True:
        before = time.clock_gettime(time.CLOCK_BOOTTIME)
        now = time.time()
        after = time.clock_gettime(time.CLOCK_BOOTTIME)
        if after - before < _LONGEST_READING:
            return _boot_id(), now - after


class Store:
    """Safe to share between threads. It keeps the state in memory until another process has written.

    It migrates a file of an earlier format when it opens it. With `read_only`, it does that to a copy in memory.
    """

    def __init__(
        self, path: Path, *, read_only: bool = False, read_clock: Callable[[], clock.Reading] = read_clock
    ) -> None:
        self.path = path
        self._read_clock = read_clock
        self._files = _files(path)  # once: pathlib interns each name, and that churn doubles Python's table of them
        self._read_only = read_only
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._syncer = ThreadPoolExecutor(1)
        self._last_sync: Future[None] | None = None
        self._inode = 0
        self._cached: tuple[int, NodeState] | None = None
        self._followed: tuple[NodeState, NodeState] | None = None  # as stored, and by the clock of the last look

    def read(self) -> NodeState | None:
        """None if there is no store yet."""
        with self._lock:
            if not self.path.exists():
                self.close()
                return None
            if cached := self._unchanged():
                return self._by_the_clock(cached)
            with self._transaction("BEGIN") as connection:
                return self._by_the_clock(self._current(connection))

    @contextmanager
    def edit(self, *, synced: bool = True) -> Iterator[Draft]:
        """One transaction, on disk before it ends. If not `synced` it outlives any kill, but maybe not a power cut."""
        with self._lock:
            begin = (f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}", "BEGIN IMMEDIATE")
            with self._transaction(*begin) as connection:
                old = self._current(connection)
                version = self._data_version(connection)
                draft = Draft(self._by_the_clock(old))
                yield draft
                if draft.node is not old:
                    schema.save(connection, old, draft.node)
                    if rescue.is_affected(old, draft.node):
                        self._write_companions(draft.node)
            self._cached = (version, draft.node)

    def update(self, change: Callable[[NodeState], NodeState], *, synced: bool = True) -> NodeState:
        with self.edit(synced=synced) as draft:
            draft.node = change(draft.node)
        return draft.node

    def current(self) -> NodeState:
        """As read(), for a caller who needs a store to be there."""
        return self.update(lambda node: node)

    @contextmanager
    def syncing(self) -> Iterator[None]:
        """Every edit so far is on disk when the body ends. The disk works meanwhile, and holds up no other edit."""
        # An edit is in the log, or a checkpoint has synced it. A close drops locks, but SQLite holds none on the log.
        with self._lock:
            synced = self._last_sync
            if synced is None or synced.running() or synced.done():  # one that has yet to begin serves for all
                with self._translated():
                    log = os.open(self._files[1], os.O_RDONLY)
                synced = self._last_sync = self._syncer.submit(os.fdatasync, log)
                synced.add_done_callback(lambda done: os.close(log))
        yield
        with self._translated():
            synced.result()

    def history(self) -> list[EndedLease]:
        """The latest leases that have ended, in the order of their starts."""
        with self._lock, self._transaction("BEGIN") as connection:
            return schema.history(connection)

    def last_holder(self, address: str) -> Lease | None:
        """The latest lease of this address that has ended."""
        with self._lock, self._transaction("BEGIN") as connection:
            return schema.last_holder(connection, address)

    def ended_since(self, moment: float) -> list[Lease]:
        """The leases that were released at this time or later, the latest last."""
        with self._lock, self._transaction("BEGIN") as connection:
            return schema.ended_since(connection, moment)

    def stamp(self) -> object:
        """Changes with a checkpoint and with damage to the files, but not with an ordinary write."""
        main, log = map(_status, self._files[:2])
        return main and (main.st_ino, main.st_size, main.st_mtime_ns), log and (log.st_ino, log.st_size > 0)

    def verify(self) -> None:
        """Check the files themselves, past any cache. Hold the session's lock, so the rescue copy cannot change."""
        with self._lock:
            main, log = map(_status, self._files[:2])
            if self._connection and main and main.st_ino == self._inode and log is None:
                raise self._damaged("its write-ahead log was deleted")
        node = Store(self.path, read_only=True).read()
        if node and rescue.contradicts(self.path, node):
            raise self._damaged("it lacks its latest changes")

    def create(self, node: NodeState) -> None:
        """Put a new store in place of any other. It appears whole, so an empty file is always damage."""
        draft = self.path.with_name(f".{self.path.name}.new")
        node = clock.follow(node, self._read_clock())
        rescue.load(self.path)  # refuses a newer format before anything is written
        with self._lock, self._translated():
            self.close()
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for stale in (*_files(draft), Path(f"{draft}-journal")):
                stale.unlink(missing_ok=True)
            draft.touch(0o600)
            with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                connection.execute("BEGIN")
                schema.create(connection)
                schema.save(connection, None, node)
                connection.execute("COMMIT")
                connection.execute("PRAGMA journal_mode = WAL")
            self._write_companions(node)
            for old in self._files:
                old.unlink(missing_ok=True)
            draft.replace(self.path)
            sync_directory(self.path.parent)

    def set_aside(self) -> Path:
        """Keep a damaged store under another name."""
        kept = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
        with self._lock, self._translated():
            for source, target in zip(self._files, _files(kept)):
                if source.exists():
                    source.replace(target)
            self.close()
        return kept

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = self._cached = self._last_sync = None

    @contextmanager
    def _transaction(self, *begin: str) -> Iterator[sqlite3.Connection]:
        with self._translated():
            connection = self._connect()
            for statement in begin:
                connection.execute(statement)
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")
                if self._read_only:
                    self.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise StoreError(f"cannot open {self.path}: {error.strerror}; run this as root") from error
        except UnicodeDecodeError as error:  # SQLite's message quotes the damaged bytes
            raise self._damaged("its schema is unreadable") from error
        except (sqlite3.Error, OSError) as error:
            # Corruption is a plain DatabaseError; a full disk or a lock is an OperationalError.
            if type(error) is sqlite3.DatabaseError or any(sign in str(error) for sign in _SIGNS_OF_DAMAGE):
                raise self._damaged(str(error)) from error
            raise StoreError(f"cannot use {self.path}: {error}; check the disk's free space and health") from error

    def _connect(self) -> sqlite3.Connection:
        status = os.stat(self.path)
        if not status.st_size:
            raise self._damaged("it is empty")
        if self._connection is not None and status.st_ino == self._inode:
            return self._connection
        self.close()
        connection = self._open()
        if schema.format_of(connection) < schema.FORMAT:
            connection = self._migrated_copy(connection) if self._read_only else self._migrated(connection)
        self._connection, self._inode = connection, status.st_ino
        return connection

    def _open(self) -> sqlite3.Connection:
        mode = "mode=rw"
        if self._read_only:
            # Without a log nobody has the store open, and a reader would leave a new log behind.
            mode = "mode=ro" if self._files[1].exists() else "immutable=1"
        address = f"{self.path.absolute().as_uri()}?{mode}"
        connection = sqlite3.connect(
            address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        # The state is in memory already. A larger cache would only fill up with history that nobody reads.
        connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        version = self._check_version(connection)
        if version <= 0 or connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
            raise self._damaged("it is not a pool store")
        verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
        if verdict != "ok":
            raise self._damaged(verdict)
        connection.execute("PRAGMA synchronous = FULL")

    def _check_version(self, connection: sqlite3.Connection) -> int:
        version = schema.format_of(connection)
        if version > schema.FORMAT:
            raise NewerFormat(
                f"{self.path} has format version {version}, and this release knows up to {schema.FORMAT}: "
                "install the newer release of vpcnet.cni again"
            )
        return version

    def _unchanged(self) -> NodeState | None:
        """What is in memory, unless another process has written. A start asks often, and this needs no transaction."""
        if self._cached is None:
            return None
        with self._translated():
            version = self._data_version(self._connect())
        return self._cached[1] if self._cached and self._cached[0] == version else None

    def _current(self, connection: sqlite3.Connection) -> NodeState:
        version = self._data_version(connection)
        if self._cached is None or self._cached[0] != version:
            self._cached = (version, self._load(connection))
        return self._cached[1]

    def _by_the_clock(self, stored: NodeState) -> NodeState:
        """The same object each time, until the pool changes or the clock steps."""
        last = self._followed[1] if self._followed and self._followed[0] is stored else stored
        self._followed = (stored, clock.follow(last, self._read_clock()))
        return self._followed[1]

    def _load(self, connection: sqlite3.Connection) -> NodeState:
        self._check_version(connection)
        with self._decoding():
            return schema.load(connection)

    def _migrated_copy(self, original: sqlite3.Connection) -> sqlite3.Connection:
        copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        with closing(original):
            original.backup(copy)
        if self._check_version(copy) < schema.FORMAT:
            with self._decoding():
                migrations.store(copy)
        return copy

    def _migrated(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        """Only while no other process has the store open, since that may be the agent of an earlier release."""
        for _attempt in retry.attempts(0.02, 0.2, deadline=time.monotonic() + _ALONE_SECONDS):
            with closing(connection):
                self._migrate_if_alone(connection)
            connection = self._open()
            if schema.format_of(connection) == schema.FORMAT:
                return connection
        connection.close()
        raise StoreError(
            f"{self.path} is of an earlier release, one of whose programs still has it open: run vpcnet.cni.site"
        )

    def _migrate_if_alone(self, connection: sqlite3.Connection) -> None:
        """In one transaction, so that a kill leaves either format whole."""
        connection.execute("PRAGMA busy_timeout = 0")
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" in str(error):
                return
            raise
        if self._check_version(connection) < schema.FORMAT:  # another process may have been first
            with self._decoding():
                migrations.store(connection)
            node = self._load(connection)  # what does not open stays as it was
            # The rescue copy is converted by itself, or it could no longer show that the store has lost a write.
            self._write_companions(node, rescued=rescue.load(self.path))
        connection.execute("COMMIT")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise self._damaged(str(error)) from error

    def _write_companions(self, node: NodeState, rescued: NodeState | None = None) -> None:
        """The two files beside the store, which are never behind it."""
        try:
            rescue.save(self.path, rescued or node)
            filter_file.refresh(self.path, node)
        except NewerFormat:
            raise
        except VpcnetError as error:
            raise StoreError(f"{error}; check the disk's free space and health") from error

    def _damaged(self, cause: str) -> StoreDamaged:
        return StoreDamaged(f"{self.path} is damaged ({cause}): the agent or warm_pool keeps it and builds a new one")

    @staticmethod
    def _data_version(connection: sqlite3.Connection) -> int:
        """Changes when another connection has written."""
        return int(connection.execute("PRAGMA data_version").fetchone()[0])


@lru_cache(maxsize=1)
def _boot_id() -> str:
    return paths.BOOT_ID.read_text().strip()


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _files(path: Path) -> tuple[Path, Path, Path]:
    return path, Path(f"{path}-wal"), Path(f"{path}-shm")
