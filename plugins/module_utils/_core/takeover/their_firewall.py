"""aws-node's firewall rules: find them, take them out, and put them back. Each table changes in one transaction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .. import programs
from ..changes import Change
from ..errors import VpcnetError
from ..ip_addresses import IPV4
from ..kernel import nf_tables
from ..kernel.netlink import Netlink

_NFT_TABLE = "nft ip aws-cni"
_LEGACY_TABLES = Path("/proc/net/ip_tables_names")
_CHAIN = r"AWS-(?:SNAT|CONNMARK)-CHAIN-[0-9]+"
_THEIRS = re.compile(rf'^:{_CHAIN} |^-A {_CHAIN} |^-A .* (-j {_CHAIN}$|--comment "AWS(, | SNAT CHAIN| CONNMARK CHAIN))')


@dataclass(frozen=True)
class Translation:
    """What aws-node does to the source of traffic that leaves the VPC."""

    is_on: bool
    spared: tuple[str, ...] = ()  # the CIDRs to which pods send from their own addresses, the VPC's among them
    has_random_ports: bool = True


def find() -> dict[str, str]:
    """As their programs list them, by program and table."""
    found = {}
    for program, table in _iptables_tables():
        lines = programs.run(f"{program}-save", "-t", table).splitlines()
        if theirs := [line for line in lines if _THEIRS.search(line)]:
            found[f"{program} {table}"] = "".join(f"{line}\n" for line in theirs)
    with Netlink(netfilter=True) as channel:
        has_table = nf_tables.read(channel, IPV4, "aws-cni")
    if has_table and not programs.find("nft"):
        raise VpcnetError("this host has aws-node's nftables table, but not nft to read it: install nftables")
    if has_table:
        found[_NFT_TABLE] = programs.run("nft", "--stateless", "list", "table", "ip", "aws-cni")
    return found


def removals(found: Mapping[str, str]) -> list[Change]:
    return [
        Change(f"take aws-node's rules out of {place}", partial(_load, place, _undoing(place, rules)), before=rules)
        for place, rules in found.items()
    ]


def restorations(saved: Mapping[str, str]) -> list[Change]:
    present = find()
    return [
        Change(f"put aws-node's rules back into {place}", partial(_load, place, rules), after=rules)
        for place, rules in saved.items()
        if place not in present
    ]


def translation(found: Mapping[str, str]) -> Translation | None:
    """None if no rule is left to tell, as after a reboot. Even with external SNAT, aws-node has an empty chain."""
    if not found:
        return None
    text = "".join(found.values())
    rule = re.search(r"^-A AWS-SNAT-CHAIN-[0-9]+ .*-j SNAT .*", text, re.MULTILINE)
    # An exclusion of 0.0.0.0/0 is listed without a destination.
    if not rule or re.search(r"^-A AWS-SNAT-CHAIN-[0-9]+ -m comment .* -j RETURN$", text, re.MULTILINE):
        return Translation(is_on=False)
    spared = re.findall(r"^-A AWS-SNAT-CHAIN-[0-9]+ (?:! )?-d (\S+)", text, re.MULTILINE)
    return Translation(True, tuple(sorted(set(spared))), has_random_ports="--random" in rule[0])


def _iptables_tables() -> Iterator[tuple[str, str]]:
    """aws-node brings its own iptables, so the host may have none. Asking the legacy one would create a table."""
    legacy: list[str] = []
    with suppress(OSError):
        legacy = [table for table in _LEGACY_TABLES.read_text().split() if table in ("nat", "mangle")]
    in_nft = []
    with Netlink(netfilter=True) as channel:
        if programs.find("iptables-nft-save") or nf_tables.comments(channel, IPV4, "nat", "AWS-SNAT-CHAIN-0"):
            in_nft = ["nat", "mangle"]
    for program, tables in (("iptables-legacy", sorted(legacy, reverse=True)), ("iptables-nft", in_nft)):
        if tables and not programs.find(f"{program}-save"):
            raise VpcnetError(
                f"this host has rules of {program}, but not {program}-save to read them: install iptables"
            )
        yield from ((program, table) for table in tables)


def _undoing(place: str, rules: str) -> str:
    if place == _NFT_TABLE:
        return "delete table ip aws-cni\n"
    lines = rules.splitlines()
    chains = [line for line in lines if line.startswith(":")]  # naming a chain empties it
    elsewhere = [f"-D{line[2:]}" for line in lines if line.startswith("-A") and not re.match(f"-A {_CHAIN} ", line)]
    return "".join(f"{line}\n" for line in (*chains, *elsewhere, *(f"-X {line[1:].split()[0]}" for line in chains)))


def _load(place: str, script: str) -> None:
    program, table = place.split(maxsplit=1)
    if place == _NFT_TABLE:
        programs.run(program, "--file", "-", script=script)
    else:
        programs.run(f"{program}-restore", "--wait", "--noflush", script=f"*{table}\n{script}COMMIT\n")
