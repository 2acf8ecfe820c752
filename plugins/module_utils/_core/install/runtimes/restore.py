"""Put back the files of networks that a runtime has deleted, as `podman system prune` does with all that are idle.

A file that a play took away is no longer recorded as ours, so `staged` and `remove` hold.
"""

from __future__ import annotations

import glob
import os
from pathlib import Path

from ...files import write_atomically
from ...runtimes import record
from .. import ownership
from ..cni import installed, registry


def written() -> dict[Path, str]:
    return {**{each.path: each.text for each in installed.every()}, **record.read().files}


def missing() -> dict[Path, str]:
    return {
        path: text
        for path, text in written().items()
        if not os.path.lexists(path) and ownership.was_written(path, text) and not _was_renamed(path)
    }


def put_back() -> None:
    os.umask(0o022)
    for path, text in missing().items():
        write_atomically(path, text.encode())
    registry.update()


def _was_renamed(path: Path) -> bool:
    """An operator, Cilium and Multus all switch a network off by adding to its file's name."""
    return any(ownership.SAVED not in each.name for each in path.parent.glob(f"{glob.escape(path.name)}?*"))
