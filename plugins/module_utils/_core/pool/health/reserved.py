"""Where each reserved address stands on this node, and what is wrong with one. The keys of a listing are public."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...ip_addresses import order, within
from ...listing import some_of
from ..model import Block, Lease, NodeState
from ..planning import by_name
from ..reserved import custody, requests
from ..reserved.entries import ReservedAddress
from ..settings import Settings
from ..snapshot import PoolSnapshot

STATES = ("here", "away", "moving", "lost", "in_prefix")
REMEDIES = {
    "reserved_address_lost": "stop the container that vpcnet status names, which is cut off",
    "elastic_ip_missing": "free the Elastic IP or correct the IAM policy, as vpcnet status says",
    "owner_without_address": "start the owner again as vpcnet status says",
    "reserved_address_misused": "stop the container that vpcnet status names",
    "reserved_address_stuck": "name the Elastic IP in the address's entry, or disassociate it",
    "reserved_address_in_prefix": "restart the containers that vpcnet status names",
}


@dataclass(frozen=True)
class Fault:
    cause: str  # a key of REMEDIES
    address: str
    fact: str
    remedy: str
    lease: Lease | None = None  # the one that it concerns


def is_in_use(node: NodeState, settings: Settings) -> bool:
    return bool(settings.reserved or node.custody)


def listing(node: NodeState, settings: Settings) -> list[dict[str, Any]]:
    """An address whose entry has been removed is listed until it has gone back to EC2."""
    lingering = (address for address, each in node.custody.items() if each.state != "away")
    return [described(node, settings, address) for address in sorted({*settings.reserved, *lingering}, key=order)]


def described(node: NodeState, settings: Settings, address: str) -> dict[str, Any]:
    entry, has, lease = custody.entry_of(settings, address), custody.of(node, address), node.holders.get(address)
    state, eni = "moving" if has.state == "unsure" else str(has.state), has.eni
    if prefix := _prefix_around(node, address):
        state, eni = "in_prefix", prefix.eni
    is_declared = address in settings.reserved
    return {
        "address": address,
        "state": state,
        "declared": is_declared,
        "owner": entry.owner or None,
        "pool": entry.pool if is_declared else node.pool_of(address),
        "allow_reassignment": entry.allow_reassignment,
        "elastic_ip": entry.elastic_ip or None,
        "elastic_ip_associated": bool(entry.elastic_ip) and has.is_here and has.elastic_ip == entry.elastic_ip,
        "eni": None if state in ("away", "lost") else eni,
        "leased_to": lease.name if lease else None,
        "taken_by": (has.holder or None) if state == "lost" else None,
    }


def faults(snapshot: PoolSnapshot) -> Iterator[Fault]:
    """Those of this pool's leases and blocks."""
    node, settings = snapshot.node, snapshot.settings
    if not is_in_use(node, settings):
        return
    for lease in snapshot.leases.values():
        for address in lease.addresses:
            if node.has_lost(address):
                yield _lost(node, address, lease)
            elif address in settings.reserved:
                yield from _of_holder(snapshot, settings.reserved[address], lease)
        yield from _of_owner(snapshot, lease)
    yield from _stuck(snapshot)
    yield from _in_prefixes(snapshot)


def _lost(node: NodeState, address: str, lease: Lease) -> Fault:
    holder = node.custody[address].holder
    loss = f"{holder} has taken the reserved address {address}"
    if not holder:
        loss = f"EC2 no longer assigns the reserved address {address} to this node"
    if lease.is_container:
        return Fault("reserved_address_lost", address, f"{loss}, so {lease.name} is cut off", "stop it", lease)
    fact = f"{loss}, so nothing reaches the named lease {lease.name}"
    return Fault("reserved_address_lost", address, fact, "stop what uses it, and release it with ip_lease", lease)


