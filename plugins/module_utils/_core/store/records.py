"""The names that the store and rescue.json give to each record and field.

The names in quotes are on users' disks, so they stay when a class or an attribute is renamed. Removing one needs a new
format version, with a migration in schema.py.

During an upgrade the agent of the first release still reads and writes this store, and it takes a name that it does
not know for damage. So BASE_CODEC writes what that release knows, and CODEC, which has the additions too, writes only
to places where that release does not look. An addition must be one that the pool can afford to lose.

Format version 2 is version 1 with the names for IPv6, which the pool cannot afford to lose. Both codecs write those,
but only where there is IPv6, and schema.py then gives the store that version, which the first release refuses.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..codec import Codec, RecordType, extended, record_type
from ..ip_addresses import IPV6, family_of
from ..pool import model, steps
from ..pool.planning import auto_policy


def _lease_fields(lease: model.Lease) -> dict[str, Any]:
    """There is no field for the kind: only a container's owner has a network."""
    return {
        "address": lease.address,
        **({"second_address": lease.addresses[1]} if len(lease.addresses) > 1 else {}),
        "owner": lease.owner,
        "since": lease.since,
        "interface": lease.link,
        "label": lease.label,
        "mtu": lease.mtu,
    }


def _lease(found: Mapping[str, Any]) -> model.Lease:
    owner = found["owner"]
    if not isinstance(owner, model.Owner):
        raise ValueError("a lease has no owner")
    kind: model.LeaseKind = "container" if owner.network else "named"
    addresses: tuple[str, ...] = (found["address"],)
    if "second_address" in found:  # no key of the table vouches for this one
        addresses += (str(ipaddress.ip_address(found["second_address"])),)
    lease = model.Lease(kind, owner, addresses, found["since"], found["interface"], found["label"], found["mtu"])
    moved = owner.ifname == "eth*"
    return replace(
        lease, runtime_moves_link=moved, only_reserved=moved and owner.name.startswith("docker-reservation-")
    )


def version_for(node: model.NodeState) -> int:
    """The oldest format that can hold this pool, so that a node without IPv6 can still go back a release."""
    foreign = (cidr for eni in node.enis.values() for cidr in eni.foreign_blocks)
    return 2 if IPV6 in node.families or IPV6 in map(family_of, foreign) else 1


def _one_call(node: model.NodeState) -> dict[str, Any]:
    """The first release makes one call at a time, so it has room for one job and one creation."""
    return {"job": next(iter(node.jobs), None), "creating": next(reversed(node.creations), None)}


def _further_calls(node: model.NodeState) -> dict[str, Any]:
    fields = {"jobs": node.jobs if len(node.jobs) > 1 else (), "earlier_creations": node.creations[:-1]}
    return {name: value for name, value in fields.items() if value}


def _pool(found: Mapping[str, Any]) -> model.NodeState:
    fields = dict(found)
    job, jobs = fields.pop("job", None), fields.pop("jobs", ())
    if not (jobs and job and jobs[0].id == job.id):  # the first release has given them up since
        jobs = (job,) if job else ()
    creations = (*fields.pop("earlier_creations", ()), *filter(None, [fields.pop("creating", None)]))
    node: model.NodeState = _POOL_WITH_ADDITIONS.from_fields({**fields, "job": jobs, "creating": creations})
    return node


