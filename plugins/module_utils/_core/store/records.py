"""The names that format version 1 of the store and of rescue.json gives to each record and field.

The names in quotes are on users' disks, so they stay when a class or an attribute is renamed. Adding or removing one
needs a new format version, with a migration in schema.py: during an upgrade the old agent still reads this store.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..codec import Codec, RecordType, record_type
from ..pool import auto_policy, model, steps


def _lease_fields(lease: model.Lease) -> dict[str, Any]:
    """This format has room for one address, and no field for the kind: only a container's owner has a network."""
    (address,) = lease.addresses
    return {
        "address": address,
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
    return model.Lease(
        kind, owner, (found["address"],), found["since"], found["interface"], found["label"], found["mtu"]
    )


POOL = record_type(
    "Pool",
    model.Pool,
    "identity boot_id limits drained mtu enis blocks leases cooling waiting subnets job claims=pending_assignments "
    "creating troubles=backoffs shortages read_at read_wanted subnets_read_at subnets_wanted surplus_since demand "
    "calls originals",
)
RECORD_TYPES = (
    POOL,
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
    record_type("Claim", model.PendingAssignment, "eni count prefixes at"),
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
    record_type("Create", steps.Create, "subnet groups tags count prefixes token"),
    record_type("Attach", steps.Attach, "eni instance_id card device"),
    record_type("DeleteOnTermination", steps.DeleteOnTermination, "eni attachment enabled"),
    record_type("SetGroups", steps.SetGroups, "eni groups"),
    record_type("Detach", steps.Detach, "eni attachment"),
    record_type("Delete", steps.Delete, "eni"),
)
CODEC = Codec(RECORD_TYPES)
