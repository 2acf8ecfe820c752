"""Make the store fit this instance and this boot, whatever is on the disk."""

from __future__ import annotations

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from .. import paths
from ..ec2 import metadata
from ..errors import StoreDamaged, VpcnetError
from ..pool import lifecycle
from ..pool.model import Identity, Pool
from ..pool.settings import Settings
from ..store import rescue, settings_file
from ..store.database import Store

log = logging.getLogger("vpcnet")

_LOCK = paths.RUN_DIR / "reconcile.lock"


def boot_id() -> str:
    return paths.BOOT_ID.read_text().strip()


def required_settings() -> Settings:
    settings = settings_file.load(paths.SETTINGS)
    if settings is None:
        raise VpcnetError(
            f"this node has no pool ({paths.SETTINGS} is missing): run vpcnet.cni.site or warm_pool first"
        )
    return settings


@contextmanager
def reconcile_lock(*, wait: bool = True) -> Iterator[None]:
    """One reconcile pass at a time. ADD and DEL never take it. Without `wait`, a busy one is a BlockingIOError."""
    paths.RUN_DIR.mkdir(mode=0o700, exist_ok=True)
    with _LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def reconcile_is_running() -> bool:
    try:
        with _LOCK.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def enrol(store: Store, identity: Identity | None = None) -> Pool:
    """Under the pass lock. Unless an identity is given, the metadata service is asked only once a boot."""
    try:
        stored = store.read()
    except StoreDamaged as error:
        log.error("%s; it is kept as %s", error, store.set_aside())
        stored = None
    if stored and stored.boot_id == boot_id() and identity in (None, stored.identity):
        return stored
    identity = identity or metadata.identify()
    if stored and stored.identity.instance_id == identity.instance_id:
        return store.update(lambda pool: _for_this_boot(pool, identity))
    pool = _for_this_boot(stored or _from_rescue_copy(store), identity)
    store.create(pool)
    log.info("new store for %s, with %d blocks from the rescue copy", identity.instance_id, len(pool.blocks))
    return pool


def preview(store: Store, identity: Identity | None = None) -> Pool:
    """The pool as enrol() would leave it. Only with an identity is a damaged store no error."""
    try:
        stored = store.read()
    except StoreDamaged:
        if identity is None:
            raise
        stored = None
    if stored and stored.boot_id == boot_id() and identity is None:
        return stored
    return _for_this_boot(stored or _from_rescue_copy(store), identity or metadata.identify())


def _from_rescue_copy(store: Store) -> Pool | None:
    copy = rescue.load(store.path)
    return copy and lifecycle.from_rescue_copy(copy, time.time())


def _for_this_boot(pool: Pool | None, identity: Identity) -> Pool:
    if pool is None:
        return Pool(identity, boot_id())
    if (pool.boot_id, pool.identity.instance_id) == (boot_id(), identity.instance_id):
        return replace(pool, identity=identity)
    return lifecycle.begin_boot(pool, identity, boot_id(), time.time())
