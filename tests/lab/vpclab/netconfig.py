"""Changes to the links, routes and firewall of the lab's own network namespace."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path


def ip(commands: Sequence[str], quiet: bool = False) -> None:
    """Carry on after a failure: root on a node can delete its end of a port at any time."""
    if commands:
        batch = ["ip", "-force", "-batch", "-"]
        done = subprocess.run(batch, input="\n".join(commands), capture_output=True, text=True)
        if done.returncode and not quiet:
            print(f"lab router: {done.stderr}", file=sys.stderr)


def nft(script: str) -> None:
    subprocess.run(["nft", "-f", "-"], input=script, text=True, check=True)


def sysctl(settings: Mapping[str, int]) -> None:
    """The names are paths below /proc/sys/net."""
    for name, value in settings.items():
        Path("/proc/sys/net", name).write_text(str(value))
