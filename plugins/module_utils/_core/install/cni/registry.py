"""Keep the node's registry of networks, which node/networks.py reads, as our conflists have it.

The registry is always made whole from what is on the disk. So any run mends one that is damaged, or that a run which
was cut off left a step behind.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...changes import Change
from ...errors import DamagedFile, InvalidInput
from ...node import networks
from ...node.networks import Registered
from ...runtimes import record
from .. import operations, ownership
from ..upgrade import due
from . import conflist, directory, installed
from .conflist import Conflist
from .desired_config import ROLES_NAMES


def from_installed_conflists() -> list[Change]:
    """Read-only. It is empty if the registry is true."""
    return _plan(())


def kept_true(changes: Sequence[Change], adopted: Collection[Path] = ()) -> list[Change]:
    """These changes, of which each also updates the registry. With none, the registry's own, if it needs one.

    `adopted` are the conflists that are ours after this run, even if it does not have to write them.
    """
    if not changes:
        return _plan(adopted)
    return [replace(change, apply=partial(_apply, change, adopted)) for change in changes]


def update(adopted: Collection[Path] = ()) -> None:
    operations.apply(_plan(adopted))


def drift() -> list[Change]:
    """For the audit, where a runtime may depend on the registry. A changed conflist is a finding of its own."""
    if record.read() == record.Record() or due.is_due():  # an agent that awaits its upgrade does not read it
        return []
    try:
        registered = networks.read_registry()
    except DamagedFile:
        return _plan(())
    for name, entry in _derived(()).items():
        if registered.get(name) != entry and ownership.is_intact(Path(name)):
            return _plan(())
    return []


def _apply(change: Change, adopted: Collection[Path]) -> None:
    update(adopted)  # the change may delete a conflist whose successor an interrupted run has yet to register
    operations.apply([change])
    update(adopted)


def _plan(adopted: Collection[Path]) -> list[Change]:
    registry = _derived(adopted)
    if not registry:
        return operations.delete(networks.registry_path())
    return operations.put(networks.registry_path(), networks.render_registry(registry), shown=False)


def _derived(adopted: Collection[Path]) -> dict[str, Registered]:
    registry = {}
    for path, found in _conflists(adopted).items():
        if found.main_type == conflist.MAIN:
            config = json.loads(json.dumps(found.from_main[0]))  # as plain dictionaries
            registry[str(path)] = Registered(found.name, config, path.name in ROLES_NAMES)
    return registry


def _conflists(adopted: Collection[Path]) -> dict[Path, Conflist]:
    """One that is missing counts as it was written, so that its network works from the moment when it is back."""
    found = {path: directory.read(path) for path in (*_still_registered(), *adopted)}
    for each in installed.every():
        found[each.path] = directory.read(each.path)
        if not found[each.path].document:
            with suppress(InvalidInput):
                found[each.path] = conflist.written(each.text)
    return found


def _still_registered() -> list[Path]:
    """The record of our files may have been lost, and a network must not lose its tuning for that."""
    try:
        registered = networks.read_registry()
    except DamagedFile:
        return []
    returned = ownership.taken().returned
    return [Path(name) for name in registered if name not in returned]
