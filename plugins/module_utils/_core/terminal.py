"""Text for a terminal of 100 columns. Names come from runtimes and from AWS, and stay text here."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 100
_GLUE = "\0"  # printable() leaves none in the text


def printable(text: str) -> str:
    """Control characters steer a terminal, and XML cannot hold them at all."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def wrapped(text: str, lead: str = "") -> list[str]:
    """The first line starts with `lead`, and the others are indented as far. A `command` stays whole if it fits."""
    glued = re.sub(r"`[^`]*`", lambda quoted: quoted[0].replace(" ", _GLUE), printable(text))
    wrapper = textwrap.TextWrapper(WIDTH, lead, " " * len(lead), break_on_hyphens=False)
    return [line.replace(_GLUE, " ") for line in wrapper.wrap(glued)] or [lead.rstrip()]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """The last column takes the width that is left, and goes on in further lines. No rows make no lines."""
    cells = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) + 2 for column in zip(*cells)]
    leads = ("".join(cell.ljust(width) for cell, width in zip(row[:-1], widths)) for row in cells)
    return [line for lead, row in zip(leads, cells) for line in wrapped(row[-1], lead)] if len(cells) > 1 else []
