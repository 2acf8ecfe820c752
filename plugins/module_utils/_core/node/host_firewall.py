"""Other people's firewalls on this node: which of them drop containers' traffic, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..datapath.linux import routing
from ..errors import KernelError
from ..firewalls import chains, observe, openings, owners, remedies, samples
from ..firewalls.chains import Packet, Table
from ..pool.model import Pool


@dataclass(frozen=True)
class Blockage:
    subject: str  # the table and its chain; the audit's fingerprints and waivers depend on it
    found: str  # what drops which packet
    message: str
    remedy: str
    we_open: bool  # warm_pool opens this one


def blockages(pool: Pool | None, *, open_firewall: bool, address: str = "") -> list[Blockage]:
    """Changes nothing. A firewall that cannot be read is a KernelError.

    `pool` is None on a node that has none yet. With `address`, only the container that has it is considered.
    """
    tables = observe.tables()
    if not tables:
        return []
    links = routing.node_links()
    general = samples.of_any_container(pool, links)
    packets = (samples.of_containers(pool, links) if pool else []) or general
    if address:
        packets = [packet for packet in packets if address in (packet.saddr, packet.daddr)]
    return [each for table in tables for each in in_table(table, packets, general, open_firewall=open_firewall)]


def problems(pool: Pool, *, open_firewall: bool) -> list[str]:
    """The blockages as `vpcnet status` lists them."""
    try:
        return [f"{each.message} {each.remedy}" for each in blockages(pool, open_firewall=open_firewall)]
    except KernelError as error:
        return [f"Whether a firewall blocks containers' traffic is unknown, since {error}."]


def in_table(
    table: Table, packets: Sequence[Packet], general: Sequence[Packet], *, open_firewall: bool
) -> Iterator[Blockage]:
    """`packets` are those to judge, and `general` those that the pool opens a firewall for."""
    for hooked in table.policies:
        if not (drops := chains.drops(table, hooked, packets)):
            continue
        dropped = [drop.packet for drop in drops]
        we_open = _would_pass(table, hooked, dropped, general, open_firewall=open_firewall)
        could_open = _would_pass(table, hooked, dropped, general, open_firewall=True)
        earliest = min(drops, key=lambda drop: drop.position)
        subject, found = f"{table.name} {hooked}", chains.in_words(table, drops[0])
        owner = owners.owner_of(table, earliest)
        who = "The host's firewall" if owner in (owners.IPTABLES, owners.NFTABLES) else owner
        message = f"{who} blocks containers' traffic: in the chain {subject}, {found}."
        remedy = remedies.remedy(table, hooked, earliest, we_open=we_open, could_open=could_open)
        yield Blockage(subject, found, message, remedy, we_open)


def _would_pass(
    table: Table, hooked: str, dropped: Sequence[Packet], general: Sequence[Packet], *, open_firewall: bool
) -> bool:
    if owners.is_firewalld(table):
        return open_firewall and not owners.has_our_policies(table) and bool(chains.drops(table, hooked, general))
    return not chains.drops(openings.opened(table, general, open_firewall=open_firewall), hooked, dropped)
