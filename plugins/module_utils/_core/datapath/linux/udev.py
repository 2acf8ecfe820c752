"""Leave a new link to udev until it has its name.

Linux before 6.2 cannot rename a link that is up. systemd 252 then starts its units for the name that it failed to give.
"""

from __future__ import annotations

import time
from pathlib import Path

from ...kernel.links import Link

_DATABASE = Path("/run/udev/data")
_QUEUE = Path("/run/udev/queue")  # it exists while udev has an event in hand
_AT_WORK = {b"E:ID_RENAMING=1", b"E:ID_PROCESSING=1"}
# A link's event waits for those of the former link in its slot, and udev gives an event three minutes.
_PATIENCE_WHILE_BUSY = 180.0
_PATIENCE_WHILE_IDLE = 20.0

_first_seen: dict[int, float] = {}  # by the index of each link that udev was at work on


def is_in_use() -> bool:
    return _DATABASE.is_dir()


def is_at_work_on(link: Link) -> bool:
    if link.up or not is_in_use() or _is_finished(link):
        _first_seen.pop(link.index, None)
        return False
    now = time.monotonic()
    patience = _PATIENCE_WHILE_BUSY if _QUEUE.exists() else _PATIENCE_WHILE_IDLE
    return now < _first_seen.setdefault(link.index, now) + patience


def _is_finished(link: Link) -> bool:
    """As systemd-networkd judges it."""
    try:
        return _AT_WORK.isdisjoint((_DATABASE / f"n{link.index}").read_bytes().splitlines())
    except FileNotFoundError:
        return False
