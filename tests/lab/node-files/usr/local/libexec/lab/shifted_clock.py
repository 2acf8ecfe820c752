"""Shift the wall clock of a node's Python programs by the seconds that the link /run/lab-clock names.

Nodes share the machine's clock, and time namespaces shift only the monotonic ones. libfaketime cannot serve: under
Debian 12's version, Python 3.11's time.sleep fails with EINVAL.
"""

import posix
import sys
import time

_true_nanoseconds = time.time_ns


def _nanoseconds():
    try:
        shift = int(posix.readlink("/run/lab-clock"))
    except FileNotFoundError:
        shift = 0
    return _true_nanoseconds() + shift * 10**9


time.time_ns = _nanoseconds
time.time = lambda: _nanoseconds() / 1e9
# Without its C half, datetime asks time.time. The C half of zoneinfo needs that of datetime.
sys.modules["_datetime"] = sys.modules["_zoneinfo"] = None
