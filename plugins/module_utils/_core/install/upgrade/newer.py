"""Refuse a node that a later release has installed or written on. This one would break its agent."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ... import paths, stored_files
from ...errors import NewerFormat, VpcnetError
from ...node.session import Session
from ...version import NODE_FORMAT, VERSION
from ..integrity import MANIFEST


def refuse() -> None:
    """A file that is damaged says nothing, and is left to whoever mends it."""
    session = Session()
    readers: list[Callable[[], object]] = [_check_release, session.stored_settings, session.last_known]
    for read in readers:
        try:
            read()
        except NewerFormat:
            raise
        except VpcnetError:
            continue


def _check_release() -> None:
    def check(manifest: Any) -> None:
        version = str(manifest.get("version", ""))
        if _numbers(version) > _numbers(VERSION) or manifest.get("node_format", 0) > NODE_FORMAT:
            raise NewerFormat(
                f"this node has a later release of vpcnet.cni ({version}) than the controller ({VERSION}): install "
                "that release on the controller or, to go back, first run its playbook remove"
            )

    stored_files.read(paths.CURRENT / MANIFEST, check, "")


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
