"""An instance type's limits without asking EC2. It serves the simulator and the preflight; a node's pool asks."""

from __future__ import annotations

import difflib
from functools import cache

from ..errors import InvalidInput
from ..pool.steps import Limits
from .instance_table import TABLE


def limits_of(instance_type: str) -> Limits:
    name = instance_type.strip().lower()
    if name not in known():
        nearest = difflib.get_close_matches(name, known(), 1)
        hint = f"check its spelling (the nearest is {nearest[0]}), or " if nearest else ""
        raise InvalidInput(f"the instance type {instance_type!r} is not known: {hint}give its limits in `limits`")
    return known()[name]


@cache
def known() -> dict[str, Limits]:
    found = {}
    for line in TABLE.strip().splitlines():
        enis, slots, runs, prefixes, families, sizes = line.split()
        limits = Limits(int(enis), int(slots), _cards(runs), prefixes == "1")
        for family in families.split(","):
            for size in sizes.split(","):
                found[f"{family}.{size}"] = limits
    return found


def _cards(runs: str) -> tuple[int, ...]:
    """The ENIs on each card. 1x8+2x4 is one card with eight, and two with four."""
    cards = []
    for run in runs.split("+"):
        count, enis = run.split("x")
        cards += [int(enis)] * int(count)
    return tuple(cards)
