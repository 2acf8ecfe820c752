"""What the end of a play can tell of the entries that this node is to serve. It assigns and associates nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..ec2 import calls, dry_runs
from ..ec2.client import UNAUTHORIZED, Client, Ec2Error
from ..errors import VpcnetError
from ..ip_addresses import within
from ..listing import some_of
from ..pool.planning import by_name
from ..pool.reserved.entries import ReservedAddress
from ..pool.snapshot import PoolSnapshot
from ..pool.steps import AssociateElasticIp
from . import rules
from .checks import reserved_in_fleet, reserved_on_node
from .doctor.ec2_reader import Reader
from .symptoms import Symptom

# Every node of a play asks, and all share the account's limit on such calls.
_MOST_DRY_RUNS = 3
_POLICY = "Give the node's role the policy docs/iam/elastic-ip.json, and the Elastic IP the tag vpcnet:elastic-ip=true."


def symptoms(pools: Mapping[str, PoolSnapshot], reader: Reader) -> Iterator[Symptom]:
    """An entry of another zone is for other nodes of the group."""
    snapshot = next(iter(pools.values()))
    entries = snapshot.settings.reserved_addresses
    if not entries or snapshot.node.drained:
        return
    in_reach = {name: _cidrs_of(pool) for name, pool in pools.items()}
    served = [each for each in entries if within(each.address, in_reach[each.pool])]
    yield from _out_of_reach(snapshot, served)
    public = [each for each in served if each.elastic_ip]
    if not public:
        return
    try:
        yield from reader.ask(partial(_of_elastic_ips, pools, public))
    except VpcnetError as error:
        if isinstance(error, Ec2Error) and error.code == UNAUTHORIZED:
            message = f"No container can start with an Elastic IP, since the node may not call ec2:{error.action}."
            yield Symptom(rules.ELASTIC_IP_MISSING, "", "permitted", "refused", _POLICY, message=message)
        else:
            yield Symptom(rules.CHECK_FAILED, "Elastic IPs", "readable", str(error))


def _cidrs_of(pool: PoolSnapshot) -> tuple[str, ...]:
    subnet_ids = reserved_on_node.subnets_of(pool)
    return tuple(each.cidr for each in pool.node.subnets.values() if each.id in subnet_ids)


def _out_of_reach(snapshot: PoolSnapshot, served: Sequence[ReservedAddress]) -> Iterator[Symptom]:
    """Only a warning, as the zone may have other nodes in that subnet."""
    in_zone = tuple(subnet.cidr for subnet in snapshot.node.subnets.values())
    provided = {each.owner or each.address for each in served}
    rest = (each for each in snapshot.settings.reserved_addresses if (each.owner or each.address) not in provided)
    if addresses := [each.address for each in rest if within(each.address, in_zone)]:
        named = some_of(addresses)
        message = f"No container on this node can have {named}, since the entry's pool may not use that subnet."
        remedy = "Add it to the pool's subnets, unless the entry is for other nodes."
        yield Symptom(rules.RESERVED_ADDRESS_UNUSABLE, "", "", named, remedy, "warning", message=message)


def _of_elastic_ips(
    pools: Mapping[str, PoolSnapshot], entries: Sequence[ReservedAddress], client: Client
) -> list[Symptom]:
    known = {each.id: each for each in calls.find_elastic_ips(client, [each.elastic_ip for each in entries])}
    found = []
    for entry in entries:
        if symptom := reserved_in_fleet.of_elastic_ip(entry.elastic_ip, [entry.address], known.get(entry.elastic_ip)):
            # One that is in use elsewhere may be about to move here, which the entry must come before.
            found.append(replace(symptom, severity="warning") if entry.elastic_ip in known else symptom)
    for entry in [each for each in entries if each.elastic_ip in known][:_MOST_DRY_RUNS]:
        for eni_id in by_name.enis_for(pools[entry.pool], entry.address)[:1]:
            dry_runs.association(client, AssociateElasticIp(eni_id, entry.address, entry.elastic_ip))
    return found
