"""Plan a conflist and its allowlist, in an order in which a container can start after every step."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...changes import Change
from ...errors import InvalidInput
from ...tuning.apply import allowlist_file
from .. import operations, ownership
from ..operations import RunCommand
from . import allowlist, binaries, directory, installed, multus, schema
from .conflist import Conflist
from .desired_config import FILENAME, DesiredConfig, unless_library_is_missing

# A runtime reads a conflist a moment before it calls the plugin, and nothing shows that it has.
_SECONDS_FOR_STARTS_UNDER_WAY = 5


@dataclass(frozen=True)
class Plan:
    opening: list[Change]  # of the allowlist, before any conflist changes
    middle: list[Change]
    closing: list[Change]  # of the allowlist, once all have
    conflist_changes: list[Change]
    conflist: Conflist
    shadowing: dict[Path, str]  # those that stay
    moved: list[Path]  # once the changes are made
    warnings: list[str]

    @property
    def changes(self) -> list[Change]:
        return [*self.opening, *self.middle, *self.closing]

    @property
    def allowlist_changes(self) -> list[Change]:
        return [*self.opening, *self.closing]


def plan(run: RunCommand, wanted: DesiredConfig, *, check: bool, further_keys: Sequence[str] = ()) -> Plan:
    """Read-only. With `check`, what needs a library that is missing is skipped, with a warning.

    `further_keys` are the sysctls of the networks that are to be written after this one, before the plan's closing.
    """
    if wanted.generated:
        offered = binaries.versions(run, wanted.conflist, wanted.bin_dir)
        wanted = replace(wanted, conflist=wanted.conflist.offering(offered))
    warnings: list[str] = []
    skipped = warnings if check else None
    own = _own_files(wanted)
    if own and wanted.state != "absent":
        # What the schema says of our own plugin, the trial on the kernel says too.
        unchecked = skipped if wanted.needs_schema or not check else []
        with unless_library_is_missing("the conflist was not checked against its schema", unchecked):
            schema.validate(wanted.conflist.document)
    opening, closing = around_conflists(wanted, further_keys, warnings, skipped)
    shadowing = directory.shadowing(wanted) if wanted.state == "present" else {}
    moved = directory.moved(wanted)
    # The old network is back before ours goes, and ours is there before the old one goes.
    if wanted.state != "present":
        middle = [directory.move_back(path) for path in directory.moved_by(wanted.active_path)] + own
        moved = []
    elif wanted.take_over:
        middle = [*own, *(directory.move_aside(wanted, path) for path in shadowing)]
        moved, shadowing = sorted({*moved, *shadowing}), {}
    else:
        middle = own
    for path, reason in directory.unintended(wanted, shadowing).items():
        remedy = "give one of the two another name" if ownership.is_ours(path) else "remove it, or ask for a take-over"
        warnings.append(f"{path} {reason}: {remedy}")
    if wanted.state != "absent":
        warnings += _advice(run, wanted, check=check)
    return Plan(opening, middle, closing, own, wanted.conflist, shadowing, moved, warnings)


def record(wanted: DesiredConfig) -> None:
    """After the plan has been applied, note as ours what needed no change."""
    installed.note(wanted)
    if wanted.state != "absent":
        ownership.adopt(wanted.path)
        if wanted.allowlist is not None:
            operations.apply(allowlist.remember(allowlist.record_of(wanted.active_path), wanted.allowlist.render()))


def _own_files(wanted: DesiredConfig) -> list[Change]:
    places = dict.fromkeys((wanted.active_path, wanted.staged_path))
    for path in places:
        if path.is_dir():
            raise InvalidInput(f"{path} is a directory: move it away")
    changes = []
    if wanted.state == "absent":
        # The task names the file, so it goes whoever wrote it, unless it is the one that an earlier run put back.
        returned = ownership.taken().returned
        for path in places:
            for change in ownership.give_back(path, ours=str(path) not in returned):
                changes.append(replace(change, before=operations.text_of(path) or ""))
        return changes
    changes += ownership.put(wanted.path, wanted.conflist.render(), ours=_is_ours(wanted.path, wanted))
    for path in places:
        if path != wanted.path:
            changes += ownership.give_back(path, ours=_is_ours(path, wanted))
    return changes


def _is_ours(path: Path, wanted: DesiredConfig) -> bool:
    """A conflist has no room for a signature, so an earlier form of the wanted network is known by what it says."""
    found = directory.read(path)
    if not found.document or ownership.is_intact(path):
        return ownership.is_ours(path)
    if str(path) in ownership.taken().returned:
        return False
    same_plugin = found.main_type == wanted.conflist.main_type
    return same_plugin if wanted.generated else found.name == wanted.conflist.name


def around_conflists(
    wanted: DesiredConfig, further_keys: Sequence[str], warnings: list[str], skipped: list[str] | None
) -> tuple[list[Change], list[Change]]:
    """The allowlist's changes to make before the conflists', and those to make after."""
    if wanted.is_further:
        return [], []
    record = allowlist.record_of(wanted.active_path)
    managed = wanted.allowlist if wanted.state != "absent" else None
    keys = [*wanted.conflist.sysctl_keys, *further_keys] if wanted.state != "absent" else []
    recorded = record.exists()
    if not (managed or keys or recorded):
        return [], []
    now = allowlist_file.read()
    final = allowlist.Original(managed.render() if managed else now)
    closing: list[Change] = []
    if recorded and not managed:
        final, closing = allowlist.given_back([record], directory.others(wanted), leaving=wanted.state == "absent")
    then = final.content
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
    opening = []
    if managed and (then != now or not recorded):
        opening = allowlist.remember(record, managed.render())
    first = allowlist.put_back(now, final) if between == then else allowlist.replace(now, between)
    return opening + first, [*map(_after_starts_under_way, allowlist.put_back(between, final)), *closing]


def _after_starts_under_way(narrowing: Change) -> Change:
    """Those ask for the sysctls of the former conflists."""

    def apply() -> None:
        time.sleep(_SECONDS_FOR_STARTS_UNDER_WAY)
        operations.apply([narrowing])

    return replace(narrowing, apply=apply)


def _between(wanted: DesiredConfig, now: bytes | None, then: bytes | None, keys: list[str]) -> bytes | None:
    """An allowlist under which the old conflists and the new ones all work."""
    own = [wanted.active_path, wanted.staged_path]
    own += [each.path for each in installed.every() if wanted.is_first and each.is_further]
    entries = [entry for entry in directory.entries(wanted.path.parent) if entry.path in own]
    old_keys = [key for entry in entries for key in entry.conflist.sysctl_keys]
    if now == then or allowlist.allows(then, old_keys) or not allowlist.allows(now, old_keys):
        return then
    if allowlist.allows(now, keys):
        return now
    return (now or b"") + b"\n" + (then or b"")


def _advice(run: RunCommand, wanted: DesiredConfig, *, check: bool) -> list[str]:
    found = wanted.conflist.advice()
    # In check mode the role runtime has only predicted our binaries.
    found += binaries.missing(wanted.conflist, wanted.bin_dir, ours_too=not check).values()
    others = directory.others(wanted)
    tuned_by_upstream = wanted.allowlist is not None and any("tuning" in entry.conflist.types for entry in others)
    has_allowlist = wanted.allowlist is not None or allowlist_file.read() is not None
    if tuned_by_upstream or ("tuning" in wanted.conflist.types and has_allowlist):
        found += binaries.outdated_tuning(run, wanted.bin_dir)
    behind = [entry.conflist for entry in others if entry.path.name == FILENAME]
    goes_first = bool(behind) and wanted.path.name < FILENAME
    if goes_first and not (wanted.take_over or multus.delegates_to(wanted.conflist, behind[0], FILENAME)):
        found.append(
            f"{wanted.path} sorts before {FILENAME}, so containerd and CRI-O give it to every container: "
            "unless that is meant, give it a filename that sorts later"
        )
    if wanted.state == "staged" and not wanted.is_further:
        found += [
            f"{each.path} hands pods to {wanted.conflist.name}, although staged" for each in directory.in_front(wanted)
        ]
        names = [entry.path.name for entry in others] + [path.name for path in directory.moved(wanted)]
        if not any(name < wanted.path.name for name in names):
            found.append(f"no other network sorts before {wanted.path}, so containerd and CRI-O use it although staged")
    return found
