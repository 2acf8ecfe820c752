"""How auto mode shares the slots between single addresses and prefixes, so that its capacity holds in any order."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ..addresses import PREFIX_SIZE

# The last quarter of the slots is for prefixes. Eight hold more than the 110 pods that a kubelet allows by default.
_SHARE, _MOST = 4, 8
# Auto mode takes a prefix only from a subnet that has so many addresses free.
ROOMY_SUBNET = 128


@dataclass(frozen=True)
class Split:
    """What the empty slots are for."""

    singles: int
    prefixes: int

    @property
    def addresses(self) -> int:
        return self.singles + self.prefixes * PREFIX_SIZE


def for_prefixes(slots: int) -> int:
    """So many of a pool's slots never hold a single address while a prefix is to be had."""
    return min(_MOST, math.ceil(slots / _SHARE))


def split(empty: int, owed: int, allowed: int | None) -> Split:
    """`owed` slots are still to get a prefix. max_addresses has `allowed` addresses left, and may need fewer."""
    prefixes = min(empty, owed)
    if allowed is None:
        return Split(empty - prefixes, prefixes)
    needed = math.ceil((allowed - empty) / (PREFIX_SIZE - 1))
    prefixes = max(0, min(prefixes, needed, allowed // PREFIX_SIZE))
    return Split(min(empty - prefixes, allowed - prefixes * PREFIX_SIZE), prefixes)
