"""Install the allowlist, remember the one that it replaced, and give that one back.

Each conflist that brings an allowlist has a record. One's original may be the list that another installed, so the
records form a chain back to the host's own.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ... import paths, stored_files
from ...changes import Change
from ...errors import InvalidInput, MissingLibrary
from ...files import write_atomically
from ...tuning import allowlist
from ...tuning.allowlist import Allowlist
from ...tuning.apply import allowlist_file
from .. import operations, ownership
from . import directory
from .desired_config import unless_library_is_missing

_MODE = 0o644


@dataclass(frozen=True)
class Original:
    content: bytes | None  # None stands for no file
    mode: int = _MODE
    link: str = ""  # where it pointed, if it was a link


@dataclass(frozen=True)
class Record:
    original: Original
    installed: bytes | None  # None stands for no file


def plan(wanted: Allowlist, conf_dir: Path, *, check: bool) -> tuple[list[Change], list[str]]:
    """For the module tuning_allowlist: the changes, and warnings."""
    warnings = wanted.advice()
    with unless_library_is_missing("the allowlist's patterns were not checked", warnings if check else None):
        wanted.validate()
        warnings += denial_warnings(wanted, directory.entries(conf_dir))
    return replace(allowlist_file.read(), wanted.render()), warnings


def removal() -> list[Change]:
    return replace(allowlist_file.read(), None)


def replace(before: bytes | None, after: bytes | None) -> list[Change]:
    """None stands for no file."""
    return put_back(before, Original(after))


def put_back(before: bytes | None, after: Original) -> list[Change]:
    if before == after.content:
        return []
    old, new = ((content or b"").decode(errors="replace") for content in (before, after.content))
    verb = "delete" if after.content is None else "write"
    return [Change(f"{verb} {paths.ALLOWLIST}", partial(_write, paths.ALLOWLIST, after), old, new)]


def parsed(content: bytes | None) -> Allowlist | None:
    return None if content is None else allowlist.as_installed(content, str(paths.ALLOWLIST))


def allows(content: bytes | None, keys: list[str]) -> bool:
    found = parsed(content)
    try:
        return found is None or not found.denied(keys)
    except InvalidInput:
        return False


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


def every_record() -> list[Path]:
    return sorted(paths.CONFIG_DIR.glob(record_of(Path("*")).name))


def remember(record: Path, installed: bytes) -> list[Change]:
    """Note what is about to be installed and, the first time, what is there now."""
    earlier = read_record(record)
    steps = put_record(record, Record(earlier.original if earlier else present_one(), installed))
    # A later record leads back to this one by what this one installed.
    if earlier and earlier.installed not in (None, installed):
        steps += _hand_over(record, earlier.installed, Original(installed))
    return steps


def installed_with(conflist: Path) -> bytes | None:
    """The allowlist that was last installed together with this conflist."""
    found = read_record(record_of(conflist))
    return found.installed if found else None


def given_back(
    going: Sequence[Path], others: Sequence[directory.Entry], *, leaving: bool
) -> tuple[Original, list[Change]]:
    """The allowlist once these records have gone, and the changes to make after it has been written.

    It stays as it is if somebody has changed it since, or if the networks in `others` need it. When ours is `leaving`
    the node, they also need a list that would otherwise give way to none.
    """
    present = original = present_one()
    newest_first = sorted(going, key=lambda record: -record.stat().st_mtime)
    left = {record: found for record in newest_first if (found := read_record(record))}
    while last := next((name for name, each in left.items() if each.installed == original.content), None):
        original = left.pop(last).original
    closing = [change for record in going for change in operations.delete(record)]
    if users := [str(entry.path) for entry in others if _needs(entry, present, original, leaving=leaving)]:
        return present, [_staying(f"the network in {', '.join(users)} needs it", original), *closing]
    for record, found in left.items():
        if successors := _hand_over(record, found.installed, found.original, besides=going):
            closing = successors + closing
        elif original.content not in (None, found.original.content):
            closing.insert(0, _staying("somebody has changed it since it was installed", found.original))
    return original, closing


def _staying(reason: str, earlier: Original) -> Change:
    warning = f"{paths.ALLOWLIST} stays as it is, because {reason}"
    if earlier.content is None:
        return Change(f"leave {paths.ALLOWLIST}", warning=warning)
    saved = ownership.saved(paths.ALLOWLIST)
    warning += f"; the one from before is in {saved}"
    return Change(f"write {saved}", partial(_write, saved, earlier), warning=warning)


def _needs(entry: directory.Entry, present: Original, original: Original, *, leaving: bool) -> bool:
    keys = entry.conflist.sysctl_keys
    if not keys or present.content in (None, original.content):
        return False
    try:
        breaks = leaving if original.content is None else not allows(original.content, keys)
        return breaks and allows(present.content, keys)
    except MissingLibrary:
        return True  # There is no telling, and the present list is the one that the network has run with.


def _hand_over(record: Path, installed: bytes | None, original: Original, besides: Sequence[Path] = ()) -> list[Change]:
    """Give `original` to each other record whose own original is the list `installed`."""
    others = {other: read_record(other) for other in every_record() if other != record and other not in besides}
    return [
        change
        for other, found in others.items()
        if found and installed is not None and found.original.content == installed
        for change in put_record(other, Record(original, found.installed))
    ]


def present_one() -> Original:
    content, path = allowlist_file.read(), paths.ALLOWLIST
    if content is None:
        return Original(None)
    return Original(content, stat.S_IMODE(path.stat().st_mode), os.readlink(path) if path.is_symlink() else "")


def _write(path: Path, wanted: Original) -> None:
    if wanted.content is None:
        path.unlink()
    elif wanted.link and (path.parent / wanted.link).is_file():
        operations.relink(path, Path(wanted.link))
    else:
        write_atomically(path, wanted.content, wanted.mode)


def put_record(path: Path, record: Record) -> list[Change]:
    original = record.original
    before, installed = (
        None if content is None else content.decode(errors="surrogateescape")
        for content in (original.content, record.installed)
    )
    document = {"allowlist": before, "mode": original.mode, "link": original.link, "installed": installed}
    return operations.put(path, stored_files.render(document), shown=False)


def read_record(record: Path) -> Record | None:
    def parse(document: Any) -> Record:
        before, installed = (
            None if text is None else text.encode(errors="surrogateescape")
            for text in (document["allowlist"], document.get("installed"))
        )
        return Record(Original(before, int(document.get("mode", _MODE)), document.get("link", "")), installed)

    return stored_files.read(record, parse, "delete it, and the allowlist stays as it is")
