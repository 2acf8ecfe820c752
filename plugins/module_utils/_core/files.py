"""Read a user's text file, and replace a file whole or not at all."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import tempfile
from pathlib import Path

from .errors import InvalidInput, VpcnetError


def read_text(path: str | Path, errors: str = "strict") -> str:
    """UTF-8 or UTF-16, without its byte order mark. `errors` is as for bytes.decode()."""
    try:
        content = Path(path).read_bytes()
        return content.decode(json.detect_encoding(content), errors)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InvalidInput(f"{path} is neither UTF-8 nor UTF-16 text ({error}): save it as UTF-8") from error


def write_atomically(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace `path` durably. The draft's name starts with a dot and ends in .tmp, so no CNI runtime reads it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        while not _replace(path, content, mode):
            continue
        _drop_drafts(path)
        sync_directory(path.parent)
    except OSError as error:
        raise VpcnetError(f"cannot write {path}: {error.strerror}") from error


def _replace(path: Path, content: bytes, mode: int) -> bool:
    """False if another writer of the same file has finished meanwhile, and dropped this draft."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            os.fchmod(descriptor, mode)
            stream.write(content)
            stream.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except FileNotFoundError:
        return False
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    return True


def _drop_drafts(path: Path) -> None:
    """Each kill or power cut during a write leaves one."""
    for draft in glob.glob(f"{glob.escape(str(path.parent))}/.{glob.escape(path.name)}.????????.tmp"):
        with contextlib.suppress(OSError):
            os.unlink(draft)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
