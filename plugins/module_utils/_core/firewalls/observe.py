"""Read other people's forward chains, from nftables and from both back ends of iptables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import programs
from ..datapath import firewall
from ..datapath.linux import nftables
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


def sets_marks() -> bool:
    """Whether a rule of somebody else's may mark packets. This lists every table, so ask only where it matters."""
    try:
        listed = [programs.run(f"{program}-save") for program, names in _LEGACY.items() if _has_tables(names)]
        for name in {f"{chain['family']} {chain['table']}" for chain in nftables.chains()}:
            if name.split()[1] != firewall.NAME:
                listed.append(programs.run(NFT, "--terse", "list", "table", *name.split()))
    except KernelError:
        return True
    return any("mark set" in text or "MARK" in text for text in listed)


def _has_tables(names: Path) -> bool:
    return names.exists() and bool(names.read_text())


def legacy_tables() -> list[Table | None]:
    """Asking the legacy back end for a table that does not exist would create it."""
    found = []
    for program, names in _LEGACY.items():
        with suppress(OSError):
            if "filter" in names.read_text().split():
                found.append(_saved(program))
    return found


def _in_nftables() -> Iterator[Table | None]:
    if not programs.find(NFT):  # a new node can have Docker before it has nft
        for program in _IPTABLES.values():
            yield _saved(program)
        return
    for name, hooked in _forward_chains().items():
        # nft's JSON leaves out iptables' own matches and targets, such as REJECT.
        saved = _saved(_IPTABLES[name]) if name in _IPTABLES else None
        if saved and not hooked.isdisjoint(saved.policies):
            yield saved
            hooked.difference_update(saved.policies)
        if hooked:
            table = listings.from_nft(name, nftables.read(name))
            policies = {chain: policy for chain, policy in table.policies.items() if chain in hooked}
            yield replace(table, policies=policies)


def _forward_chains() -> dict[str, set[str]]:
    """The names of other people's chains at the forward hook, by table."""
    found: dict[str, set[str]] = {}
    for chain in nftables.chains():
        if chain.get("hook") == "forward" and chain["family"] in ("ip", "ip6", "inet"):
            found.setdefault(f"{chain['family']} {chain['table']}", set()).add(chain["name"])
    for keyword in firewall.KEYWORDS.values():
        found.pop(f"{keyword} {firewall.NAME}", None)
    return found


def _saved(program: str) -> Table | None:
    if not programs.find(f"{program}-save"):
        return None
    try:
        return listings.from_iptables(program, programs.run(f"{program}-save", "-t", "filter"))
    except KernelError:
        if program.endswith("-nft"):  # it refuses a table with rules that only nft can show
            return None
        raise
