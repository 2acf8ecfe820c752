"""Find, and on request delete, the pool ENIs that a fleet leaked. It needs no node."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .. import retry
from ..changes import Change, RunResult
from ..ec2 import calls
from ..ec2.client import UNAUTHORIZED, Client, Ec2Error
from ..errors import InvalidInput
from ..pool import settings, tags
from ..pool.addresses import members
from ..pool.calls.failures import Failure
from ..pool.model import READ_LAG
from ..pool.option_types import parse_id
from . import leaks
from .leaks import UnattachedEni
from .removal import Removal

# EC2 throttles deletes to five a second, so a batch is never judged on a read much older than ten seconds.
_BATCH = 50
_TRIES = 3


@dataclass(frozen=True)
class _Attempt:
    unattached: UnattachedEni
    removal: Removal
    failure: Failure | None = None


@dataclass
class _Tally:
    leaked: list[UnattachedEni] = field(default_factory=list)
    kept: list[UnattachedEni] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def result(self) -> RunResult:
        leaked = [_report(unattached) for unattached in self.leaked]
        kept = [_report(unattached) for unattached in self.kept]
        summary = (
            f"leaked ENIs: {len(leaked)}; their addresses: {sum(each['addresses'] for each in leaked)}; "
            f"deleted: {len(self.deleted)}; kept: {len(kept)}"
        )
        if self.failures:
            summary += f"; could not be deleted: {len(self.failures)}, such as {self.failures[0]}"
        values: dict[str, Any] = {"leaked": leaked, "kept": kept, "deleted": self.deleted, "msg": summary}
        values["failed"] = bool(self.failures)
        result = RunResult([Change(f"delete {eni_id}") for eni_id in self.deleted], self.warnings, values)
        if self.deleted:
            ids = [each["id"] for each in leaked]
            result.before, result.after = {"leaked": ids}, {"leaked": sorted(set(ids) - set(self.deleted))}
        return result


def sweep(client: Client, options: Mapping[str, Any], *, check: bool) -> RunResult:
    fleet, min_age = _validated(options)
    filters = {f"tag:{tags.FLEET}": [fleet], f"tag:{tags.OWNER}": ["pool"], "status": ["available"]}
    if options["vpc_id"]:
        filters["vpc-id"] = [parse_id("vpc_id", options["vpc_id"], "vpc")]

    def read(narrowed: Mapping[str, Sequence[str]]) -> list[UnattachedEni]:
        return leaks.unattached_enis(calls.find_enis(client, {**filters, **narrowed}), fleet, min_age, time.time())

    found, done = read({}), _Tally()
    if options["delete"] and min_age < READ_LAG:
        done.warnings.append(f"a min_age under {READ_LAG:.0f} can take an ENI that a node is about to attach")
    done.kept = [unattached for unattached in found if unattached.reason]
    leaked = [unattached for unattached in found if not unattached.reason]
    if check or not options["delete"]:
        done.leaked = leaked
        if options["delete"]:
            done.deleted = [unattached.eni.id for unattached in leaked]
        return done.result()
    attempts = []
    for start in range(0, len(leaked), _BATCH):
        batch = leaked[start : start + _BATCH]
        if start > 0:
            batch = read({"network-interface-id": [each.eni.id for each in batch]})
        for unattached in batch:
            if unattached.reason:
                done.kept.append(unattached)
            else:
                attempts.append(_delete(client, unattached))
    vanished = _refused_as_gone(client, attempts)
    for attempt in attempts:
        _record(attempt, done, vanished=attempt.unattached.eni.id in vanished)
    return done.result()


def _report(unattached: UnattachedEni) -> dict[str, Any]:
    eni = unattached.eni
    report = {
        "id": eni.id,
        "subnet_id": eni.subnet,
        "instance_id": eni.tags.get(tags.INSTANCE),
        "age": unattached.age,
        "addresses": 1 + sum(len(members(cidr)) for cidr in eni.cidrs),
    }
    if unattached.reason:
        report["reason"] = unattached.reason
    return report


def _validated(options: Mapping[str, Any]) -> tuple[str, int]:
    if not str(options["fleet"] or "").strip():
        raise InvalidInput("fleet is empty: name the fleet to sweep, which is default unless its nodes set another")
    if options["min_age"] < 0:
        raise InvalidInput("min_age is negative: use 0 or more")
    return settings.parse({"fleet": options["fleet"]}).fleet, options["min_age"]


def _delete(client: Client, unattached: UnattachedEni) -> _Attempt:
    removal = Removal(partial(calls.call_minding_gone, client), retry.attempts(0.1, 1, tries=_TRIES))
    try:
        removal.delete(unattached.eni.id)
    except Ec2Error as error:
        return _Attempt(unattached, removal, error.failure)
    return _Attempt(unattached, removal)


def _refused_as_gone(client: Client, attempts: Sequence[_Attempt]) -> set[str]:
    """The read that followed each refusal may have lagged. Patient reads take seconds, so all share them."""
    refused = [each.unattached.eni.id for each in attempts if each.failure and each.failure.code == UNAUTHORIZED]
    if not refused:
        return set()
    found = calls.remaining(client, refused, patient=True)
    if found is None:
        return set()
    return set(refused) - found.keys()


def _record(attempt: _Attempt, done: _Tally, *, vanished: bool) -> None:
    """After a lost reply, that the ENI is gone means that we deleted it."""
    unattached, failure = attempt.unattached, attempt.failure
    if failure is None or vanished:
        if attempt.removal.done or attempt.removal.unanswered:
            done.leaked.append(unattached)
            done.deleted.append(unattached.eni.id)
    elif failure.eni_in_use:
        done.kept.append(replace(unattached, reason="in_use"))
    else:
        done.leaked.append(unattached)
        done.failures.append(f"{unattached.eni.id}: {failure.message}")
