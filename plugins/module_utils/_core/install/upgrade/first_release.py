"""What only release 0.1.0 left on a host."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from ... import paths
from ...errors import DamagedFile
from .. import entry_points, host, operations
from ..cni import allowlist
from ..operations import RunCommand


def pin_tuning_plugins() -> None:
    """Its vpcnet-tuning imports, from whichever release is current, a file that later ones lack.

    So until the plugin is replaced, it is tied to the release that has the file.
    """
    for folder in entry_points.plugin_dirs():
        path = folder / "vpcnet-tuning"
        text = operations.text_of(path) or ""
        if "from vpcnet_core.agent.tuning_plugin import" in text:
            pinned = text.replace(f"in ({str(paths.CURRENT)!r},", f"in ({str(paths.CURRENT.resolve())!r},")
            operations.apply(operations.put(path, pinned, 0o755))


def complete_allowlist_records() -> None:
    """They have the list that was there before, but not the one that was installed.

    That is the present list for the newest record, and for each other the original of the next.
    """
    installed = allowlist.present_one().content
    for path in sorted(allowlist.every_record(), key=lambda each: each.stat().st_mtime_ns, reverse=True):
        with suppress(DamagedFile):  # whoever needs that record says so
            record = allowlist.read_record(path)
            if record and record.installed is None:
                written = path.stat()
                operations.apply(allowlist.put_record(path, replace(record, installed=installed)))
                os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))  # it gives the records' order
            if record:
                installed = record.original.content


def lift_masks(run: RunCommand) -> None:
    """It masked the units of amazon-ec2-net-utils. They may run once they are behind the metadata filter."""
    if not any(map(_is_of_ec2_net_utils, host.read_record().masked)):
        return
    plan, _restart_is_due = host.prepare(run)
    operations.apply(plan.changes)
    record = host.read_record()
    masked = [name for name in record.masked if _is_of_ec2_net_utils(name)]
    stopped = [name for name in record.stopped if _is_of_ec2_net_utils(name)]
    operations.apply(host.unmasking(run, masked, stopped))
    rest = replace(
        record,
        masked=tuple(name for name in record.masked if name not in masked),
        stopped=tuple(name for name in record.stopped if name not in stopped),
    )
    operations.apply(host.write_record(rest))


def _is_of_ec2_net_utils(unit: str) -> bool:
    return "policy-routes@" in unit
