"""Read other people's forward chains, from nftables and from both back ends of iptables."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import programs
from ..datapath import firewall
from ..errors import KernelError
from . import listings
from .chains import NFT, Table

_LEGACY = {"iptables-legacy": Path("/proc/net/ip_tables_names"), "ip6tables-legacy": Path("/proc/net/ip6_tables_names")}
_IPTABLES = {"ip filter": "iptables-nft", "ip6 filter": "ip6tables-nft"}  # the tables of their nftables back ends


def tables() -> list[Table]:
    """Only tables with a forward chain are listed, since kube-proxy's others can have a million rules."""
    try:
        return [table for table in (*_in_nftables(), *legacy_tables()) if table and table.policies]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise KernelError(f"cannot understand what nft or iptables-save listed: {error!r}") from error


def legacy_tables() -> list[Table | None]:
    """Asking the legacy back end for a table that does not exist would create it."""
    found = []
    for program, names in _LEGACY.items():
        with suppress(OSError):
            found += [_saved(program)] if "filter" in names.read_text().split() else []
    return found


def _in_nftables() -> Iterator[Table | None]:
    if not programs.find(NFT):  # a new node can have Docker before it has nft
        yield from map(_saved, _IPTABLES.values())
        return
    hooked: dict[str, set[str]] = {}
    for item in json.loads(programs.run(NFT, "--json", "list", "chains"))["nftables"]:
        chain = item.get("chain", {})
        if chain.get("hook") == "forward" and chain["family"] in ("ip", "ip6", "inet"):
            hooked.setdefault(f"{chain['family']} {chain['table']}", set()).add(chain["name"])
    for keyword in firewall.KEYWORDS.values():
        hooked.pop(f"{keyword} {firewall.NAME}", None)
    for name, chains in hooked.items():
        # nft's JSON leaves out iptables' own matches and targets, such as REJECT.
        if name in _IPTABLES and (saved := _saved(_IPTABLES[name])) and chains & saved.policies.keys():
            yield saved
            chains.difference_update(saved.policies)
        if chains:
            listed = json.loads(programs.run(NFT, "--json", "list", "table", *name.split()))["nftables"]
            table = listings.from_nft(name, listed, _flags(name))
            yield replace(table, policies={key: policy for key, policy in table.policies.items() if key in chains})


def _flags(name: str) -> list[str]:
    """From the text, since nft 1.0.6 garbles a table's flags in JSON."""
    found = re.search(r"^\tflags (.*)", programs.run(NFT, "--terse", "list", "table", *name.split()), re.MULTILINE)
    return re.findall(r"\w+", found[1]) if found else []


def _saved(program: str) -> Table | None:
    if not programs.find(f"{program}-save"):
        return None
    try:
        return listings.from_iptables(program, programs.run(f"{program}-save", "-t", "filter"))
    except KernelError:
        if program.endswith("-nft"):  # it refuses a table with rules that only nft can show
            return None
        raise