def _of_holder(snapshot: PoolSnapshot, entry: ReservedAddress, lease: Lease) -> Iterator[Fault]:
    address, has = entry.address, custody.of(snapshot.node, entry.address)
    if entry.owner and lease.is_name_known and entry.owner not in requests.names_of(lease):
        fact = f"{lease.name} has {address}, which is reserved for {entry.owner}"
        yield Fault("reserved_address_misused", address, fact, _replace(lease, "with another address"), lease)
    elif entry.pool != snapshot.name:
        fact = f"{lease.name} has {address}, which is reserved in the pool {entry.pool}"
        yield Fault("reserved_address_misused", address, fact, _replace(lease, "in that pool"), lease)
    # Until EC2 has refused it, the Elastic IP may only be missing from a stale read.
    reason = has.trouble or (has.refusal if has.refused_at else "")
    if has.is_here and reason and entry.elastic_ip not in ("", has.elastic_ip):
        fact = f"{lease.name} has {address} without its Elastic IP {entry.elastic_ip}"
        yield Fault("elastic_ip_missing", address, fact, reason, lease)


def _of_owner(snapshot: PoolSnapshot, lease: Lease) -> Iterator[Fault]:
    """An owner may have an entry in each subnet, and a lease on each of its networks. One of them is to match."""
    node, settings = snapshot.node, snapshot.settings
    entries = [each for name in sorted(requests.names_of(lease)) for each in settings.reserved_by_owner.get(name, ())]
    if not entries or lease.only_reserved or any(_is_with_owner(node, each, lease) for each in entries):
        return
    candidates = [each for each in entries if each.pool == snapshot.name] or entries
    in_reach = by_name.cidrs_in_reach(snapshot)
    entry = min(candidates, key=lambda each: not within(each.address, in_reach))
    if entry.pool != snapshot.name:
        manner = f"in the pool {entry.pool}"
    elif lease.runtime_moves_link:
        manner = f"with --ip {entry.address}"
    else:
        manner = "without choosing another address"
    fact = f"{lease.name} has {lease.address}, and not its reserved address {entry.address}"
    yield Fault("owner_without_address", entry.address, fact, _replace(lease, manner), lease)


def _is_with_owner(node: NodeState, entry: ReservedAddress, owners: Lease) -> bool:
    held = node.holders.get(entry.address)
    return held is not None and (entry.owner in requests.names_of(held) or held.owner.name == owners.owner.name)


def _replace(lease: Lease, manner: str) -> str:
    return f"stop it, and start it {manner}" if lease.is_container else f"release it, and lease anew {manner}"


def _stuck(snapshot: PoolSnapshot) -> Iterator[Fault]:
    node = snapshot.node
    awaited = {waiter.address for waiter in node.waiters}
    for address, has in node.custody.items():
        if has.state != "here" or address in node.holders or address in awaited:
            continue
        if node.pool_of(address) == snapshot.name and custody.has_foreign_elastic_ip(node, snapshot.settings, address):
            fact = f"the reserved address {address} stays on this node, since a return would take off its Elastic IP"
            remedy = "name that as the entry's elastic_ip, or disassociate it"
            yield Fault("reserved_address_stuck", address, fact, remedy)


def _in_prefixes(snapshot: PoolSnapshot) -> Iterator[Fault]:
    """Such a prefix serves no new container, and goes back by itself once it is unused."""
    node, settings = snapshot.node, snapshot.settings
    for block in snapshot.blocks:
        if not block.is_prefix or block.cidr not in settings.around_reserved or block in snapshot.wholly_unused:
            continue
        names = sorted({node.holders[address].name for address in node.leased_from(block)})
        if names:
            remedy = f"restart {some_of(names)}, so that the prefix goes back to EC2"
        elif any(address in block for address in snapshot.withheld) or snapshot.keeps_in(block):
            remedy = "reserve another address, since a chosen address, an Elastic IP or an exclusion keeps the prefix"
        else:
            continue
        for address in filter(block.__contains__, settings.reserved):
            fact = f"the reserved address {address} lies in this node's prefix {block.cidr}, and so cannot move"
            yield Fault("reserved_address_in_prefix", address, fact, remedy, node.holders.get(address))


def _prefix_around(node: NodeState, address: str) -> Block | None:
    block = node.block_of(address)
    return block if block and block.exists and block.is_prefix else None
