"""What the role cni has set up for podman, Docker and Nomad. The agent keeps it so, and the doctor checks it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ... import paths, stored_files
from ...changes import Change
from ...errors import DamagedFile
from .. import operations

PATH = paths.CONFIG_DIR / "runtimes.json"


@dataclass(frozen=True)
class Record:
    docker: tuple[str, ...] = ()  # the names of its networks, the role's own first
    files: Mapping[Path, str] = field(default_factory=dict)  # with their text


def read() -> Record:
    """A damaged record is written again by the next play."""

    def parse(found: Any) -> Record:
        files = {Path(name): str(text) for name, text in found["files"].items()}
        return Record(tuple(map(str, found["docker"])), files)

    with suppress(DamagedFile):
        return stored_files.read(PATH, parse, "delete it") or Record()
    return Record()


def put(record: Record) -> list[Change]:
    if record == Record():
        return operations.delete(PATH)
    content = {"docker": record.docker, "files": {str(path): text for path, text in record.files.items()}}
    return operations.put(PATH, stored_files.render(content, indent=2), shown=False)
