"""Run the host's own programs, such as nft, also where the caller's PATH lacks their folders."""

from __future__ import annotations

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from .errors import KernelError

_SECONDS = 20
_INSTALLED_IN = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin"


def find(program: str) -> str | None:
    return shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin:/usr/bin")


def installed(program: str) -> str | None:
    """Where the host has it, whatever the caller's PATH is."""
    return shutil.which(program, path=_INSTALLED_IN)


def is_installed(program: str) -> bool:
    return installed(program) is not None


def is_present(program: str) -> bool:
    return is_installed(program) or bool(running(program))


def running(program: str) -> int:
    """The id of a process of this name, or 0. One in a container, as under kind, is not the host's."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_text(errors="replace").strip() == program and (name.parent / "root").samefile("/"):
                return int(name.parent.name)
    return 0


def attempt(
    program: str, *arguments: str, script: str = "", seconds: int = _SECONDS
) -> subprocess.CompletedProcess[str]:
    """A program that cannot start or does not end is a KernelError. Its exit status is the caller's to judge."""
    try:
        return subprocess.run(
            [find(program) or program, *arguments],
            input=script,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise KernelError(f"`{' '.join((program, *arguments))}` did not finish within {seconds} s") from None
    except OSError as error:
        raise KernelError(f"cannot run {program}: {error.strerror}") from error


def run(program: str, *arguments: str, script: str = "", seconds: int = _SECONDS) -> str:
    """What the program printed. Any failure is a KernelError."""
    done = attempt(program, *arguments, script=script, seconds=seconds)
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).split())
        raise KernelError(f"`{' '.join((program, *arguments))}` failed: {said}")
    return done.stdout
