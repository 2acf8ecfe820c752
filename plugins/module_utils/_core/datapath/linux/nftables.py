"""Read and install our table with the nft command, which compiles the rules."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

from ...errors import KernelError
from .. import firewall

_SECONDS = 20
_TRANSLATION = re.compile(r'(^|\s)(masquerade|[sd]nat (ip )?to|xt target "?(MASQUERADE|[SD]NAT))\b')


def digests() -> tuple[str, ...] | None:
    """The comment of each rule, or None without our table. A rule that somebody else added shows as an empty one."""
    listing = _listing()
    if listing is None or _is_anothers(listing):
        return None
    return tuple("".join(re.findall(r'comment "(\w+)"', rule)) for rule in _rules(listing))


def install(table: firewall.Table) -> None:
    if _is_anothers(_listing() or ""):
        raise KernelError(f"the {table} has only somebody else's chains: give their table another name")
    status, stderr = _run(["--file", "-"], table.script())
    if status:
        raise KernelError(f"cannot install the {table}: {stderr.strip()}")


def translating_tables() -> list[str]:
    """Other people's IPv4 tables with NAT. The chains for published ports outlive their containers, so do not count."""
    found, table, chain = [], "", ""
    for line in _run(["--terse", "list", "ruleset"], "")[1].splitlines() if _program() else ():
        if line.startswith("table "):
            table = " ".join(line.split()[1:3])
        elif line.startswith("\tchain "):
            chain = line
        elif _TRANSLATION.search(line) and "hostport" not in (table + chain).lower():
            found.append(table)
    return [table for table in found if table.startswith(("ip ", "inet ")) and table != f"ip {firewall.NAME}"]


def _listing() -> str | None:
    if _program() is None:
        return None
    status, listing = _run(["--handle", "list", "table", "ip", firewall.NAME], "")
    return None if status else listing


def _rules(listing: str) -> list[str]:
    return [line for line in listing.splitlines() if "# handle" in line and "{ # handle" not in line]


def _is_anothers(listing: str) -> bool:
    return bool(_rules(listing)) and firewall.CHAINS.keys().isdisjoint(re.findall(r"chain (\S+) \{", listing))


def _program() -> str | None:
    return shutil.which("nft", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")


def _run(arguments: list[str], script: str) -> tuple[int, str]:
    program = _program()
    if program is None:
        raise KernelError("the nft command is missing: install nftables, or run the role vpcnet.cni.host")
    try:
        done = subprocess.run(
            [program, *arguments],
            input=script,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise KernelError(f"{program} did not finish within {_SECONDS} s: see what keeps nftables busy") from None
    except OSError as error:
        raise KernelError(f"cannot run {program}: {error.strerror}") from error
    return done.returncode, done.stdout
