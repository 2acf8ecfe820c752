"""The published ports, in a file for each link.

They are in /run, which lasts as long as containers do. So a store that is lost takes no port with it.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import paths, stored_files
from ..errors import DamagedFile, VpcnetError
from ..files import write_atomically
from ..pool.option_types import parse_address
from .index import Published
from .mappings import parse

_FOLDER = paths.RUN_DIR / "ports"
# Until its upgrade, a node has all links in this one.
SINGLE_FILE = paths.RUN_DIR / "ports.json"


def read() -> dict[str, Published]:
    """By link, the earliest first. A link may have gone since."""
    found = {}
    for path in (SINGLE_FILE, *_FOLDER.glob("*.json")):
        found.update(read_file(path))
    return dict(sorted(found.items(), key=lambda pair: pair[1].order))


def read_file(path: Path) -> dict[str, Published]:
    with suppress(DamagedFile):
        return stored_files.read(path, _links, "delete it") or {}
    return {}


def write(link: str, published: Published) -> None:
    mappings = [{name: getattr(each, name) for name in each.__slots__} for each in published.mappings]
    entry = {**vars(published), "mappings": mappings}  # asdict() would take 1 KiB for each port
    write_atomically(_FOLDER / f"{link}.json", stored_files.render({"links": {link: entry}}).encode(), 0o600)


def delete(link: str) -> None:
    path = _FOLDER / f"{link}.json"
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise VpcnetError(f"cannot delete {path}: {error.strerror}") from error


def _links(document: Mapping[str, Any]) -> dict[str, Published]:
    return {link: _published(entry) for link, entry in document["links"].items()}


def _published(entry: Mapping[str, Any]) -> Published:
    mappings = tuple(parse(**each) for each in entry["mappings"])
    addresses = tuple(parse_address("address", each) for each in entry["addresses"])
    reserved, order = tuple(entry.get("reserved", ())), int(entry.get("order", 0))
    return Published(entry["container"], entry["name"], addresses, mappings, reserved, order)
