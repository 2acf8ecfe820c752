"""The host's tuning, as the role stored it: applied by the role, at boot, and to each ENI that comes up."""

from __future__ import annotations

from dataclasses import replace

from ... import paths, stored_files
from ...errors import VpcnetError
from .. import host
from ..host import HostTuning
from ..settings import Tuning
from . import eni_guard, originals, tune
from .eni_guard import NodePool
from .originals import SavedOriginals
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
    targets = _targets(wanted)
    eni_guard.guard(targets, pool)
    kept = {key for name, tuning in targets.items() for key in originals.keys_of(tuning, name)}
    saved = SavedOriginals(_SAVED_AS, check=check)
    found = saved.apply(targets)
    undone = saved.restore(
        lambda was: was.key not in kept and not eni_guard.stops_forwarding(was.name, was.value, pool)
    )
    if undone and not check:
        saved.apply(targets)  # Putting back an MTU or a setting of `all` overwrites others.
    return found + undone


def apply_stored(pool: NodePool) -> None:
    """One interface that is missing or refuses does not keep the others from being tuned."""
    failures = []
    for name, tuning in _targets(stored()).items():
        try:
            if not name or tune.find_link(name):
                eni_guard.guard({name: tuning}, pool)
                SavedOriginals(_SAVED_AS, check=False).apply({name: tuning})
        except VpcnetError as error:
            failures.append(str(error))
    if failures:
        raise VpcnetError("; ".join(failures))


def tune_eni(ifname: str) -> None:
    """For a pool ENI, whose MAC and MTU are not ours to set. It writes nothing when all is in place."""
    tuning = replace(stored().of(ifname, is_eni=True), mac=None, mtu=None)
    if tuning:
        SavedOriginals(_SAVED_AS, check=False).apply({ifname: tuning})


def _targets(wanted: HostTuning) -> dict[str, Tuning]:
    return wanted.targets(eni_guard.present() if wanted.enis else ())