_POOL = record_type(
    "Pool",
    model.NodeState,
    "identity boot_id limits drained mtu enis blocks leases cooling waiting subnets job=jobs "
    "claims=pending_assignments creating=creations troubles=backoffs shortages read_at read_wanted subnets_read_at "
    "subnets_wanted surplus_since demand calls originals",
)
_ADDED_TO_POOL = (
    "unanswered_at refusals clock surplus_is_due throttled_at throttles link_prefix adopted_prefix ip_families "
    "ipv6_takes_slot"
)
_POOL_WITH_ADDITIONS = extended(_POOL, _ADDED_TO_POOL)
_BASE_POOL = replace(_POOL, to_fields=lambda node: {**_POOL.to_fields(node), **_one_call(node)}, from_fields=_pool)
POOL = replace(
    _BASE_POOL,
    to_fields=lambda node: {**_POOL_WITH_ADDITIONS.to_fields(node), **_one_call(node), **_further_calls(node)},
)
POOL_ADDITIONS = frozenset({*_ADDED_TO_POOL.split(), "jobs", "earlier_creations"})
_BASE_TYPES = (
    record_type("Identity", model.Identity, "instance_id instance_type account region zone vpc_id vpc_cidrs"),
    record_type(
        "Eni",
        model.Eni,
        "id role mac address subnet state since missed_at leaving wired=configured card device attachment "
        "delete_on_termination groups elastic was_elastic strangers=foreign_blocks taken",
    ),
    record_type("Block", model.Block, "cidr eni state since leaving wired=configured answered"),
    record_type("Owner", model.Owner, "name network ifname"),
    RecordType("Lease", model.Lease, _lease_fields, _lease),
    record_type("Waiter", model.Waiter, "until address refusal"),
    extended(record_type("Claim", model.PendingAssignment, "eni count prefixes at"), "ipv6"),
    record_type("Job", model.Job, "id step started expires remote repeat"),
    record_type("Trouble", model.Backoff, "code message count retry_at fatal"),
    record_type("Shortage", model.Shortage, "subnet prefixes refused until"),
    record_type("Demand", auto_policy.Demand, "last_start seconds batch rushes=bursts batches"),
    record_type("Limits", steps.Limits, "enis slots cards prefixes"),
    record_type("Subnet", steps.Subnet, "id cidr free tags"),
    record_type("Describe", steps.Describe, "instance_id ours instance_type"),
    record_type("DescribeSubnets", steps.DescribeSubnets, "vpc_id zone"),
    record_type("Assign", steps.Assign, "eni count prefixes address"),
    record_type("Unassign", steps.Unassign, "eni cidrs"),
    record_type("AssignIpv6", steps.AssignIpv6, "eni count prefixes address cidrs"),
    record_type("UnassignIpv6", steps.UnassignIpv6, "eni cidrs"),
    extended(record_type("Create", steps.Create, "subnet groups tags count prefixes token"), "ipv6"),
    record_type("Attach", steps.Attach, "eni instance_id card device"),
    record_type("DeleteOnTermination", steps.DeleteOnTermination, "eni attachment enabled"),
    record_type("SetGroups", steps.SetGroups, "eni groups"),
    record_type("Detach", steps.Detach, "eni attachment"),
    record_type("Delete", steps.Delete, "eni"),
)
_ADDED_FIELDS = {
    "Eni": "unlinked_at link_overdue timeouts ena_express reserved",
    "Job": "replaced",
    "Trouble": "at",
    "Limits": "ena_express ipv6_slots",
    "Subnet": "outpost gave_excluded vacant ipv6_cidr",
    "Describe": "by_tag",
    "DescribeSubnets": "exclude",
    "Assign": "cidrs",
    "Create": "timeouts place",
}
_ADDED_STEPS = (
    record_type("SetTimeouts", steps.SetTimeouts, "eni timeouts"),
    record_type("SetEnaExpress", steps.SetEnaExpress, "eni ena_express"),
)
RECORD_TYPES = (
    POOL,
    *(extended(each, _ADDED_FIELDS[each.name]) if each.name in _ADDED_FIELDS else each for each in _BASE_TYPES),
    *_ADDED_STEPS,
    record_type("Timeouts", steps.Timeouts, "tcp_established udp_stream udp"),
    record_type("EnaExpress", steps.EnaExpress, "enabled udp"),
    record_type("Refusal", model.Refusal, "detail at count"),
)
CODEC = Codec(RECORD_TYPES)

# To the first release, a job with a step that it does not know is a read. Giving one up changes nothing.
_AS_READS = [replace(each, name="Describe", to_fields=lambda step: {"instance_id": ""}) for each in _ADDED_STEPS]
BASE_CODEC = Codec([*_AS_READS, _BASE_POOL, *_BASE_TYPES])
