"""Before a rollout: can the subnets give the nodes what their targets ask beyond what they hold?

It reads no more than the answer needs. Nodes that hold enough cost one call for each 190, and subnets with ample room
one more, and one each for their reservations. Only a close case reads the instance types and maps the subnets.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..ec2 import calls, subnet_reads
from ..ec2.client import Client
from ..errors import VpcnetError
from ..listing import some_of
from ..pool.addresses import PREFIX_SIZE
from ..pool.settings import Settings, in_pool
from ..pool.steps import DescribedEni
from ..pool.tags import DEFAULT_POOL
from . import projection
from .projection import Allocation, FreeSpace, Node, Projection

_NO_SUBNET = "no subnet in their zone matches {} (those of an Outpost serve only its own instances)"


@dataclass(frozen=True)
class Member:
    host: str
    instance_id: str
    instance_type: str
    settings: Settings


@dataclass(frozen=True)
class _NodeDemand:
    """Of one pool of the node."""

    member: Member
    node: Node
    allocation: Allocation


def shortfalls(client: Client, members: Sequence[Member]) -> list[str]:
    """A warning for each group of subnets that cannot serve its nodes."""
    enis = calls.attached_to(client, [member.instance_id for member in members])
    nodes = _nodes(members, enis)
    demands = [
        _NodeDemand(member, pool, projection.upper_bound(pool))
        for member, node in nodes
        for pool in Projection().by_pool(node)
    ]
    if not any(demand.allocation.size for demand in demands):
        return []
    summaries = subnet_reads.summarise(client, {"vpc-id": sorted({eni.vpc_id for eni in enis})})
    rough = Projection(FreeSpace(each, each.available) for each in summaries)
    demands = [
        demand for demand in demands if demand.allocation.size and demand.node.enis[0].subnet in rough.free_space
    ]
    for subnet_id in _reached(rough, demands):
        space = rough.free_space[subnet_id]
        space.details = replace(space.details, reservations=tuple(subnet_reads.reservations(client, subnet_id)))
    if projection.surely_fit(rough, ((demand.node, demand.allocation) for demand in demands)):
        return []
    asking = {demand.member.host for demand in demands}
    demands = _exactly(client, [(member, node) for member, node in nodes if member.host in asking])
    if projection.surely_fit(rough, ((demand.node, demand.allocation) for demand in demands)):
        return []
    mapped = subnet_reads.with_enis(client, [rough.free_space[each].details for each in _reached(rough, demands)])
    return _warnings(Projection(map(FreeSpace.of, mapped)), demands)


def _reached(rough: Projection, demands: Sequence[_NodeDemand]) -> list[str]:
    reached = set()
    for demand in demands:
        reached.add(demand.node.enis[0].subnet)
        reached.update(rough.usable_subnets(demand.node))
    return sorted(reached & rough.free_space.keys())


def _exactly(client: Client, nodes: Sequence[tuple[Member, Node]]) -> list[_NodeDemand]:
    limits = calls.find_limits(client, [member.instance_type for member, _node in nodes])
    projected = Projection()
    exact = []
    for member, node in nodes:
        for pool in projected.by_pool(replace(node, limits=limits[member.instance_type])):
            allocation = projected.addresses_needed(pool)
            if allocation.size:
                exact.append(_NodeDemand(member, pool, allocation))
    return exact


def _nodes(members: Sequence[Member], enis: Sequence[DescribedEni]) -> list[tuple[Member, Node]]:
    by_instance: dict[str, list[DescribedEni]] = {}
    for eni in enis:
        by_instance.setdefault(eni.instance_id, []).append(eni)
    nodes = []
    for member in members:
        held = projection.eni_blocks(by_instance.get(member.instance_id, ()), member.instance_id)
        if held:
            nodes.append((member, Node(member.settings, projection.WIDEST, held)))
    if not nodes:
        raise VpcnetError(f"its AWS account does not have the instance {members[0].instance_id}")
    return nodes


def _warnings(projected: Projection, demands: Sequence[_NodeDemand]) -> list[str]:
    before = {
        key: f"{key} ({space.details.cidr}) has {space.addresses} free addresses and {space.prefixes} free /28s"
        for key, space in projected.free_space.items()
    }
    short: dict[tuple[str, tuple[str, ...], bool], dict[str, int]] = {}
    for demand in demands:
        if lacking := projected.fill(demand.node):
            group = demand.node.name, tuple(projected.usable_subnets(demand.node)), demand.node.pool.prefixes
            short.setdefault(group, {})[demand.member.host] = lacking
    warnings = []
    for (name, subnets, prefixes), hosts in short.items():
        option = "vpcnet_subnets" if name == DEFAULT_POOL else "the pool's subnets"
        room = ", ".join(before[each] for each in subnets) or _NO_SUBNET.format(option)
        lack = _amount(sum(hosts.values()), prefixes)
        warning = (
            f"the fleet's targets cannot fit: {lack} short, on {some_of(list(hosts))}; "
            f"{room}. Lower the targets, or add a subnet to {option}."
        )
        warnings.append(in_pool(name, warning))
    return warnings


def _amount(addresses: int, prefixes: bool) -> str:
    count = math.ceil(addresses / PREFIX_SIZE) if prefixes else addresses
    noun = "prefix" if prefixes else "address"
    return f"1 {noun}" if count == 1 else f"{count} {noun}es"
