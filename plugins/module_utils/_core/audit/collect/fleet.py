"""The controller's part of an audit: EC2 read once for each account and region, and joined with the nodes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from ...ec2 import calls
from ...ec2.client import Client, Connection
from ...errors import MissingLibrary, VpcnetError
from ...pool.model import CONFIRM
from ...pool.tags import DEFAULT_POOL
from .. import records, rules
from ..checks import confirm, ec2, reserved_in_fleet
from ..checks.confirm import Ec2Observation
from ..records import FirstPass, NodeObservation
from ..report import audit_json
from ..symptoms import Symptom
from . import ec2_reads, reserved_reads

Keys = tuple[Any, Any, Any]
_Value = TypeVar("_Value")
_THREADS = 8


class Fleet:
    """`keys_of` gives a node's access key, secret and token, which are never part of a task's result."""

    def __init__(self, keys_of: Callable[[str], Keys]) -> None:
        self._keys_of = keys_of
        self._clients: dict[object, Client] = {}

    @property
    def calls(self) -> Counter[str]:
        return sum((client.calls for client in self._clients.values()), Counter())

    def compare(self, observations: Sequence[NodeObservation], *, maps: bool) -> FirstPass:
        found = FirstPass()

        def read(client: Client, members: Sequence[NodeObservation]) -> Ec2Observation:
            untried = {group for each in members for ids in ec2.untried_groups(each.node).values() for group in ids}
            reading = replace(_read(client, members), groups=ec2_reads.existing_groups(client, untried))
            if not maps:
                return reading
            subnet_ids = {eni.subnet for enis in reading.enis.values() for eni in enis}
            for member in members:  # a named pool that has no ENI yet needs room in its subnets all the same
                named = (pool for name, pool in member.node.pools.items() if name != DEFAULT_POOL)
                subnet_ids.update(subnet for pool in named for subnet in pool.subnets)
            try:
                for details, complete in ec2_reads.subnets(client, subnet_ids):
                    found.subnets.append(audit_json.subnet_entry(details, time.time(), reservations_read=complete))
            except VpcnetError as error:
                found.warnings.append(f"the report lacks the maps of some subnets: {error}")
            return reading

        readings = self._for_each_account(
            [observation for observation in observations if confirm.is_comparable(observation)], read, _unread
        )
        for observation in observations:
            settled, mismatches = confirm.compare(observation, readings.get(observation.node.name, Ec2Observation()))
            found.observations.append(settled)
            if mismatches:
                found.mismatches[observation.node.name] = mismatches
        found.calls, found.read_at = dict(self.calls), time.time()
        return found

    def conclude(
        self, first_pass: FirstPass, again: Mapping[str, NodeObservation], *, is_whole: bool = True
    ) -> list[NodeObservation]:
        """`again` has the second observation of each node that disagreed with EC2. A lone node is no whole fleet."""
        if first_pass.mismatches:
            time.sleep(max(0, min(CONFIRM, first_pass.read_at + CONFIRM - time.time())))
        readings = self._for_each_account(
            [each for each in again.values() if confirm.is_comparable(each)], _read, _unread
        )
        observations = []
        for observation in first_pass.observations:
            name = observation.node.name
            if name in first_pass.mismatches:
                reading = readings.get(name, Ec2Observation())
                observations.append(confirm.confirm(observation, first_pass.mismatches[name], again.get(name), reading))
            else:
                observations.append(observation)
        return self._with_reserved(self._with_transitions(observations), is_whole=is_whole)

    def _with_reserved(self, observations: Sequence[NodeObservation], *, is_whole: bool) -> list[NodeObservation]:
        """One node of each VPC stands for all: EC2 is read with its access, and it gets the fleet's symptoms."""
        changed: dict[str, NodeObservation] = {}
        for vpc_id in sorted(set(map(reserved_in_fleet.vpc_of, observations)) - {""}):
            vpc = reserved_in_fleet.Vpc(vpc_id, observations, is_whole=is_whole)
            first = min(vpc.members, key=_lacks_ec2)
            found = self._of_reserved(vpc, first)
            changed.update((member.node.name, vpc.explained(member, found)) for member in vpc.members)
            first = changed[first.node.name]
            changed[first.node.name] = replace(first, symptoms=(*first.symptoms, *found))
        return [changed.get(each.node.name, each) for each in observations]

    def _of_reserved(self, vpc: reserved_in_fleet.Vpc, reader: NodeObservation) -> list[Symptom]:
        if _lacks_ec2(reader) or not vpc.declared:
            return vpc.symptoms(reserved_in_fleet.Reading())
        return self._for_each_account(
            [reader],
            lambda client, _members: reserved_reads.symptoms(client, vpc),
            lambda cause: vpc.symptoms(reserved_in_fleet.Reading(unread={"Describe*": cause})),
        )[reader.node.name]

    def _with_transitions(self, observations: Sequence[NodeObservation]) -> list[NodeObservation]:
        """What is wrong with an instance that is starting or ending is no finding."""
        troubled = [observation for observation in observations if confirm.may_be_in_transition(observation)]
        phases = self._for_each_account(troubled, _transitions, lambda cause: {})
        concluded = []
        for observation in observations:
            by_instance = phases.get(observation.node.name, {})
            phase = by_instance.get(observation.node.instance_id or "")
            concluded.append(confirm.as_in_transition(observation, phase) if phase else observation)
        return concluded

    def _for_each_account(
        self,
        observations: Sequence[NodeObservation],
        read: Callable[[Client, Sequence[NodeObservation]], _Value],
        failed: Callable[[str], _Value],
    ) -> dict[str, _Value]:
        """Each node's answer. One account that fails costs the others nothing."""
        groups: dict[tuple[records.Access, str | None, Keys], list[NodeObservation]] = {}
        for observation in observations:
            keys = self._keys_of(observation.node.name) if observation.access.has_keys else (None, None, None)
            groups.setdefault((observation.access, observation.node.region, keys), []).append(observation)

        def attempt(group: tuple[records.Access, str | None, Keys]) -> _Value:
            access, region, keys = group
            try:
                if group not in self._clients:
                    connection = Connection(region, access.profile, access.endpoint_url, *keys)
                    self._clients[group] = ec2_reads.connect(connection, access.role_arn)
                return read(self._clients[group], groups[group])
            except MissingLibrary:
                return failed("boto3 is not installed for the controller's Python")
            except VpcnetError as error:
                return failed(str(error))

        with ThreadPoolExecutor(_THREADS) as threads:
            answers = list(threads.map(attempt, groups))
        by_node = {}
        for members, answer in zip(groups.values(), answers):
            for observation in members:
                by_node[observation.node.name] = answer
        return by_node


def _read(client: Client, observations: Sequence[NodeObservation]) -> Ec2Observation:
    types = {observation.node.instance_type or "" for observation in observations if observation.aws_node}
    return Ec2Observation(ec2_reads.enis_of(client, _instance_ids(observations)), calls.find_limits(client, types))


def _lacks_ec2(observation: NodeObservation) -> bool:
    return any(each.rule == rules.CHECK_FAILED and each.subject == "EC2" for each in observation.symptoms)


def _unread(cause: str) -> Ec2Observation:
    return Ec2Observation(failure=cause)


def _transitions(client: Client, observations: Sequence[NodeObservation]) -> dict[str, str]:
    return ec2_reads.transitions(client, _instance_ids(observations), time.time())


def _instance_ids(observations: Sequence[NodeObservation]) -> set[str]:
    return {observation.node.instance_id for observation in observations if observation.node.instance_id}
