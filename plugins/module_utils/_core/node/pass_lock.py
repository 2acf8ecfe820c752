"""A file lock whose wait has an end, and whose holder can be named."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .. import deadlines
from ..errors import LockHeld

_SHOWN_WORDS = 6


@contextmanager
def held(path: Path, seconds: float) -> Iterator[None]:
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not (seconds and _wait(lock.fileno(), seconds)):
                raise LockHeld(f"{_holder(lock.fileno())} holds {path}") from None
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def _wait(descriptor: int, seconds: float) -> bool:
    """Polling would miss the short gaps between a holder's steps. A lock that comes too late goes with the copy."""
    copy = os.dup(descriptor)

    def take() -> bool:
        try:
            fcntl.flock(copy, fcntl.LOCK_EX)
        finally:
            os.close(copy)
        return True

    return bool(deadlines.call_within(seconds, take))


def _holder(descriptor: int) -> str:
    """From the kernel's list of locks."""
    status = os.fstat(descriptor)
    file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
    with suppress(OSError):
        for words in map(str.split, Path("/proc/locks").read_text().splitlines()):
            if words[1] == "FLOCK" and words[5] == file:
                process = Path("/proc", words[4])
                command = (process / "cmdline").read_text(errors="replace").split("\0")[:_SHOWN_WORDS]
                one_line = " ".join(" ".join(command).split())
                holder = f"process {words[4]} ({one_line[:200]})"
                is_stopped = "State:\tT" in (process / "status").read_text(errors="replace")
                return f"{holder}, which is stopped," if is_stopped else holder
    return "another process"
