"""Take addresses of ours out of the settings that amazon-ec2-net-utils has written for systemd-networkd.

It would do so itself within a minute of the metadata service's dropping them. But 2.5.5 to 2.7.0 never write an empty
list, so the host would keep a link's last secondary addresses until it reboots.
"""

from __future__ import annotations

import re
import time
from collections.abc import Collection
from pathlib import Path

from ... import retry
from ...files import write_atomically
from . import unmanaged

SIGN = "lib/systemd/network/80-ec2.network"
SETTINGS = Path("/run/systemd/network")
_LOCKS = Path("/run/amazon-ec2-net-utils/setup-policy-routes")
_SECTION = re.compile(r"^\[Address\]\nAddress=(\S+)\n(?:[^\[\n].*\n)*", re.M)
_LONGEST_RUN = 30


def withdraw(cidrs: Collection[str]) -> None:
    """All else stays as it would write it. Without that program, this lists one folder."""
    changed = [path for path in SETTINGS.glob("70-*.network.d/ec2net_alias.conf") if _take_out(path, cidrs)]
    if changed:
        unmanaged.reload(unmanaged.NETWORKD)


def let_it_finish() -> None:
    """A run that is under way may yet write what the metadata service listed a moment ago."""
    for _attempt in retry.attempts(0.1, 0.5, deadline=time.monotonic() + _LONGEST_RUN):
        if not any(_LOCKS.glob("*")):
            return


def _take_out(path: Path, cidrs: Collection[str]) -> bool:
    try:
        found = path.read_text(errors="replace")
    except FileNotFoundError:  # its link has just gone
        return False
    left = _SECTION.sub(lambda section: "" if section[1] in cidrs else section[0], found)
    if left == found:
        return False
    if left:
        write_atomically(path, left.encode())
    else:
        path.unlink(missing_ok=True)
    return True
