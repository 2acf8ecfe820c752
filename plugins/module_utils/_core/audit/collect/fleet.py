"""The controller's part of an audit: EC2 read once for each account and region, and joined with the nodes."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...ec2 import calls
from ...ec2.client import Client, Connection
from ...errors import MissingLibrary, VpcnetError
from ...pool.model import CONFIRM
from .. import records
from ..checks import confirm
from ..checks.confirm import Reading
from ..records import Look
from ..report import audit_json
from ..symptoms import Symptom
from . import ec2_reads

Keys = tuple[Any, Any, Any]
_Value = TypeVar("_Value")
_THREADS = 8


@dataclass
class Screening:
    """All that the first pair of reads gave."""

    looks: list[Look] = field(default_factory=list)
    doubts: dict[str, list[Symptom]] = field(default_factory=dict)  # by node
    subnets: list[audit_json.Entry] = field(default_factory=list)
    calls: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    read_at: float = 0.0

    def take_in(self, packed: str) -> None:
        other = records.unpack(packed)
        self.looks += map(records.read_look, other["looks"])
        self.doubts.update((name, [Symptom(**each) for each in found]) for name, found in other["doubts"].items())
        self.subnets += other["subnets"]
        self.calls = Counter(self.calls) + Counter(other["calls"])
        self.warnings += other["warnings"]
        self.read_at = max(self.read_at, other["read_at"])


class Fleet:
    """`keys_of` gives a node's access key, secret and token, which are never part of a task's result."""

    def __init__(self, keys_of: Callable[[str], Keys]) -> None:
        self._keys_of = keys_of
        self._clients: dict[object, Client] = {}

    @property
    def calls(self) -> Counter[str]:
        return sum((client.calls for client in self._clients.values()), Counter())

    def screen(self, looks: Sequence[Look], *, maps: bool) -> Screening:
        found = Screening()

        def read(client: Client, members: Sequence[Look]) -> Reading:
            reading = _read(client, members)
            subnet_ids = {eni.subnet for enis in reading.enis.values() for eni in enis}
            try:
                for survey, complete in ec2_reads.subnets(client, subnet_ids) if maps else ():
                    found.subnets.append(audit_json.subnet_entry(survey, reservations_read=complete))
            except VpcnetError as error:
                found.warnings.append(f"the report lacks the maps of some subnets: {error}")
            return reading

        readings = self._for_each_account([look for look in looks if confirm.is_comparable(look)], read, _unread)
        for look in looks:
            settled, doubts = confirm.screen(look, readings.get(look.node.name, Reading()))
            found.looks.append(settled)
            if doubts:
                found.doubts[look.node.name] = doubts
        found.calls, found.read_at = dict(self.calls), time.time()
        return found

    def conclude(self, screening: Screening, again: Mapping[str, Look]) -> list[Look]:
        """`again` has the second look at each doubted node."""
        if screening.doubts:
            time.sleep(max(0, min(CONFIRM, screening.read_at + CONFIRM - time.time())))
        readings = self._for_each_account(
            [each for each in again.values() if confirm.is_comparable(each)], _read, _unread
        )
        looks = [
            confirm.confirm(look, screening.doubts[name], again.get(name), readings.get(name, Reading()))
            if (name := look.node.name) in screening.doubts
            else look
            for look in screening.looks
        ]
        troubled = [look for look in looks if confirm.may_be_excused(look)]
        phases = self._for_each_account(troubled, _transitions, lambda cause: {})
        return [
            confirm.excuse(look, phase)
            if (phase := phases.get(look.node.name, {}).get(look.node.instance_id or ""))
            else look
            for look in looks
        ]

    def _for_each_account(
        self, looks: Sequence[Look], read: Callable[[Client, Sequence[Look]], _Value], failed: Callable[[str], _Value]
    ) -> dict[str, _Value]:
        """Each node's answer. One account that fails costs the others nothing."""
        groups: dict[tuple[records.Access, str | None, Keys], list[Look]] = {}
        for look in looks:
            keys = self._keys_of(look.node.name) if look.access.has_keys else (None, None, None)
            groups.setdefault((look.access, look.node.region, keys), []).append(look)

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
        return {look.node.name: answer for members, answer in zip(groups.values(), answers) for look in members}


def _read(client: Client, looks: Sequence[Look]) -> Reading:
    types = {look.node.instance_type or "" for look in looks if look.aws_node}
    return Reading(ec2_reads.enis_of(client, _instance_ids(looks)), calls.find_limits(client, types))


def _unread(cause: str) -> Reading:
    return Reading(failure=cause)


def _transitions(client: Client, looks: Sequence[Look]) -> dict[str, str]:
    return ec2_reads.transitions(client, _instance_ids(looks), time.time())


def _instance_ids(looks: Sequence[Look]) -> set[str]:
    return {look.node.instance_id for look in looks if look.node.instance_id}
