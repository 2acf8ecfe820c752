"""What a node's store believes, held against one read of EC2."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...ec2 import public_address
from ...pool import tags
from ...pool.addresses import members
from ...pool.steps import DescribedEni
from ..records import StoredAddresses
from ..symptoms import Symptom

_ASSIGNED = "assigned to this instance"


def compare(instance_id: str, stored_addresses: StoredAddresses, enis: Sequence[DescribedEni]) -> Iterator[Symptom]:
    """The two reads are not of one moment, so no symptom here means anything before a second pair agrees."""
    listed = addresses_of(enis)
    for address in stored_addresses.leases:
        if address not in listed:
            yield lost_lease(address, *stored_addresses.leases[address])
    for cidr, since in stored_addresses.held.items():
        if members(cidr)[0] not in listed and not any(address in stored_addresses.leases for address in members(cidr)):
            message = f"The pool would hand out {_short(cidr)}, which EC2 no longer assigns to this instance."
            found, key = f"{_short(cidr)} is not", f"{cidr} {since}"
            yield Symptom("pool_address_lost", "", _ASSIGNED, found, instance_key=key, message=message)
    if stored_addresses.busy:
        return
    known = {*stored_addresses.held, *stored_addresses.others}
    for eni in enis:
        if eni.state != "attached" or not tags.of_pool(eni.tags, instance_id):
            continue
        for cidr in eni.cidrs:
            if cidr not in known:
                yield Symptom("address_untracked", eni.id, "only the pool's addresses", _short(cidr), instance_key=cidr)
        if not eni.delete_on_termination:
            yield outliving(eni)
        if stored_addresses.groups and tuple(stored_addresses.groups) != eni.groups:
            yield Symptom("security_group_drift", eni.id, ", ".join(stored_addresses.groups), ", ".join(eni.groups))


def public_address_at_risk(
    instance_id: str, stored_addresses: StoredAddresses | None, enis: Sequence[DescribedEni]
) -> Iterator[Symptom]:
    """A node without stored addresses runs aws-node."""
    if found := public_address.risk(enis, growing=bool(stored_addresses and stored_addresses.may_add_eni)):
        remedy = public_address.remedy(enis, instance_id) if stored_addresses else ""
        yield Symptom("public_address_at_risk", "", "a public address that outlasts a stop and start", found, remedy)


def addresses_of(enis: Sequence[DescribedEni]) -> set[str]:
    return {address for eni in enis for cidr in eni.cidrs for address in members(cidr)}


def known_to_be_lost(stored_addresses: StoredAddresses | None) -> list[Symptom]:
    """What the node's own last reads of EC2 have shown."""
    if stored_addresses is None:
        return []
    return [lost_lease(address, *stored_addresses.leases[address]) for address in stored_addresses.lost]


def lost_lease(address: str, owner: str, since: float) -> Symptom:
    found = f"not assigned, while {owner} uses it"
    message = f"EC2 no longer assigns {address} to this instance, and '{owner}' still uses it."
    return Symptom("lease_address_lost", address, _ASSIGNED, found, instance_key=f"{owner} {since}", message=message)


def outliving(eni: DescribedEni, remedy: str = "") -> Symptom:
    return Symptom("delete_on_termination_missing", eni.id, "deleted on termination", "kept", remedy)


def _short(cidr: str) -> str:
    return cidr.removesuffix("/32")
