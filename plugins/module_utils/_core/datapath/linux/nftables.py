"""Read and install our table with the nft command, which compiles the rules."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

from ...errors import KernelError
from .. import firewall


def digests() -> tuple[str, ...] | None:
    """The comment of each rule, or None without the table. A rule that somebody else added shows as an empty one."""
    if _program() is None:
        return None
    status, listing = _run(["--handle", "list", "table", "ip", firewall.NAME], "")
    if status:
        return None
    rules = [line for line in listing.splitlines() if "# handle" in line and "{ # handle" not in line]
    return tuple("".join(re.findall(r'comment "(\w+)"', rule)) for rule in rules)


def install(table: firewall.Table) -> None:
    status, stderr = _run(["--file", "-"], table.script())
    if status:
        raise KernelError(f"cannot install the {table}: {stderr.strip()}")


def _program() -> str | None:
    return shutil.which("nft", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")


def _run(arguments: list[str], script: str) -> tuple[int, str]:
    program = _program()
    if program is None:
        raise KernelError("the nft command is missing: install nftables, or run the role vpcnet.cni.host")
    pipe = subprocess.PIPE
    with subprocess.Popen([program, *arguments], stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as nft:
        output = nft.communicate(script)[0]
    return nft.returncode, output
