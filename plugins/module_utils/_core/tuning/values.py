"""Whether a sysctl holds a value, however either side spells it."""

from __future__ import annotations

import re
from collections.abc import Callable

# The kernel reads numbers as C does: 0x50 and 0120 are both 80.
_NUMBER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]{1,32})|(0[0-7]{0,32})|([1-9][0-9]{0,32}))")
# These are kept in clock ticks, and read back rounded. A tick is 10 ms at the longest.
_MILLISECONDS = re.compile(r".*_ms|.*ratelimit|.*_unsolicited_report_interval")
_CENTISECONDS = frozenset({"anycast_delay", "locktime", "proxy_delay", "retrans_time"})
_LAST_PORT = 65535


def satisfies(path: str, wanted: str, found: str) -> bool:
    """A value with fewer fields than the sysctl has sets the first ones, and says nothing of the rest."""
    name = path.rpartition("/")[2]
    if name in _CANONICAL:
        try:
            return _CANONICAL[name](wanted) == _CANONICAL[name](found)
        except ValueError:
            return False
    ours, theirs = wanted.split(), found.split()
    slack = 9 if _MILLISECONDS.fullmatch(name) else int(name in _CENTISECONDS)
    if not ours or len(ours) > len(theirs):
        return ours == theirs
    return all(_same_field(one, other, slack) for one, other in zip(ours, theirs))


def tidy(value: str) -> str:
    return " ".join(value.split())


def _same_field(one: str, other: str, slack: int) -> bool:
    try:
        return abs(_number(one) - _number(other)) <= slack
    except ValueError:
        return one == other


def _number(field: str) -> int:
    match = _NUMBER.fullmatch(field)
    if not match:
        raise ValueError(field)
    sign, hexadecimal, octal, decimal = match.groups()
    if hexadecimal:
        size = int(hexadecimal, 16)
    elif octal:
        size = int(octal, 8)
    else:
        size = int(decimal)
    return -size if sign else size


def _ports(value: str) -> object:
    ports: set[int] = set()
    for span in value.replace(",", " ").split():
        first, dash, last = span.partition("-")
        low, high = _number(first), _number(last if dash else first)
        if not 0 <= low <= high <= _LAST_PORT:
            raise ValueError(span)
        ports.update(range(low, high + 1))
    return ports


def _address(value: str) -> object:
    import ipaddress  # Seldom needed, and every container's start would pay for it.

    return ipaddress.IPv6Address(value.strip())


_CANONICAL: dict[str, Callable[[str], object]] = {
    "ip_local_reserved_ports": _ports,
    "stable_secret": _address,
    "tcp_allowed_congestion_control": lambda value: set(value.split()),
    "tcp_fastopen_key": lambda value: [int(word, 16) for word in re.split("[-,]", value)],
}
