"""Put the guards on containers' links, and tell which links lack them.

A filter belongs to its link. It needs neither an nftables table nor the agent, and goes when the link does.
"""

from __future__ import annotations

import errno
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...errors import KernelError
from ...ip_addresses import FAMILIES
from ...kernel import link_groups, links, neighbours, routes, sysctl, tc
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...pool.model import Lease, NodeState
from ..firewall import GUARDED
from ..isolation import tables
from ..model import MAIN, PROTOCOL
from . import program
from .program import Policy

# The plugin bandwidth fails on a link that has an ingress qdisc. Where it may follow ours, it gets so many seconds.
CHAIN_SECONDS = 10.0
SHAPER_PREFIX = "bwp"  # of the links that it makes


@dataclass(frozen=True)
class Gap:
    """A link whose filter is missing, or is not what the settings ask for."""

    link: Link
    wanted: tc.Filter
    is_missing: bool
    checks_source: bool = False  # the wanted filter does, and this is the container's own link
    receivers: Sequence[str] = ()  # the addresses behind the link, if it is in use
    table: int = MAIN  # of its pool


def put(channel: Netlink, link: Link, policy: Policy, addresses: Sequence[str], table: int = MAIN) -> None:
    """On a new link. `table` is that of its pool."""
    if table != MAIN:
        policy = policy.in_pool(table, node_addresses(channel))
    wanted = tc.Filter(tc.INGRESS, PROTOCOL, program.for_link(policy, addresses))
    close(channel, Gap(link, wanted, is_missing=True, checks_source=policy.source_guard, table=table))


def node_addresses(channel: Netlink) -> list[str]:
    """As many as a filter can have, of the oldest links."""
    most = program.MOST_NODE_ADDRESSES
    return sorted({each.local for family in FAMILIES for each in routes.global_addresses(channel, family, most)})


def close(channel: Netlink, gap: Gap) -> None:
    """The filter comes last, so that the next call ends a hold that a crash has left."""
    if not (gap.checks_source or gap.link.name.startswith(SHAPER_PREFIX)):
        _leave_source_to_filter(channel, gap.link, False)
    try:
        if gap.is_missing:
            with neighbours.held_back(channel, gap.link, gap.receivers):
                tc.add_qdisc(channel, gap.link)
        tc.add(channel, gap.link, gap.wanted)
    except KernelError as error:
        if error.errno not in (errno.ENOENT, errno.EOPNOTSUPP):
            raise
        raise KernelError(f"{error}: the guards need the kernel's modules sch_ingress and cls_bpf") from error
    if gap.checks_source:
        _leave_source_to_filter(channel, gap.link, True, gap.table)


def take_off(channel: Netlink, lease: Lease) -> None:
    """From a link that stays, and is no longer ours. Its empty qdisc stays too, since deleting that drops packets."""
    link = links.find(channel, lease.link)
    if link is None:
        return
    _leave_source_to_filter(channel, link, False)
    for each, hook in _places(channel, lease, link):
        if found := tc.find(channel, each, hook, PROTOCOL):
            tc.delete(channel, each, found)


def complete_link(channel: Netlink, lease: Lease) -> Link | None:
    link = links.find(channel, lease.link)
    return link if link and link.alias else None


def gaps(channel: Netlink, node: NodeState, leases: Iterable[Lease], policy: Policy) -> Iterator[tuple[Lease, Gap]]:
    """Of the links that are complete."""
    named = [lease for lease in node.leases.values() if lease.link and not lease.is_container]
    of_the_node = None
    for lease in leases:
        link = complete_link(channel, lease)
        if link is None:
            continue
        further = [address for each in named if each.link == lease.link for address in each.addresses]
        addresses = (*lease.addresses, *sorted(further))
        table, its_policy = tables.of_address(node, lease.address, link.group), policy
        if table != MAIN:
            of_the_node = node_addresses(channel) if of_the_node is None else of_the_node
            its_policy = policy.in_pool(table, of_the_node)
        wanted = program.for_link(its_policy, addresses)
        is_misgrouped = table != (link.group if tables.is_a_named_pools(link.group) else MAIN)
        for each, hook in _places(channel, lease, link):
            found = tc.find(channel, each, hook, PROTOCOL)
            checks_source = its_policy.source_guard and each == link
            if found is None and links.find(channel, each.name):
                receivers = addresses if each == link else ()
                yield lease, Gap(each, tc.Filter(hook, PROTOCOL, wanted), True, checks_source, receivers, table)
            elif found and (found.program != wanted or (is_misgrouped and each == link)):
                yield lease, Gap(each, replace(found, program=wanted), False, checks_source, table=table)


def waits_for_chain(lease: Lease, gap: Gap, now: float, seconds: float = CHAIN_SECONDS) -> bool:
    return gap.is_missing and gap.link.name == lease.link and abs(now - lease.since) < seconds


def _leave_source_to_filter(channel: Netlink, link: Link, is_left: bool, table: int = MAIN) -> None:
    """Our table and the kernel would each look up a route to check the source of every packet, and less strictly."""
    usual_group = GUARDED if is_left else 0
    link_groups.set_group(channel, link, usual_group if table == MAIN else table)
    sysctl.write(f"net/ipv4/conf/{link.name}/accept_local", "1" if is_left else "0")
    rp_filter = "0" if is_left else sysctl.read("net/ipv4/conf/default/rp_filter")
    sysctl.write(f"net/ipv4/conf/{link.name}/rp_filter", rp_filter)


def _places(channel: Netlink, lease: Lease, link: Link) -> list[tuple[Link, int]]:
    """The filter of the plugin bandwidth comes first of all, and sends each frame through a link of its own."""
    digest = hashlib.sha512((lease.owner.network + lease.owner.name).encode()).hexdigest()
    shaper = links.find(channel, SHAPER_PREFIX + digest[:12])
    if shaper is None:
        return [(link, tc.INGRESS)]
    return [(shaper, tc.EGRESS), (link, tc.INGRESS)]
