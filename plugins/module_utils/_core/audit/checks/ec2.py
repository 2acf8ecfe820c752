"""What a node's store believes, held against one read of EC2."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...ec2 import public_address
from ...ip_addresses import first, short
from ...pool import tags
from ...pool.addresses import enclosing
from ...pool.steps import DescribedEni
from .. import rules
from ..records import Node, StoredAddresses
from ..symptoms import Symptom, of_pool
from . import reserved_on_node

_ASSIGNED = "assigned to this instance"


def compare(instance_id: str, stored_addresses: StoredAddresses, enis: Sequence[DescribedEni]) -> Iterator[Symptom]:
    """The two reads are not of one moment, so no symptom here means anything before a second pair agrees."""
    for address in unassigned(stored_addresses.leases, enis):
        yield _lost(stored_addresses, address)
    yield from _of_reserved(stored_addresses, enis)
    leased = {cidr for address in stored_addresses.leases for cidr in enclosing(address)}
    gone = set(unassigned(map(first, stored_addresses.held), enis))
    for cidr, since in stored_addresses.held.items():
        if first(cidr) in gone and cidr not in leased:
            message = f"The pool would hand out {short(cidr)}, which EC2 no longer assigns to this instance."
            found, key, pool = f"{short(cidr)} is not", f"{cidr} {since}", stored_addresses.pool_of(cidr)
            yield Symptom(rules.POOL_ADDRESS_LOST, "", _ASSIGNED, found, instance_key=key, message=message, pool=pool)
    yield from _moved_between_pools(stored_addresses, enis)
    if stored_addresses.busy:
        return
    of_primary = next((eni.groups for eni in enis if eni.is_primary), ())
    for eni in enis:
        is_tagged = tags.of_pool(eni.tags, instance_id)
        if eni.state != "attached" or not (is_tagged or eni.id in stored_addresses.named_pools):
            continue
        pool = stored_addresses.pool_of(eni.id) if eni.id in stored_addresses.enis else tags.pool_name(eni.tags)
        found_on_eni = [*_untracked(stored_addresses, eni), *_of_pool_tag(eni, pool)]
        if not eni.delete_on_termination:
            found_on_eni.append(outliving(eni))
        if terms := stored_addresses.terms.get(pool):
            found_on_eni += _of_tags(eni, terms.tags)
            if eni.id not in stored_addresses.adopted:
                found_on_eni += _of_groups(eni, tuple(terms.groups) or of_primary, pool)
        yield from of_pool(pool, found_on_eni)


def _of_reserved(stored_addresses: StoredAddresses, enis: Sequence[DescribedEni]) -> Iterator[Symptom]:
    gone = unassigned(stored_addresses.reserved, enis)
    for address, lease in stored_addresses.reserved.items():
        if lease.loss:
            yield lease.loss
        elif address in gone and not lease.is_fresh:
            yield reserved_on_node.unnoticed_loss(address, lease, stored_addresses.pool_of(address))


def _moved_between_pools(stored_addresses: StoredAddresses, enis: Sequence[DescribedEni]) -> Iterator[Symptom]:
    for eni in enis:
        if eni.id not in stored_addresses.enis:
            continue
        there = stored_addresses.pool_of(eni.id)
        for cidr in eni.blocks:
            if cidr in stored_addresses.held and (pool := stored_addresses.pool_of(cidr)) != there:
                yield Symptom(
                    rules.ISOLATION_BROKEN,
                    short(cidr),
                    f"on an ENI of the pool {pool}",
                    f"on {eni.id}",
                    "Assign it to its former ENI again, or restart the containers that use it.",
                    message=f"EC2 has moved {short(cidr)} to {eni.id}, which has the groups of the pool {there}.",
                    pool=pool,
                )


def _untracked(stored_addresses: StoredAddresses, eni: DescribedEni) -> Iterator[Symptom]:
    known = {*stored_addresses.held, *stored_addresses.others}
    for cidr in eni.blocks if stored_addresses.has_ipv6 else eni.cidrs:
        if cidr not in known:
            yield Symptom(rules.ADDRESS_UNTRACKED, eni.id, "only the pool's addresses", short(cidr), instance_key=cidr)


def _of_pool_tag(eni: DescribedEni, pool: str) -> Iterator[Symptom]:
    """A node that loses its store goes by this tag."""
    if tags.pool_name(eni.tags) != pool:
        wanted = _tag(tags.POOL, None if pool == tags.DEFAULT_POOL else pool)
        yield Symptom(rules.TAG_DRIFT, eni.id, wanted, _tag(tags.POOL, eni.tags.get(tags.POOL)), severity="error")


def _of_tags(eni: DescribedEni, declared: Mapping[str, str]) -> Iterator[Symptom]:
    for key, value in declared.items():
        if eni.tags.get(key) != value:
            yield Symptom(rules.TAG_DRIFT, eni.id, _tag(key, value), _tag(key, eni.tags.get(key)), instance_key=key)


def _tag(key: str, value: str | None) -> str:
    return f"no tag {key}" if value is None else f"the tag {key}={value}"


def _of_groups(eni: DescribedEni, groups: tuple[str, ...], pool: str) -> Iterator[Symptom]:
    """Its groups are all that keeps a named pool apart."""
    if groups and groups != eni.groups:
        severity: rules.Severity | None = None if pool == tags.DEFAULT_POOL else "error"
        yield Symptom(rules.SECURITY_GROUP_DRIFT, eni.id, ", ".join(groups), ", ".join(eni.groups), severity=severity)


def untried_groups(node: Node) -> dict[str, tuple[str, ...]]:
    """Of each named pool that has no ENI. Nothing keeps those from being deleted, and nothing on the node notices."""
    with_enis = {tags.DEFAULT_POOL, *(eni.pool for eni in node.enis)}
    return {name: pool.security_groups for name, pool in node.pools.items() if name not in with_enis}


def unknown_groups(node: Node, existing: Collection[str] | None) -> Iterator[Symptom]:
    """`existing` is None if EC2 would not list groups."""
    for pool, groups in untried_groups(node).items():
        if existing is None:
            found, remedy = "EC2 did not list them", "Allow ec2:DescribeSecurityGroups."
            yield Symptom(rules.CHECK_FAILED, "security groups", "readable", found, remedy, "info", pool=pool)
        elif missing := ", ".join(group for group in groups if group not in existing):
            message = f"No container can start in this pool, since EC2 does not know {missing}."
            remedy = "Correct the pool's security_groups, and run vpcnet.cni.site."
            yield Symptom(rules.START_FAILS, "security groups", "known", missing, remedy, message=message, pool=pool)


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
    of_reserved = (lease.loss for lease in stored_addresses.reserved.values() if lease.loss)
    return [*(_lost(stored_addresses, address) for address in stored_addresses.lost), *of_reserved]


def _lost(stored_addresses: StoredAddresses, address: str) -> Symptom:
    return replace(lost_lease(address, *stored_addresses.leases[address]), pool=stored_addresses.pool_of(address))


def lost_lease(address: str, owner: str, since: float) -> Symptom:
    found = f"not assigned, while {owner} uses it"
    message = f"EC2 no longer assigns {address} to this instance, and '{owner}' still uses it."
    return Symptom(
        rules.LEASE_ADDRESS_LOST, address, _ASSIGNED, found, instance_key=f"{owner} {since}", message=message
    )


def outliving(eni: DescribedEni, remedy: str = "") -> Symptom:
    return Symptom(rules.DELETE_ON_TERMINATION_MISSING, eni.id, "deleted on termination", "kept", remedy)
