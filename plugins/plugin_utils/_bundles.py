"""The archives of a release's code and of its libraries, built once and kept in the controller's cache."""

from __future__ import annotations

import fcntl
import gzip
import hashlib
import importlib.util
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import releases
from . import _node_code, _wheels

# botocore describes 400 services. We call EC2; the others supply credentials.
_UNUSED = re.compile(r"botocore/data/(?!(ec2|sts|sso|sso-oidc|signin)/)[^/]+/|boto3/(data|examples)/|.*/examples-1\.")
# A fifth of the time that a client takes to make goes on reading this key of EC2's model, which only help() shows.
_PROSE = "documentation"


def libraries_digest() -> str:
    return hashlib.sha256(_wheels.PINS.read_bytes() + f"{_UNUSED.pattern} {_PROSE}".encode()).hexdigest()


def core(magic: str) -> Path:
    def fill(folder: Path) -> None:
        for name, content in _node_code.RELEASE.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    return _cached(f"core-{_node_code.DIGEST[:16]}", magic, fill)


def libraries(target: _wheels.Target, magic: str, source: _wheels.Source, only: Sequence[str] = ()) -> Path:
    """`only` names some of the pinned wheels, as their files' names begin."""

    def fill(folder: Path) -> None:
        for wheel in _wheels.fetch(target, _cache() / "wheels", source, only):
            with zipfile.ZipFile(wheel) as opened:
                opened.extractall(folder, [name for name in opened.namelist() if not _UNUSED.match(name)])
        for model in folder.glob("botocore/data/ec2/*/service-2.json.gz"):
            lean = json.loads(gzip.decompress(model.read_bytes()), object_hook=_without_prose)
            model.write_bytes(gzip.compress(json.dumps(lean, separators=(",", ":")).encode(), mtime=0))

    return _cached("-".join(["libraries", libraries_digest()[:16], target.python, target.cpu, *only]), magic, fill)


def libraries_for(platform: Mapping[str, str], source: _wheels.Source, only: Sequence[str] = ()) -> Path:
    """`platform` is what the node said of itself."""
    return libraries(_wheels.Target(platform["python"], platform["cpu"]), platform["magic"], source, only)


def send(action: ActionBase, archive: Path) -> str:
    """Copy it into the task's temporary folder on the node, and return its path there."""
    shell = action._connection._shell
    folder = shell.tmpdir or action._make_tmp_path()
    return str(action._transfer_file(str(archive), shell.join_path(folder, archive.name)))


def _without_prose(part: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in part.items() if key != _PROSE}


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
