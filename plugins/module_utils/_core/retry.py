"""Exponential back-off with jitter, for everything that is tried again.

botocore's own retries cannot serve: repeating an assignment by count would assign twice. tenacity would be one more
wheel to import on a container's start, for these few lines.
"""

from __future__ import annotations

import math
import random
import time
from collections.abc import Iterator


def delay(failures: int, first: float, longest: float, seed: str | None = None) -> float:
    """The pause in seconds after that many failures in a row. The same `seed` gives the same jitter."""
    return min(longest, first * 2.0 ** min(failures - 1, 30)) * random.Random(seed).uniform(0.5, 1)


def attempts(first: float, longest: float, *, deadline: float = math.inf, tries: float = math.inf) -> Iterator[int]:
    """Yield 0 at once, and the next number after each pause. `deadline` is on the monotonic clock."""
    failures = 0
    while True:
        yield failures
        failures += 1
        left = deadline - time.monotonic()
        if failures >= tries or left <= 0:
            return
        time.sleep(min(left, delay(failures, first, longest)))
