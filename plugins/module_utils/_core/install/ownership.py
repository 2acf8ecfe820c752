"""Our files in folders that are not ours: look before writing one, record it, and give its place back.

Somebody else's file of the same name waits beside ours, under a suffix that no program reads. A file is ours if the
record lists it, or if it starts with one of our signatures, which outlast the record.
"""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from .. import paths, stored_files
from ..changes import Change
from ..errors import DamagedFile
from . import operations

RECORD = "taken.json"
SAVED = ".vpcnet-saved"
NOMADS_SUFFIX = ".nomad.conflist"  # of our copies in Nomad's folder
PLUGIN_DIRS = "plugin-dirs.json"
_SIGNATURE = re.compile(
    rb'^(# Ansible managed: vpcnet\.cni\.|# Written by vpcnet|# HELP vpcnet_|"""The vpcnet CNI plugin)', re.M
)
_SIGNED_WITHIN = 256
_SEARCHED = ("/etc", "/opt", "/srv", "/usr/local", "/var/lib")
_SEARCH_DEPTH = 4  # not as deep as a container's own files


@dataclass
class Taken:
    complete: bool  # false if vpcnet was installed before the record began, or began again
    files: dict[str, str] = field(default_factory=dict)  # the digest of what we wrote; empty if the agent writes it
    folders: list[str] = field(default_factory=list)  # those that we made
    returned: list[str] = field(default_factory=list)  # other people's files that are back in their places


def taken() -> Taken:
    """A damaged record is started again, from the signatures."""

    def parse(found: Any) -> Taken:
        return Taken(bool(found["complete"]), dict(found["files"]), list(found["folders"]), list(found["returned"]))

    with suppress(DamagedFile):
        if record := stored_files.read(paths.CONFIG_DIR / RECORD, parse, "delete it"):
            return record
    return Taken(complete=not (paths.HOME / PLUGIN_DIRS).exists())


def unrecorded(pattern: str) -> list[Path]:
    """Files of this name that an installation may have written before the record began. The caller judges each."""
    if taken().complete:
        return []
    patterns = (f"{root}/{'*/' * depth}{pattern}" for root in _SEARCHED for depth in range(_SEARCH_DEPTH))
    return sorted(Path(name) for each in patterns for name in glob.glob(each))


def is_signed(path: Path) -> bool:
    if path.is_symlink() and path.readlink().is_relative_to(paths.HOME):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_SIGNATURE.search(stream.read(_SIGNED_WITHIN)))


def is_ours(path: Path) -> bool:
    """However damaged it is."""
    return not path.is_dir() and (str(path) in taken().files or is_signed(path))


def is_intact(path: Path) -> bool:
    """Whether the file is as we last wrote it."""
    return was_written(path, _content(path))


def was_written(path: Path, text: str) -> bool:
    """Whether this is what we last wrote there, and have not taken away since."""
    return taken().files.get(str(path)) == _digest(text)


def is_for_nomad(path: Path) -> bool:
    return path.name.endswith(NOMADS_SUFFIX)


def saved(path: Path) -> Path:
    return path.with_name(path.name + SAVED)


def put(path: Path, text: str, mode: int = 0o644, *, shown: bool = True, ours: bool | None = None) -> list[Change]:
    """`ours` is the caller's own judgement of the file that is there."""
    return [_taking(path, text, change, ours) for change in operations.put(path, text, mode, shown=shown)]


def link(path: Path, target: Path) -> list[Change]:
    return [_taking(path, str(target), change, None) for change in operations.link(path, target)]


def reserve(path: Path) -> list[Change]:
    """Make room for a file that the agent writes."""
    if path.parent.is_dir() and (is_ours(path) or not os.path.lexists(path)):
        return []
    make_folder = partial(path.parent.mkdir, parents=True, exist_ok=True)
    return [_taking(path, None, Change(f"make room for {path}", make_folder), None)]


def adopt(*files: Path, written_by_agent: Path | None = None) -> None:
    """Record files that are as we want them already, and so were not written in this run."""
    with _editing() as record:
        record.files.update((str(path), _digest(_content(path))) for path in files)
        if written_by_agent:
            record.files[str(written_by_agent)] = ""


def give_back(path: Path, *, ours: bool | None = None) -> list[Change]:
    """Delete the file if it is still ours, with any draft that a crash left, and put back the one that it replaced."""
    drafts = path.parent.glob(f".{glob.escape(path.name)}.*tmp")
    steps = [change for draft in drafts for change in operations.delete(draft)]
    exists, recorded = os.path.lexists(path), str(path) in taken().files
    if ours is None:
        ours = is_signed(path) or (is_ours(path) and (is_intact(path) or not _content(path)))
    if exists and not ours:
        if recorded:
            warning = f"{path} stays, because somebody has replaced what vpcnet wrote there"
            steps.append(Change(f"forget {path}", partial(_forget, path), warning=warning))
    elif os.path.lexists(saved(path)):
        steps.append(Change(f"move {saved(path)} back to {path}", partial(_release, path)))
    elif exists or recorded:
        steps.append(Change(f"{'delete' if exists else 'forget'} {path}", partial(_release, path)))
    return steps


def remove_folders() -> list[Change]:
    """Those that we made, innermost first."""
    folders = map(Path, sorted(taken().folders, reverse=True))
    return [operations.delete_if_empty(folder) for folder in folders if folder.is_dir()]


def _taking(path: Path, content: str | None, change: Change, ours: bool | None) -> Change:
    foreign = os.path.lexists(path) and (path.is_dir() or not (is_ours(path) if ours is None else ours))

    def take() -> None:
        if foreign:
            operations.rename(path, saved(path))
        # containerd exits when the folder of networks that it watches is deleted, so that one is never ours.
        is_watched = path.suffix == ".conflist" and not is_for_nomad(path)
        made = [] if is_watched else [str(each) for each in path.parents if not each.exists()]
        with _editing() as record:
            record.files[str(path)] = "" if content is None else _digest(content)
            record.returned = [each for each in record.returned if each != str(path)]
            record.folders = sorted({*record.folders, *made})
        operations.apply([change])

    warning = f"{path} is not vpcnet's own file: it is kept as {saved(path)}, and comes back when ours is removed"
    return replace(change, apply=take, warning=warning if foreign else "")


def _release(path: Path) -> None:
    returns = os.path.lexists(saved(path))
    path.unlink(missing_ok=True)
    if returns:
        operations.rename(saved(path), path)
    _forget(path, returned=returns)


def _forget(path: Path, *, returned: bool = True) -> None:
    with _editing() as record:
        record.files.pop(str(path), None)
        if returned:
            record.returned.append(str(path))


@contextmanager
def _editing() -> Iterator[Taken]:
    record, path = taken(), paths.CONFIG_DIR / RECORD
    yield record
    if record.files or record.folders or record.returned:
        operations.apply(operations.put(path, stored_files.render(asdict(record), indent=2)))
    else:
        path.unlink(missing_ok=True)


def _content(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else operations.text_of(path) or ""


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:16]
