"""Traffic from an address under test, to what every VPC has."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..datapath.linux import container_end
from ..datapath.model import IPV6_ROUTER
from ..errors import KernelError
from ..ip_addresses import IPV4, IPV6, family_of
from ..kernel import links, netns, routes
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..pool.addresses import gateway
from ..verify import traffic
from ..verify.traffic import Target
from . import hiding
from .context import Context


def exchange(context: Context, subnet_id: str, source: str) -> str:
    """From the calling thread's network namespace. Returns a remark on who answered."""
    who = context.wait(lambda: who_answers(context, subnet_id, source), "neither the VPC's router nor its DNS answers")
    return f"{source} reached {who}."


def who_answers(context: Context, subnet_id: str, source: str) -> Target | None:
    """No security group or network ACL applies to either."""
    router = Target(gateway(context.node.subnets[subnet_id].cidr))
    resolvers = [Target(str(ipaddress.IPv4Network(cidr)[2]), traffic.DNS) for cidr in context.node.identity.vpc_cidrs]
    targets = [router, *resolvers] if family_of(source) == IPV4 else traffic.of_ipv6_subnet(source)
    return next((target for target in targets if traffic.answers(target, source)), None)


def find_link(mac: str) -> Link | None:
    with Netlink() as channel:
        return next((link for link in links.every(channel) if link.mac == mac), None)


def take_link(mac: str, namespace: int) -> bool:
    """Once it is there. In a namespace of its own, neither it nor a network manager can change the host's routes."""
    link = find_link(mac)
    if link:
        hiding.let_udev_finish()
        with Netlink() as channel:
            links.move(channel, link, namespace)
    return link is not None


@contextmanager
def sending_from(namespace: int, mac: str, address: str, subnet_cidr: str) -> Iterator[None]:
    """The body runs beside that link, which has this address alone."""
    with netns.entered(namespace), Netlink() as channel:
        link = find_link(mac)
        if link is None:
            raise KernelError(f"the link with the MAC {mac} has gone")
        router = gateway(subnet_cidr)
        if family_of(address) == IPV6:
            router = IPV6_ROUTER
            container_end.enable_ipv6(link.name)
        links.change(channel, link, up=True)
        own = routes.Address(link.index, address)
        routes.add(channel, own, f"put {address} on {link.name}")
        try:
            default = routes.Route(
                routes.MAIN_TABLE,
                routes.DEFAULTS[family_of(address)],
                link.index,
                router,
                protocol=routes.protocol_named("static"),
            )
            routes.add(channel, default, f"route through {link.name}", replace=True)
            yield
        finally:
            with suppress(KernelError):
                routes.delete(channel, own, f"take {address} off {link.name}")
