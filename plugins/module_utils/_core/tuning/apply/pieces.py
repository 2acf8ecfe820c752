"""The host's tuning, one setting at a time, for when nobody is there to correct a setting that fails."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ...errors import VpcnetError
from ...kernel import sysctl
from ..settings import Tuning
from . import tune
from .originals import SavedOriginals


@dataclass(frozen=True)
class Piece:
    """One sysctl or link attribute."""

    ifname: str  # empty for the host's own sysctls
    tuning: Tuning

    def __str__(self) -> str:
        if self.tuning.sysctls:
            return f"the sysctl {self.tuning.sysctls[0].path}"
        (attribute,) = self.tuning.attributes
        return f"{attribute} of {self.ifname}"

    @property
    def link(self) -> str:
        """The link that the setting comes and goes with, if any."""
        if not self.tuning.sysctls:
            return self.ifname
        parts = self.tuning.sysctls[0].path.split("/")
        of_link = len(parts) == 5 and parts[2] in ("conf", "neigh") and parts[3] not in ("all", "default")
        return parts[3] if of_link else ""

    def exists(self) -> bool:
        if self.tuning.sysctls:
            return bool(sysctl.mode(self.tuning.sysctls[0].path))
        return tune.find_link(self.ifname) is not None


def split(targets: Mapping[str, Tuning]) -> list[Piece]:
    """In the order to set them in."""
    found = []
    for ifname, tuning in targets.items():
        found += [Piece(ifname, replace(Tuning(), **{name: value})) for name, value in tuning.attributes.items()]
        found += [Piece(ifname, Tuning(sysctls=(setting,))) for setting in tuning.sysctls]
    return found


def set_each(pieces: Iterable[Piece], saved: SavedOriginals) -> dict[Piece, str]:
    """Returns why each that exists was refused.

    One setting may bring another into being or within bounds, so what is left after the first turn gets a second.
    """
    left = list(pieces)
    refused: dict[Piece, str] = {}
    for _turn in range(2):
        due = left
        left = []
        refused = {}
        for piece in due:
            try:
                if piece.exists():
                    saved.apply({piece.ifname: piece.tuning})
                    continue
            except VpcnetError as error:
                refused[piece] = str(error)
            left.append(piece)
    return refused
