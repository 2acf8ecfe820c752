"""The two archives that a node is sent, built once and kept in the controller's cache."""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import re
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import releases
from . import _wheels

_CORE = Path(__file__).parents[1] / "module_utils/_core"
# botocore describes 400 services. We call EC2; the others supply credentials.
_UNUSED = re.compile(r"botocore/data/(?!(ec2|sts|sso|sso-oidc|signin)/)[^/]+/|boto3/(data|examples)/|.*/examples-1\.")


def core_digest() -> str:
    digest = hashlib.sha256()
    for name, content in _core_files().items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


def libraries_digest() -> str:
    return hashlib.sha256(_wheels.PINS.read_bytes() + _UNUSED.pattern.encode()).hexdigest()


def description() -> dict[str, str]:
    """All that a node needs to tell whether it is up to date."""
    client = re.sub(r"\A#!.*\n", "", (_CORE / "bin/cni_plugin.py").read_text(encoding="utf-8"))
    return {"core": core_digest(), "libraries": libraries_digest(), "client": client}


def core(magic: str) -> Path:
    def fill(folder: Path) -> None:
        for name, content in _core_files().items():
            path = folder / "vpcnet_core" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    return _cached(f"core-{core_digest()[:16]}", magic, fill)


def libraries(target: _wheels.Target, magic: str, source: _wheels.Source) -> Path:
    def fill(folder: Path) -> None:
        for wheel in _wheels.fetch(target, _cache() / "wheels", source):
            with zipfile.ZipFile(wheel) as opened:
                opened.extractall(folder, [name for name in opened.namelist() if not _UNUSED.match(name)])

    return _cached(f"libraries-{libraries_digest()[:16]}-{target.python}-{target.cpu}", magic, fill)


def _core_files() -> dict[str, bytes]:
    return {str(path.relative_to(_CORE)): path.read_bytes() for path in sorted(_CORE.rglob("*.py"))}


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vpcnet"


def _cached(name: str, magic: str, fill: Callable[[Path], None]) -> Path:
    """Of many forks, one builds and the others wait. `magic` names the node's byte code."""
    # Compiling here, once, saves each node some seconds.
    compiled = magic == importlib.util.MAGIC_NUMBER.hex()
    archive = _cache() / f"{name}-{magic if compiled else 'source'}.zip"
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with (archive.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not zipfile.is_zipfile(archive):
                _build(archive, fill, compiled=compiled)
    except OSError as error:
        raise VpcnetError(
            f"cannot fill the controller's cache {archive.parent}: {error}; point XDG_CACHE_HOME at a writable folder"
        ) from error
    return archive


def _build(archive: Path, fill: Callable[[Path], None], *, compiled: bool) -> None:
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        folder, draft = Path(scratch, "files"), Path(scratch, "draft.zip")
        fill(folder)
        if compiled:
            releases.compile_missing(folder)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as opened:
            for path in sorted(folder.rglob("*")):
                opened.write(path, path.relative_to(folder))
        draft.replace(archive)
