"""Get the pinned wheels for a node's Python and CPU onto the controller."""

from __future__ import annotations

import hashlib
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..module_utils._core.errors import InvalidInput, VpcnetError
from ..module_utils._core.files import write_atomically

PINS = Path(__file__).parents[2] / "roles/runtime/files/wheels.json"
BOTO3 = ("boto3", "botocore", "jmespath", "python_dateutil", "s3transfer", "six", "urllib3")
# As EC2 and Debian call them.
_CPU_NAMES = {"arm64": "aarch64", "amd64": "x86_64"}


@dataclass(frozen=True)
class Target:
    python: str
    cpu: str


@dataclass(frozen=True)
class Source:
    """With neither a folder nor an index, pip's own settings decide."""

    folder: Path | None = None
    index_url: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Source:
        """`given` has our variables, without their prefix."""
        folder = given.get("wheel_dir")
        return cls(Path(folder).expanduser() if folder else None, given.get("wheel_index_url"))


def pins(target: Target) -> dict[str, str]:
    """The SHA-256 of each wheel, by file name."""
    pinned = _pinned()
    if target not in pinned:
        pythons = ", ".join(dict.fromkeys(each.python for each in pinned))
        cpus = ", ".join(dict.fromkeys(each.cpu for each in pinned))
        raise VpcnetError(
            f"no libraries are pinned for Python {target.python} on {target.cpu}: a node needs one of the CPUs {cpus}, "
            f"and ansible_python_interpreter must be one of {pythons}"
        )
    return pinned[target]


def targets(pythons: Sequence[str] | None, cpus: Sequence[str] | None) -> list[Target]:
    """Each of these Pythons on each of these CPUs. None stands for all that are pinned."""
    pinned = _pinned()
    if cpus:
        cpus = [_CPU_NAMES.get(name.strip(), name) for name in cpus]
    pythons = _chosen("vpcnet_wheel_pythons", pythons, [each.python for each in pinned])
    cpus = _chosen("vpcnet_wheel_cpus", cpus, [each.cpu for each in pinned])
    return [each for each in pinned if each.python in pythons and each.cpu in cpus]


def _chosen(variable: str, given: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    chosen = [name.strip() for name in (known if given is None else given)]
    for name in chosen or [""]:
        if name not in known:
            remedy = f"choose from {', '.join(dict.fromkeys(known))}"
            if f"{name}0" in known:
                remedy = f"YAML reads {name}0 as that number, so put it in quotes"
            raise InvalidInput(f"{variable} has {name!r}, for which no wheels are pinned: {remedy}")
    return chosen


def _pinned() -> dict[Target, dict[str, str]]:
    return {Target(*key.split("-")): wheels for key, wheels in json.loads(PINS.read_text())["targets"].items()}


def fetch(target: Target, folder: Path, source: Source, only: Sequence[str] = ()) -> list[Path]:
    """Complete `folder`, with all wheels or those of `only`. Each wheel that is returned has its pinned hash."""
    wanted = pins(target)
    if only:
        wanted = {name: digest for name, digest in wanted.items() if name.split("-")[0] in only}
    if source.folder:
        _take(missing_from(folder, wanted), source.folder, folder)
    elif missing := missing_from(folder, wanted):
        with tempfile.TemporaryDirectory(prefix="vpcnet-wheels-") as scratch:
            _download(target, missing, Path(scratch), source.index_url)
            _take(missing, Path(scratch), folder)
    return [folder / name for name in wanted]


def missing_from(folder: Path, wanted: Mapping[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in wanted.items() if not _matches(folder / name, digest)}


def _matches(path: Path, digest: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest


def _take(wanted: Mapping[str, str], origin: Path, folder: Path) -> None:
    if absent := [name for name in wanted if not (origin / name).is_file()]:
        raise InvalidInput(f"the folder {origin} on the controller lacks these wheels; add them: {', '.join(absent)}")
    for name, digest in wanted.items():
        if not _matches(origin / name, digest):
            raise InvalidInput(f"{origin / name} does not have the pinned SHA-256 {digest}: download it again")
        write_atomically(folder / name, (origin / name).read_bytes())


def _download(target: Target, wanted: Mapping[str, str], folder: Path, index_url: str | None) -> None:
    requirements = folder / "requirements.txt"
    lines = []
    for name, digest in wanted.items():
        package, version = name.split("-")[:2]
        lines.append(f"{package}=={version} --hash=sha256:{digest}\n")
    requirements.write_text("".join(lines))
    command = [*_pip(), "download", "--quiet", "--no-input", "--disable-pip-version-check", "--no-deps"]
    command += ["--only-binary=:all:", "--require-hashes", f"--requirement={requirements}", f"--dest={folder}"]
    command += ["--implementation=cp", f"--python-version={target.python}"]
    command += [f"--platform={name}_{target.cpu}" for name in ("manylinux_2_28", "manylinux2014")]
    # The URL may hold a password, which a command line would show to every user.
    environment = dict(os.environ)
    if index_url:
        environment.update(PIP_INDEX_URL=index_url, PIP_NO_INDEX="0")
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    if done.returncode:
        reason = re.sub(r"://[^/\s]*@", "://", " ".join(done.stderr.split()))[-600:]
        raise VpcnetError(
            f"pip on the controller could not get the wheels for Python {target.python} on {target.cpu}: set "
            f"vpcnet_wheel_index_url to a mirror, or vpcnet_wheel_dir to a folder that holds them. pip said: {reason}"
        )


def _pip() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    if program := shutil.which("pip3") or shutil.which("pip"):
        return [program]
    raise VpcnetError("the controller has no pip: install it, or set vpcnet_wheel_dir to a folder of the wheels")
