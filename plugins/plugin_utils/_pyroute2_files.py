"""Take what a node needs out of the wheel of pyroute2 that the collection carries."""

from __future__ import annotations

import hashlib
import io
import re
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.kernel import pyroute2

# The indented ones are examples in docstrings. A test holds this to what Python really imports.
_IMPORT = re.compile(r"^from (pyroute2[\w.]*) import (\([^)]*\)|[^#\n]*)", re.M)


def needed_by(modules: Iterable[str]) -> dict[str, bytes]:
    """The files of these modules and of all that they import, by their paths in the wheel."""
    files = {}
    due = list(modules)
    while due:
        module = due.pop()
        path = _path_of(module)
        if path and path not in files:
            files[path], imported = _read(path)
            package = module.rpartition(".")[0]
            due += [package, *imported]
    return files


def _path_of(module: str) -> str | None:
    """None for a name that is no module, and for the package itself, whose __init__ is never run."""
    if module == "pyroute2":
        return None
    base = module.replace(".", "/")
    for path in (f"{base}.py", f"{base}/__init__.py"):
        if path in _paths():
            return path
    return None


@cache
def _read(path: str) -> tuple[bytes, list[str]]:
    """A file's content, and the full names of what it imports."""
    content = _wheel().read(path)
    imported = []
    for module, members in _IMPORT.findall(content.decode()):
        imported.append(module)
        imported += [f"{module}.{member}" for member in re.findall(r"\w+", members)]
    return content, imported


@cache
def _paths() -> frozenset[str]:
    return frozenset(_wheel().namelist())


@cache
def _wheel() -> zipfile.ZipFile:
    """In memory, since Ansible's forks would share the position of an open file."""
    remedy = "install the collection again"
    try:
        content = Path(pyroute2.WHEEL).read_bytes()
    except OSError as error:
        raise VpcnetError(f"cannot read {pyroute2.WHEEL} ({error.strerror}): {remedy}") from error
    if hashlib.sha256(content).hexdigest() != pyroute2.SHA256:
        raise VpcnetError(f"{pyroute2.WHEEL} does not have the pinned SHA-256 {pyroute2.SHA256}: {remedy}")
    return zipfile.ZipFile(io.BytesIO(content))
