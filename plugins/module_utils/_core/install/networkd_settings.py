"""What systemd-networkd's own settings say of other people's routes and rules."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path

from ..files import read_text

_KEYS = ("ManageForeignRoutes", "ManageForeignRoutingPolicyRules")

_FOLDERS = [Path(root, "systemd") for root in ("/usr/lib", "/usr/local/lib", "/run", "/etc")]  # the last one wins
_NO = ("0", "no", "n", "false", "f", "off")
_LINE = re.compile(r"^[ \t]*(?:\[(.*)\]|(\w+)[ \t]*=[ \t]*(.*?))[ \t\r]*$", re.M)
_STARTED = 19  # its place among the fields of /proc/PID/stat that follow the name


def is_leaving_ours_alone(pid: int) -> bool:
    """Whether that process has read both keys as off, as it has on the EKS image."""
    files = _files()
    try:
        started = _started_at(pid)
    except OSError:
        return False
    values = _values(files)
    return all(values.get(key) in _NO for key in _KEYS) and all(path.lstat().st_ctime < started for path in files)


def _files() -> list[Path]:
    """In the order that networkd reads them."""
    main = [folder / "networkd.conf" for folder in _FOLDERS if (folder / "networkd.conf").exists()]
    by_name = {path.name: path for folder in _FOLDERS for path in folder.glob("networkd.conf.d/*.conf")}
    return [*main[-1:], *(by_name[name] for name in sorted(by_name))]


def _values(files: list[Path]) -> dict[str, str]:
    found = {}
    for path in filter(Path.is_file, files):
        section = ""
        for heading, key, value in _LINE.findall(read_text(path, "replace")):
            section = heading or section
            if key and section == "Network":
                found[key] = value.lower()
    return found


def _started_at(pid: int) -> float:
    ticks = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[_STARTED])
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
