"""A container's own sysctls win over its network's. Some runtimes set them before they connect it, and some after."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...interface_names import FIRST_INTERFACE
from ...kernel import netns
from ..settings import Tuning
from . import tune


def spared(tuning: Tuning, of_runtime: Mapping[str, list[str]] | None = None) -> Tuning:
    """Without each sysctl that the calling thread's namespace has set already, to another value than a new one has.

    `of_runtime` has the words of the values that the runtime gives every container, by path.
    """
    if not tuning.sysctls:
        return tuning
    found = _values(tuning)
    with netns.throwaway() as new, netns.entered(new):
        usual = _values(tuning)
    own = {path for path, words in found.items() if words != usual.get(path, words)}
    own -= {path for path, words in (of_runtime or {}).items() if found.get(path) == words}
    return replace(tuning, sysctls=tuple(each for each in tuning.sysctls if each.path not in own))


def _values(tuning: Tuning) -> dict[str, list[str]]:
    read = tune.observe(Tuning(sysctls=tuning.sysctls), FIRST_INTERFACE)
    return {each.path: each.value.split() for each in read.sysctls}
