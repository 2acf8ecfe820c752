"""Look inside the live containers' namespaces for settings that a new container would not have."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...datapath.linux import container_end, veth
from ...datapath.model import KernelState
from ...errors import VpcnetError
from ...install.cni.conflist import Conflist
from ...ip_addresses import IPV6
from ...kernel import links, routes
from ...kernel.netlink import Netlink
from ...kernel.netns import entered_by_path
from ...pool.model import Lease, NodeState
from ...tuning import options
from ...tuning.apply import tune
from .. import rules
from ..checks.pool_state import described, titled
from ..symptoms import Symptom

_PLACES = ("/run/netns/*", "/run/docker/netns/*", "/proc/[0-9]*/ns/net")
# Chained plugins may still be at work on a container whose link is complete.
_GRACE_SECONDS = 2.0


def drift(node: NodeState, kernel: KernelState, mtu: int, network: Conflist | None) -> Iterator[Symptom]:
    """`network` is the declared one, if that is what the node has installed."""
    leases = {
        address: lease
        for address, lease in node.leases.items()
        if lease.is_container and lease.link in kernel.links and kernel.links[lease.link].alias
    }
    for lease in leases.values():
        if not lease.mtu and kernel.links[lease.link].mtu != mtu:
            yield _mtu(lease, mtu, kernel.links[lease.link].mtu)
    if network is None:
        return
    ours = {address: lease for address, lease in leases.items() if lease.owner.network == network.name}
    if not ours:
        return
    families = {lease.families[0] for lease in ours.values()}
    for path in _namespaces():
        found: list[Symptom] = []
        # A container may end while it is being read.
        with suppress(VpcnetError, OSError), entered_by_path(path) as is_host:
            if is_host:
                continue
            for address, name in _interfaces(families).items():
                if address in ours:
                    found += _inside(ours[address], name, mtu, network)
        yield from found


def cut_off_inside(lease: Lease) -> list[Symptom]:
    """What the container lacks, in its own namespace, to send and receive."""
    for path in _namespaces():
        with suppress(VpcnetError, OSError), entered_by_path(path) as is_host:
            if is_host:
                continue
            names = _interfaces(lease.families)
            for address in lease.addresses:
                if names.get(address):
                    return _cut_off(lease, names[address])
    ifname = interface_of(lease)
    return [_drift(lease, f"{ifname} lacks its address", f"does not have its address on {ifname}")]


def interface_of(lease: Lease) -> str:
    """In words. Docker does not tell us what it calls the interface."""
    return "its interface" if lease.runtime_moves_link else lease.owner.ifname


def _interfaces(families: Iterable[str]) -> dict[str, str]:
    """By address, the name of its link in this thread's namespace."""
    with Netlink() as inside:
        names = {link.index: link.name for link in links.every(inside)}
        return {
            each.local: names.get(each.link, "") for family in families for each in routes.addresses(inside, family)
        }


def _inside(lease: Lease, ifname: str, mtu: int, network: Conflist) -> Iterator[Symptom]:
    tuning = options.parse(network.plugins[0].get("tuning"), ifname, "vpcnet_container_tuning")
    chained = [plugin for plugin in network.plugins[1:] if "tuning" in plugin["type"]]
    with Netlink() as inside:
        link = veth.existing(inside, ifname)
    yield from _cut_off(lease, ifname)
    # What a chained plugin sets comes later, and wins.
    if not chained:
        wanted = tuning.mtu or lease.mtu or mtu
        if link.mtu != wanted:
            yield _mtu(lease, wanted, link.mtu)
        overridable = (f"mtu of {ifname}", f"mac of {ifname}")
        for each in tune.differences(tuning, ifname):
            if each.subject not in overridable:
                yield _drift(lease, str(each), f"differs from a new one: its {each}")


def _cut_off(lease: Lease, ifname: str) -> list[Symptom]:
    """Docker gives the default route to one of a container's networks, which need not be ours."""
    has_route = container_end.has_gateway_route if lease.runtime_moves_link else container_end.has_gateway
    found = []
    with Netlink() as inside:
        link = veth.existing(inside, ifname)
        for address, family in zip(lease.addresses, lease.families):
            route = "IPv6 default route" if family == IPV6 else "default route"
            if not container_end.has_address(inside, link, address):
                found.append(_drift(lease, f"{ifname} lacks {address}", f"does not have {address} on {ifname}"))
            elif not has_route(inside, link, family):
                found.append(_drift(lease, f"{ifname} has no {route}", f"has no {route} on {ifname}"))
    return found


def _drift(lease: Lease, difference: str, predicate: str) -> Symptom:
    found, message = f"{described(lease)}: {difference}", f"{titled(lease)} {predicate}."
    return Symptom(
        rules.CONTAINER_DRIFT,
        "",
        "as a new container",
        found,
        instance_key=found,
        grace_seconds=_GRACE_SECONDS,
        message=message,
    )


def _mtu(lease: Lease, wanted: int, actual: int) -> Symptom:
    found = f"{described(lease)} has {actual}"
    message = f"{titled(lease)} has the MTU {actual}, and a new one gets {wanted}."
    return Symptom(
        rules.CONTAINER_MTU_DRIFT,
        "",
        str(wanted),
        found,
        instance_key=found,
        grace_seconds=_GRACE_SECONDS,
        message=message,
    )


def _namespaces() -> list[str]:
    """One path to each."""
    found: dict[int, str] = {}
    for pattern in _PLACES:
        for path in glob.glob(pattern):
            with suppress(OSError):
                found.setdefault(os.stat(path).st_ino, path)
    return list(found.values())
