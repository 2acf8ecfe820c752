"""What the kernel still shows of a pool whose store and rescue copy are both lost, besides its containers."""

from __future__ import annotations

import time
from dataclasses import replace

from ..datapath import plan
from ..datapath.linux import routing
from ..datapath.model import LOOPBACK, KernelState, has_route_to
from ..pool import link_names
from ..pool.model import NAMELESS, Lease, LeaseRequest, NodeState, Owner


def adopted_by(node: NodeState) -> NodeState:
    """Each block has a route with no link, and each address of a named lease leads to its owner."""
    kernel = routing.observe(routing.node_links(), ())
    blocks = sorted(route.destination for route in kernel.routes if not route.link)
    now = time.time()
    leases = {
        address: Lease("named", Owner(NAMELESS + address), (address,), now, link) for address, link in _named(kernel)
    }
    return replace(node, leases=leases, remnants=tuple(blocks))


def given_a_name(node: NodeState, wanted: LeaseRequest) -> NodeState:
    """The task that made such a lease gets it back, if its interface or else its address tells which that is."""
    nameless = [lease for lease in node.leases.values() if not (lease.is_container or lease.is_name_known)]
    found = [lease for lease in nameless if lease.link == wanted.link]
    is_one_owners = len({lease.families for lease in found}) == len(found)
    if not (is_one_owners and set(wanted.chosen) <= {lease.address for lease in found}):
        found = [lease for lease in nameless if lease.address in wanted.chosen]
    if not found or node.lease_of(wanted.owner):
        return node
    found.sort(key=lambda lease: lease.families != node.ip_families[:1])
    named = replace(found[0], owner=wanted.owner, addresses=tuple(lease.address for lease in found))
    others = {address: lease for address, lease in node.leases.items() if lease not in found}
    return replace(node, leases={**others, named.address: named})


def _named(kernel: KernelState) -> list[tuple[str, str]]:
    found = [(address.local, LOOPBACK) for address in kernel.labelled if address.link == LOOPBACK]
    for link, addresses in plan.leads(kernel).items():
        if not link_names.prefix_of(link):
            found += [(address, link) for address in addresses if has_route_to(kernel, link, address)]
    return found
