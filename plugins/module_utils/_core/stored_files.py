"""The reader of every small JSON file that we keep on a node. Each file says which format version it has."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .errors import DamagedFile, InvalidInput, NewerFormat, StoreError

VERSION = 1
_Value = TypeVar("_Value")


def read(
    path: Path,
    parse: Callable[[Any], _Value],
    remedy: str,
    *,
    version_of: Callable[[Any], object] = lambda document: document["format"],
    newest: int = VERSION,
) -> _Value | None:
    """None if there is no file. `parse` may fail in any way on wrong content; `remedy` then tells what to do."""
    try:
        document = json.loads(path.read_bytes())
        version = version_of(document)
        if not any(version in (known, str(known)) for known in range(1, newest + 1)):
            raise NewerFormat(f"{path} has format version {version}, not {newest}: install the release that wrote it")
        return parse(document)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, InvalidInput) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DamagedFile(f"{path} is not valid ({cause}); {remedy}") from error


def render(content: Mapping[str, Any], *, indent: int | None = None) -> str:
    return json.dumps({"format": VERSION, **content}, indent=indent) + "\n"
