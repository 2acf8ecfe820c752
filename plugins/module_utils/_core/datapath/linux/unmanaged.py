"""Tell networkd and NetworkManager which ENIs are the pool's, so that they run no DHCP there.

They are named by MAC. A pattern of names would also catch other people's ENIs, and, on an image booted as
another instance type, the primary one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ... import programs
from ...errors import KernelError
from ...files import write_atomically

_RELOAD_SECONDS = 10


@dataclass(frozen=True)
class UnmanagedList:
    """The file `path` is written only on a node where the role host has installed the file `enabled_by`."""

    enabled_by: Path
    path: Path
    text: str
    entry: str
    running: Path  # asking a manager that is not running would start it, through D-Bus
    reload: tuple[str, ...]


NETWORKD = UnmanagedList(
    enabled_by=Path("/etc/systemd/network/05-vpcnet-containers.network"),
    path=Path("/etc/systemd/network/05-vpcnet-enis.network"),
    text="[Match]\n{}\n[Link]\nUnmanaged=yes\n",
    entry="MACAddress={}\n",
    running=Path("/run/systemd/units/invocation:systemd-networkd.service"),
    reload=("networkctl", "reload"),
)
NETWORK_MANAGER = UnmanagedList(
    enabled_by=Path("/etc/NetworkManager/conf.d/90-vpcnet-containers.conf"),
    path=Path("/etc/NetworkManager/conf.d/90-vpcnet-enis.conf"),
    text="[keyfile]\nunmanaged-devices+={}\n",
    entry="mac:{};",
    running=Path("/run/systemd/units/invocation:NetworkManager.service"),
    reload=("nmcli", "general", "reload", "conf"),
)


def declare(macs: Iterable[str]) -> None:
    """`macs` are those of all the ENIs that the pool created. With nothing new this reads two small files."""
    wanted = sorted({mac.lower() for mac in macs})
    for listing in (NETWORKD, NETWORK_MANAGER):
        if listing.enabled_by.exists() and _rewrite(listing, wanted):
            reload(listing)


def reload(manager: UnmanagedList) -> None:
    """One that does not answer must not hold up the pool; it reads its files when it next starts."""
    if manager.running.is_symlink():
        with contextlib.suppress(KernelError):
            programs.attempt(*manager.reload, seconds=_RELOAD_SECONDS)


def _rewrite(listing: UnmanagedList, macs: list[str]) -> bool:
    found = listing.path.read_text(errors="replace") if listing.path.exists() else None
    if not macs:
        # An empty [Match] would take in every link.
        listing.path.unlink(missing_ok=True)
        return found is not None
    entries = "".join(listing.entry.format(mac) for mac in macs)
    text = "# Written by vpcnet: the pool's ENIs.\n" + listing.text.format(entries)
    if found != text:
        write_atomically(listing.path, text.encode())
    return found != text
