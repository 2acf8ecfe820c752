"""The settings that warm_pool writes and the agent reads."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .. import stored_files
from ..errors import InvalidInput
from ..files import write_atomically
from ..pool.settings import Settings, parse

# The agent of the first release, which runs until an upgrade restarts it, refuses a file that names one of these.
_LATER = (
    *("tcp_established_timeout", "udp_stream_timeout", "udp_timeout"),
    *("ena_express", "ena_express_udp", "open_firewall", "link_prefix", "mark_mask", "ip_families"),
)


def load(path: Path) -> Settings | None:
    """None if there is no file."""
    return stored_files.read(path, parse, "correct it, or run vpcnet.cni.site again", version_of=_take_version)


def save(path: Path, settings: Settings) -> None:
    unset = {name for name in _LATER if getattr(settings, name) == getattr(Settings(), name)}
    options = {name: value for name, value in settings.as_options().items() if name not in unset}
    document = {"version": stored_files.VERSION, **options}
    write_atomically(path, json.dumps(document, indent=2).encode() + b"\n")


def _take_version(document: Any) -> object:
    """People write this file by hand too, and may leave the version out."""
    if not isinstance(document, dict):
        raise InvalidInput("it is not a JSON object")
    return document.pop("version", stored_files.VERSION)
