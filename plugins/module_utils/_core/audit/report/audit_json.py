"""The document in audit.json, from which the other reports are made. Its schema is in the role's files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...capacity import subnet_map
from ...ec2.subnet_reads import SubnetDetails
from ...errors import InvalidInput
from ...pool.tags import timestamp
from ...version import VERSION
from ..records import Node, NodeObservation
from ..rules import SEVERITIES
from . import findings

FORMAT = 1
Document = dict[str, Any]
Entry = dict[str, Any]

_STATUSES = ("audited", "not_audited", "in_transition")
_COUNTS = ("leased", "cooling", "ready", "in_flight")


def build(
    observations: Iterable[NodeObservation],
    subnets: Iterable[Entry],
    calls: Mapping[str, int],
    fail_on: str,
    now: float,
) -> Document:
    moment = timestamp(now)
    nodes, found = [], []
    for observation in observations:
        nodes.append(node_entry(observation.node))
        found += findings.of(observation, moment[:10])
    return _document(moment, nodes, found, subnets, calls, fail_on)


def merge(slices: Sequence[Document], fail_on: str) -> Document:
    """A node or subnet that several slices have is taken from the latest."""
    ordered = sorted(slices, key=lambda each: each["generated_at"])
    source = {node["name"]: (place, node) for place, each in enumerate(ordered) for node in each["nodes"]}
    found = [
        finding
        for place, each in enumerate(ordered)
        for finding in each["findings"]
        if source[finding["node"]][0] == place
    ]
    calls: Counter[str] = sum((Counter(each["ec2_calls"]) for each in ordered), Counter())
    subnets = (subnet for each in ordered for subnet in each["subnets"])
    nodes = [node for place, node in source.values()]
    return _document(ordered[-1]["generated_at"], nodes, found, subnets, calls, fail_on)


def check_format(document: object, where: str) -> Document:
    if not isinstance(document, dict) or not {"version", "findings", "nodes"} <= set(document):
        raise InvalidInput(f"{where} is not a report of the audit: give the audit.json of each slice")
    if document["version"] != FORMAT:
        raise InvalidInput(
            f"{where} has version {document['version']!r}, not {FORMAT}: merge with the release that wrote it"
        )
    return document


def node_entry(node: Node) -> Entry:
    return {**vars(node), "enis": [dict(vars(eni)) for eni in node.enis]}


def subnet_entry(details: SubnetDetails, *, reservations_read: bool) -> Entry:
    drawn = subnet_map.draw(details)
    return {
        "id": details.id,
        "name": details.tags.get("Name", ""),
        "cidr": details.cidr,
        "vpc_id": details.vpc_id,
        "zone": details.zone,
        "free_addresses": drawn.free_addresses,
        "free_prefixes": drawn.free_prefixes,
        "reservations_read": reservations_read,
        "consumers": [
            {"kind": each.kind, "name": each.name, "enis": each.enis, "addresses": each.addresses}
            for each in drawn.consumers
        ],
        "cells": [{"cidr": cell.cidr, "state": cell.state, "used": cell.used} for cell in drawn.cells],
    }


def _document(
    moment: str,
    nodes: list[Entry],
    found: list[Entry],
    subnets: Iterable[Entry],
    calls: Mapping[str, int],
    fail_on: str,
) -> Document:
    statuses = Counter(node["status"] for node in nodes)
    severities = Counter("waived" if finding["waived"] else finding["severity"] for finding in found)
    failing = sum(findings.fails(finding, fail_on) for finding in found)
    compared = [node for node in nodes if node["projected"] is not None]
    return {
        "version": FORMAT,
        "collection_version": VERSION,
        "generated_at": moment,
        "fail_on": fail_on,
        "passed": not failing,
        "totals": {
            "nodes": {"total": len(nodes), **{status: statuses[status] for status in _STATUSES}},
            "findings": {**{name: severities[name] for name in (*SEVERITIES, "waived")}, "failing": failing},
            "addresses": {name: sum(node[name] for node in nodes) for name in _COUNTS},
            "aws_node": {
                "nodes": len(compared),
                "pods": sum(node["leased"] for node in compared),
                "held": sum(node[name] for node in compared for name in _COUNTS),
                "projected": sum(node["projected"] for node in compared),
            },
        },
        "findings": sorted(found, key=findings.order),
        "nodes": sorted(nodes, key=lambda node: node["name"]),
        "subnets": sorted({subnet["id"]: subnet for subnet in subnets}.values(), key=lambda subnet: subnet["id"]),
        "ec2_calls": dict(sorted(calls.items())),
    }
