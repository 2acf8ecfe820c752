"""The reserved addresses of one VPC, held against EC2 and against each other. Each fault is one symptom."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ...ec2.subnet_reads import SubnetDetails, SubnetEni
from ...ip_addresses import order, single, within
from ...listing import some_of
from ...pool import tags
from ...pool.addresses import enclosing
from ...pool.reserved.entries import ReservedAddress
from ...pool.reserved.suitability import is_kept_by_aws
from ...pool.steps import ElasticIp
from .. import rules
from ..records import NodeObservation, Reserving
from ..symptoms import Symptom
from . import reserved_on_node


@dataclass(frozen=True)
class Reading:
    """What EC2 showed. A part that could not be read is missing, and `unread` says why."""

    subnets: Sequence[SubnetDetails] | None = None  # all of the VPC; those with an entry have their ENIs
    explicit: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the reserved CIDRs, by subnet
    elastic_ips: Mapping[str, ElasticIp] | None = None  # by allocation
    unread: Mapping[str, str] = field(default_factory=dict)  # by action


@dataclass(frozen=True)
class _Group:
    """Nodes with the same list of entries."""

    entries: Sequence[ReservedAddress]
    names: list[str] = field(default_factory=list)
    zones: set[str | None] = field(default_factory=set)
    reaches: list[Mapping[str, tuple[str, ...]]] = field(default_factory=list)  # each Reserving.subnets once


class Vpc:
    """`fleet` has every observation. Unless it `is_whole`, the nodes that it lacks may explain much."""

    def __init__(self, vpc_id: str, fleet: Sequence[NodeObservation], *, is_whole: bool) -> None:
        self.id, self._is_whole = vpc_id, is_whole
        self._by_instance = {each.node.instance_id: each for each in fleet if each.node.instance_id}
        self.members = sorted((each for each in fleet if vpc_of(each) == vpc_id), key=lambda each: each.node.name)
        self._parts = [(each.node, each.reserving) for each in self.members if each.reserving]

    @cached_property
    def declared(self) -> dict[str, list[tuple[ReservedAddress, _Group]]]:
        """By address, each entry for it and who has that."""
        groups: dict[str, _Group] = {}
        for node, part in self._parts:
            if part.entries not in groups:
                groups[part.entries] = _Group(_entries_of(part))
            group = groups[part.entries]
            group.names.append(node.name)
            group.zones.add(node.zone)
            if part.subnets not in group.reaches:
                group.reaches.append(part.subnets)
        found: dict[str, list[tuple[ReservedAddress, _Group]]] = {}
        for group in groups.values():
            for entry in group.entries:
                found.setdefault(entry.address, []).append((entry, group))
        return {address: found[address] for address in sorted(found, key=order)}

    @cached_property
    def elastic_ips(self) -> dict[str, list[str]]:
        """The addresses of each allocation. Groups in different zones may share one."""
        found: dict[str, list[str]] = {}
        for address, entries in self.declared.items():
            for allocation in sorted({entry.elastic_ip for entry, _group in entries} - {""}):
                found.setdefault(allocation, []).append(address)
        return found

    def symptoms(self, reading: Reading) -> list[Symptom]:
        found = [*self._differences(), *self._of_subnets(reading), *self._of_elastic_ips(reading), *_unread(reading)]
        return [replace(each, vpc_id=self.id) for each in found]

    def explained(self, member: NodeObservation, of_fleet: Iterable[Symptom]) -> NodeObservation:
        """The member with its own symptoms as the fleet explains them."""
        astray = (each.subject for each in of_fleet if each.rule == rules.ELASTIC_IP_ELSEWHERE)
        addresses = {address for allocation in astray for address in self.elastic_ips[allocation]}
        own = (
            each for each in member.symptoms if each.rule != rules.ELASTIC_IP_MISSING or each.subject not in addresses
        )
        return replace(member, symptoms=tuple(self._with_rival(member, each) for each in own))

    def _with_rival(self, member: NodeObservation, symptom: Symptom) -> Symptom:
        """Two leases alone prove nothing, since the nodes were read at different times. One must have been lost."""
        if symptom.rule != rules.RESERVED_ADDRESS_LOST:
            return symptom
        leases = ((node, part.leases.get(symptom.subject)) for node, part in self._parts if node != member.node)
        rivals = [f"{lease.name} on {node.name}" for node, lease in leases if lease and not lease.loss]
        if not rivals:
            return symptom
        rule = rules.RESERVED_ADDRESS_DUPLICATE if symptom.found == reserved_on_node.STILL_SERVED else symptom.rule
        return replace(symptom, rule=rule, message=f"{symptom.sentence} It is also leased to {some_of(rivals)}.")

    def _differences(self) -> Iterator[Symptom]:
        for address, entries in self.declared.items():
            names: dict[ReservedAddress, list[str]] = {}
            for entry, group in entries:
                names.setdefault(entry, []).extend(group.names)
            if len(names) < 2:
                continue
            keys = [key for key in vars(entries[0][0]) if len({getattr(entry, key) for entry in names}) > 1]
            variants = (
                f"{reserved_on_node.in_words((key, _shown(getattr(entry, key))) for key in keys)} on {some_of(nodes)}"
                for entry, nodes in names.items()
            )
            yield Symptom(rules.RESERVED_ENTRIES_DIFFER, address, "the same entry everywhere", "; ".join(variants))

    def _of_subnets(self, reading: Reading) -> Iterator[Symptom]:
        if reading.subnets is None:
            return
        holders = {cidr: each for subnet in reading.subnets for each in subnet.enis for cidr in _cidrs_of(each)}
        for address in self.declared:
            subnet = next((each for each in reading.subnets if within(address, (each.cidr,))), None)
            if subnet is None or is_kept_by_aws(address, subnet.cidr):
                fact = f"is kept by AWS in {subnet.id}" if subnet else f"is in no subnet of {self.id}"
                yield _unusable(address, fact, remedy="Correct the entry.")
                continue
            yield from self._out_of_reach(address, subnet)
            if subnet.id in reading.explicit and not within(address, reading.explicit[subnet.id]):
                wanted = "an explicit reservation for each"
                yield Symptom(rules.RESERVED_ADDRESS_UNPROTECTED, subnet.id, wanted, address, instance_key=address)
            for cidr in enclosing(address):
                if cidr in holders:
                    yield from self._blocked(address, cidr, holders[cidr])

    def _out_of_reach(self, address: str, subnet: SubnetDetails) -> Iterator[Symptom]:
        """A node that has yet to read its subnets, or to get the pool, may turn out to reach it."""
        entries = self.declared[address]
        reaches = (each.get(entry.pool, (subnet.id,)) for entry, group in entries for each in group.reaches)
        if not self._is_whole or any(subnet.id in each for each in reaches):
            return
        if any(subnet.zone in group.zones for _entry, group in entries):
            yield _unusable(address, f"is in {subnet.id}, which its pool may use on none of the audited nodes")
        else:  # as in any audit of one zone's nodes
            found = _unusable(address, f"is in {subnet.zone}, where no audited node has its entry")
            yield replace(found, severity="info")

    def _blocked(self, address: str, cidr: str, holder: SubnetEni) -> Iterator[Symptom]:
        eni = holder.eni
        audited = self._by_instance.get(eni.instance_id)
        name = audited.node.name if audited else holder.service or eni.instance_id
        place = f"{eni.id} ({name or 'unattached'})"
        if cidr != single(address):
            own = (each for each in audited.symptoms if each.subject == address) if audited else ()
            if any(each.rule == rules.RESERVED_ADDRESS_IN_PREFIX for each in own):
                return
            fact = f"lies in the prefix {cidr} of {place}"
        elif address == eni.address:
            fact = f"is the own address of {place}"
        elif self._may_be_of_a_node(address, holder, audited):
            return
        else:
            fact = f"is on {place}, and that is no audited node with its entry"
        message = f"The reserved address {address} {fact}."
        wanted = "free, or on a node that has its entry"
        yield Symptom(rules.RESERVED_ADDRESS_BLOCKED, address, wanted, fact, instance_key=eni.id, message=message)

    def _may_be_of_a_node(self, address: str, holder: SubnetEni, audited: NodeObservation | None) -> bool:
        eni = holder.eni
        if holder.service or not eni.instance_id.startswith("i-"):
            return False
        is_pools = eni.tags.get(tags.OWNER) == "pool"
        if not (eni.is_primary or is_pools):
            return False
        if audited is None:
            return is_pools or tags.PRIMARY in eni.tags or not self._is_whole
        has_entry = any(audited.node.name in group.names for _entry, group in self.declared[address])
        return (
            has_entry or audited.node.status != "audited" or (audited.node.cni == "vpcnet" and not audited.node.pools)
        )

    def _of_elastic_ips(self, reading: Reading) -> Iterator[Symptom]:
        if reading.elastic_ips is None:
            return
        for allocation, addresses in self.elastic_ips.items():
            if symptom := of_elastic_ip(allocation, addresses, reading.elastic_ips.get(allocation)):
                leases = ((node, part.leases.get(each)) for node, part in self._parts for each in addresses)
                without = "".join(f" {lease.name} runs without it on {node.name}." for node, lease in leases if lease)
                yield replace(symptom, message=symptom.message + without)


def vpc_of(observation: NodeObservation) -> str:
    """Empty for a node that has nothing to do with reserved addresses, or whose findings do not count."""
    return observation.reserving.vpc_id if observation.reserving and observation.node.status == "audited" else ""


def of_elastic_ip(allocation: str, addresses: Sequence[str], found: ElasticIp | None) -> Symptom | None:
    """One that is on nothing is waiting for its container."""
    rule, wanted = rules.ELASTIC_IP_ELSEWHERE, f"on {' or '.join(addresses)}, or on nothing"
    if found is None:
        message = f"EC2 knows no Elastic IP {allocation} in this region, so nothing can start with {addresses[0]}."
        return Symptom(rule, allocation, wanted, "unknown to EC2", "Correct the entry's elastic_ip.", message=message)
    if not found.is_associated or found.address in addresses:
        return None
    message = f"The Elastic IP {found.public_address} of {addresses[0]} is associated with {found.place}."
    return Symptom(rule, allocation, wanted, found.place, instance_key=found.place, message=message)


def _entries_of(part: Reserving) -> list[ReservedAddress]:
    return [ReservedAddress(**each) for each in json.loads(part.entries)]


def _cidrs_of(holder: SubnetEni) -> tuple[str, ...]:
    return (*holder.eni.cidrs, single(holder.eni.address)) if holder.eni.address else holder.eni.cidrs


def _unusable(address: str, fact: str, remedy: str = "") -> Symptom:
    message = f"The reserved address {address} {fact}."
    return Symptom(rules.RESERVED_ADDRESS_UNUSABLE, address, "in a subnet of its nodes", fact, remedy, message=message)


def _unread(reading: Reading) -> Iterator[Symptom]:
    for action, cause in reading.unread.items():
        remedy = f"Let the audit call ec2:{action}, as docs/iam/audit.json does, and audit again."
        yield Symptom(rules.CHECK_FAILED, "reserved addresses", "readable", cause, remedy, instance_key=action)


def _shown(value: object) -> object:
    return "none" if value == "" else value
