"""Install the allowlist, and remember the one that a conflist's own replaced."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

from ... import paths, stored_files
from ...changes import Change
from ...files import write_atomically
from ...tuning import allowlist
from ...tuning.allowlist import Allowlist
from ...tuning.apply import allowlist_file
from .. import operations
from . import directory
from .desired_config import unless_library_is_missing


def plan(wanted: Allowlist, conf_dir: Path, *, check: bool) -> tuple[list[Change], list[str]]:
    """The changes, and warnings."""
    warnings = wanted.advice()
    with unless_library_is_missing("the allowlist's patterns were not checked", warnings if check else None):
        wanted.validate()
        warnings += denial_warnings(wanted, directory.entries(conf_dir))
    return replace(allowlist_file.read(), wanted.render()), warnings


def removal() -> list[Change]:
    return replace(allowlist_file.read(), None)


def replace(before: bytes | None, after: bytes | None) -> list[Change]:
    """None stands for no file."""
    if before == after:
        return []
    old, new = ((content or b"").decode(errors="replace") for content in (before, after))
    if after is None:
        return [Change(f"delete {paths.ALLOWLIST}", paths.ALLOWLIST.unlink, old, new)]
    return [Change(f"write {paths.ALLOWLIST}", partial(write_atomically, paths.ALLOWLIST, after), old, new)]


def parsed(content: bytes | None) -> Allowlist | None:
    return None if content is None else allowlist.as_installed(content, str(paths.ALLOWLIST))


def denial_warnings(wanted: Allowlist, entries: list[directory.Entry]) -> list[str]:
    denied = {entry.path: wanted.denied(entry.conflist.sysctl_keys) for entry in entries}
    return [
        f"the allowlist denies {', '.join(keys)} in {path}, so that network's containers will not start: "
        "allow the sysctl, or take it out of that file"
        for path, keys in denied.items()
        if keys
    ]


def record_of(conflist: Path) -> Path:
    return paths.CONFIG_DIR / f"allowlist-before-{conflist.stem}.json"


def remember(record: Path, original: bytes | None) -> list[Change]:
    if os.path.lexists(record):
        return []
    text = None if original is None else original.decode(errors="surrogateescape")
    return operations.put(record, stored_files.render({"allowlist": text}), shown=False)


def recall(record: Path) -> bytes | None:
    def parse(document: Any) -> bytes | None:
        text: str | None = document["allowlist"]
        return None if text is None else text.encode(errors="surrogateescape")

    return stored_files.read(record, parse, "delete it, and the allowlist stays as it is")
