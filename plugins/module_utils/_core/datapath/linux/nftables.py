"""Read other people's tables with the nft command, and install ours, which that command only compiles."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ... import programs
from ...errors import KernelError
from ...ip_addresses import FAMILIES
from ...kernel import netns, nf_tables
from ...kernel.netlink import Netlink
from .. import firewall

_TRANSLATION = re.compile(r'(^|\s)(masquerade|[sd]nat (ip6? )?to|xt target "?(MASQUERADE|[SD]NAT))\b')
_NEWER_SETS = (
    "An older nft does that on a set which a newer one has made, such as the one in kube-proxy's image: "
    "upgrade the host's nftables to that program's version"
)


class _Refused(KernelError):
    """nft would not list something, usually because it does not exist."""


class _Garbled(KernelError):
    """nft crashed, or what it printed is not JSON."""


@dataclass(frozen=True)
class Listing:
    """One table, in the objects of libnftables-json(5)."""

    items: Sequence[Mapping[str, Any]]
    flags: Sequence[str] = ()

    def of_kind(self, kind: str) -> list[Mapping[str, Any]]:
        """Each "set", "chain" or "rule", in the kernel's order."""
        return _of_kind(kind, self.items)


def chains() -> list[Mapping[str, Any]]:
    """Of every table, without their rules."""
    return _of_kind("chain", _list_json("chains"))


def read(name: str) -> Listing:
    """The table with this family and name, such as "inet filter".

    If a table has one flag, nft 1.0.6 frees the flag's name before it writes the JSON. Some other value takes its
    place, or the output breaks off there, with exit status 0. So the flags of a table that has any come from the text.
    """
    try:
        items = _list_json("table", *name.split())
    except _Garbled:
        return Listing(_in_parts(name), _flags(name))
    if any("flags" in table for table in _of_kind("table", items)):
        return Listing(items, _flags(name))
    return Listing(items)


def digests() -> dict[str, tuple[str, ...]]:
    """For each family that has our table, each rule's comment. A rule that somebody else added usually has none.

    A table that is dormant or has been given the policy drop does not do what its rules say, so they all get none.
    """
    found = {}
    with Netlink(netfilter=True) as channel:
        for family in FAMILIES:
            contents = nf_tables.read(channel, family, firewall.NAME)
            if contents is None or _is_anothers(contents):
                continue
            is_spoilt = contents.is_dormant or contents.drops_by_policy
            found[family] = tuple("" if is_spoilt else comment for comment in contents.comments)
    return found


def install(table: firewall.Table) -> None:
    compiled = _compiled(table) if table.rules else None
    with Netlink(netfilter=True) as channel:
        present = nf_tables.read(channel, table.family, firewall.NAME)
        if present is not None and _is_anothers(present):
            raise KernelError(f"the {table} has only somebody else's chains: give their table another name")
        nf_tables.replace(channel, table.family, firewall.NAME, compiled, f"install the {table}")


def stop_marking_arrivals(family: str) -> None:
    """New connections into containers then get no ENI's number. Open ones keep their way."""
    with Netlink(netfilter=True) as channel:
        nf_tables.empty_chain(channel, family, firewall.NAME, "arriving")


def translating_tables(family: str) -> list[str]:
    """Other people's tables with NAT. The chains for published ports outlive their containers, so do not count.

    This searches the text. In JSON, older versions of nft show each of iptables' targets as `"xt": null`, and 20,000
    rules like kube-proxy's are 5.5 MB to parse, against 1.1 MB to search.
    """
    if not programs.find("nft"):
        return []
    found = []
    table = chain = ""
    for line in _nft("--terse", "list", "ruleset").splitlines():
        if line.startswith("table "):
            table = " ".join(line.split()[1:3])
        elif line.startswith("\tchain "):
            chain = line
        elif _TRANSLATION.search(line) and "hostport" not in (table + chain).lower():
            found.append(table)
    ip = firewall.KEYWORDS[family]
    ours = (f"{ip} {firewall.NAME}", f"{ip} {firewall.PORTS_NAME}")
    return [table for table in found if table.startswith((f"{ip} ", "inet ")) and table not in ours]


def _compiled(table: firewall.Table) -> nf_tables.Contents:
    """nft reads everybody's sets before it makes a change, and may crash on them. So it works in an empty namespace."""
    if not programs.find("nft"):
        raise KernelError("the nft command is missing: install nftables, or run the role vpcnet.cni.host")
    with netns.throwaway() as namespace, netns.entered(namespace), Netlink(netfilter=True) as channel:
        done = programs.attempt("nft", "--file", "-", script=table.script())
        contents = nf_tables.read(channel, table.family, firewall.NAME)
    if done.returncode or contents is None:
        raise KernelError(f"cannot install the {table}: {done.stderr.strip() or f'nft ended with {done.returncode}'}")
    return contents


def _is_anothers(contents: nf_tables.Contents) -> bool:
    """Rules without chains are a read that has crossed another repair's replacement of the table."""
    return bool(contents.rules and contents.chains) and firewall.CHAINS.keys().isdisjoint(contents.chain_names)


def _in_parts(name: str) -> list[Mapping[str, Any]]:
    """A table's sets, chains and rules, from listings that leave out the table itself."""
    family, table = name.split()
    items = []
    for kind in ("set", "chain"):
        for part in _of_kind(kind, _list_json(f"{kind}s", family, terse=True)):
            if part["table"] == table:
                items += _list_json(kind, family, table, part["name"])
    return items


def _flags(name: str) -> list[str]:
    found = re.search(r"^\tflags (.*)", _nft("--terse", "list", "table", *name.split()), re.MULTILINE)
    return re.findall(r"\w+", found[1]) if found else []


def _of_kind(kind: str, items: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [item[kind] for item in items if kind in item]


def _list_json(*what: str, terse: bool = False) -> list[Mapping[str, Any]]:
    """`terse` leaves out the elements of named sets."""
    options = ("--json", "--terse") if terse else ("--json",)
    printed = _nft(*options, "list", *what)
    try:
        return list(json.loads(printed)["nftables"])
    except (ValueError, LookupError, TypeError) as error:
        raise _Garbled(f"cannot understand what nft listed: {error!r}") from error


def _nft(*arguments: str) -> str:
    done = programs.attempt("nft", *arguments)
    if not done.returncode:
        return done.stdout
    if done.returncode < 0:
        raise _Garbled(f"`nft {' '.join(arguments)}` crashed with signal {-done.returncode}. {_NEWER_SETS}")
    said = " ".join((done.stderr or done.stdout).split())
    raise _Refused(f"`nft {' '.join(arguments)}` failed: {said}")
