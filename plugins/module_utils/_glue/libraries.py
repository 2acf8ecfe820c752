"""Let a module import the libraries that the role runtime installed, unless they are damaged.

A file that was cut short fails in any way, up to a bus error. So damaged libraries count as missing, which every module
can explain. They are checked at the first import of one, since most modules need none.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from .._core import paths
from .._core.install import integrity

# The launcher and the module each have their own copy of this file, so they share no variable but the process's.
_LENT = "VPCNET_LENT"


class _Gate:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checked = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Finds nothing itself: the usual finders come next."""
        if self._checked or path is not None or not PathFinder.find_spec(name, [str(self._folder)]):
            return
        self._checked = True
        if not integrity.libraries_are_damaged(self._folder.parent):
            position = 1 if lent() else 0
            sys.path.insert(position, str(self._folder))


def offer() -> None:
    if paths.LIBRARIES.is_dir():
        sys.meta_path.insert(0, _Gate(paths.LIBRARIES.resolve()))


def lend(folder: str) -> None:
    """What the controller has sent for this task comes before all that is installed."""
    os.environ[_LENT] = folder
    sys.path.insert(0, folder)


def lent() -> Path | None:
    """The temporary folder of what was sent, if anything was."""
    return Path(os.environ[_LENT]) if _LENT in os.environ else None
