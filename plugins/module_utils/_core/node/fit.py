"""Refuse settings that do not suit the instance, as the last reads of EC2 show it."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..errors import InvalidInput
from ..pool.model import NodeState
from ..pool.planning import places, subnets
from ..pool.reserved import suitability
from ..pool.settings import PoolSettings, Settings, about, in_pool
from ..pool.snapshot import PoolSnapshot
from ..pool.tags import DEFAULT_POOL
from . import ipv6_support, networks


def check(node: NodeState, settings: Settings, missing_groups: Sequence[str] = ()) -> None:
    if not node.drained:  # nothing holds up a drain
        ipv6_support.check_instance(node, settings)
        ipv6_support.check_host(settings, node.primary.mac if node.primary else "", int(node.originals.get("mtu", 0)))
        for name, pool in settings.pools.items():
            with about(name):
                _check_known([group for group in pool.security_groups if group in missing_groups])
                _check_subnets(node, pool)
        _check_groups(PoolSnapshot(node, settings, time.time()))
        _check_places(node, settings)
        suitability.check(node, settings)
        networks.check_tunings(settings)
    if node.limits and settings.ena_express and node.limits.ena_express is False:
        raise InvalidInput(f"ena_express is true, and {node.identity.instance_type} has no ENA Express: leave it out")
    for name, pool in settings.pools.items():
        if node.limits and not node.limits.prefixes and pool.prefixes:
            needs = f"mode: prefix needs a Nitro or bare-metal instance, and {node.identity.instance_type} is neither"
            raise InvalidInput(in_pool(name, f"{needs}: use mode: secondary"))


def _check_known(missing: Sequence[str]) -> None:
    if missing:
        raise InvalidInput(f"security_groups has {', '.join(missing)}, which EC2 does not know in this VPC: correct it")


def _check_places(node: NodeState, settings: Settings) -> None:
    """More pools may be declared than fit at once. But all with a target must fit, and at least one named pool."""
    if not (settings.named_pools and node.limits and node.primary):
        return
    room = node.limits.enis - sum(eni.exists and eni.role != "pool" for eni in node.enis.values())
    needy = [name for name, pool in settings.named_pools.items() if pool.keeps_addresses]
    if not places.primary_serves(node, settings):
        needy.insert(0, DEFAULT_POOL)
    needy = needy if set(needy) - {DEFAULT_POOL} else [*needy, next(iter(settings.named_pools))]
    if len(needy) > room:
        raise InvalidInput(
            f"the pools {', '.join(needy)} each need an ENI, and {node.identity.instance_type} has room for {room} "
            "beside the primary one and other people's: use a larger instance, or fewer pools with a target"
        )


def _check_groups(snapshot: PoolSnapshot) -> None:
    primary = snapshot.node.primary
    if not (primary and snapshot.node.limits and primary.id in snapshot.in_other_groups):
        return
    most = min(snapshot.limits.enis, snapshot.pool.max_eni or snapshot.limits.enis)
    if sum(eni.exists and eni.role != "pool" for eni in snapshot.node.enis.values()) >= most:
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
