"""The conflists that we wrote on this node, for the checks that have no inventory to tell them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ... import paths, stored_files
from ...errors import DamagedFile, InvalidInput
from .. import operations, ownership
from . import directory
from .conflist import Conflist
from .desired_config import BIN_DIR, DesiredConfig

RECORD = "networks.json"


@dataclass(frozen=True)
class Installed:
    path: Path
    bin_dir: Path
    is_further: bool  # the role cni installed it for vpcnet_networks
    text: str = field(default="", compare=False)  # to put it back
    is_first: bool = field(default=False, compare=False)  # it is the role's first network


def every() -> list[Installed]:
    """Also those that somebody has deleted since."""
    notes = _read()
    written = (Path(name) for name in sorted(ownership.taken().files) if _is_network(name))
    return [notes.get(path, Installed(path, Path(BIN_DIR), False)) for path in written]


def on_pools(*, only_intact: bool = False) -> list[Conflist]:
    """The networks that name a pool, as they are on the disk."""
    found = []
    for each in every():
        network = directory.read(each.path)
        with suppress(InvalidInput):  # the audit reports a file that was spoilt by hand
            if network.pool and (not only_intact or ownership.is_intact(each.path)):
                found.append(network)
    return found


def note(wanted: DesiredConfig) -> None:
    notes = {each.path: each for each in every() if each.path not in (wanted.active_path, wanted.staged_path)}
    if wanted.state != "absent":
        text = operations.text_of(wanted.path) or ""
        notes[wanted.path] = Installed(wanted.path, wanted.bin_dir, wanted.is_further, text, wanted.is_first)
    record = paths.CONFIG_DIR / RECORD
    if not notes:
        operations.apply(operations.delete(record))
        return
    content = {}
    for path, each in sorted(notes.items()):
        content[str(path)] = {
            "bin_dir": str(each.bin_dir),
            "further": each.is_further,
            "first": each.is_first,
            "text": each.text,
        }
    operations.apply(operations.put(record, stored_files.render({"networks": content}, indent=2)))


def _is_network(name: str) -> bool:
    return name.endswith(".conflist") and not ownership.is_for_nomad(Path(name))


def _read() -> dict[Path, Installed]:
    """A damaged record is started again."""

    def parse(document: Any) -> dict[Path, Installed]:
        notes = {}
        for name, each in document["networks"].items():
            path = Path(name)
            text, is_first = str(each.get("text", "")), bool(each.get("first"))
            notes[path] = Installed(path, Path(each["bin_dir"]), bool(each["further"]), text, is_first)
        return notes

    with suppress(DamagedFile):
        return stored_files.read(paths.CONFIG_DIR / RECORD, parse, "delete it") or {}
    return {}
