"""What systemd says of units."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .operations import RunCommand, output

UNIT_DIR = Path("/etc/systemd/system")
_PROPERTIES = "LoadState,ActiveState,UnitFileState,MainPID,NeedDaemonReload"


@dataclass(frozen=True)
class Unit:
    exists: bool = False
    active: bool = False
    failed: bool = False
    enabled: bool = False
    masked: bool = False
    pid: int = 0
    needs_reload: bool = False


def is_running() -> bool:
    """Not so in a chroot where an image is being built."""
    return Path("/run/systemd/system").is_dir()


def show(run: RunCommand, *names: str) -> list[Unit]:
    if not is_running():
        return [Unit() for name in names]
    blocks = output(run, "systemctl", "show", f"--property={_PROPERTIES}", *names).strip().split("\n\n")
    return [_parse(block) for block in blocks]


def _parse(block: str) -> Unit:
    found = dict(line.split("=", 1) for line in block.splitlines())
    return Unit(
        exists=found["LoadState"] != "not-found",
        active=found["ActiveState"] in ("active", "reloading"),
        failed=found["ActiveState"] == "failed",
        enabled=found.get("UnitFileState") == "enabled",
        masked=found["LoadState"] == "masked",
        pid=int(found.get("MainPID", 0)),
        needs_reload=found["NeedDaemonReload"] == "yes",
    )
