"""The host's tuning, as the role stored it: applied by the role, at boot, and to each ENI that comes up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from ... import paths, stored_files
from ...errors import DamagedFile, VpcnetError
from .. import host
from ..host import HostTuning
from ..settings import Tuning
from . import eni_guard, originals, pieces, reliance, tune
from .eni_guard import NodePool
from .originals import Key, Original, SavedOriginals
from .pieces import Piece
from .tune import Difference

STORED = paths.CONFIG_DIR / "tuning.json"
_SAVED_AS = "host"


def render(wanted: HostTuning) -> str:
    return stored_files.render({"tuning": wanted.document()}, indent=2)


def stored() -> HostTuning:
    remedy = "run the role vpcnet.cni.tuning again"
    return stored_files.read(STORED, lambda document: host.parse(document["tuning"]), remedy) or host.parse(None)


def converge(wanted: HostTuning, pool: NodePool, *, check: bool) -> list[Difference]:
    """Set what is wanted, and undo what no longer is. With `check`, only say what differs."""
    targets = targets_of(wanted)
    eni_guard.guard(targets, pool)
    kept = _keys(targets)
    saved = SavedOriginals(_SAVED_AS, check=check)
    staying = _staying(kept, pool)
    found = saved.apply(targets)
    saved.forget(staying)

    def goes_back(was: Original) -> bool:
        if was.key in kept or was.key in staying:
            return False
        return not eni_guard.stops_forwarding(was.name, was.value, pool)

    undone = saved.restore(goes_back)
    if undone and not check:
        saved.apply(targets)  # Putting back an MTU or a setting of `all` overwrites others.
    return found + undone


def drift(wanted: HostTuning, pool: NodePool) -> list[Difference]:
    """What converge() would change. A setting that does not exist, which it would refuse, hides none of the others."""
    targets = targets_of(wanted)
    if all(piece.exists() for piece in pieces.split(targets)):
        return converge(wanted, pool, check=True)
    return tune.differences_together(targets)


def left_as_they_are(wanted: HostTuning, pool: NodePool) -> list[str]:
    """Warnings of the settings that are no longer wanted, and that converge() will not put back."""
    return list(_staying(_keys(targets_of(wanted)), pool).values())


def apply_stored(pool: NodePool) -> None:
    """A setting that does not exist is passed over, and one that is refused does not keep the others from being set."""
    _raise_for(set_each(pieces.split(targets_of(stored())), pool))


def tune_eni(ifname: str) -> None:
    """For a pool ENI, whose MAC and MTU are not ours to set. It writes nothing when all is in place."""
    tuning = replace(stored().of(ifname, is_eni=True), mac=None, mtu=None)
    _raise_for(pieces.set_each(pieces.split({ifname: tuning}), SavedOriginals(_SAVED_AS, check=False)))


def set_each(due: Sequence[Piece], pool: NodePool) -> dict[Piece, str]:
    """Returns why each that exists was refused."""
    harmful = {}
    for piece in due:
        try:
            eni_guard.guard({piece.ifname: piece.tuning}, pool)
        except VpcnetError as error:
            harmful[piece] = str(error)
    harmless = [piece for piece in due if piece not in harmful]
    return {**harmful, **pieces.set_each(harmless, SavedOriginals(_SAVED_AS, check=False))}


def targets_of(wanted: HostTuning) -> dict[str, Tuning]:
    enis = eni_guard.present() if wanted.enis else {}
    return wanted.targets(enis)


def _keys(targets: Mapping[str, Tuning]) -> set[Key]:
    keys: set[Key] = set()
    for name, tuning in targets.items():
        keys |= originals.keys_of(tuning, name)
    return keys


def _staying(kept: set[Key], pool: NodePool) -> dict[Key, str]:
    """Of the settings that are going, those that somebody else has changed since or relies on, each with a warning."""
    going = {was.key: was for was in SavedOriginals(_SAVED_AS, check=True).load() if was.key not in kept}
    if not going:
        return {}
    # While there is a pool, its containers rely on forwarding too. The original is kept for when the pool has gone.
    due = [was for was in going.values() if not eni_guard.stops_forwarding(was.name, was.value, pool)]
    found = reliance.warnings(due)
    with suppress(DamagedFile):
        for piece in pieces.split(targets_of(stored())):
            (key,) = originals.keys_of(piece.tuning, piece.ifname)
            if key not in going or not piece.exists():
                continue
            changes = tune.differences(piece.tuning, piece.ifname)
            if changes and changes[0].found != tune.shown(going[key].value):
                found[key] = f"{piece} stays {changes[0].found}, because somebody else has set it"
    return found


def _raise_for(refused: Mapping[Piece, str]) -> None:
    if refused:
        raise VpcnetError("; ".join(refused.values()))
