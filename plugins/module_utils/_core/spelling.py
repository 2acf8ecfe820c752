"""Tell a misspelling of one of our names from a name of somebody's own."""

from __future__ import annotations

import re
from collections.abc import Collection

_LONG = 9  # from this many letters on, two slips still leave a name recognisable
_SHORTEST_ABBREVIATION = 3
_FILLERS = frozenset({"id", "second", "sec", "enable", "enabled", "list"})
# Each is one letter from a short name of ours, and is more likely to be meant as it stands.
_OTHER_WORDS = frozenset({"node", "code", "model", "stage", "costs", "posts", "forge"})


def meant(typed: str, known: Collection[str]) -> str | None:
    """The known name that `typed` narrowly misses, if there is one."""
    if typed in known or typed in _OTHER_WORDS:
        return None
    near = [name for name in known if _has_slips(typed, name) or _has_other_words(typed, name)]
    return min(near, key=lambda name: (slips(typed, name), name), default=None)


def slips(typed: str, name: str) -> int:
    """How many letters are added, left out, replaced or swapped with the next. Case and separators do not count."""
    one, other = squashed(typed), squashed(name)
    rows = [list(range(len(other) + 1))]
    for row, letter in enumerate(one, 1):
        costs = [row]
        for column, wanted in enumerate(other, 1):
            cost = min(costs[-1] + 1, rows[-1][column] + 1, rows[-1][column - 1] + (letter != wanted))
            if row > 1 and column > 1 and (one[row - 2], letter) == (wanted, other[column - 2]):
                cost = min(cost, rows[-2][column - 2] + 1)
            costs.append(cost)
        rows.append(costs)
    return rows[-1][-1]


def squashed(name: str) -> str:
    return re.sub(r"[_.-]", "", name.lower())


def _has_slips(typed: str, name: str) -> bool:
    length = len(squashed(name))
    most = 2 if length >= _LONG else 1
    return abs(len(squashed(typed)) - length) <= most and slips(typed, name) <= most


def _has_other_words(typed: str, name: str) -> bool:
    """Its words are in another order or number, are shortened or written out, or one is left out or adds nothing."""
    given, wanted = _words(typed), _words(name)
    if sorted(word for word in given if word in wanted or word not in _FILLERS) == sorted(wanted):
        return True
    if len(given) < 2:
        return False
    if len(given) == len(wanted):
        return all(map(_abbreviates, given, wanted))
    return any(given == wanted[:place] + wanted[place + 1 :] for place in range(1, len(wanted)))


def _words(name: str) -> list[str]:
    """Each in the singular."""
    return [
        re.sub(r"(?<=ss)es$|(?<!s)s$", "", re.sub(r"ies$", "y", word)) for word in re.split(r"[_.-]+", name.lower())
    ]


def _abbreviates(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return shorter == longer or (len(shorter) >= _SHORTEST_ABBREVIATION and longer.startswith(shorter))
