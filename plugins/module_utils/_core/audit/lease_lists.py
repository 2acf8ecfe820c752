"""A node's leases as the report lists them, from our pool or from aws-node. Every key of a lease is public."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..aws_node.formats import AwsNode, ForeignEni
from ..ip_addresses import order
from ..pool.addresses import members
from .records import Node

_FROM_STATUS = ("addresses", "kind", "container_id", "eni", "since", "lost", "pool")


def with_pool(node: Node, status: Mapping[str, Any], names: Mapping[str, str]) -> Node:
    """`status` is what `vpcnet status` prints, and `names` has the name of each address's holder."""
    leases = (
        {"address": each["address"], "name": names[each["address"]], **{key: each[key] for key in _FROM_STATUS}}
        for each in status["leases"]
    )
    return replace(node, mode=status["mode"], leases=as_text(leases))


def with_aws_node(node: Node, state: AwsNode, enis: Sequence[ForeignEni]) -> Node:
    """The audit reads only the address and the name of each of aws-node's pods."""
    eni_of = {address: eni.id for eni in enis for cidr in eni.cidrs for address in members(cidr)}
    leases = (
        {
            "address": address,
            "name": state.pods[address],
            "addresses": [address],
            "kind": "container",
            "container_id": None,
            "eni": eni_of.get(address),
            "since": None,
            "lost": bool(enis) and address not in eni_of,
            "pool": None,
        }
        for address in sorted(state.pods, key=order)
    )
    return replace(node, mode=_mode_of(enis), leases=as_text(leases))


def _mode_of(enis: Sequence[ForeignEni]) -> str | None:
    if not enis:
        return None
    has_prefixes = any(cidr.endswith("/28") for eni in enis for cidr in eni.cidrs)
    return "prefix" if has_prefixes else "secondary"


def as_text(leases: Iterable[Mapping[str, Any]]) -> str:
    return json.dumps(list(leases), separators=(",", ":"))
