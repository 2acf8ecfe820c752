"""The times of a trace: seconds, or dates. One file writes all of them in one way.

The standard library parses the dates. dateutil would choose between day and month for each value alone, where only the
whole file can tell, and a controller need not have it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial

from ..errors import InvalidInput

_Cells = Sequence[tuple[int, str]]  # line and text
_Parser = Callable[[str], float]  # raises ValueError

# As seconds since 1970 this is past the year 5000, so a larger number is in milliseconds or a finer unit.
_MAX_SECONDS = 1e11
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,2})?", re.IGNORECASE)
_MAY_GROUP_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_DATES = (
    ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    ("%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%y", "%d/%m/%y", "%d-%m-%y"),
    ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y"),
)
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M:%S %p", "%I:%M %p", "%I:%M:%S.%f %p")
_ZONES = ("", " UTC", " GMT", "%z", " %z", " %z UTC")


def read(cells: _Cells, *, separator: str) -> dict[str, float]:
    """The seconds that each text stands for. A file that can be read in two ways is refused."""
    readings, misfits = [], []
    parsers: list[_Parser] = [partial(_number, "."), partial(_number, ","), *map(_date_parser, _DATES)]
    for parser in parsers:
        seconds: dict[str, float] = {}
        for line, text in cells:
            try:
                seconds[text] = parser(text)
            except ValueError:
                misfits.append((len(seconds), line, text))
                break
        else:
            readings.append(seconds)
    if not readings:
        line, text = max(misfits)[1:]
        raise InvalidInput(
            f"line {line} has the time {text[:40]!r}: write all times in seconds with no thousands mark, "
            "or all as 2026-01-31T12:00:00Z"
        )
    _refuse_ambiguity(cells, readings, separator)
    return readings[0]


def _refuse_ambiguity(cells: _Cells, readings: list[dict[str, float]], separator: str) -> None:
    """1,234 may be a decimal or a thousand. So may 1.234, where a spreadsheet separates with semicolons."""
    marks = ",." if separator == ";" else ","
    marked = [text for line, text in cells if any(mark in text for mark in marks)]
    grouped = set(marked) if all(map(_MAY_GROUP_THOUSANDS.fullmatch, marked)) else set()
    first = cells[0][1]
    for line, text in cells:
        if abs(readings[0][text]) > _MAX_SECONDS:
            raise InvalidInput(f"line {line} has the time {text[:40]}, too large for seconds: convert it to seconds")
        if text in grouped or len({round(reading[text] - reading[first], 3) for reading in readings}) > 1:
            raise InvalidInput(
                f"line {line} has the time {text!r}, and the file's times can be read in two ways: "
                "write seconds with no thousands mark and one or two decimals, and dates as 2026-01-31T12:00:00Z"
            )


def _number(point: str, text: str) -> float:
    plain = text.replace(point, ".")
    if not _NUMBER.fullmatch(plain) or (point != "." and "." in text):
        raise ValueError(text)
    return float(plain)


def _date_parser(date_formats: Sequence[str]) -> _Parser:
    """Reads ISO 8601, and these ways to write a date, each with or without a time of day."""
    dates, clocks = list(date_formats), [clock + zone for zone in _ZONES for clock in _CLOCKS]

    def parse(text: str) -> float:
        if not _NUMBER.fullmatch(text):  # ISO 8601 would take 20260131 for a date
            with suppress(ValueError):
                return _seconds(datetime.fromisoformat(text))
        date, _space, clock = text.partition(" ")
        day = _parse_as_any(dates, date.removesuffix(","))
        return _seconds(datetime.combine(day, _parse_as_any(clocks, clock.strip()).timetz()) if clock else day)

    return parse


def _parse_as_any(formats: list[str], text: str) -> datetime:
    for place, form in enumerate(formats):
        with suppress(ValueError):
            moment = datetime.strptime(text, form)
            formats.insert(0, formats.pop(place))  # the next row most likely has the same format
            return moment
    raise ValueError(text)


def _seconds(moment: datetime) -> float:
    """A time without a zone is taken as UTC."""
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
