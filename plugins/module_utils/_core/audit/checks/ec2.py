"""What a node's store believes, held against one read of EC2."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...pool import tags
from ...pool.addresses import members
from ...pool.steps import SeenEni
from ..records import Holdings
from ..symptoms import Symptom

_ASSIGNED = "assigned to this instance"


def compare(instance_id: str, holdings: Holdings, enis: Sequence[SeenEni]) -> Iterator[Symptom]:
    """The two reads are not of one moment, so no symptom here means anything before a second pair agrees."""
    listed = {address for eni in enis for cidr in eni.cidrs for address in members(cidr)}
    for address in holdings.leases:
        if address not in listed:
            yield lost_lease(address, holdings)
    for cidr, since in holdings.held.items():
        if members(cidr)[0] not in listed and not any(address in holdings.leases for address in members(cidr)):
            yield Symptom("pool_address_lost", "", _ASSIGNED, f"{_short(cidr)} is not", mark=f"{cidr} {since}")
    if holdings.busy:
        return
    known = {*holdings.held, *holdings.others}
    for eni in enis:
        if eni.state != "attached" or not tags.of_pool(eni.tags, instance_id):
            continue
        for cidr in eni.cidrs:
            if cidr not in known:
                yield Symptom("address_untracked", eni.id, "only the pool's addresses", _short(cidr), mark=cidr)
        if not eni.delete_on_termination:
            yield outliving(eni)
        if holdings.groups and tuple(holdings.groups) != eni.groups:
            yield Symptom("security_group_drift", eni.id, ", ".join(holdings.groups), ", ".join(eni.groups))


def lost_lease(address: str, holdings: Holdings) -> Symptom:
    owner, since = holdings.leases[address]
    found = f"not assigned, while {owner} uses it"
    return Symptom("lease_address_lost", address, _ASSIGNED, found, mark=f"{owner} {since}")


def outliving(eni: SeenEni, remedy: str = "") -> Symptom:
    return Symptom("delete_on_termination_missing", eni.id, "deleted on termination", "kept", remedy)


def _short(cidr: str) -> str:
    return cidr.removesuffix("/32")
