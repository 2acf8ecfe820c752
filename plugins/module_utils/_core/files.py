"""Read a user's text file, and replace a file whole or not at all."""

from __future__ import annotations

import contextlib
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
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
        try:
            with os.fdopen(descriptor, "wb") as stream:
                os.fchmod(descriptor, mode)
                stream.write(content)
                stream.flush()
                os.fsync(descriptor)
            os.replace(draft, path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
        sync_directory(path.parent)
    except OSError as error:
        raise VpcnetError(f"cannot write {path}: {error.strerror}") from error


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
