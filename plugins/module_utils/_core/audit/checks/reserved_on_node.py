"""One node's reserved addresses: its own faults, and what the controller needs to judge the fleet's."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence

from ...pool.health import reserved
from ...pool.reserved import custody
from ...pool.settings import Settings
from ...pool.snapshot import PoolSnapshot
from .. import rules
from ..records import ReservedLease, Reserving
from ..symptoms import Symptom

STILL_SERVED = "taken, and still served here"
_WANTED = "as its entry says"
# Reads trail a move. Within this time a working agent has seen any loss by itself.
_FRESH = 60.0


def of_fault(fault: reserved.Fault, pool: str) -> Symptom:
    return Symptom(
        rules.RULES[fault.cause],
        fault.address,
        _WANTED,
        fault.fact,
        f"{_capitalised(fault.remedy).rstrip('.')}.",
        instance_key=f"{fault.lease.name} {fault.lease.since}" if fault.lease else "",
        message=f"{_capitalised(fault.fact) if fault.fact.startswith('the ') else fault.fact}.",
        pool=pool,
    )


def faults(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    """But for the losses, which come from the comparison with EC2, whether or not the node knows of them."""
    found = (of_fault(fault, snapshot.name) for fault in reserved.faults(snapshot))
    return (each for each in found if each.rule != rules.RESERVED_ADDRESS_LOST)


def leases(snapshots: Sequence[PoolSnapshot]) -> dict[str, ReservedLease]:
    node, now = snapshots[0].node, snapshots[0].now
    known = (of_fault(fault, each.name) for each in snapshots for fault in reserved.faults(each))
    losses = {each.subject: each for each in known if each.rule == rules.RESERVED_ADDRESS_LOST}
    return {
        address: ReservedLease(lease.name, lease.since, now < has.since + _FRESH, losses.get(address))
        for address, has in node.custody.items()
        if (lease := node.holders.get(address)) and has.state != "away"
    }


def unnoticed_loss(address: str, lease: ReservedLease, pool: str) -> Symptom:
    message = f"EC2 no longer assigns the reserved address {address} to this node, where {lease.name} still has it."
    key = f"{lease.name} {lease.since}"
    rule = rules.RESERVED_ADDRESS_LOST
    return Symptom(rule, address, _WANTED, STILL_SERVED, instance_key=key, message=message, pool=pool)


def part_in_fleet(snapshots: Sequence[PoolSnapshot], declared: Settings) -> Reserving | None:
    node = snapshots[0].node
    if not reserved.is_in_use(node, declared):
        return None
    entries = json.dumps([entry.as_options() for entry in declared.reserved_addresses], separators=(",", ":"))
    subnets = {each.name: tuple(sorted(subnets_of(each))) for each in snapshots if node.subnets and not each.is_removed}
    return Reserving(node.identity.vpc_id, entries, subnets, leases(snapshots))


def subnets_of(snapshot: PoolSnapshot) -> set[str]:
    return {eni.subnet for eni in snapshot.usable.values()} | {subnet.id for subnet in snapshot.permitted}


def entries_drift(declared: Settings, stored: Settings) -> Iterator[Symptom]:
    """Entry by entry, as the list may have thousands."""
    for address in {**declared.reserved, **stored.reserved}:
        if declared.reserved.get(address) != stored.reserved.get(address):
            wanted, found = _entry_in(declared, address), _entry_in(stored, address)
            message = f"The node has {found}, and the inventory has {wanted}."
            yield Symptom(rules.SETTINGS_DRIFT, "reserved_addresses", wanted, found, message=message)


def in_words(options: Iterable[tuple[str, object]]) -> str:
    return ", ".join(f"{key}: {str(value).lower() if isinstance(value, bool) else value}" for key, value in options)


def _entry_in(settings: Settings, address: str) -> str:
    if address not in settings.reserved:
        return f"no entry for {address}"
    return f"the entry {{{in_words(custody.entry_of(settings, address).as_options().items())}}}"


def _capitalised(text: str) -> str:
    return text if text.startswith("ec2:") else text[:1].upper() + text[1:]
