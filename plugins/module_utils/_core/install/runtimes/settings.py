"""Read one setting from a runtime's own files."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from .. import operations

# In the order in which each runtime reads them.
OF_PODMAN = (
    *("/usr/share/containers/containers.conf", "/etc/containers/containers.conf"),
    "/etc/containers/containers.conf.d/*.conf",
)
OF_NOMAD = ("/etc/nomad.d/*",)


def values(patterns: Iterable[str], *names: str) -> list[str]:
    """One pattern serves TOML, HCL and JSON, and Python 3.9 has a parser for only the last."""
    setting = re.compile(rf"""^[^#\n]*?\b(?:{"|".join(names)})"?\s*[=:]\s*["']([^"'\n]+)""", re.M)
    found = []
    for pattern in patterns:
        for name in sorted(glob.glob(pattern)):
            found += setting.findall(operations.text_of(Path(name)) or "")
    return found


def last(patterns: Iterable[str], name: str, default: str) -> str:
    found = values(patterns, name)
    return found[-1] if found else default
