"""Refuse settings that do not suit the instance, as the last reads of EC2 show it."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..errors import InvalidInput
from ..pool.model import NodeState
from ..pool.planning import subnets
from ..pool.settings import PoolSettings, Settings
from ..pool.snapshot import PoolSnapshot
from . import ipv6_support


def check(node: NodeState, settings: Settings, missing_groups: Sequence[str] = ()) -> None:
    if not node.drained:  # nothing holds up a drain
        ipv6_support.check_instance(node, settings)
        ipv6_support.check_host(settings, node.primary.mac if node.primary else "", int(node.originals.get("mtu", 0)))
        if missing_groups:
            raise InvalidInput(f"security_groups has {', '.join(missing_groups)}, which EC2 does not know: correct it")
        for name, pool in settings.pools.items():
            _check_subnets(node, pool)
            _check_groups(PoolSnapshot(node, settings, time.time(), name))
    if node.limits and settings.ena_express and node.limits.ena_express is False:
        raise InvalidInput(f"ena_express is true, and {node.identity.instance_type} has no ENA Express: leave it out")
    if node.limits and not node.limits.prefixes and any(pool.prefixes for pool in settings.pools.values()):
        raise InvalidInput(
            f"mode: prefix needs a Nitro or bare-metal instance, and {node.identity.instance_type} is neither: "
            "use mode: secondary"
        )


def _check_groups(snapshot: PoolSnapshot) -> None:
    primary = snapshot.node.primary
    if not (primary and snapshot.node.limits and primary.id in snapshot.in_other_groups):
        return
    most = min(snapshot.limits.enis, snapshot.pool.max_eni or snapshot.limits.enis)
    if sum(eni.role != "pool" for eni in snapshot.enis) >= most:
        raise InvalidInput(
            f"security_groups are not those of the primary ENI ({', '.join(primary.groups)}), and the node has no "
            "place for an ENI of the pool's: raise max_eni, or give the instance these groups"
        )


def _check_subnets(node: NodeState, pool: PoolSettings) -> None:
    if not pool.subnets or subnets.matching(node, pool):
        return
    identity = node.identity
    by_id = [selector for selector in pool.subnets if isinstance(selector, str)]
    if len(by_id) < len(pool.subnets):
        raise InvalidInput(
            f"no subnet beside this instance, in {identity.vpc_id} and {identity.zone}, matches subnets: "
            "tag one, or correct subnets"
        )
    if node.subnets.keys().isdisjoint(by_id):
        raise InvalidInput(
            f"none of subnets ({', '.join(by_id)}) is in {identity.vpc_id} and {identity.zone}: "
            "list a subnet in this instance's VPC and zone"
        )
    raise InvalidInput(
        f"none of subnets ({', '.join(by_id)}) is where this instance is, on the same Outpost or in the region "
        "itself: list a subnet beside the primary ENI's"
    )
