"""The allowlist's file on this node. It is read afresh each time."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ... import paths
from ...errors import VpcnetError
from .. import allowlist
from ..allowlist import Allowlist


def read() -> bytes | None:
    """None where there is no file. A link to nowhere is somebody's allowlist that we cannot read."""
    try:
        return paths.ALLOWLIST.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not os.path.islink(paths.ALLOWLIST):
            return None
        message = f"cannot read the allowlist {paths.ALLOWLIST} ({error.strerror}), so no sysctl is allowed"
        raise VpcnetError(f"{message}: make it a readable file") from error


def installed() -> Allowlist | None:
    content = read()
    return None if content is None else allowlist.as_installed(content, str(paths.ALLOWLIST))


def enforce(keys: Sequence[str]) -> None:
    if not keys:
        return
    found = installed()
    if found is not None:
        found.enforce(keys)
