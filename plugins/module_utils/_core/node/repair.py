"""Derive the kernel's state from the store, and repair it.

No lock guards a repair, so that nothing can hold one up. Several may run at once, and they agree in the end: each looks
at the kernel before it reads the store, and goes round again if the store changed while it worked.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from .. import paths
from ..datapath import host_settings, plan
from ..datapath.linux import claims_file, nftables, routing, udev, veth
from ..datapath.model import FORWARDING, IPV6_FORWARDING, Fix, KernelState, Sysctl
from ..ec2 import metadata
from ..errors import KernelError, VpcnetError
from ..files import write_atomically
from ..kernel.links import Link
from ..pool import link_names
from ..pool.events import lifecycle
from ..pool.model import NodeState, without
from ..pool.settings import Settings
from ..store.database import Store

log = logging.getLogger("vpcnet")

_ROUNDS = 4
_LOGGED_FIXES = 12
_NAMED_CAUSES = 3


@dataclass
class Repair:
    """What one repair worked from, and what came of it."""

    node: NodeState
    kernel: KernelState
    done: list[Fix] = field(default_factory=list)
    overtaken: list[Fix] = field(default_factory=list)  # their link went away meanwhile
    failed: dict[Fix, str] = field(default_factory=dict)
    is_current: bool = True  # the store still wants what was made

    def log(self) -> None:
        if self.done:
            log.info("kernel: %s", _first_few(self.done, _LOGGED_FIXES))


def observe(node: NodeState | None) -> KernelState:
    return _with_firewall(observe_routing(node))


def observe_routing(node: NodeState | None) -> KernelState:
    if node is None:
        return routing.observe(routing.node_links(), [])
    links = usable_links(node)
    paths = host_settings.sysctl_paths(node, plan.eni_links(node, links), links)
    changed_before = [key for key in node.originals if "/" in key]  # all but the MTU are sysctls
    return routing.observe(links, [*paths, *changed_before], plan.every_enis_link(node, links).values())


def usable_links(node: NodeState) -> dict[str, Link]:
    """The link of an ENI counts as still to come until udev has finished with it."""
    links = routing.node_links()
    unnamed = {link.name for link in plan.eni_links(node, links).values() if udev.is_at_work_on(link)}
    return {name: link for name, link in links.items() if name not in unnamed}


def with_running(node: NodeState, kernel: KernelState) -> NodeState:
    """DEL ends a lease only once its link is gone, so a link that is still there and has no lease has lost it."""
    leased = {lease.link for lease in node.leases.values()}
    found = []
    for lease in plan.running(kernel, time.time()):
        if lease.link not in leased and veth.exists(lease.link):
            found.append(lease)
    # A store that has fallen behind may name an earlier owner of the same address.
    gone = []
    for lease in found:
        for address in lease.addresses:
            earlier = node.holders.get(address)
            if earlier and earlier.is_container and not veth.exists(earlier.link):
                gone.append(earlier.address)
    if gone:
        node = replace(node, leases=without(node.leases, *gone))
    return lifecycle.adopt_leases(node, found)


def adopt_running(store: Store) -> None:
    """Give back its lease to any container that the kernel shows and the store has forgotten."""
    links = routing.node_links()
    node = store.read()
    if node is None:
        return
    unleased = links.keys() - {lease.link for lease in node.leases.values()}
    if not any(link_names.prefix_of(name) and links[name].alias for name in unleased):
        return
    kernel = routing.links_to_owners(links)
    with store.edit() as draft:
        before = draft.node
        draft.node = with_running(before, kernel)
    for address, lease in draft.node.leases.items():
        if lease is not before.leases.get(address):
            log.warning("the kernel shows %s at %s, so lease it again", lease.owner, address)


def wanted_state(node: NodeState) -> object:
    """All of the pool that the fixes depend on, but for containers, whose own calls configure their links."""
    return (
        node.identity,
        link_names.prefixes(node),
        node.families,
        set(plan.routed(node)),
        {(eni.id, eni.role, eni.pool, eni.place, eni.state == "deleted", eni.elastic) for eni in node.enis.values()},
        {(subnet.cidr, subnet.ipv6_cidr) for subnet in node.subnets.values()},
        [lease for lease in node.leases.values() if not lease.is_container],
    )


def mend_routing(read: Callable[[], NodeState], settings: Settings, store: Store) -> Repair:
    """Links, addresses, routes, rules and sysctls. Only a first change writes the store."""
    done: list[Fix] = []
    stored = read()
    for _round in range(_ROUNDS):
        kernel = observe_routing(stored)
        stored = read()
        if any(map(udev.is_at_work_on, plan.eni_links(stored, kernel.links).values())):  # of an ENI that is new to us
            kernel = observe_routing(stored)
        node = with_running(stored, kernel)
        if plan.would_misread_marks(node, settings, kernel):
            done += _move_marks(read, settings, kernel)
            kernel = observe_routing(stored)
        fixes = plan.routing_fixes(node, settings, kernel)
        _record(store, node, settings, kernel, fixes)
        made = Repair(node, kernel, *routing.apply(fixes, kernel))
        done += made.done
        before = stored
        if fixes:
            stored = read()
        made.is_current = wanted_state(stored) == wanted_state(before)
        if made.is_current:
            break
    return replace(made, done=done)


def mend_firewall(read: Callable[[], NodeState], settings: Settings) -> Repair:
    """If two of these cross, the agent sees the table change, and looks again."""
    kernel = _with_firewall(observe_routing(read()))
    node = read()
    fixes = plan.firewall_fixes(node, settings, kernel)
    return Repair(node, kernel, *routing.apply(fixes, kernel))


def failures_in_words(failed: Mapping[Fix, str]) -> str:
    causes = list(dict.fromkeys(failed.values()))
    return _first_few(causes, _NAMED_CAUSES)


def _move_marks(read: Callable[[], NodeState], settings: Settings, kernel: KernelState) -> list[Fix]:
    """No rule reads a mark until our table sets the new ones. Routing alone serves the packets meanwhile."""
    old = [Fix(rule, remove=True) for rule in kernel.rules if rule.mark and rule.mask == kernel.claims.mask]
    done = routing.apply(old, kernel)[0]
    with suppress(KernelError):  # the table's own repair follows, and reports that
        done += mend_firewall(read, settings).done
    return done


def _first_few(things: Sequence[object], most: int) -> str:
    words = [str(each) for each in things[:most]]
    if len(things) > most:
        words.append(f"and {len(things) - most} more")
    return "; ".join(words)


def _with_firewall(kernel: KernelState) -> KernelState:
    return replace(kernel, firewall=nftables.digests(), metadata=metadata.listener())


def _record(store: Store, node: NodeState, settings: Settings, kernel: KernelState, fixes: Sequence[Fix]) -> None:
    """Note what we take before we take it. Containers' traffic comes first, so a full disk stops no repair."""
    originals = host_settings.originals(node, fixes, plan.primary_link(node, kernel.links))
    claims = plan.claims_of(node, settings, kernel)
    try:
        if Fix(Sysctl(FORWARDING, "1", "0")) in fixes:
            write_atomically(paths.FORWARDING_IS_OURS, b"")
        if Fix(Sysctl(IPV6_FORWARDING, "1", "0")) in fixes:
            write_atomically(paths.IPV6_FORWARDING_IS_OURS, b"")
        if originals != node.originals:
            store.update(lambda stored: replace(stored, originals={**originals, **stored.originals}))
        if claims != kernel.claims:
            claims_file.save(claims)
    except VpcnetError as error:
        log.error("cannot record what the pool takes on this host: %s", error)
