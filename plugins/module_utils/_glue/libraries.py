"""Let a module import the libraries that the role runtime installed, unless they are damaged.

A file that was cut short fails in any way, up to a bus error. So damaged libraries count as missing, which every module
can explain. They are checked at the first import of one, since most modules need none.
"""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder
from pathlib import Path

from .._core import paths
from .._core.install import integrity


class _Gate:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._checked = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """Finds nothing itself: the usual finders come next."""
        if not self._checked and path is None and PathFinder.find_spec(name, [str(self._folder)]):
            self._checked = True
            if not integrity.libraries_are_damaged(self._folder.parent):
                sys.path.insert(0, str(self._folder))


def offer() -> None:
    if paths.LIBRARIES.is_dir():
        sys.dont_write_bytecode = True  # a release never changes
        sys.meta_path.insert(0, _Gate(paths.LIBRARIES.resolve()))
