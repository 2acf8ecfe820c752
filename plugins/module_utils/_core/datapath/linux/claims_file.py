"""The record of the tables and marks that we took, and iproute2's names for other people's tables."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ... import paths, stored_files
from ...errors import DamagedFile, VpcnetError
from ...files import write_atomically
from ...pool.option_types import MARK_MASKS
from ..model import Claims

_RECORD = paths.STATE_DIR / "routing.json"
_IPROUTE2 = (Path("/etc/iproute2"), Path("/usr/share/iproute2"), Path("/usr/lib/iproute2"))
_NAMED_TABLE = re.compile(r"^[ \t]*(?:0x([0-9a-fA-F]+)|([0-9]+))[ \t]+[^\s#]", re.MULTILINE)


def load() -> Claims:
    """Without a readable record, the kernel's own rules tell what we hold."""
    with suppress(VpcnetError):
        return _read() or Claims()
    return Claims()


def save(claims: Claims) -> None:
    with suppress(DamagedFile):
        _read()  # refuses a newer release's file
    tables = []
    for (card, device), table in claims.tables.items():
        tables.append({"network_card": card, "device": device, "table": table})
    write_atomically(_RECORD, stored_files.render({"tables": tables, "mark_mask": claims.mask}, indent=2).encode())


def named_tables() -> frozenset[int]:
    found: set[int] = set()
    for folder in _IPROUTE2:
        for path in (folder / "rt_tables", *folder.glob("rt_tables.d/*.conf")):
            with suppress(OSError):
                for hexadecimal, decimal in _NAMED_TABLE.findall(path.read_text(errors="replace")):
                    found.add(int(hexadecimal, 16) if hexadecimal else int(decimal))
    return frozenset(found)


def _read() -> Claims | None:
    return stored_files.read(_RECORD, _parse, "delete it")


def _parse(document: Any) -> Claims:
    tables = {}
    for entry in document["tables"]:
        place = int(entry["network_card"]), int(entry["device"])
        tables[place] = int(entry["table"])
    mask = int(document["mark_mask"])
    if mask not in MARK_MASKS or not all(0 < each < 1 << 32 for each in tables.values()):
        raise ValueError("a table or the mask is out of range")
    return Claims(tables, mask)
