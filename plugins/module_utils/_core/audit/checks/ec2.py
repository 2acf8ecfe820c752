"""What a node's store believes, held against one read of EC2."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ...ec2 import public_address
from ...ip_addresses import first, short
from ...pool import tags
from ...pool.addresses import enclosing
from ...pool.steps import DescribedEni
from .. import rules
from ..records import StoredAddresses
from ..symptoms import Symptom

_ASSIGNED = "assigned to this instance"


def compare(instance_id: str, stored_addresses: StoredAddresses, enis: Sequence[DescribedEni]) -> Iterator[Symptom]:
    """The two reads are not of one moment, so no symptom here means anything before a second pair agrees."""
    for address in unassigned(stored_addresses.leases, enis):
        yield lost_lease(address, *stored_addresses.leases[address])
    leased = {cidr for address in stored_addresses.leases for cidr in enclosing(address)}
    gone = set(unassigned(map(first, stored_addresses.held), enis))
    for cidr, since in stored_addresses.held.items():
        if first(cidr) in gone and cidr not in leased:
            message = f"The pool would hand out {short(cidr)}, which EC2 no longer assigns to this instance."
            found, key = f"{short(cidr)} is not", f"{cidr} {since}"
            yield Symptom(rules.POOL_ADDRESS_LOST, "", _ASSIGNED, found, instance_key=key, message=message)
    if stored_addresses.busy:
        return
    groups = tuple(stored_addresses.groups) or next((eni.groups for eni in enis if eni.is_primary), ())
    known = {*stored_addresses.held, *stored_addresses.others}
    for eni in enis:
        if eni.state != "attached" or not tags.of_pool(eni.tags, instance_id):
            continue
        listed = eni.blocks if stored_addresses.has_ipv6 else eni.cidrs
        for cidr in listed:
            if cidr not in known:
                yield Symptom(
                    rules.ADDRESS_UNTRACKED, eni.id, "only the pool's addresses", short(cidr), instance_key=cidr
                )
        if not eni.delete_on_termination:
            yield outliving(eni)
        if groups and groups != eni.groups and eni.id not in stored_addresses.adopted:
            yield Symptom(rules.SECURITY_GROUP_DRIFT, eni.id, ", ".join(groups), ", ".join(eni.groups))


def public_address_at_risk(
    instance_id: str, stored_addresses: StoredAddresses | None, enis: Sequence[DescribedEni]
) -> Iterator[Symptom]:
    """A node without stored addresses runs aws-node."""
    if stored_addresses is None:
        found, remedy = public_address.risk(enis, growing=False), ""
    else:
        found, remedy = public_address.lasting_risk(
            enis,
            instance_id,
            stored_addresses.with_named_leases,
            growing=stored_addresses.may_add_eni,
            has_keys=stored_addresses.has_keys,
        )
    if found:
        wanted = "a public address that outlasts a stop and start"
        yield Symptom(rules.PUBLIC_ADDRESS_AT_RISK, "", wanted, found, remedy)


def unassigned(addresses: Iterable[str], enis: Sequence[DescribedEni]) -> list[str]:
    """Those that none of these ENIs has."""
    listed = {cidr for eni in enis for cidr in eni.blocks}
    return [address for address in addresses if listed.isdisjoint(enclosing(address))]


def known_to_be_lost(stored_addresses: StoredAddresses | None) -> list[Symptom]:
    """What the node's own last reads of EC2 have shown."""
    if stored_addresses is None:
        return []
    return [lost_lease(address, *stored_addresses.leases[address]) for address in stored_addresses.lost]


def lost_lease(address: str, owner: str, since: float) -> Symptom:
    found = f"not assigned, while {owner} uses it"
    message = f"EC2 no longer assigns {address} to this instance, and '{owner}' still uses it."
    return Symptom(
        rules.LEASE_ADDRESS_LOST, address, _ASSIGNED, found, instance_key=f"{owner} {since}", message=message
    )


def outliving(eni: DescribedEni, remedy: str = "") -> Symptom:
    return Symptom(rules.DELETE_ON_TERMINATION_MISSING, eni.id, "deleted on termination", "kept", remedy)
