"""The settings that warm_pool writes and the agent reads."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .. import stored_files
from ..errors import InvalidInput
from ..files import write_atomically
from ..pool.settings import Settings, parse


def load(path: Path) -> Settings | None:
    """None if there is no file."""
    return stored_files.read(path, parse, "correct it, or run vpcnet.cni.site again", version_of=_take_version)


def save(path: Path, settings: Settings) -> None:
    document = {"version": stored_files.VERSION, **settings.as_options()}
    write_atomically(path, json.dumps(document, indent=2).encode() + b"\n")


def _take_version(document: Any) -> object:
    """People write this file by hand too, and may leave the version out."""
    if not isinstance(document, dict):
        raise InvalidInput("it is not a JSON object")
    return document.pop("version", stored_files.VERSION)
