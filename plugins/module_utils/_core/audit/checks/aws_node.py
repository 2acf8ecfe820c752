"""A node that runs aws-node: what it leaves idle and pinned, and what our pool would hold for its pods."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from ...aws_node.formats import AwsNode, ForeignEni
from ...capacity import projection
from ...pool import settings, tags
from ...pool.addresses import PREFIX_SIZE, members
from ...pool.steps import DescribedEni, Limits
from .. import lease_lists, rules
from ..records import EniUse, NodeObservation
from ..symptoms import Symptom, counted
from . import ec2, pinned_blocks


def assess(
    observation: NodeObservation, state: AwsNode, seen: Sequence[DescribedEni], limits: Limits | None
) -> NodeObservation:
    """Introspection is of one moment with the pods, so it is preferred to EC2's answer."""
    subnets = {eni.id: eni.subnet for eni in seen}
    enis = sorted(_managed(seen) if state.enis is None else state.enis, key=lambda eni: (eni.card, eni.device))
    uses = tuple(_use(eni, state, subnets.get(eni.id, eni.subnet)) for eni in enis)
    leased = sum(use.leased for use in uses)
    cooling = sum(use.cooling for use in uses)
    ready = sum(use.ready for use in uses)
    node = replace(observation.node, enis=uses, leased=len(state.pods), cooling=cooling, ready=ready)
    node = lease_lists.with_aws_node(node, state, enis)
    if limits is None:
        return replace(observation, node=node, aws_node=None)
    size = PREFIX_SIZE if any(len(members(cidr)) > 1 for eni in enis for cidr in eni.cidrs) else 1
    holders = [pinned_blocks.Holder(eni.id, (eni.card, eni.device) != (0, 0), eni.cidrs) for eni in enis]
    found = list(pinned_blocks.pins(holders, state.pods, limits.slots * size))
    projected = projected_addresses(limits, json.dumps(observation.options, sort_keys=True), leased)
    held = leased + cooling + ready
    if held > leased:
        found.append(_idle(held, leased, projected))
    node = replace(node, projected=projected, capacity=limits.enis * limits.slots * size)
    return replace(observation, node=node, symptoms=(*observation.symptoms, *found), aws_node=None)


def compare(pods: Mapping[str, str], seen: Sequence[DescribedEni]) -> Iterator[Symptom]:
    for address in sorted(ec2.unassigned(pods, seen)):
        yield ec2.lost_lease(address, pods[address], 0)
    for eni in seen:
        if (
            tags.AWS_NODE_INSTANCE in eni.tags
            and eni.device > 0
            and eni.state == "attached"
            and not eni.delete_on_termination
        ):
            yield ec2.outliving(eni, "Set DeleteOnTermination on the ENI's attachment.")


@lru_cache(maxsize=4096)
def projected_addresses(limits: Limits, options: str, pods: int) -> int:
    """The planner's own answer, for a new node in a subnet with room."""
    declared = settings.parse(json.loads(options))
    if not limits.prefixes:
        pools = {name: replace(pool, mode="secondary") for name, pool in declared.pools.items()}
        declared = replace(declared, pools=pools)
    projected = projection.Projection()
    node = projection.Node(declared, limits, (projection.EniBlocks("primary", "subnet-own"),), pods)
    allocation = sum(map(projected.addresses_needed, projected.by_pool(node)), projection.Allocation())
    return allocation.size - allocation.own


def _idle(held: int, leased: int, projected: int) -> Symptom:
    pods = counted(leased, "pod")
    if projected < leased:
        ours = f"room for {pods}; with the declared settings our pool has it for only {projected}"
    else:
        ours = f"{counted(projected, 'address')} for {pods}, as our pool would hold"
    is_better = leased <= projected < held
    remedy = "" if is_better else "Nothing: with the declared settings our pool would not do better."
    theirs = f"aws-node holds {held}, of which {held - leased} are idle"
    return Symptom(rules.AWS_NODE_IDLE, "", ours, theirs, remedy)


def _managed(seen: Sequence[DescribedEni]) -> list[ForeignEni]:
    return [
        ForeignEni(eni.id, eni.card, eni.device, eni.subnet, eni.cidrs)
        for eni in seen
        if eni.is_primary or eni.tags.get(tags.NO_MANAGE) != "true"
    ]


def _use(eni: ForeignEni, state: AwsNode, subnet: str) -> EniUse:
    addresses = [address for cidr in eni.cidrs for address in members(cidr)]
    leased = sum(address in state.pods for address in addresses)
    cooling = sum(address in state.cooling for address in addresses)
    role = "primary" if (eni.card, eni.device) == (0, 0) else "pool"
    return EniUse(eni.id, role, eni.card, eni.device, subnet, leased, cooling, len(addresses) - leased - cooling)
