"""The code under /opt/vpcnet. A release never changes; one link, replaced in one step, says which is current.

    releases/ID/vpcnet               the launcher
    releases/ID/core/vpcnet_core     this package
    releases/ID/core/vpcnet_modules  the Ansible modules
    releases/ID/lib                  the libraries
    current -> releases/ID
    lib -> current/lib

A process holds a shared lock on its release's folder, so its late imports stay there across an upgrade.
"""

from __future__ import annotations

import ctypes
import fcntl
import importlib.util
import os
import py_compile
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import paths, stored_files
from ..errors import DamagedFile, StoreError, VpcnetError
from ..files import write_atomically
from ..paths import CURRENT
from ..version import NODE_FORMAT, VERSION
from . import integrity, operations
from .integrity import MANIFEST

RELEASES = paths.HOME / "releases"
_PARTS = ("core", "lib")
_LAUNCHER = """\
#!{python} -IS
# Ansible managed: vpcnet.cni.runtime
import fcntl, os, sys, warnings

# The lock keeps an upgrade from deleting the release. One that went before we had it has a successor.
for start in ({start}, {current!r}, {current!r}):
    release = os.path.realpath(start)
    try:
        fcntl.flock(os.open(release, os.O_RDONLY), fcntl.LOCK_SH)
        os.stat(release + "/{manifest}")
        break
    except FileNotFoundError:
        continue
else:
    sys.exit("vpcnet is not installed in {current}: run the role vpcnet.cni.runtime on this host")
sys.path[:0] = [release + "/core", release + "/lib"]
sys.dont_write_bytecode = True
sys.argv[0] = release + "/{name}"
warnings.filterwarnings("ignore", message="Boto3 will no longer support Python")

from vpcnet_core.bin.{module} import main

sys.exit(main({arguments}))
"""


@dataclass(frozen=True)
class Release:
    """`core` and `libraries` are the controller's digests of what it ships."""

    core: str
    libraries: str
    python: str


def interpreter() -> str:
    """Without links: python3 may come to mean a version that the compiled libraries were not built for."""
    return os.path.realpath(sys.executable)


def needs(wanted: Release) -> list[str]:
    """The archives, of core and libraries, that the controller must send. Damaged files count as missing."""
    everything = ["core", "libraries"]

    def compare(found: Any) -> list[str]:
        same = found["python"] == wanted.python and found["libraries"] == wanted.libraries
        if not same or found["checksums"]["lib"] != _checksum(CURRENT / "lib"):
            return everything
        sound = (
            found["checksums"]["core"] == _checksum(CURRENT / "core")
            and set(os.listdir(CURRENT)) == {*_PARTS, "vpcnet", MANIFEST}
            and not operations.put(CURRENT / "vpcnet", _command_launcher(wanted.python), 0o755)
        )
        return [] if found["core"] == wanted.core and sound else ["core"]

    try:
        lacking = stored_files.read(CURRENT / MANIFEST, compare, "install the release again")
    except (DamagedFile, StoreError):  # a new release is installed beside that one, so nothing is overwritten
        return everything
    if lacking is None or not CURRENT.is_symlink():
        return everything
    return lacking


def installation_in_words(parts: Sequence[str]) -> str:
    return f"install the {' and the '.join(parts)} in {RELEASES}"


def installed() -> Release | None:
    """What the current release says that it is."""

    def parse(manifest: Any) -> Release:
        return Release(manifest["core"], manifest["libraries"], manifest["python"])

    with suppress(VpcnetError):
        return stored_files.read(CURRENT / MANIFEST, parse, "")
    return None


def install(wanted: Release, core: Path, libraries: Path | None) -> None:
    with unpacked(wanted, core, libraries) as release:
        make_current(release)


@contextmanager
def unpacked(wanted: Release, core: Path, libraries: Path | None) -> Iterator[Path]:
    """A new release beside the current one. Without `libraries`, those of the current one are linked into it."""
    RELEASES.mkdir(parents=True, exist_ok=True)
    release = Path(tempfile.mkdtemp(prefix=f"{wanted.core[:12]}-", dir=RELEASES))
    lock = os.open(release, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH)
        _fill(release, wanted, core, libraries)
        # Or a power cut could leave the link on disk, and the files not.
        if ctypes.CDLL(None, use_errno=True).syncfs(lock):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    except (OSError, zipfile.BadZipFile) as error:
        shutil.rmtree(release)
        raise VpcnetError(f"cannot unpack into {RELEASES}: {error}; what was installed is as it was") from error
    else:
        yield release
    finally:
        os.close(lock)


def make_current(release: Path) -> None:
    point(CURRENT, release.relative_to(paths.HOME))


def prune() -> None:
    """Delete each release that is neither current nor in use."""
    for release in RELEASES.glob("*"):
        if release.is_symlink() or not release.is_dir():
            release.unlink()
            continue
        lock = os.open(release, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if release.resolve() != CURRENT.resolve():
                with suppress(FileNotFoundError, IsADirectoryError):
                    (release / MANIFEST).unlink()
                shutil.rmtree(release)
        except BlockingIOError:
            continue
        finally:
            os.close(lock)


def runs_current(pid: int) -> bool:
    """Whether that process was launched from the current release."""
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        try:
            if descriptor.readlink() == CURRENT.resolve():
                return True
        except FileNotFoundError:
            continue
    return False


def point(link: Path, target: Path) -> None:
    """A restore or a copy that followed links has left a folder in the link's place."""
    if link.is_dir() and not link.is_symlink():
        shutil.rmtree(link)
    operations.relink(link, target)


def _launcher(python: str, **fields: str) -> str:
    return _LAUNCHER.format(python=python, current=str(CURRENT), manifest=MANIFEST, **fields)


def plugin_launcher(python: str, name: str, module: str) -> str:
    return _launcher(python, start=repr(str(CURRENT)), name=name, module=module, arguments="")


def _command_launcher(python: str) -> str:
    start = "os.path.dirname(os.path.realpath(__file__))"
    return _launcher(python, start=start, name="vpcnet", module="cli", arguments="sys.argv[1:]")


def _fill(release: Path, wanted: Release, core: Path, libraries: Path | None) -> None:
    release.chmod(0o755)
    _unpack(core, release / "core")
    if libraries:
        _unpack(libraries, release / "lib")
    else:
        shutil.copytree(CURRENT / "lib", release / "lib", copy_function=os.link)
    write_atomically(release / "vpcnet", _command_launcher(wanted.python).encode(), 0o755)
    origin = {"core": wanted.core, "libraries": wanted.libraries, "python": wanted.python}
    on_disk = {
        "version": VERSION,
        "node_format": NODE_FORMAT,
        "byte_code": sys.implementation.cache_tag,
        "checksums": {part: _checksum(release / part) for part in _PARTS},
    }
    (release / MANIFEST).write_text(stored_files.render({**origin, **on_disk}))


def _unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(folder)
    compile_missing(folder)


def compile_missing(folder: Path) -> None:
    """Hashes stand in for times, which neither an archive nor a copied disk keeps."""
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    for source in folder.rglob("*.py"):
        if not os.path.exists(importlib.util.cache_from_source(str(source), optimization="")):
            py_compile.compile(str(source), optimize=0, invalidation_mode=mode, quiet=2)


def _checksum(folder: Path) -> str:
    return integrity.checksum(folder, sys.implementation.cache_tag)
