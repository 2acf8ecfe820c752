"""The two archives that a node is sent, built once and kept in the controller's cache."""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from ansible.plugins.action import ActionBase

from ..module_utils._core.errors import VpcnetError
from ..module_utils._core.install import releases
from . import _wheels

_CORE = Path(__file__).parents[1] / "module_utils/_core"
# Modules bring these with them, or they run on the controller. A test holds this list to the programs' imports.
_NOT_FOR_NODES = (
    *(
        "capacity/",
        "eni/",
        "selftest/",
        "simulate/",
        "takeover/",
        "bin/cni_plugin.py",
        "ec2/subnet_reads.py",
        "tuning/apply/task.py",
    ),
    *("audit/checks/aws_node.py", "audit/checks/confirm.py", "audit/collect/ec2_reads.py", "audit/collect/fleet.py"),
    *("audit/preflight.py", "audit/start_proof.py", "verify/probe.py", "verify/traffic.py"),
    *("audit/report/audit_json.py", "audit/report/formats.py", "audit/report/page.py"),
    *("audit/report/low_subnets.py", "audit/report/node_options.py", "audit/report/old_slices.py"),
    *("install/cni/networks.py", "install/cni/removal.py", "install/credentials.py", "install/lost_store.py"),
    *("install/runtimes/removal.py", "install/uninstall.py"),
    *("node/assignment_check.py", "node/configure.py", "node/exchange.py", "node/ipv6_support.py"),
    *("node/named_leases.py", "node/step_authorizer.py", "node/teardown.py"),
)
# The vpcnet-tuning that release 0.1.0 installed imports this path from whichever release is current. It is replaced
# only just after the code.
_FORMER_ENTRY_POINTS = {"agent/tuning_plugin.py": b"from ..bin.tuning_plugin import main\n"}
# botocore describes 400 services. We call EC2; the others supply credentials.
_UNUSED = re.compile(r"botocore/data/(?!(ec2|sts|sso|sso-oidc|signin)/)[^/]+/|boto3/(data|examples)/|.*/examples-1\.")


def core_digest() -> str:
    digest = hashlib.sha256()
    for name, content in core_files().items():
        digest.update(f"{name}\0{len(content)}\0".encode() + content)
    return digest.hexdigest()


def libraries_digest() -> str:
    return hashlib.sha256(_wheels.PINS.read_bytes() + _UNUSED.pattern.encode()).hexdigest()


def cni_plugin() -> str:
    """The source of the CNI plugin, which is installed as one file that imports nothing of the core."""
    return re.sub(r"\A#!.*\n", "", (_CORE / "bin/cni_plugin.py").read_text(encoding="utf-8"))


def core(magic: str) -> Path:
    def fill(folder: Path) -> None:
        for name, content in core_files().items():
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


def libraries_for(platform: Mapping[str, str], source: _wheels.Source) -> Path:
    """`platform` is what the node said of itself."""
    return libraries(_wheels.Target(platform["python"], platform["cpu"]), platform["magic"], source)


def send(action: ActionBase, archive: Path) -> str:
    """Copy it into the task's temporary folder on the node, and return its path there."""
    shell = action._connection._shell
    folder = shell.tmpdir or action._make_tmp_path()
    return str(action._transfer_file(str(archive), shell.join_path(folder, archive.name)))


def core_files() -> dict[str, bytes]:
    """What a node's own programs import. A change to any other file of the core leaves its agent running."""
    names = sorted(str(path.relative_to(_CORE)) for path in _CORE.rglob("*.py"))
    files = {name: (_CORE / name).read_bytes() for name in names if not name.startswith(_NOT_FOR_NODES)}
    return {**files, **_FORMER_ENTRY_POINTS}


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
