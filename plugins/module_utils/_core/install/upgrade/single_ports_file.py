"""Release 0.2.0 listed all published ports in one file, and held none."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...ports import record, reservations

# podman has a container's folder here before it asks for the network, and starts its conmon only afterwards.
_PODMANS_CONTAINERS = "run/containers/storage/*-containers/*"


def split() -> None:
    """The earlier agent writes that file until it stops, so this is the first thing that its successor does."""
    if not record.SINGLE_FILE.exists():
        return
    of_podman = {path.name for path in Path("/").glob(_PODMANS_CONTAINERS)} | _arguments_of_conmon()
    for order, (link, each) in enumerate(record.read_file(record.SINGLE_FILE).items()):
        runtime = reservations.PODMAN if each.container in of_podman else ""
        reserved = reservations.kinds_reserved(runtime, each.mappings, each.families)
        record.write(link, replace(each, reserved=reserved, order=order))
    record.SINGLE_FILE.unlink()


def _arguments_of_conmon() -> set[str]:
    found = set()
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if name.read_bytes() == b"conmon\n":
                found.update(name.with_name("cmdline").read_text(errors="replace").split("\0"))
    return found
