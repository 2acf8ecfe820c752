"""The document in audit.json, from which the other reports are made. Its schema is in the role's files."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...capacity import subnet_map
from ...ec2.subnet_reads import SubnetDetails
from ...pool.tags import timestamp
from ...version import VERSION
from ..records import Node, NodeObservation, PoolUse
from ..rules import SEVERITIES, SUBNET_LOW
from . import findings, low_subnets, old_slices, waivers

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
    nodes, found, declared = [], [], {}
    for observation in observations:
        nodes.append({**node_entry(observation.node), "audited_at": observation.node.audited_at or moment})
        found += findings.of(observation, moment[:10])
        declared[observation.node.name] = observation.waivers

    def find_waivers(finding: Entry, names: Sequence[str]) -> Iterator[Entry]:
        for name in names:
            waiver = waivers.latest(declared[name], name, finding["rule"], finding["subject"], finding["fingerprint"])
            if waiver:
                yield {
                    "waived": moment[:10] <= waiver.until,
                    "waiver": {"until": waiver.until, "reason": waiver.reason},
                }

    rated, low = low_subnets.assess(_latest_subnets(subnets), nodes, find_waivers)
    return _document(moment, nodes, found + low, rated, calls, fail_on)


def merge(slices: Sequence[Document], fail_on: str) -> Document:
    """A node or subnet that several slices have is taken from the one that read it last."""
    ordered = sorted(map(old_slices.completed, slices), key=lambda each: each["generated_at"])
    audits = [(place, node) for place, each in enumerate(ordered) for node in each["nodes"]]
    source = {node["name"]: (place, node) for place, node in sorted(audits, key=lambda pair: pair[1]["audited_at"])}
    found, of_subnets = {}, {}
    for place, each in enumerate(ordered):
        for finding in each["findings"]:
            if finding["rule"] == SUBNET_LOW.name:
                of_subnets[place, finding["subject"]] = finding
            elif source[finding["node"]][0] == place:
                found[finding["fingerprint"]] = finding  # several slices may have one of the whole fleet

    def find_waivers(finding: Entry, names: Sequence[str]) -> Iterator[Entry]:
        for place in sorted({source[name][0] for name in names}):
            earlier = of_subnets.get((place, finding["subject"]))
            if earlier and earlier["waiver"]:
                yield {"waived": earlier["waived"], "waiver": earlier["waiver"]}

    calls: Counter[str] = Counter()
    for each in ordered:
        calls += Counter(each["ec2_calls"])
    subnets = _latest_subnets(subnet for each in ordered for subnet in each["subnets"])
    nodes = [node for place, node in source.values()]
    rated, low = low_subnets.assess(subnets, nodes, find_waivers)
    return _document(ordered[-1]["generated_at"], nodes, [*found.values(), *low], rated, calls, fail_on)


def without_leases(document: Document) -> Document:
    return {**document, "nodes": [{**node, "leases_left_out": True, "leases": None} for node in document["nodes"]]}


def node_entry(node: Node) -> Entry:
    leases = None if node.leases is None or node.leases_left_out else json.loads(node.leases)
    pools = {name: _pool_entry(pool) for name, pool in node.pools.items()}
    return {**vars(node), "enis": [dict(vars(eni)) for eni in node.enis], "pools": pools, "leases": leases}


def _pool_entry(pool: PoolUse) -> Entry:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in vars(pool).items()}


def subnet_entry(details: SubnetDetails, now: float, *, reservations_read: bool) -> Entry:
    drawn = subnet_map.draw(details)
    return {
        "id": details.id,
        "name": details.tags.get("Name", ""),
        "cidr": details.cidr,
        "vpc_id": details.vpc_id,
        "zone": details.zone,
        "free_addresses": drawn.free_addresses,
        "free_prefixes": drawn.free_prefixes,
        "unseen_addresses": drawn.unexplained,
        "reservations_read": reservations_read,
        "read_at": timestamp(now),
        "consumers": [
            {"kind": each.kind, "name": each.name, "enis": each.enis, "addresses": each.addresses}
            for each in drawn.consumers
        ],
        "cells": [{"cidr": cell.cidr, "state": cell.state, "used": cell.used} for cell in drawn.cells],
    }


def _latest_subnets(subnets: Iterable[Entry]) -> Iterable[Entry]:
    return {subnet["id"]: subnet for subnet in sorted(subnets, key=lambda each: each["read_at"])}.values()


def _document(
    moment: str,
    nodes: list[Entry],
    found: list[Entry],
    subnets: list[Entry],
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
        "oldest_audited_at": min((node["audited_at"] for node in nodes), default=moment),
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
        "subnets": subnets,
        "ec2_calls": dict(sorted(calls.items())),
    }
