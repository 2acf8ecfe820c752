"""Plays take turns at changing a node.

A play is many processes, and nothing on the node lives from one to the next. So each locks a file while it runs, and
leaves its play's name there. A play that arrives waits for one that has steps left, unless that has fallen silent. If
the silent one comes back all the same, it finds another name and stops. So the steps of two plays never alternate, and
no play has to clean up.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import BinaryIO

from .. import paths, retry
from ..errors import LockHeld, VpcnetError

SILENCE = 30  # seconds between two steps, after which a play counts as killed
_LONGEST_NOTE = 4096


@dataclass(frozen=True)
class Claim:
    play: str  # its id
    who: str  # in words
    since_boot: str  # the id of the boot in which it took its last step here; empty before the first
    patience: float


@dataclass
class Turn:
    boot: str
    steps_left: bool = False
    leaves_no_trace: bool = False


@dataclass(frozen=True)
class _Note:
    play: str = ""
    who: str = "another play"
    expected_until: float = 0.0  # by the monotonic clock


@contextmanager
def taken(claim: Claim) -> Iterator[Turn]:
    """For one step. The caller says in the result what comes after it."""
    turn = Turn(paths.BOOT_ID.read_text().strip())
    is_first = claim.since_boot != turn.boot
    with _locked(claim, is_first=is_first) as file:
        earlier = _read(file)
        try:
            if not is_first and earlier.play != claim.play:
                raise LockHeld(
                    f"{earlier.who} has changed this node since this play's last step, so this play stops here: "
                    "run it again when the other has ended"
                )
            _write(file, _Note(claim.play, claim.who, time.monotonic() + SILENCE))
            yield turn
        except Exception:
            # A play that is refused at once does not end the turn of another.
            _write(file, _Note() if earlier.play == claim.play else earlier)
            raise
        note = _Note(claim.play, claim.who, time.monotonic() + SILENCE if turn.steps_left else 0.0)
        _write(file, _Note() if turn.leaves_no_trace else note)


def _locked(claim: Claim, *, is_first: bool) -> BinaryIO:
    for _attempt in retry.attempts(0.1, 0.5, deadline=time.monotonic() + claim.patience):
        file = open(os.open(paths.TURN, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)  # noqa: SIM115
        is_locked = _lock(file)
        note = _read(file)
        if is_locked and not (is_first and note.play != claim.play and time.monotonic() < note.expected_until):
            return file
        file.close()
    raise LockHeld(
        f"{note.who} is still changing this node after {claim.patience:.0f} s: let it end, or raise vpcnet_wait_timeout"
    )


def _lock(file: BinaryIO) -> bool:
    """Its last holder may have deleted it."""
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return os.path.samestat(os.fstat(file.fileno()), paths.TURN.stat())
    return False


def _read(file: BinaryIO) -> _Note:
    try:
        found = json.loads(os.pread(file.fileno(), _LONGEST_NOTE, 0))
        return _Note(str(found["play"]), str(found["who"]), float(found["expected_until"]))
    except (ValueError, LookupError, TypeError):
        return _Note()


def _write(file: BinaryIO, note: _Note) -> None:
    """In place, since the lock is on this very file."""
    if not note.play:
        paths.TURN.unlink(missing_ok=True)
        return
    try:
        file.truncate(os.pwrite(file.fileno(), json.dumps(asdict(note)).encode(), 0))
    except OSError as error:
        raise VpcnetError(f"cannot write {paths.TURN}: {error.strerror}; mend that and run the play again") from error
