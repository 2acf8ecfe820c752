"""How near each subnet is to running out, and one finding for each that has reached its threshold.

This works on the entries of the report, so that a merge of slices comes to the same answer as one audit of them all.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ...pool.addresses import PREFIX_SIZE
from ...pool.tags import DEFAULT_POOL
from .. import rules
from ..records import Node, NodeObservation
from ..symptoms import Symptom
from . import findings

Entry = dict[str, Any]
# For a subnet's finding and the names of the subnet's nodes: each `waived` and `waiver` that one of them gives it.
FindWaivers = Callable[[Entry, Sequence[str]], Iterable[Entry]]

_KEPT_BY_AWS = 5  # the first four addresses and the last, which also spoil the first and the last /28
_NO_PREFIXES = "Add a subnet for the pool, or make a prefix reservation in this one and move other ENIs out of it."


def assess(
    subnets: Iterable[Entry], nodes: Iterable[Entry], find_waivers: FindWaivers
) -> tuple[list[Entry], list[Entry]]:
    """The subnets, with the one that is nearest to running out first, and their findings."""
    members: dict[str, list[Entry]] = {}
    for node in sorted(nodes, key=lambda each: each["name"]):
        for subnet_id in {eni["subnet_id"] for eni in node["enis"]}.union(*_named_pools(node).values()):
            members.setdefault(subnet_id, []).append(node)
    rated = [_rated(subnet, members.get(subnet["id"], [])) for subnet in subnets]
    rated.sort(key=lambda subnet: (-subnet["used_percent"], subnet["free_addresses"], subnet["id"]))
    low = (each for each in rated if each["threshold"] is not None and each["used_percent"] >= each["threshold"])
    return rated, [_finding(subnet, members[subnet["id"]], find_waivers) for subnet in low]


def _rated(subnet: Entry, nodes: Sequence[Entry]) -> Entry:
    """Nodes in prefix mode run out with the last whole /28, however many single addresses are left."""
    size = ipaddress.IPv4Network(subnet["cidr"]).num_addresses
    totals = {"addresses": size - _KEPT_BY_AWS, "prefixes": max(0, size // PREFIX_SIZE - 2)}
    needs = sorted({need for node in nodes for need in _needs(node, subnet["id"])}) or ["addresses"]
    used = {need: _percent_used(subnet[f"free_{need}"], totals[need]) for need in needs}
    scarcest = max(used, key=used.__getitem__)
    return {
        **subnet,
        "total_addresses": totals["addresses"],
        "total_prefixes": totals["prefixes"],
        "limited_by": scarcest,
        "used_percent": used[scarcest],
        "threshold": min((node["subnet_threshold"] for node in nodes if node["subnet_threshold"]), default=None),
    }


def _named_pools(node: Entry) -> dict[str, list[str]]:
    """The subnets of each. It draws on them even while it has no ENI there."""
    return {name: pool["subnets"] for name, pool in node["pools"].items() if name != DEFAULT_POOL}


def _needs(node: Entry, subnet_id: str) -> set[str]:
    """A node whose pools live in other subnets needs only its own address from the primary ENI's."""
    named = _named_pools(node)
    ours = [eni for eni in node["enis"] if eni["role"] != "foreign" and eni.get("pool") not in named]
    serving = [eni for eni in ours if eni["role"] == "pool" or eni["leased"] + eni["cooling"] + eni["ready"]] or ours
    modes = [node["pools"][name]["mode"] for name, subnets in named.items() if subnet_id in subnets]
    if any(eni["subnet_id"] == subnet_id for eni in serving):
        modes.append(node["mode"])
    return {"prefixes" if mode == "prefix" else "addresses" for mode in modes} or {"addresses"}


def _percent_used(free: int, total: int) -> float:
    """Rounded down to a tenth, so that 100 means that nothing is left."""
    return 1000 * max(0, total - free) // total / 10 if total else 100.0


def _finding(subnet: Entry, nodes: Sequence[Entry], find_waivers: FindWaivers) -> Entry:
    """It is made for a node without a name, so that its fingerprint stays when the subnet's nodes come and go."""
    first = nodes[0]
    nameless = Node(account=first["account"], region=first["region"])
    (finding,) = findings.of(NodeObservation(nameless, (_symptom(subnet),)), today="")
    waivers = find_waivers(finding, [node["name"] for node in nodes])
    longest = max(waivers, key=lambda each: (each["waived"], each["waiver"]["until"]), default={})
    return {**finding, **longest, "node": first["name"]}


def _symptom(subnet: Entry) -> Symptom:
    known_as = f"{subnet['name']}, {subnet['cidr']}" if subnet["name"] else subnet["cidr"]
    name = f"Subnet {subnet['id']} ({known_as})"
    used = f"{subnet['used_percent']:g}% used"
    prefixes = subnet["limited_by"] == "prefixes"
    if not prefixes:
        message = (
            f"{name} is {used}, with {subnet['free_addresses']:,} of {subnet['total_addresses']:,} addresses free."
        )
    elif subnet["free_prefixes"]:
        left = f"{subnet['free_prefixes']:,} of {subnet['total_prefixes']:,} whole /28s free"
        message = f"{name} is {used} for nodes in prefix mode, with {left}."
    else:
        message = f"{name} has no whole /28 left for its nodes in prefix mode."
    if prefixes and subnet["unseen_addresses"] and not subnet["reservations_read"]:
        message += " Its CIDR reservations were not read, so /28s that are reserved for prefixes count as used."
    return Symptom(
        rules.SUBNET_LOW,
        subject=subnet["id"],
        wanted=f"under {subnet['threshold']}% used",
        found=used,
        remedy=_NO_PREFIXES if prefixes else "",
        message=message,
    )
