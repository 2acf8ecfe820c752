"""Refuse IPv6 where this host or its place in EC2 cannot carry it."""

from __future__ import annotations

from ..datapath.linux import routing
from ..errors import InvalidInput
from ..ip_addresses import IPV6, IPV6_MINIMUM_MTU, within
from ..kernel import links, routes, sysctl
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..pool.model import NodeState
from ..pool.planning import subnets
from ..pool.settings import PoolSettings, Settings, in_pool
from ..pool.steps import Limits

_OR_WITHOUT = "or leave ipv6 out of ip_families"


def check_host(settings: Settings, primary_mac: str, found_mtu: int = 0) -> None:
    """`found_mtu` is the primary ENI's from before the pool set it, if the pool has."""
    if not settings.ipv6:
        return
    if not sysctl.mode("net/ipv6/conf"):
        raise InvalidInput(f"this kernel has IPv6 off: take ipv6.disable=1 off its command line, {_OR_WITHOUT}")
    primary = links.by_mac(routing.node_links().values()).get(primary_mac)
    if primary:
        _check_mtu(primary, settings.mtu or found_mtu or primary.mtu)
    _check_enabled("all")
    _check_enabled("default")
    # Below that MTU a link has no IPv6 at all, until the pool has raised it.
    if primary and primary.mtu >= IPV6_MINIMUM_MTU:
        _check_enabled(primary.name)
        if settings.default_pool.may_use_primary_eni:
            _check_link_local(primary)


def _check_mtu(link: Link, mtu: int) -> None:
    if mtu < IPV6_MINIMUM_MTU:
        raise InvalidInput(
            f"the MTU of {link.name} is {mtu}, and IPv6 needs {IPV6_MINIMUM_MTU}: set mtu, {_OR_WITHOUT}"
        )


def _check_enabled(name: str) -> None:
    if sysctl.read(f"net/ipv6/conf/{name}/disable_ipv6").strip() != "0":
        raise InvalidInput(
            f"this kernel has IPv6 off, by net.ipv6.conf.{name}.disable_ipv6: set that to 0, {_OR_WITHOUT}"
        )


def _check_link_local(link: Link) -> None:
    with Netlink() as channel:
        own = [each.local for each in routes.addresses(channel, IPV6) if each.link == link.index]
    if not any(within(address, ("fe80::/10",)) for address in own):
        raise InvalidInput(
            f"{link.name} has no link-local IPv6 address, so it cannot find the VPC's router: "
            f"let its network manager give it one, {_OR_WITHOUT}"
        )


def check_instance(node: NodeState, settings: Settings) -> None:
    """Against the pool's last reads of EC2."""
    if not settings.ipv6:
        if settings.mtu and settings.mtu < IPV6_MINIMUM_MTU and _has_ipv6_lease(node):
            raise InvalidInput(
                f"mtu is {settings.mtu}, which would cut off the containers that still have IPv6: restart them first"
            )
        return
    check_type(node.identity.instance_type, node.limits)
    own = node.subnets.get(node.primary.subnet) if node.primary else None
    if own and not own.ipv6_cidr:
        check_without_own_subnet(own.id, settings)
    for name, pool in settings.pools.items():
        if lacking := _without_ipv6(node, pool):
            where = "subnets has" if pool.subnets else "subnets is not set, which means"
            message = f"{where} {', '.join(lacking)}, without an IPv6 CIDR: associate one, {_OR_WITHOUT}"
            raise InvalidInput(in_pool(name, message))


def check_type(instance_type: str, limits: Limits | None) -> None:
    if limits and not limits.prefixes:
        raise InvalidInput(
            f"IPv6 comes in prefixes, which need a Nitro or bare-metal instance, and {instance_type} is neither: "
            f"use another instance type, {_OR_WITHOUT}"
        )


def check_without_own_subnet(subnet_id: str, settings: Settings) -> None:
    """For a node whose primary ENI is in a subnet without IPv6."""
    if settings.default_pool.may_use_primary_eni or not settings.default_pool.subnets:
        raise InvalidInput(
            f"{subnet_id}, the subnet of the primary ENI, has no IPv6 CIDR: associate one with it, or name a subnet "
            f"that has one in subnets and set use_primary_eni to false, {_OR_WITHOUT}"
        )


def _has_ipv6_lease(node: NodeState) -> bool:
    return any(IPV6 in lease.families for lease in node.leases.values())


def _without_ipv6(node: NodeState, pool: PoolSettings) -> list[str]:
    """Those that are named. Tags may match such subnets too, as long as they match another."""
    matching = subnets.matching(node, pool)
    lacking = [subnet.id for subnet in matching if not subnet.ipv6_cidr]
    if len(lacking) == len(matching):
        return lacking
    return [each for each in lacking if each in pool.subnets]
