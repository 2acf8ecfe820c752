"""Reserved addresses in what `vpcnet status` and `vpcnet who` tell a person."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..terminal import table, wrapped

_MOST_AWAY = 10
_WHERE = {
    "here": "It is on this node's {eni}.",
    "away": "It is not on this node now. The report of vpcnet.cni.audit finds the node that has it, if any does.",
    "moving": "It is on its way to or from this node.",
    "lost": "It has been taken from this node{by}, and nothing here has had traffic under it since.",
    "in_prefix": "It lies in a prefix of this node's {eni}, and so cannot move.",
}


def status(entries: Sequence[Mapping[str, Any]], *, has_pools: bool) -> list[str]:
    """A whole group of nodes shares its entries, so nearly all of a long list is away."""
    away = sum(each["state"] == "away" for each in entries)
    shown = [each for each in entries if each["state"] != "away" or away <= _MOST_AWAY]
    columns = ["pool"] * has_pools + [key for key in ("owner", "elastic_ip") if any(each[key] for each in shown)]
    headings = ["RESERVED", *(key.replace("_", " ").upper() for key in columns), "STATE"]
    lines = table(headings, [[each["address"], *(each[key] or "-" for key in columns), _state(each)] for each in shown])
    if away > _MOST_AWAY:
        further = "further " if shown else ""
        lines += wrapped(f"{away} {further}reserved addresses are away. `vpcnet status --json` lists them.")
    return lines


def who(entry: Mapping[str, Any]) -> str:
    owner = f" for {entry['owner']}" if entry["owner"] else ""
    elastic_ip = f", with the Elastic IP {entry['elastic_ip']}" if entry["elastic_ip"] else ""
    what = f"It is reserved{owner}{elastic_ip}." if entry["declared"] else "It was reserved, and its entry is gone."
    by = f" by {entry['taken_by']}" if entry["taken_by"] else ""
    return f"{what} {_WHERE[entry['state']].format(eni=entry['eni'], by=by)}"


def _state(entry: Mapping[str, Any]) -> str:
    words = [entry["state"].replace("_", " a ")]
    if entry["taken_by"]:
        words[0] += f" to {entry['taken_by'].removeprefix('the instance ').partition(' (')[0]}"
    elif entry["leased_to"] and entry["state"] != "lost":
        words.append(f"with {entry['leased_to']}")
    if not entry["declared"]:
        words.append("entry removed")
    return ", ".join(words)
