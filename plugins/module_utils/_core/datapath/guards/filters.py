"""Put the guards on containers' links, and tell which links lack them.

A filter belongs to its link. It needs neither an nftables table nor the agent, and goes when the link does.
"""

from __future__ import annotations

import errno
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...errors import KernelError
from ...kernel import link_groups, links, neighbours, sysctl, tc
from ...kernel.links import Link
from ...kernel.netlink import Netlink
from ...pool.model import Lease, NodeState
from ..firewall import GUARDED
from ..model import PROTOCOL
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


def put(channel: Netlink, link: Link, policy: Policy, addresses: Sequence[str]) -> None:
    """On a new link."""
    wanted = tc.Filter(tc.INGRESS, PROTOCOL, program.for_link(policy, addresses))
    close(channel, Gap(link, wanted, is_missing=True, checks_source=policy.source_guard))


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
        _leave_source_to_filter(channel, gap.link, True)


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
    for lease in leases:
        link = complete_link(channel, lease)
        if link is None:
            continue
        further = [address for each in named if each.link == lease.link for address in each.addresses]
        addresses = (*lease.addresses, *sorted(further))
        wanted = program.for_link(policy, addresses)
        for each, hook in _places(channel, lease, link):
            found = tc.find(channel, each, hook, PROTOCOL)
            checks_source = policy.source_guard and each == link
            if found is None and links.find(channel, each.name):
                receivers = addresses if each == link else ()
                yield lease, Gap(each, tc.Filter(hook, PROTOCOL, wanted), True, checks_source, receivers)
            elif found and found.program != wanted:
                yield lease, Gap(each, replace(found, program=wanted), False, checks_source)


def waits_for_chain(lease: Lease, gap: Gap, now: float, seconds: float = CHAIN_SECONDS) -> bool:
    return gap.is_missing and gap.link.name == lease.link and abs(now - lease.since) < seconds


def _leave_source_to_filter(channel: Netlink, link: Link, is_left: bool) -> None:
    """Our table and the kernel would each look up a route to check the source of every packet, and less strictly."""
    link_groups.set_group(channel, link, GUARDED if is_left else 0)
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
