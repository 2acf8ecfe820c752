"""What Docker is told at a Join, which depends on whether the container has another network of our driver.

Docker refuses a second route to one gateway, and an address that a route covers. So only a container's sole link of
ours gets the usual gateway and routes to the VPC. For the others, the agent adds those routes in a table of their own.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from ...datapath.linux import container_end, multihoming, veth
from ...datapath.model import GATEWAYS, loose_end_of
from ...errors import VpcnetError
from ...ip_addresses import IPV4, IPV6
from ...kernel import netns
from ...kernel.netlink import Netlink
from ...pool.model import Lease, NodeState
from . import engine, networks, protocol


def answer(request: protocol.Join, lease: Lease, node: NodeState) -> dict[str, Any]:
    families = (IPV4, IPV6) if IPV6 in lease.families else (IPV4,)
    if _is_sole_link(request, node):
        gateways = {family: GATEWAYS[family] for family in families}
        vpc_cidrs = node.identity.vpc_cidrs if IPV4 in lease.families else ()
    else:
        with Netlink() as host:
            outer = veth.existing(host, lease.link)
            gateways = {family: container_end.give_own_gateway(host, outer, family) for family in families}
        vpc_cidrs = ()
    return protocol.join_result(loose_end_of(lease.link), gateways[IPV4], gateways.get(IPV6, ""), vpc_cidrs)


def _is_sole_link(request: protocol.Join, node: NodeState) -> bool:
    """False also if Docker does not say, since the other answer works for any container."""
    if networks.is_the_only_one(request.network):
        return True
    with suppress(OSError), open(request.namespace, "rb") as namespace:  # the container runs already
        if netns.is_network_namespace(namespace.fileno()) and not netns.is_current(namespace.fileno()):
            return not multihoming.make_room(namespace.fileno(), node)
    with suppress(VpcnetError):
        name = engine.names_on(request.network, prompt=True).get(request.endpoint)
        for container in engine.containers(stopped=True, prompt=True):
            if container.name == name:
                return len(container.networks) == 1 or networks.count_of_our_driver(container.networks) == 1
    return False
