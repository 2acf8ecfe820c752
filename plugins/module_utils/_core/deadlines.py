"""Time limits. A deadline is on the monotonic clock, so that setting the time neither ends nor stretches a wait."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import TypeVar

_Value = TypeVar("_Value")


def as_time_of_day(deadline: float) -> float:
    """The pool counts in the time of day. The answer holds only until the clock is set, so do not keep it."""
    return time.time() + deadline - time.monotonic()


def in_background(call: Callable[[], _Value]) -> futures.Future[_Value]:
    """An executor would keep the process from ending until the call has returned."""
    future: futures.Future[_Value] = futures.Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def call_within(seconds: float, call: Callable[[], _Value]) -> _Value | None:
    """None if it is still running by then."""
    future = in_background(call)
    futures.wait([future], min(seconds, threading.TIMEOUT_MAX))
    return future.result() if future.done() else None
