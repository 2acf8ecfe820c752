"""Other people's firewalls on this node: which of them drop containers' traffic, and opening them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from .. import paths
from ..changes import Change
from ..datapath.linux import routing
from ..errors import KernelError
from ..firewalls import chains, doubts, edits, observe, openings, owners, remedies, samples
from ..firewalls.chains import Packet, Rule, Table
from ..pool.model import NodeState
from . import pass_lock

log = logging.getLogger("vpcnet")

_LOCK_SECONDS = 60


@dataclass(frozen=True)
class Blockage:
    subject: str  # the table and its chain; the audit's fingerprints and waivers depend on it
    found: str  # what drops which packet
    message: str
    remedy: str
    we_open: bool  # warm_pool opens this one
    is_certain: bool = True


def blockages(node: NodeState | None, *, open_firewall: bool, address: str = "") -> list[Blockage]:
    """Changes nothing. A firewall that cannot be read is a KernelError.

    `node` is None on a node that has none yet. With `address`, only the container that has it is considered.
    """
    return in_tables(observe.tables(), node, open_firewall=open_firewall, address=address)


def in_tables(
    tables: Sequence[Table], node: NodeState | None, *, open_firewall: bool, address: str = ""
) -> list[Blockage]:
    if not tables:
        return []
    links = routing.node_links()
    general = samples.of_any_container(node, links)
    packets = samples.of_containers(node, links) if node else []
    if not packets:
        packets = general
    if address:
        packets = [packet for packet in packets if address in (packet.saddr, packet.daddr)]
    found: list[Blockage] = []
    for table in tables:
        found += _in_table(table, packets, general, open_firewall=open_firewall)
    return found


def problems(node: NodeState, *, open_firewall: bool) -> list[str]:
    """The blockages as `vpcnet status` lists them."""
    try:
        found = blockages(node, open_firewall=open_firewall)
        return [f"{each.message} {each.remedy}" for each in found if each.is_certain]
    except KernelError as error:
        return [f"Whether a firewall blocks containers' traffic is unknown, since {error}."]


def locked() -> AbstractContextManager[None]:
    """Hold this from reading the settings and the rules to changing the rules, so that nothing is added twice."""
    return pass_lock.held(paths.RUN_DIR / "firewall.lock", _LOCK_SECONDS)


def rule_changes(tables: Sequence[Table], node: NodeState | None, *, open_firewall: bool) -> list[Change]:
    """What our rules in iptables and nftables need. They are only in the kernel, so the agent maintains them."""
    if not tables:
        return []
    links = routing.node_links()
    packets = samples.of_any_container(node, links)
    if not packets:  # with the node's link down nothing seems blocked, which is no reason to close a firewall
        return []
    found = []
    for table in tables:
        wanted = openings.opened(
            table, packets, named_links(node), openings.lookalikes(links), open_firewall=open_firewall
        )
        found += edits.changes(table, wanted)
    return found


def mend_rules(node: NodeState | None, open_firewall: Callable[[], bool]) -> None:
    """The setting is read under the lock."""
    with locked():
        for change in rule_changes(observe.tables(), node, open_firewall=open_firewall()):
            apply(change)
            log.info("firewall: %s", change.summary)


def named_links(node: NodeState | None) -> list[str]:
    leases = node.leases.values() if node else ()
    return sorted({lease.link for lease in leases if lease.link and not lease.is_container})


def changes(node: NodeState | None, *, open_firewall: bool) -> list[Change]:
    """Those, and what firewalld needs. It keeps its own settings, which the agent may not write."""
    from ..firewalls import firewalld  # the agent does without the XML parser

    tables = observe.tables()
    packets = samples.of_any_container(node, routing.node_links())
    return [
        *rule_changes(tables, node, open_firewall=open_firewall),
        *firewalld.changes(tables, packets, open_firewall=open_firewall),  # last, as its reload may flush iptables
    ]


def close(table: Table, node: NodeState | None, *, open_firewall: bool) -> None:
    """Make the policy of iptables' FORWARD chain DROP, with no moment in which it drops our containers' packets."""
    closed = replace(table, policies={chains.FORWARD: "drop"})
    links = routing.node_links()
    packets, alike = samples.of_any_container(node, links), openings.lookalikes(links)
    edits.close(table, openings.opened(closed, packets, named_links(node), alike, open_firewall=open_firewall))


def removals() -> list[Change]:
    """Take away all that we added to any firewall."""
    from ..firewalls import firewalld

    tables = observe.tables()
    found = []
    for table in tables:
        found += edits.changes(table, openings.without_ours(table))
    return [*found, *firewalld.changes(tables, (), open_firewall=False)]


def apply(change: Change) -> None:
    try:
        if change.apply:
            change.apply()
    except (KernelError, OSError) as error:
        raise KernelError(f"cannot {change.summary}: {error}") from error


def _in_table(
    table: Table, packets: Sequence[Packet], general: Sequence[Packet], *, open_firewall: bool
) -> Iterator[Blockage]:
    """`packets` are those to judge, and `general` those that the pool opens a firewall for."""
    for hooked in table.policies:
        doubted = doubts.of_packets(table, hooked, packets, observe.sets_marks)
        drops = [drop for drop in chains.drops(table, hooked, packets) if drop.packet not in doubted]
        if not drops:
            if doubted:
                yield _in_doubt(table, hooked, doubted, general, open_firewall=open_firewall)
            continue
        dropped = [drop.packet for drop in drops]
        we_open = _would_pass(table, hooked, dropped, general, open_firewall=open_firewall)
        could_open = _would_pass(table, hooked, dropped, general, open_firewall=True)
        earliest = min(drops, key=lambda drop: drop.position)
        subject = f"{table.name} {hooked}"
        found = chains.in_words(table, drops[0])
        owner = owners.owner_of(table, earliest)
        who = "The host's firewall" if owner in (owners.IPTABLES, owners.NFTABLES) else owner
        message = f"{who} blocks containers' traffic: in the chain {subject}, {found}."
        remedy = remedies.remedy(table, hooked, earliest, we_open=we_open, could_open=could_open)
        yield Blockage(subject, found, message, remedy, we_open)


def _in_doubt(
    table: Table, hooked: str, doubted: Mapping[Packet, Rule], general: Sequence[Packet], *, open_firewall: bool
) -> Blockage:
    opened = openings.opened(table, general, open_firewall=open_firewall)
    we_open = not doubts.of_packets(opened, hooked, doubted, observe.sets_marks)
    packet, rule = next(iter(doubted.items()))
    subject = f"{table.name} {hooked}"
    found = f"{chains.rule_in_words(table, rule)} decides on traffic from {packet.saddr} to {packet.daddr}"
    message = f"The host's firewall may block containers' traffic: in the chain {subject}, {found}."
    remedy = "Only a real packet can tell, so run vpcnet.cni.verify."
    return Blockage(subject, found, message, remedy, we_open, is_certain=False)


def _would_pass(
    table: Table, hooked: str, dropped: Sequence[Packet], general: Sequence[Packet], *, open_firewall: bool
) -> bool:
    if owners.is_firewalld(table):
        is_open = owners.has_our_policies(table, samples.prefixes_of(general))
        return open_firewall and not is_open and bool(chains.drops(table, hooked, general))
    opened = openings.opened(table, general, open_firewall=open_firewall)
    return not chains.drops(opened, hooked, dropped)
