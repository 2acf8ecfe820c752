"""The first steps of a self-test, which only read."""

from __future__ import annotations

from dataclasses import replace

from ..ec2 import calls, metadata
from ..ec2.client import Client
from ..errors import VpcnetError
from ..pool.calls import resync
from ..pool.model import Identity, NodeState
from ..pool.steps import Describe, DescribedEni, DescribeSubnets
from .report import Report


def read(report: Report, client: Client, identity: Identity) -> tuple[NodeState, DescribedEni] | None:
    """The node as a new pool would find it, and its primary ENI. None if a read fails."""
    node = NodeState(identity)
    primaries: list[DescribedEni] = []

    def enis() -> None:
        nonlocal node
        listed = calls.call(client, Describe(identity.instance_id)).enis
        node = replace(node, enis={eni.id: resync.from_description(eni, identity.instance_id) for eni in listed})
        primaries.extend(eni for eni in listed if node.enis[eni.id].role == "primary")
        if not primaries or primaries[0].mac not in metadata.macs():
            raise VpcnetError(f"EC2 lists no such ENI on {identity.instance_id}: check region and endpoint_url")

    def limits() -> str:
        nonlocal node
        found = calls.find_limits(client, [identity.instance_type]).get(identity.instance_type)
        if found is None:
            raise VpcnetError(f"EC2 does not describe {identity.instance_type}")
        node = replace(node, limits=found)
        return f"It takes {found.enis} ENIs with {found.slots} secondary addresses each."

    def subnets() -> None:
        nonlocal node
        listed = calls.call(client, DescribeSubnets(identity.vpc_id, identity.zone)).subnets
        node = replace(node, subnets={subnet.id: subnet for subnet in listed})
        if node.primary and node.primary.subnet not in node.subnets:
            raise VpcnetError(f"EC2 does not list {node.primary.subnet} in {identity.zone}")

    held = [
        report.step("read_enis", "EC2 and the metadata service agree on the primary ENI.", enis),
        report.step("read_limits", "EC2 tells the instance type's limits.", limits),
        report.step("read_subnets", "EC2 lists the zone's subnets.", subnets),
    ]
    return (node, primaries[0]) if all(held) else None
