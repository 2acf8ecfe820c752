"""The times of a trace: seconds, or dates with a time of day. One file spells them one way.

The controller has no dateutil, and that guesses for each value alone where only the whole file can tell.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone

from ..errors import InvalidInput

_Cells = Sequence[tuple[int, str]]  # line and text
_Reader = Callable[[str], "float | None"]

# Beyond the year 5000 as seconds since 1970: such numbers are milliseconds, or finer.
_MAX_SECONDS = 1e11
_CLOCK = (
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[AP]M)?"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?(?: [A-Z]{3,5})?)?)?"
)
_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
    r"(?P<month>\d\d?)[-/](?P<day>\d\d?)[-/](?P<year>\d{4}|\d\d)",
)


def read(cells: _Cells, *, point_in_doubt: bool) -> dict[str, float]:
    """The seconds that each text stands for, under the one spelling that fits them all.

    1.234 is what the format asks for, and is taken so unless `point_in_doubt`: the file is from where it means 1234.
    """
    readings, misfits = [], []
    for reader in _READERS:
        seconds: dict[str, float] = {}
        for line, text in cells:
            value = reader(text)
            if value is None:
                misfits.append((len(seconds), line, text))
                break
            seconds[text] = value
        else:
            readings.append(seconds)
    if not readings:
        line, text = max(misfits)[1:]
        raise InvalidInput(
            f"line {line} has the time {text[:40]!r}: write all times in seconds, or all as 2026-01-31T12:00:00Z"
        )
    readings = [each for each in readings if max(map(abs, each.values())) <= _MAX_SECONDS] or readings
    _refuse_doubt(cells, readings, point_in_doubt)
    return readings[0]


def _refuse_doubt(cells: _Cells, readings: list[dict[str, float]], point_in_doubt: bool) -> None:
    first = cells[0][1]
    for line, text in cells:
        if abs(readings[0][text]) > _MAX_SECONDS:
            raise InvalidInput(f"line {line} has the time {text[:40]}, too large for seconds: convert it to seconds")
        if not point_in_doubt and _PLAIN.fullmatch(first) and _PLAIN.fullmatch(text):
            continue
        if len({round(reading[text] - reading[first], 3) for reading in readings}) > 1:
            raise InvalidInput(
                f"line {line} has the time {text!r}, and the file's times can be read in two ways: "
                "write seconds with no thousands mark and one or two decimals, and dates as 2026-01-31T12:00:00Z"
            )


def _number(point: str, groups: str) -> _Reader:
    whole = "|".join([r"\d+", *(rf"[1-9]\d{{0,2}}(?:[{mark}]\d{{2,3}})*[{mark}]\d{{3}}" for mark in groups)])
    pattern = re.compile(rf"([+-]?(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:e[+-]?\d{{1,2}})?)\s*s?", re.I)
    plain = str.maketrans(point, ".", groups)

    def reader(text: str) -> float | None:
        found = pattern.fullmatch(text)
        return float(found[1].translate(plain)) if found else None

    return reader


def _date(spelling: str) -> _Reader:
    pattern = re.compile(spelling + _CLOCK, re.I)

    def reader(text: str) -> float | None:
        found = pattern.fullmatch(text)
        try:
            return _moment(found.groupdict("")) if found else None
        except ValueError:
            return None

    return reader


def _moment(parts: dict[str, str]) -> float:
    """A time without a zone is taken as UTC."""
    year, month, day, hour, minute, zone_hours, zone_minutes = (
        int(parts[name] or 0) for name in ("year", "month", "day", "hour", "minute", "zone_hours", "zone_minutes")
    )
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    offset = timedelta(hours=zone_hours, minutes=zone_minutes) * (-1 if parts["sign"] == "-" else 1)
    moment = datetime(year + 2000 * (year < 100), month, day, hour, minute, tzinfo=timezone(offset))
    return moment.timestamp() + float(parts["second"].replace(",", ".") or 0)


_PLAIN = re.compile(r"[+-]?\d*\.?\d*")
_SPACES = " '_\u2019"
_READERS = (_number(".", "," + _SPACES), _number(",", "." + _SPACES), *map(_date, _DATES))
