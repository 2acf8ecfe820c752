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
from ..pool.tags import DEFAULT_POOL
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
    parsed = settings.parse(asked["settings"] or {})
    for name, count in (asked.get("pool_containers") or {}).items():
        if name not in parsed.named_pools:
            known = ", ".join(parsed.named_pools) or "none"
            raise InvalidInput(f"pool_containers has {name!r:.40}, and the named pools in settings are: {known}")
        if not (str(count).isascii() and str(count).isdigit() and int(count) <= _MAX_CONTAINERS):
            raise InvalidInput(f"pool_containers has {count!r:.40} for {name}: use 0 to {_MAX_CONTAINERS} containers")
    return parsed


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
    prefixes = [name for name, pool in node_settings.pools.items() if pool.prefixes]
    if prefixes and not limits.prefixes:
        message = f"{instance_type} does not support prefixes: use a Nitro type, or mode: secondary"
        raise InvalidInput(settings.in_pool(prefixes[0], message))
    named = {name: int(count) for name, count in (asked.get("pool_containers") or {}).items()}
    whole = (Node(node_settings, limits, (EniBlocks("primary", home.id),), asked["containers"]) for home in homes)
    nodes = [Projection().by_pool(node, named) for node in whole]
    known = [*homes, *_further_subnets(client, homes, [pool for pools in nodes for pool in pools])]
    best = projection.count_launches(Projection(map(FreeSpace.of, known)), nodes)
    worst = best
    if any(pool.prefixes or pool.auto_mode for pool in node_settings.pools.values()):
        worst = projection.count_launches(Projection(map(FreeSpace.of, known), scatter=True), nodes)
    most = sum(best.values())
    surely = min(most, sum(worst.values()))
    warnings = [
        *settings.overridden(node_settings),
        *(each for pool in nodes[0] for each in projection.limitations(pool)),
    ]
    if surely < asked["count"] <= most:
        warnings.append(
            f"only {surely} nodes fit if EC2 scatters their own addresses over the free /28s: "
            "a prefix CIDR reservation prevents that"
        )
    per_node = _per_node(nodes[0])
    has_room = all(pool.containers <= per_node["pools"][pool.name]["capacity"] for pool in nodes[0])
    fit = {
        "fits": asked["count"] <= most and has_room,
        "max_nodes": most,
        "max_nodes_worst_case": surely,
        "max_nodes_by_subnet": {home.id: best[home.id] for home in homes},
        "per_node": per_node,
    }
    return fit, warnings


def _per_node(pools: Sequence[Node]) -> dict[str, Any]:
    """The primary ENI and its address count for the default pool."""
    by_pool = {}
    for pool in pools:
        need, primary = Projection().addresses_needed(pool), int(pool.name == DEFAULT_POOL)
        by_pool[pool.name] = {
            "enis": primary + need.own,
            "addresses": primary + need.size,
            "prefixes": need.prefixes,
            "capacity": projection.capacity(pool),
        }
    totals = {key: sum(each[key] for each in by_pool.values()) for key in ("enis", "addresses", "prefixes")}
    return {**totals, "capacity": by_pool[DEFAULT_POOL]["capacity"], "pools": by_pool}


def _further_subnets(
    client: Client, homes: Sequence[SubnetDetails], nodes: Sequence[Node]
) -> tuple[SubnetDetails, ...]:
    """Those that the settings name for new ENIs."""
    if not any(node.pool.subnets for node in nodes):
        return ()
    around = subnet_reads.summarise(client, {"vpc-id": sorted({home.vpc_id for home in homes})})
    projected = Projection(FreeSpace(each, each.available) for each in (*around, *homes))
    reached = {each for node in nodes for each in projected.usable_subnets(node)} - {home.id for home in homes}
    return subnet_reads.with_contents(client, [each for each in around if each.id in reached])
