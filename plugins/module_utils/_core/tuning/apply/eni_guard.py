"""Which of the host's links are ENIs, and what may not be set on them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import Protocol

from ...ec2 import metadata
from ...errors import InvalidInput, VpcnetError
from ...kernel import links
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from .. import host, values
from ..settings import Sysctl, Tuning

_FORWARDING = ("net/ipv4/ip_forward", "net/ipv4/conf/all/forwarding")
_HARMFUL = {"ipv4": {"forwarding": "0", "rp_filter": "1"}, "ipv6": {"disable_ipv6": "1", "accept_ra": "1"}}  # on an ENI
_ENDING_IPV6 = {
    "net/ipv6/conf/all/forwarding": "0",
    "net/ipv6/conf/all/disable_ipv6": "1",
    "net/ipv6/conf/default/disable_ipv6": "1",
}


class NodePool(Protocol):
    """What tuning needs to know of the node's pool. The node's Session provides it."""

    @property
    def has_pool(self) -> bool: ...

    @property
    def has_ipv6(self) -> bool: ...

    def manages_eni(self, mac: str) -> bool: ...


def present() -> dict[str, Link]:
    """By name; none off EC2. The driver tells on an ENI that the metadata service does not list yet."""
    try:
        macs = metadata.macs()
    except VpcnetError:
        macs = []
    with Netlink() as channel:
        lowest = links.by_mac(links.every(channel))
    return {link.name: link for link in lowest.values() if link.mac in macs or _driver(link.name) == "ena"}


def guard(targets: Mapping[str, Tuning], pool: NodePool) -> None:
    """For the host's own namespace. The agent would undo what is refused here, after containers had lost traffic."""
    pooled = pool.has_pool
    enis = cache(present)
    for name, tuning in targets.items():
        if tuning.mac and name in enis():
            raise InvalidInput(f"cannot set mac on {name}, which is an ENI: {host.FIXED_MAC}")
        if not pooled:
            continue
        if tuning.mtu and _is_the_pools(enis().get(name), pool):
            raise InvalidInput(f"cannot set mtu on {name}: {host.MTU_OWNER}")
        for setting in tuning.sysctls:
            harmed = _link_harmed_by(setting, pool)
            harms_eni = harmed is not None and _is_the_pools(enis().get(harmed), pool)
            if harms_eni or stops_forwarding(setting.path, setting.value, pool):
                message = f"the sysctl {setting.key!r} cannot be {setting.value} on a node with a pool"
                raise InvalidInput(f"{message}, since containers would lose traffic: leave it out")


def _link_harmed_by(setting: Sysctl, pool: NodePool) -> str | None:
    """The name of the link that this setting would keep from serving as an ENI."""
    parts = setting.path.split("/")
    if len(parts) < 4 or parts[2] != "conf":
        return None
    family, link, name = parts[1], parts[3], parts[-1]
    if family == "ipv6" and not pool.has_ipv6:
        return None
    harmful = _HARMFUL.get(family, {}).get(name)
    if harmful and values.satisfies(setting.path, setting.value, harmful):
        return link
    return None


def stops_forwarding(path: str, value: str, pool: NodePool) -> bool:
    """Whether this value would cut off the containers of a pool."""
    if path in _ENDING_IPV6:
        return values.satisfies(path, value, _ENDING_IPV6[path]) and pool.has_pool and pool.has_ipv6
    return path in _FORWARDING and values.satisfies(path, value, "0") and pool.has_pool


def _is_the_pools(link: Link | None, pool: NodePool) -> bool:
    return link is not None and pool.manages_eni(link.mac)


def _driver(ifname: str) -> str:
    return os.path.basename(os.path.realpath(f"/sys/class/net/{ifname}/device/driver"))
