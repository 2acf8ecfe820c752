"""Read and install our tables with the nft command, which compiles the rules."""

from __future__ import annotations

import re

from ... import programs
from ...errors import KernelError
from ...ip_addresses import FAMILIES
from .. import firewall

_TRANSLATION = re.compile(r'(^|\s)(masquerade|[sd]nat (ip6? )?to|xt target "?(MASQUERADE|[SD]NAT))\b')


def digests(name: str = firewall.NAME) -> dict[str, tuple[str, ...]]:
    """For each family that has our table, each rule's comment. A rule that somebody else added has an empty one."""
    listings = {family: _listing(firewall.Table((), name, family)) for family in FAMILIES}
    return {
        family: tuple("".join(re.findall(r'comment "(\w+)"', rule)) for rule in _rules(listing))
        for family, listing in listings.items()
        if listing is not None and not _is_anothers(listing)
    }


def install(table: firewall.Table) -> None:
    if not programs.find("nft"):
        raise KernelError("the nft command is missing: install nftables, or run the role vpcnet.cni.host")
    if _is_anothers(_listing(table) or ""):
        raise KernelError(f"the {table} has only somebody else's chains: give their table another name")
    done = programs.attempt("nft", "--file", "-", script=table.script())
    if done.returncode:
        raise KernelError(f"cannot install the {table}: {done.stderr.strip()}")


def translating_tables(family: str) -> list[str]:
    """Other people's tables with NAT. The chains for published ports outlive their containers, so do not count."""
    if not programs.find("nft"):
        return []
    found, table, chain = [], "", ""
    for line in programs.attempt("nft", "--terse", "list", "ruleset").stdout.splitlines():
        if line.startswith("table "):
            table = " ".join(line.split()[1:3])
        elif line.startswith("\tchain "):
            chain = line
        elif _TRANSLATION.search(line) and "hostport" not in (table + chain).lower():
            found.append(table)
    ip = firewall.KEYWORDS[family]
    ours = (f"{ip} {firewall.NAME}", f"{ip} {firewall.PORTS_NAME}")
    return [table for table in found if table.startswith((f"{ip} ", "inet ")) and table not in ours]


def _listing(table: firewall.Table) -> str | None:
    if not programs.find("nft"):
        return None
    done = programs.attempt("nft", "--handle", "list", "table", *table.full_name.split())
    return None if done.returncode else done.stdout


def _rules(listing: str) -> list[str]:
    return [line for line in listing.splitlines() if "# handle" in line and "{ # handle" not in line]


def _is_anothers(listing: str) -> bool:
    return bool(_rules(listing)) and firewall.CHAINS.keys().isdisjoint(re.findall(r"chain (\S+) \{", listing))
