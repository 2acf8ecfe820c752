"""The file and command operations that the roles plan with."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from ..changes import Change
from ..errors import VpcnetError
from ..files import sync_directory, write_atomically

# Runs a program, and gives its exit status, output and error output.
RunCommand = Callable[[Sequence[str]], tuple[int, str, str]]


def apply(changes: Sequence[Change]) -> None:
    """For a change that is made of others."""
    for change in changes:
        if change.apply:
            change.apply()


def text_of(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def put(path: Path, text: str, mode: int = 0o644, *, shown: bool = True) -> list[Change]:
    found = text_of(path)
    if found == text and stat.S_IMODE(path.stat().st_mode) == mode:
        return []
    before, after = (found or "", text) if shown else ("", "")
    return [Change(f"write {path}", lambda: write_atomically(path, text.encode(), mode), before, after)]


def link(path: Path, target: Path) -> list[Change]:
    if path.is_symlink() and path.readlink() == target:
        return []
    return [Change(f"link {path} to {target}", lambda: relink(path, target))]


def relink(path: Path, target: Path) -> None:
    """At no moment is `path` missing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(path)
    sync_directory(path.parent)


def delete(path: Path) -> list[Change]:
    if not os.path.lexists(path):
        return []
    is_tree = path.is_dir() and not path.is_symlink()
    return [Change(f"delete {path}", lambda: shutil.rmtree(path) if is_tree else path.unlink(missing_ok=True))]


def delete_if_empty(folder: Path) -> Change:
    def remove() -> None:
        try:
            folder.rmdir()
        except OSError as error:  # a mount point is busy, and a link to a folder is somebody's own
            if error.errno not in (errno.ENOTEMPTY, errno.ENOENT, errno.EBUSY, errno.ENOTDIR):
                raise

    return Change(f"delete {folder} if it is empty", remove)


def rename(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        retire(target)
    source.rename(target)
    sync_directory(target.parent)


def retire(path: Path) -> None:
    """Rename the file with a number at its end, since other people's files are never deleted."""
    number = 1
    while os.path.lexists(f"{path}.{number}"):
        number += 1
    path.rename(f"{path}.{number}")


def command(run: RunCommand, *arguments: str, remedy: str = "") -> Change:
    return Change(" ".join(arguments), lambda: output(run, *arguments, remedy=remedy))


def attempt(run: RunCommand, *arguments: str) -> Change:
    """A command that may fail."""
    return Change(" ".join(arguments), lambda: run(arguments))


def output(run: RunCommand, *arguments: str, remedy: str = "") -> str:
    status, stdout, stderr = run(arguments)
    if status:
        reason = " ".join((stderr or stdout).split())[-400:]
        raise VpcnetError(f"`{' '.join(arguments)}` failed: {reason} {remedy}".strip())
    return stdout
