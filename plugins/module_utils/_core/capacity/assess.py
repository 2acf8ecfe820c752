"""What subnets have left, and how many more nodes they can take."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..ec2 import calls, subnet_reads
from ..ec2.client import Client
from ..ec2.subnet_reads import SubnetDetails
from ..errors import InvalidInput
from ..pool import settings
from ..pool.option_types import parse_id
from ..pool.settings import Settings
from . import projection, subnet_map
from .projection import EniBlocks, FreeSpace, Node, Projection

_MAX_CONTAINERS = 10_000


def assess(client: Client, options: Mapping[str, Any]) -> dict[str, Any]:
    asked = options["nodes"]
    node_settings = _validated(asked) if asked else None
    chosen = subnet_reads.with_contents(client, _choose(client, options))
    result: dict[str, Any] = {"subnets": [_report(each, options["include_map"]) for each in chosen]}
    if node_settings:
        result["fit"], result["warnings"] = _fit(client, chosen, node_settings, asked)
    return result


def _validated(asked: Mapping[str, Any]) -> Settings:
    if asked["count"] < 0 or not 0 <= asked["containers"] <= _MAX_CONTAINERS:
        raise InvalidInput(f"nodes is not valid: use a count of 0 or more, and 0 to {_MAX_CONTAINERS} containers")
    return settings.parse(asked["settings"] or {})


def _choose(client: Client, options: Mapping[str, Any]) -> tuple[SubnetDetails, ...]:
    ids = list(dict.fromkeys(parse_id("subnet_ids", each, "subnet") for each in options["subnet_ids"] or ()))
    filters = {str(name): _values(value) for name, value in (options["filters"] or {}).items()}
    if options["subnet_ids"] is not None:
        filters["subnet-id"] = ids
    found = subnet_reads.summarise(client, filters)
    missing = sorted(set(ids) - {each.id for each in found})
    if missing and not options["filters"]:
        raise InvalidInput(
            f"{client.region} has no IPv4 subnet {', '.join(missing)}: check the ids, region and account"
        )
    return found


def _values(given: object) -> list[str]:
    values = given if isinstance(given, list) else [given]
    return [str(value).lower() if isinstance(value, bool) else str(value) for value in values]


def _report(details: SubnetDetails, with_map: bool) -> dict[str, Any]:
    drawn = subnet_map.draw(details)
    report = {
        "id": details.id,
        "cidr": details.cidr,
        "vpc_id": details.vpc_id,
        "availability_zone": details.zone,
        "tags": dict(details.tags),
        "free_addresses": drawn.free_addresses,
        "free_prefixes": drawn.free_prefixes,
        "unexplained_addresses": drawn.unexplained,
        "reservations": [{"cidr": each.cidr, "type": each.kind} for each in details.reservations],
        "consumers": [asdict(consumer) for consumer in drawn.consumers],
    }
    if with_map:
        report["map"] = [{"cidr": cell.cidr, "state": cell.state, "used": cell.used} for cell in drawn.cells]
    return report


def _fit(
    client: Client, homes: Sequence[SubnetDetails], node_settings: Settings, asked: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    if not homes:
        raise InvalidInput("no subnet matches, so there is none for the nodes: check subnet_ids and filters")
    instance_type = asked["instance_type"].strip()
    limits = calls.find_limits(client, [instance_type]).get(instance_type)
    if limits is None:
        raise InvalidInput(f"{client.region} has no instance type {instance_type!r}: write one such as m5.large")
    prefixes = node_settings.default_pool.prefixes
    if prefixes and not limits.prefixes:
        raise InvalidInput(f"{instance_type} does not support prefixes: use a Nitro type, or mode: secondary")
    nodes = [Node(node_settings, limits, (EniBlocks("primary", home.id),), asked["containers"]) for home in homes]
    known = [*homes, *_further_subnets(client, homes, nodes)]
    best = projection.count_launches(Projection(map(FreeSpace.of, known)), nodes)
    worst = best
    if prefixes:
        worst = projection.count_launches(Projection(map(FreeSpace.of, known), scatter=True), nodes)
    most = sum(best.values())
    surely = min(most, sum(worst.values()))
    warnings = [*settings.overridden(node_settings), *projection.limitations(nodes[0])]
    if surely < asked["count"] <= most:
        warnings.append(
            f"only {surely} nodes fit if EC2 scatters their own addresses over the free /28s: "
            "a prefix CIDR reservation prevents that"
        )
    need = Projection().addresses_needed(nodes[0])
    capacity = projection.capacity(nodes[0])
    per_node = {"enis": 1 + need.own, "addresses": 1 + need.size, "prefixes": need.prefixes, "capacity": capacity}
    fit = {
        "fits": asked["count"] <= most and asked["containers"] <= capacity,
        "max_nodes": most,
        "max_nodes_worst_case": surely,
        "max_nodes_by_subnet": {home.id: best[home.id] for home in homes},
        "per_node": per_node,
    }
    return fit, warnings


def _further_subnets(
    client: Client, homes: Sequence[SubnetDetails], nodes: Sequence[Node]
) -> tuple[SubnetDetails, ...]:
    """Those that the settings name for new ENIs."""
    if not nodes[0].pool.subnets:
        return ()
    around = subnet_reads.summarise(client, {"vpc-id": sorted({home.vpc_id for home in homes})})
    projected = Projection(FreeSpace(each, each.available) for each in (*around, *homes))
    reached = {each for node in nodes for each in projected.usable_subnets(node)} - {home.id for home in homes}
    return subnet_reads.with_contents(client, [each for each in around if each.id in reached])
