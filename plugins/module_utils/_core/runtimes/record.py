"""What the role cni has set up for podman, Docker and Nomad. The agent keeps it so, and the doctor checks it."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import paths, stored_files
from ..errors import DamagedFile

PATH = paths.CONFIG_DIR / "runtimes.json"
POLL = 1.0  # seconds between the agent's looks at the runtimes' networks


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


def render(record: Record) -> str:
    content = {"docker": record.docker, "files": {str(path): text for path, text in record.files.items()}}
    return stored_files.render(content, indent=2)


def stamp() -> object:
    """Changes when a play replaces any record. One that is only a moment old may change again within the same tick."""
    with suppress(FileNotFoundError):
        changed = os.stat(paths.CONFIG_DIR).st_mtime
        return changed, time.time() > changed + POLL
    return None
