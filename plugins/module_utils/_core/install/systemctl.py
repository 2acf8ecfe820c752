"""What systemd says of units, and how ours are installed and taken away."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..changes import Change
from ..errors import VpcnetError
from . import operations, ownership
from .operations import RunCommand, output

UNIT_DIR = Path("/etc/systemd/system")
_PROPERTIES = "LoadState,ActiveState,UnitFileState,MainPID,NeedDaemonReload"


@dataclass(frozen=True)
class Unit:
    exists: bool = False
    active: bool = False
    failed: bool = False
    starting: bool = False  # also between two tries of one that keeps crashing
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


def put(name: str, text: str) -> list[Change]:
    """Somebody else's unit is not moved aside, since their service would stop."""
    if _is_foreign(name):
        raise VpcnetError(f"{UNIT_DIR / name} is not vpcnet's own unit, which needs that name: rename or remove it")
    return ownership.put(UNIT_DIR / name, text, ours=True)


def enable(name: str, target: str) -> list[Change]:
    boot_link = _boot_link(name, target)
    return [] if boot_link.is_symlink() else operations.link(boot_link, UNIT_DIR / name)


def reload(run: RunCommand, *, due: bool) -> list[Change]:
    return [operations.command(run, "systemctl", "daemon-reload")] if due and is_running() else []


def remove(run: RunCommand, wanted_by: Mapping[str, str]) -> list[Change]:
    """Stop and delete these units, each given with the target that starts it at boot."""
    names = [name for name in wanted_by if not _is_foreign(name)]
    units = dict(zip(names, show(run, *names))) if names else {}
    stopped = [name for name, unit in units.items() if unit.exists or unit.active or unit.starting]
    steps = [operations.command(run, "systemctl", "stop", name) for name in stopped]
    # This fails for a unit that stopped cleanly, which systemd has forgotten by then.
    steps += [
        operations.attempt(run, "systemctl", "reset-failed", name)
        for name, unit in units.items()
        if unit.failed or unit.starting
    ]
    for name in names:
        steps += [
            *operations.delete(_boot_link(name, wanted_by[name])),
            *ownership.give_back(UNIT_DIR / name, ours=True),
        ]
    return steps + reload(run, due=bool(steps))


def _boot_link(name: str, target: str) -> Path:
    return UNIT_DIR / f"{target}.wants" / name


def _is_foreign(name: str) -> bool:
    """What is no unit at all is ours, and damaged."""
    path = UNIT_DIR / name
    return not ownership.is_ours(path) and bool(
        re.search(r"^(Exec|Listen)\w+ *=", operations.text_of(path) or "", re.M)
    )


def _parse(block: str) -> Unit:
    found = dict(line.split("=", 1) for line in block.splitlines())
    return Unit(
        exists=found["LoadState"] != "not-found",
        active=found["ActiveState"] in ("active", "reloading"),
        failed=found["ActiveState"] == "failed",
        starting=found["ActiveState"] == "activating",
        enabled=found.get("UnitFileState") == "enabled",
        masked=found["LoadState"] == "masked",
        pid=int(found.get("MainPID", 0)),
        needs_reload=found["NeedDaemonReload"] == "yes",
    )
