"""A process that outlives the self-test however that ends, even by SIGKILL, and cleans up after it."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def standing_by(clean_up: Callable[[], object]) -> Iterator[None]:
    """`clean_up` runs unless the body ends normally. The janitor shares the locks that are held now."""
    listening, telling = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            os.close(telling)
            _leave_the_session()
            if not os.read(listening, 1):
                clean_up()
        finally:
            os._exit(0)
    os.close(listening)
    try:
        yield
        os.write(telling, b".")
    finally:
        os.close(telling)
        os.waitpid(pid, 0)


def _leave_the_session() -> None:
    os.setsid()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
