"""Whether a release's files are still those that were unpacked."""

from __future__ import annotations

import importlib.util
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import stored_files
from ..errors import VpcnetError

MANIFEST = "release.json"
# Another Python, or one run with -O, leaves byte code that the release's own programs never load.
_BYTE_CODE = re.compile(r".+\.(cpython-\d+(?:\.opt-\d)?)\.pyc")


def checksum(folder: Path, byte_code: str) -> str:
    """Of every name, mode and byte in the folder. It guards against accidents only, so a CRC will do, and is fast.

    `byte_code` is the tag, such as cpython-311, of the Python that runs the release.
    """
    total = 0
    try:
        for name, entry in _entries(str(folder), "", byte_code):
            mode = entry.stat(follow_symlinks=False).st_mode
            total = zlib.crc32(os.fsencode(f"{name}\0{mode & ~stat.S_ISGID}\0"), total)
            if stat.S_ISREG(mode):
                with open(entry.path, "rb", buffering=0) as stream:
                    total = zlib.crc32(stream.readall(), total)
    except OSError as error:
        return f"unreadable: {error}"
    return f"{total:08x}"


def platform() -> dict[str, str]:
    """What a release's compiled files are built for, and so what the controller must know of this node."""
    python = "{}.{}".format(*sys.version_info)
    return {"cpu": os.uname().machine, "python": python, "magic": importlib.util.MAGIC_NUMBER.hex()}


def has_core(release: Path, digest: str) -> bool:
    """Whether this process can run the release's code, and would then run the very code that has this digest."""
    return _has(release, "core", "core", digest)


def has_libraries(release: Path, digest: str) -> bool:
    return _has(release, "libraries", "lib", digest)


def _has(release: Path, part: str, folder: str, digest: str) -> bool:
    tag = sys.implementation.cache_tag

    def matches(manifest: Any) -> bool:
        # The byte code of another Python, or of this one with -O, is not in the checksum.
        if manifest[part] != digest or manifest["byte_code"] != tag or sys.flags.optimize:
            return False
        return bool(manifest["checksums"][folder] == checksum(release / folder, tag))

    with suppress(VpcnetError):
        return bool(stored_files.read(release / MANIFEST, matches, ""))
    return False


def libraries_are_damaged(release: Path) -> bool:
    """False where there is no telling, since the manifest has no checksum or cannot be read."""

    def differs(manifest: Any) -> bool:
        return bool(manifest["checksums"]["lib"] != checksum(release / "lib", manifest["byte_code"]))

    with suppress(VpcnetError):
        return bool(stored_files.read(release / MANIFEST, differs, ""))
    return False


def _entries(folder: str, prefix: str, byte_code: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        compiled = _BYTE_CODE.fullmatch(entry.name)
        if compiled and compiled[1] != byte_code:
            continue
        yield prefix + entry.name, entry
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path, f"{prefix}{entry.name}/", byte_code)
