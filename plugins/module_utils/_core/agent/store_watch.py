"""Notice damage to the store's files, which the running agent's cache would otherwise hide."""

from __future__ import annotations

import logging
import os
from contextlib import suppress

from ..errors import LockHeld, StoreDamaged
from ..node.session import Session

log = logging.getLogger("vpcnet")


class StoreWatch:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._store = session.store
        self._verified: object = None

    def check(self) -> None:
        """Set a damaged store aside, so that the next pass builds a new one. Cheap unless the files have changed."""
        stamp = self._store.stamp()
        if stamp == self._verified:
            return
        with suppress(LockHeld), self._session.locked(wait=False, allow_aws_node=True):
            try:
                self._store.verify()
            except StoreDamaged as error:
                log.error("%s; it is kept as %s", error, self._store.set_aside())
            self._verified = stamp

    def is_writable(self) -> bool:
        return os.access(self._store.path.parent, os.W_OK)
