"""Run the programs that read and change firewalls."""

from __future__ import annotations

import os
import shutil
import subprocess

from ..errors import KernelError


def find(program: str) -> str | None:
    return shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin:/usr/bin")


def run(program: str, *arguments: str, script: str = "", seconds: int = 20) -> str:
    """What the program printed. Any failure is a KernelError."""
    command = " ".join((program, *arguments))
    try:
        done = subprocess.run(
            [find(program) or program, *arguments],
            input=script,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise KernelError(f"`{command}` did not finish within {seconds} s") from None
    except OSError as error:
        raise KernelError(f"cannot run {program}: {error.strerror}") from error
    if done.returncode:
        raise KernelError(f"`{command}` failed: {' '.join((done.stderr or done.stdout).split())}")
    return done.stdout
