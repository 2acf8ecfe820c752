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

_LEGACY_TABLES = Path("/proc/net/ip_tables_names")
_IPTABLES = "ip filter"  # the table of iptables' nftables back end


def tables() -> list[Table]:
    """Only tables with a forward chain are listed, since kube-proxy's others can have a million rules."""
    try:
        return [table for table in (*_in_nftables(), legacy_table()) if table and table.policies]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise KernelError(f"cannot understand what nft or iptables-save listed: {error!r}") from error


def legacy_table() -> Table | None:
    """Asking the legacy back end for a table that does not exist would create it."""
    with suppress(OSError):
        if "filter" in _LEGACY_TABLES.read_text().split():
            return _saved("iptables-legacy")
    return None


def _in_nftables() -> Iterator[Table | None]:
    if not programs.find(NFT):  # a new node can have Docker before it has nft
        yield _saved("iptables-nft")
        return
    hooked: dict[str, set[str]] = {}
    for item in json.loads(programs.run(NFT, "--json", "list", "chains"))["nftables"]:
        chain = item.get("chain", {})
        if chain.get("hook") == "forward" and chain["family"] in ("ip", "inet"):
            hooked.setdefault(f"{chain['family']} {chain['table']}", set()).add(chain["name"])
    hooked.pop(f"ip {firewall.NAME}", None)
    for name, chains in hooked.items():
        # nft's JSON leaves out iptables' own matches and targets, such as REJECT.
        if name == _IPTABLES and (saved := _saved("iptables-nft")) and chains & saved.policies.keys():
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
        if program == "iptables-nft":  # it refuses a table with rules that only nft can show
            return None
        raise
