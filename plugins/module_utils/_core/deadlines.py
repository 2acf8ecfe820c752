"""Time limits. A deadline is on the monotonic clock, so that setting the time neither ends nor stretches a wait."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Value = TypeVar("_Value")


def as_time_of_day(deadline: float) -> float:
    """The pool counts in the time of day. The answer holds only until the clock is set, so do not keep it."""
    return time.time() + deadline - time.monotonic()


def call_within(seconds: float, call: Callable[[], _Value]) -> _Value | None:
    """None if it is still running by then. An executor would keep the process from ending until it has returned."""
    future: Future[_Value] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(min(seconds, threading.TIMEOUT_MAX))
    return future.result() if future.done() else None
