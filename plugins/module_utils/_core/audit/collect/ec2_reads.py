"""The audit's reads of one account and region, each for all its nodes at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from ...ec2 import calls, subnet_reads
from ...ec2.client import Client, Connection, Ec2Error
from ...ec2.subnet_reads import SubnetDetails
from ...pool.steps import DescribedEni

# Reservations cost a call for each subnet, so only this many, the fullest, are drawn with them.
_WITH_RESERVATIONS = 20
_PASSING_STATES = ("pending", "shutting-down", "terminated", "stopping")
_JUST_LAUNCHED = 900.0
_STATUS_BATCH = 100


def connect(connection: Connection, role_arn: str | None) -> Client:
    if role_arn:
        sts = Client(replace(connection, endpoint_url=None), "sts", retrying=True)
        try:
            keys = sts.call("AssumeRole", RoleArn=role_arn, RoleSessionName="vpcnet-audit")["Credentials"]
        except Ec2Error as error:
            raise Ec2Error(error.action, error.code, f"cannot assume {role_arn}. {error.detail}") from None
        temporary = (keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])
        connection = Connection(sts.region, None, connection.endpoint_url, *temporary)
    return Client(connection, retrying=True)


def enis_of(client: Client, instance_ids: Collection[str]) -> dict[str, list[DescribedEni]]:
    found: dict[str, list[DescribedEni]] = {}
    for eni in calls.attached_to(client, sorted(instance_ids)):
        found.setdefault(eni.instance_id, []).append(eni)
    return found


def existing_groups(client: Client, ids: Collection[str]) -> frozenset[str] | None:
    """None if they cannot be read. The rest of the audit is worth having without that permission."""
    try:
        listed = client.pages("DescribeSecurityGroups", "SecurityGroups", {"group-id": sorted(ids)})
        return frozenset(each["GroupId"] for each in listed)
    except Ec2Error:
        return None


def subnets(client: Client, subnet_ids: Collection[str]) -> Iterator[tuple[SubnetDetails, bool]]:
    """Each with whether its reservations were read."""
    summaries = sorted(
        subnet_reads.summarise(client, {"subnet-id": sorted(subnet_ids)}), key=lambda each: each.available
    )
    for place, subnet in enumerate(subnet_reads.with_enis(client, summaries)):
        reserved = None
        with suppress(Ec2Error):  # The map is worth having without that permission.
            reserved = tuple(subnet_reads.reservations(client, subnet.id)) if place < _WITH_RESERVATIONS else None
        yield replace(subnet, reservations=reserved or ()), reserved is not None


def transitions(client: Client, instance_ids: Collection[str], now: float) -> dict[str, str]:
    """The instances that are starting or ending. One runs for a while before its first status checks have passed."""
    reservations = client.pages("DescribeInstances", "Reservations", {"instance-id": sorted(instance_ids)})
    found, young = {}, []
    for instance in (instance for reservation in reservations for instance in reservation["Instances"]):
        state = instance["State"]["Name"]
        if state in _PASSING_STATES:
            found[instance["InstanceId"]] = state
        elif state == "running" and now - instance["LaunchTime"].timestamp() < _JUST_LAUNCHED:
            young.append(instance["InstanceId"])
    for start in range(0, len(young), _STATUS_BATCH):
        with suppress(Ec2Error):  # If the status cannot be read, the node counts as running.
            answer = client.call("DescribeInstanceStatus", InstanceIds=young[start : start + _STATUS_BATCH])
            statuses = {each["InstanceId"]: each["InstanceStatus"]["Status"] for each in answer["InstanceStatuses"]}
            found.update((key, status) for key, status in statuses.items() if status == "initializing")
    return found
