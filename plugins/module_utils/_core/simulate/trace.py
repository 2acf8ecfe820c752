"""Read a trace, `node,start,end` with one container a row, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import InvalidInput
from . import trace_times

_SEPARATORS = ",;\t| "
_COLUMNS = {
    "node": ("node", "nodename", "nodeid", "host", "hostname", "instance", "instanceid"),
    "start": ("start", "starttime", "started", "startedat", "starts", "startseconds"),
    "end": ("end", "endtime", "ended", "endedat", "ends", "endseconds", "stop", "stoptime", "finished", "finishedat"),
}
_NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "running")
_HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Container:
    """In seconds from the trace's first start."""

    start: float
    end: float | None = None  # it was still running


@dataclass(frozen=True)
class _Row:
    line: int
    node: str
    start: str
    end: str


def parse(text: str, source: str) -> dict[str, list[Container]]:
    """Each node's containers, in the order of their starts."""
    try:
        if "\0" in text:
            raise InvalidInput("it is not a text file: save it as CSV, in UTF-8")
        lines = io.StringIO(text.replace("\ufeff", ""), newline=None).readlines()
        at, separator, header = _find_header(lines)
        return _containers(list(_rows(lines, at, separator, header)), separator)
    except InvalidInput as error:
        raise InvalidInput(f"{source}: {error}") from None


def _containers(rows: list[_Row], separator: str) -> dict[str, list[Container]]:
    if not rows:
        raise InvalidInput("there is no container below the header: give a trace with at least one row")
    cells = [(row.line, text) for row in rows for text in (row.start, row.end) if text]
    seconds = trace_times.read(cells, separator=separator)
    origin = min(seconds[row.start] for row in rows)
    nodes: dict[str, list[Container]] = {}
    for row in rows:
        start = round(seconds[row.start] - origin, 3)
        end = round(seconds[row.end] - origin, 3) if row.end else None
        if end is not None and end < start:
            raise InvalidInput(
                f"line {row.line} ends at {row.end}, before its start at {row.start}: "
                "write the time of the end, not a duration, or leave it empty for a running container"
            )
        nodes.setdefault(row.node, []).append(Container(start, end))
    return {name: sorted(nodes[name], key=_order) for name in sorted(nodes)}


def _order(container: Container) -> tuple[float, bool, float]:
    return container.start, container.end is None, container.end or 0


def _rows(lines: list[str], at: int, separator: str, header: list[str]) -> Iterator[_Row]:
    places = _places(header)
    if "end" not in places:
        raise InvalidInput("no column is called end: rename the one with the end times, or add an empty one")
    for line, cells in _cells(lines, at + 1, separator):
        # The outputs of several nodes, one after the other, repeat the header. Release 0.1.0's has fewer columns.
        names = [_name(cell) for cell in cells]
        if all(_cell(names, place) == header[place] for place in places.values()):
            header = names
            continue
        if not any(cells):
            continue
        node, start, end = (_cell(cells, places.get(column)) for column in _COLUMNS)
        if cells[0].startswith("#"):
            if start:
                raise InvalidInput(f"line {line} may be a comment or a row: remove the line, or the # at its start")
            continue
        if any(cells[len(header) :]):
            raise InvalidInput(
                f"line {line} has more fields than the header: put quotes round a value that contains {separator!r}"
            )
        if start.lower() in _NO_VALUE:
            raise InvalidInput(f"line {line} has no start: give it one, or remove the line")
        if "node" in places and not node:
            raise InvalidInput(f"line {line} has no node: name it on every line")
        yield _Row(line, node, start, "" if end.lower() in _NO_VALUE else end)


def _cells(lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    body = (line.strip() + "\n" if separator == " " else line for line in lines[first:])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    line = first + 1
    try:
        for cells in reader:
            swallowed_the_rest = line < len(lines) == first + reader.line_num
            if swallowed_the_rest and "".join(lines[line - 1 :]).count('"') % 2:
                raise InvalidInput(f"line {line} opens a quote that is never closed: close or remove it")
            yield line, [cell.strip() for cell in cells]
            line = first + reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"line {line} is not CSV ({error}): look there for a quote that is not closed") from None


def _cell(cells: list[str], place: int | None) -> str:
    return cells[place] if place is not None and place < len(cells) else ""


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Titles and comments may stand above it. csv.Sniffer guesses from the data, and is misled by times."""
    for at, line in enumerate(lines[:_HEADER_WITHIN]):
        for separator in _SEPARATORS:
            header = [_name(cell) for number, cells in _cells([line[:10_000]], 0, separator) for cell in cells]
            places = _places(header)
            # Any sentence splits at its spaces, so there it takes all three names to make a header.
            named = "start" in places and len(places) >= (3 if separator == " " else 2)
            if named and not _is_comment(line, header):
                return at, separator, header
    raise InvalidInput("no header names the columns: make the first line node,start,end")


def _is_comment(line: str, header: list[str]) -> bool:
    """Some tools write the header itself behind a #."""
    return line.lstrip().startswith("#") and len(_places(header)) < len(_COLUMNS)


def _places(header: list[str]) -> dict[str, int]:
    places = {}
    for column, names in _COLUMNS.items():
        name = next((name for name in names if name in header), None)
        if name is not None:
            if header.count(name) > 1:
                raise InvalidInput(f"two columns are called {name}: rename or remove one")
            places[column] = header.index(name)
    return places


def _name(cell: str) -> str:
    """Start Time, start_time and "start (s)" alike. Another unit stays in the name, which is then not known."""
    return re.sub(r"[(\[]\s*(s|secs?|seconds|utc)\s*[)\]]|[\W_]", "", cell.lower())
