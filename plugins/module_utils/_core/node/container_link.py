"""Make a container's link, and tell how one differs from a new one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..datapath.guards import filters
from ..datapath.guards.program import Policy
from ..datapath.linux import container_end, veth
from ..datapath.model import GATEWAY, GATEWAYS, MAIN, loose_end_of
from ..ip_addresses import IPV6
from ..kernel import link_groups, links, netns
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..pool.model import Lease
from ..tuning.apply import tune
from ..tuning.settings import Tuning


@dataclass(frozen=True)
class Attachment:
    lease: Lease
    host_end: Link
    container_end: Link
    has_other_links: bool = False

    @property
    def gateways(self) -> dict[str, str]:
        """By address, the main one first."""
        return {address: GATEWAYS[family] for address, family in zip(self.lease.addresses, self.lease.families)}


def make(
    host: Netlink,
    lease: Lease,
    namespace: int | None,
    tuning: Tuning,
    pool_mtu: int,
    guards: Policy | None,
    table: int = MAIN,
) -> Attachment:
    """The container's link with its address, routes and tuning, but without the alias that makes it count.

    Without `guards`, it is left to the agent to add them once the runtime's other plugins have run. `table` is
    that of the lease's pool.
    """
    ifname = lease.owner.ifname
    mtu = tuning.mtu or pool_mtu or 1500
    if namespace is None:
        outer, _loose = links.create_veth(host, lease.link, loose_end_of(lease.link), None, mtu)
        _configure_host_end(host, outer, lease, guards, table)
        # Sysctls would reach the node's own, and the kernel resets a link's when it moves.
        tune.apply(replace(tuning, mtu=None, sysctls=()), loose_end_of(lease.link))
        return Attachment(lease, outer, veth.existing(host, loose_end_of(lease.link)))
    with netns.entered(namespace):
        inside = Netlink()
    with inside:
        outer, inner = links.create_veth(host, lease.link, ifname, (namespace, inside), mtu)
        _configure_host_end(host, outer, lease, guards, table)
        if IPV6 in lease.families:
            with netns.entered(namespace):
                container_end.enable_ipv6(ifname)
        container_end.configure(inside, inner, lease.addresses)
        if rest := replace(tuning, mtu=None):  # the link was made with its MTU
            with netns.entered(namespace):
                tune.apply(rest, ifname)  # no originals are kept, since detaching deletes the link
            if rest.attributes:
                inner = veth.existing(inside, ifname)
        others = link_groups.beside_loopback(inside, at_least=2)
    return Attachment(lease, outer, inner, has_other_links=bool(others))


def send_by(link: Link, namespace: int) -> None:
    """Make the container's own calls leave by this one of its links."""
    with netns.entered(namespace), Netlink() as inside:
        container_end.take_default_route(inside, link)


def _configure_host_end(host: Netlink, link: Link, lease: Lease, guards: Policy | None, table: int) -> None:
    if guards:
        filters.put(host, link, guards, lease.addresses, table)
    elif table != MAIN:
        link_groups.set_group(host, link, table)
    veth.configure_host_end(host, link, lease.addresses, table)


def drift(lease: Lease, namespace: int, tuning: Tuning, *, gateway_route: bool) -> Iterator[str]:
    ifname = lease.owner.ifname
    with Netlink() as host:
        outer = links.find(host, lease.link)
        for address in lease.addresses:
            if outer is None or not outer.up or not veth.is_routed(host, outer, address):
                yield f"the node does not route {address} to {lease.link}"
    with netns.entered(namespace), Netlink() as inside:
        inner = links.find(inside, ifname)
        if inner is None or not inner.up:
            yield f"{ifname} is missing or down"
            return
        for address, family in zip(lease.addresses, lease.families):
            if not container_end.has_address(inside, inner, address):
                yield f"{ifname} lacks {address}"
            if not container_end.has_gateway(inside, inner, family):
                route = "IPv6 default route" if family == IPV6 else "default route"
                yield f"there is no {route} through {ifname}"
        if gateway_route and not container_end.has_gateway_route(inside, inner):
            yield f"there is no route to {GATEWAY} on {ifname}"
        for difference in tune.differences(tuning, ifname):
            yield str(difference)
