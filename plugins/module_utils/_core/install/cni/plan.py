"""Plan a conflist and its allowlist, in an order in which a container can start after every step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from ...changes import Change
from ...errors import InvalidInput
from ...tuning.apply import allowlist_file
from .. import operations
from ..operations import RunCommand
from . import allowlist, binaries, directory, schema
from .conflist import Conflist
from .desired_config import DesiredConfig, unless_library_is_missing


@dataclass(frozen=True)
class Plan:
    changes: list[Change]  # all of them, in order
    conflist_changes: list[Change]
    allowlist_changes: list[Change]
    conflist: Conflist
    shadowing: dict[Path, str]  # those that stay
    moved: list[Path]  # once the changes are made
    warnings: list[str]


def plan(run: RunCommand, wanted: DesiredConfig, *, check: bool) -> Plan:
    """Read-only. With `check`, what needs a library that is missing is skipped, with a warning."""
    if wanted.generated:
        offered = binaries.versions(run, wanted.conflist, wanted.bin_dir)
        wanted = replace(wanted, conflist=wanted.conflist.offering(offered))
    warnings: list[str] = []
    skipped = warnings if check else None
    own = _own_files(wanted)
    if own and wanted.state != "absent":
        with unless_library_is_missing("the conflist was not checked against its schema", skipped):
            schema.validate(wanted.conflist.document)
    first, last = _allowlist(wanted, warnings, skipped)
    shadowing = directory.shadowing(wanted) if wanted.state == "present" else {}
    moved = directory.moved(wanted)
    # The old network is back before ours goes, and ours is there before the old one goes.
    if wanted.state != "present":
        middle, moved = [*(directory.move_back(wanted, path) for path in moved), *own], []
    elif wanted.take_over:
        middle = [*own, *(directory.move_aside(wanted, path) for path in shadowing)]
        moved, shadowing = sorted({*moved, *shadowing}), {}
    else:
        middle = own
    warnings += [f"{path} {reason}: remove it, or ask for a take-over" for path, reason in shadowing.items()]
    if wanted.state != "absent":
        warnings += _advice(run, wanted, check=check)
    return Plan([*first, *middle, *last], own, [*first, *last], wanted.conflist, shadowing, moved, warnings)


def _own_files(wanted: DesiredConfig) -> list[Change]:
    places = dict.fromkeys((wanted.active_path, wanted.staged_path))
    for path in places:
        if path.is_dir():
            raise InvalidInput(f"{path} is a directory: move it away")
    if wanted.state == "absent":
        return [_deletion(path, change) for path in places for change in operations.delete(path)]
    stale = [change for path in places if path != wanted.path for change in operations.delete(path)]
    return operations.put(wanted.path, wanted.conflist.render()) + stale


def _deletion(path: Path, change: Change) -> Change:
    return replace(change, before=operations.text_of(path) or "")


def _allowlist(
    wanted: DesiredConfig, warnings: list[str], skipped: list[str] | None
) -> tuple[list[Change], list[Change]]:
    """The changes to make before the conflist's, and those to make after."""
    record = allowlist.record_of(wanted.active_path)
    managed = wanted.allowlist if wanted.state != "absent" else None
    keys = wanted.conflist.sysctl_keys if wanted.state != "absent" else []
    if not (managed or keys or record.exists()):
        return [], []
    now = allowlist_file.read()
    then = managed.render() if managed else allowlist.recall(record) if record.exists() else now
    coming = allowlist.parsed(then)
    between = then
    if coming is not None:
        warnings += coming.advice()
        with unless_library_is_missing("the allowlist's patterns were not checked", skipped):
            if managed and then != now:
                coming.validate()
                warnings += allowlist.denial_warnings(coming, directory.others(wanted))
            coming.enforce(keys)
            between = _between(wanted, now, then, keys)
    opening = allowlist.remember(record, now) if managed else []
    closing = [] if managed else operations.delete(record)
    return opening + allowlist.replace(now, between), allowlist.replace(between, then) + closing


def _between(wanted: DesiredConfig, now: bytes | None, then: bytes | None, keys: list[str]) -> bytes | None:
    """An allowlist under which the old conflist and the new one both work."""
    own = (wanted.active_path, wanted.staged_path)
    entries = [entry for entry in directory.entries(wanted.path.parent) if entry.path in own]
    old_keys = [key for entry in entries for key in entry.conflist.sysctl_keys]
    if now == then or _allows(then, old_keys) or not _allows(now, old_keys):
        return then
    return now if _allows(now, keys) else (now or b"") + b"\n" + (then or b"")


def _allows(content: bytes | None, keys: list[str]) -> bool:
    found = allowlist.parsed(content)
    try:
        return found is None or not found.denied(keys)
    except InvalidInput:
        return False


def _advice(run: RunCommand, wanted: DesiredConfig, *, check: bool) -> list[str]:
    found = wanted.conflist.advice()
    # In check mode the role runtime has only predicted our binaries.
    found += binaries.missing(wanted.conflist, wanted.bin_dir, ours_too=not check)
    if "tuning" in wanted.conflist.types or wanted.allowlist is not None:
        found += binaries.outdated_tuning(run, wanted.bin_dir)
    if wanted.state == "staged":
        names = [path.name for path in (*(e.path for e in directory.others(wanted)), *directory.moved(wanted))]
        if not any(name < wanted.path.name for name in names):
            found.append(f"no other network sorts before {wanted.path}, so containerd and CRI-O use it although staged")
    return found
