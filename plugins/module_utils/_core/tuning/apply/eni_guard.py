"""Which of the host's links are ENIs, and what may not be set on them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import closing
from functools import cache

from ... import paths
from ...ec2 import metadata
from ...errors import InvalidInput, VpcnetError
from ...kernel import links
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...store.database import Store
from .. import host, values
from ..settings import Tuning

_FORWARDING = ("net/ipv4/ip_forward", "net/ipv4/conf/all/forwarding")
_HARMFUL = {"forwarding": "0", "rp_filter": "1"}


def present() -> dict[str, Link]:
    """By name; none off EC2. The driver tells on an ENI that the metadata service does not list yet."""
    try:
        macs = metadata.macs()
    except VpcnetError:
        macs = []
    with Netlink() as channel:
        found = links.every(channel)
    # A VLAN or bridge on top of an ENI has its MAC too, and a higher index.
    by_mac = {link.mac: link for link in sorted(found, key=lambda link: -link.index)}
    return {link.name: link for link in by_mac.values() if link.mac in macs or _driver(link.name) == "ena"}


def guard(targets: Mapping[str, Tuning]) -> None:
    """For the host's own namespace. The agent would undo what is refused here, after containers had lost traffic."""
    pooled = paths.SETTINGS.exists()
    enis = cache(present)
    for name, tuning in targets.items():
        if tuning.mac and name in enis():
            raise InvalidInput(f"cannot set mac on {name}, which is an ENI: {host.FIXED_MAC}")
        if pooled and tuning.mtu and _is_the_pools(enis().get(name)):
            raise InvalidInput(f"cannot set mtu on {name}: {host.MTU_OWNER}")
        for setting in tuning.sysctls if pooled else ():
            parts = setting.path.split("/")
            harm = _HARMFUL.get(parts[-1]) if parts[:3] == ["net", "ipv4", "conf"] else None
            on_eni = (
                harm and values.satisfies(setting.path, setting.value, harm) and _is_the_pools(enis().get(parts[3]))
            )
            if on_eni or stops_forwarding(setting.path, setting.value):
                message = f"the sysctl {setting.key!r} cannot be {setting.value} on a node with a pool"
                raise InvalidInput(f"{message}, since containers would lose traffic: leave it out")


def stops_forwarding(path: str, value: str) -> bool:
    """Whether this value would cut off the containers of a pool."""
    return path in _FORWARDING and values.satisfies(path, value, "0") and paths.SETTINGS.exists()


def _is_the_pools(link: Link | None) -> bool:
    """Until the pool has looked, any ENI may turn out to be."""
    if link is None:
        return False
    with closing(Store(paths.STORE, read_only=True)) as store:
        pool = store.read()
    if pool is None or pool.primary is None:
        return True
    return any(eni.mac == link.mac and eni.role != "foreign" for eni in pool.enis.values())


def _driver(ifname: str) -> str:
    return os.path.basename(os.path.realpath(f"/sys/class/net/{ifname}/device/driver"))
