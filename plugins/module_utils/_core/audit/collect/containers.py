"""Look inside the live containers' namespaces for settings that a new container would not have."""

from __future__ import annotations

import fcntl
import glob
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from ...datapath.linux import veth
from ...datapath.model import KernelState
from ...errors import VpcnetError
from ...install.cni.conflist import Conflist
from ...kernel.netlink import Netlink
from ...kernel.netns import entered_by_path
from ...pool.model import ANY_ETH, Lease, Pool
from ...tuning import options
from ...tuning.apply import tune
from ..checks.pool_state import described, titled
from ..symptoms import Symptom

_GET_ADDRESS = 0x8915
_PLACES = ("/run/netns/*", "/run/docker/netns/*", "/proc/[0-9]*/ns/net")
# Chained plugins may still be at work on a container whose link is complete.
_GRACE_SECONDS = 2.0


def drift(pool: Pool, kernel: KernelState, mtu: int, network: Conflist | None) -> Iterator[Symptom]:
    """`network` is the declared one, if that is what the node has installed."""
    leases = {
        address: lease
        for address, lease in pool.leases.items()
        if lease.is_container and lease.link in kernel.links and kernel.links[lease.link].alias
    }
    for lease in leases.values():
        if not lease.mtu and kernel.links[lease.link].mtu != mtu:
            yield _mtu(lease, mtu, kernel.links[lease.link].mtu)
    ours = {address: lease for address, lease in leases.items() if network and lease.owner.network == network.name}
    names = {lease.owner.ifname for lease in ours.values()}
    for path in _namespaces() if ours else ():
        found: list[Symptom] = []
        # A container may end while it is being read.
        with suppress(VpcnetError, OSError), entered_by_path(path) as is_host:
            for name in () if is_host else _interfaces(names):
                if network and (address := _address_of(name)) in ours:
                    found += _inside(ours[address], name, mtu, network)
        yield from found


def cut_off_inside(lease: Lease) -> list[Symptom]:
    """What the container lacks, in its own namespace, to send and receive."""
    for path in _namespaces():
        with suppress(VpcnetError, OSError), entered_by_path(path) as is_host:
            for name in () if is_host else _interfaces({lease.owner.ifname}):
                if _address_of(name) == lease.address:
                    return list(_without_gateway(lease, name))
    ifname = lease.owner.ifname
    return [_drift(lease, f"{ifname} lacks its address", f"does not have its address on {ifname}")]


def _interfaces(names: set[str]) -> set[str]:
    """Where, in this thread's namespace, the addresses of owners with these interfaces may be."""
    return {name for _index, name in socket.if_nameindex()} if ANY_ETH in names else names


def _inside(lease: Lease, ifname: str, mtu: int, network: Conflist) -> Iterator[Symptom]:
    tuning = options.parse(network.plugins[0].get("tuning"), ifname, "vpcnet_container_tuning")
    chained = [plugin for plugin in network.plugins[1:] if "tuning" in plugin["type"]]
    with Netlink() as inside:
        link = veth.existing(inside, ifname)
    yield from _without_gateway(lease, ifname)
    # What a chained plugin sets comes later, and wins.
    if not chained:
        if link.mtu != (wanted := tuning.mtu or lease.mtu or mtu):
            yield _mtu(lease, wanted, link.mtu)
        overridable = (f"mtu of {ifname}", f"mac of {ifname}")
        for each in tune.differences(tuning, ifname):
            if each.subject not in overridable:
                yield _drift(lease, str(each), f"differs from a new one: its {each}")


def _without_gateway(lease: Lease, ifname: str) -> Iterator[Symptom]:
    """Docker gives the default route to one of a container's networks, which need not be ours."""
    has_route = veth.has_gateway_route if lease.owner.ifname == ANY_ETH else veth.has_gateway
    with Netlink() as inside:
        is_routed = has_route(inside, veth.existing(inside, ifname))
    if not is_routed:
        yield _drift(lease, f"{ifname} has no default route", f"has no default route on {ifname}")


def _drift(lease: Lease, difference: str, predicate: str) -> Symptom:
    found, message = f"{described(lease)}: {difference}", f"{titled(lease)} {predicate}."
    return Symptom(
        "container_drift",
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
        "container_mtu_drift", "", str(wanted), found, instance_key=found, grace_seconds=_GRACE_SECONDS, message=message
    )


def _namespaces() -> list[str]:
    """One path to each."""
    found: dict[int, str] = {}
    for path in (path for pattern in _PLACES for path in glob.glob(pattern)):
        with suppress(OSError):
            found.setdefault(os.stat(path).st_ino, path)
    return list(found.values())


def _address_of(ifname: str) -> str:
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        return socket.inet_ntoa(fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("40s", os.fsencode(ifname)))[20:24])
    return ""
