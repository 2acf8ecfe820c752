"""Look inside the live containers' namespaces for settings that a new container would not have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from ...datapath.linux import container_end, multihoming, veth
from ...datapath.model import KernelState
from ...errors import VpcnetError
from ...install.cni import installed
from ...install.cni.conflist import Conflist
from ...interface_names import FIRST_INTERFACE
from ...ip_addresses import IPV6
from ...kernel import links, peers, routes
from ...kernel.netlink import Netlink
from ...kernel.netns import entered_by_path
from ...node import networks
from ...node.session import Session
from ...pool.model import Lease, NodeState
from ...tuning.apply import tune
from ...tuning.settings import Tuning
from .. import rules
from ..checks.pool_state import described, titled
from ..symptoms import Symptom, of_pool

# Chained plugins may still be at work on a container whose link is complete.
_GRACE_SECONDS = 2.0


class _NewContainers:
    """What a new container would get on the role's own network, and on those of the named pools."""

    def __init__(self, node: NodeState, network: Conflist | None) -> None:
        self._node = node
        self._settings = Session().stored_settings()
        known = [*installed.on_pools(only_intact=True), *filter(None, [network])]
        self.networks = {each.name: each for each in known}

    def tuning(self, lease: Lease, ifname: str) -> Tuning:
        network = self.networks.get(lease.owner.network)
        if network is None:
            return Tuning()
        return networks.tuning_of(network.from_main[0], self._settings, self._node.pool_of(lease.address), ifname)


def drift(node: NodeState, kernel: KernelState, mtu: int, network: Conflist | None) -> Iterator[Symptom]:
    """`network` is the declared one, if that is what the node has installed."""
    leases = {
        address: lease
        for address, lease in node.leases.items()
        if lease.is_container and lease.link in kernel.links and kernel.links[lease.link].alias
        if not node.is_cut_off(lease)
    }
    new = _NewContainers(node, network)
    for lease in leases.values():
        # An adopted pod's lease, and one that was rebuilt from the kernel, do not say what its tuning set.
        wanted = new.tuning(lease, FIRST_INTERFACE).mtu or mtu
        if not lease.mtu and kernel.links[lease.link].mtu != wanted:
            yield replace(_mtu(lease, wanted, kernel.links[lease.link].mtu), pool=node.pool_of(lease.address))
    families = {lease.families[0] for lease in leases.values()}
    for path in peers.paths() if leases else ():
        found: list[Symptom] = []
        # A container may end while it is being read.
        with suppress(VpcnetError, OSError):
            with entered_by_path(path) as is_host:
                names = {} if is_host else _interfaces(families)
                here = [leases[address] for address in names if address in leases]
                for lease in here:
                    if lease.owner.network in new.networks:
                        found += of_pool(node.pool_of(lease.address), _inside(lease, names[lease.address], mtu, new))
            if here:
                found += of_pool(node.pool_of(here[0].address), _astray(here[0], path, node))
        yield from found


def cut_off_inside(lease: Lease, node: NodeState) -> list[Symptom]:
    """What the container lacks, in its own namespace, to send and receive."""
    for path in peers.paths():
        with suppress(VpcnetError, OSError):
            with entered_by_path(path) as is_host:
                names = {} if is_host else _interfaces(lease.families)
                ifnames = [names[address] for address in lease.addresses if names.get(address)]
                found = _cut_off(lease, ifnames[0]) if ifnames else []
            if ifnames:
                return found + _astray(lease, path, node)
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


def _inside(lease: Lease, ifname: str, mtu: int, new: _NewContainers) -> Iterator[Symptom]:
    network, tuning = new.networks[lease.owner.network], new.tuning(lease, ifname)
    chained = [plugin for plugin in network.from_main[1:] if "tuning" in plugin["type"]]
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


def _astray(lease: Lease, path: str, node: NodeState) -> list[Symptom]:
    with open(path, "rb") as namespace:
        lacking = multihoming.lacks(namespace.fileno(), node)
    if not lacking:
        return []
    found = f"{described(lease)} lacks {lacking[0]}"
    message = f"{titled(lease)} has several networks and may answer by the wrong one, since it lacks {lacking[0]}."
    remedy = "The agent mends this. If it lasts, read `journalctl -u vpcnet-agent` on the node."
    return [
        Symptom(
            rules.CONTAINER_DRIFT,
            "",
            "a way back by each network",
            found,
            remedy,
            instance_key=described(lease),
            grace_seconds=_GRACE_SECONDS,
            message=message,
        )
    ]
