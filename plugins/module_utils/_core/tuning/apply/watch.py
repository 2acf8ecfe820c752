"""Set each of the host's stored settings when it appears: at boot, with its kernel module, or with a new link."""

from __future__ import annotations

import logging
import socket
import time
from collections.abc import Callable

from ...pool import link_names
from ..host import HostTuning
from . import host_tuning, pieces
from .eni_guard import NodePool
from .pieces import Piece

log = logging.getLogger("vpcnet")

# The kernel announces no new sysctl, so they are looked for.
_LOOK_SECONDS = 1
_RETRY_SECONDS = 10


class Watch:
    """A setting is set once each time it appears. What somebody makes of it afterwards is left alone."""

    def __init__(self, pool: NodePool) -> None:
        self._pool = pool
        self._wanted: HostTuning | None = None
        self._links: dict[str, int] = {}
        self._pieces: list[Piece] = []
        self._set: dict[Piece, int] = {}  # with the index that its link had
        self._retry_at: dict[Piece, float] = {}
        self._said: dict[Piece, str] = {}

    def look(self, now: float) -> bool:
        """Returns whether there may be more to do later."""
        wanted = host_tuning.stored()
        links = {name: index for index, name in socket.if_nameindex() if not link_names.prefix_of(name)}
        if (wanted, links) != (self._wanted, self._links):
            self._wanted = wanted
            self._links = links
            self._retry_at = {}
            self._pieces = pieces.split(host_tuning.targets_of(wanted))
        present = {piece: links.get(piece.link, 0) for piece in self._pieces if piece.exists()}
        self._set = {piece: index for piece, index in present.items() if self._set.get(piece) == index}
        due = [piece for piece in present if piece not in self._set and now >= self._retry_at.get(piece, now)]
        refused = host_tuning.set_each(due, self._pool)
        for piece in due:
            if piece in refused:
                self._retry_at[piece] = now + _RETRY_SECONDS
            else:
                self._set[piece] = present[piece]
        waiting = [piece for piece in self._pieces if piece not in self._set]
        self._say({piece: refused.get(piece) or self._said.get(piece, "it does not exist yet") for piece in waiting})
        return bool(waiting) or follows_links(wanted)

    def _say(self, reasons: dict[Piece, str]) -> None:
        for piece, reason in reasons.items():
            if self._said.get(piece) != reason:
                log.warning("%s is not set, and will be tried again: %s", piece, reason)
        for piece in self._said.keys() & self._set.keys():
            log.info("%s is set now", piece)
        self._said = reasons


def follows_links(wanted: HostTuning) -> bool:
    """Whether a link that is made later could need some of it."""
    return bool(wanted.enis) or any(piece.link for piece in pieces.split(wanted.targets(())))


def run(pool: NodePool, on_first_look: Callable[[], None]) -> None:
    """Until nothing can be left to do."""
    watch = Watch(pool)
    more = watch.look(time.monotonic())
    on_first_look()
    while more:
        time.sleep(_LOOK_SECONDS)
        more = watch.look(time.monotonic())
