"""Find, and on request delete, the pool ENIs that a fleet leaked. It needs no node."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..ec2 import calls
from ..ec2.client import Client
from ..errors import InvalidInput
from ..pool import settings, tags
from ..pool.addresses import members
from ..pool.model import READ_LAG
from ..pool.settings import parse_id
from ..pool.steps import Delete, Failure
from . import leaks
from .leaks import UnattachedEni

# EC2 throttles deletes to five a second, so a batch is never judged on a read much older than ten seconds.
_BATCH = 50
_TRIES = 3


@dataclass
class Sweep:
    leaked: list[UnattachedEni] = field(default_factory=list)
    kept: list[UnattachedEni] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def report(self) -> dict[str, Any]:
        leaked, kept = (
            [_report(unattached) for unattached in self.leaked],
            [_report(unattached) for unattached in self.kept],
        )
        summary = (
            f"leaked ENIs: {len(leaked)}; their addresses: {sum(each['addresses'] for each in leaked)}; "
            f"deleted: {len(self.deleted)}; kept: {len(kept)}"
        )
        if self.failures:
            summary += f"; could not be deleted: {len(self.failures)}, such as {self.failures[0]}"
        return {"leaked": leaked, "kept": kept, "deleted": self.deleted, "msg": summary, "warnings": self.warnings}


def sweep(client: Client, options: Mapping[str, Any], *, check: bool) -> Sweep:
    fleet, min_age = _validated(options)
    filters = {f"tag:{tags.FLEET}": [fleet], f"tag:{tags.OWNER}": ["pool"], "status": ["available"]}
    if options["vpc_id"]:
        filters["vpc-id"] = [parse_id("vpc_id", options["vpc_id"], "vpc")]

    def read(narrowed: Mapping[str, Sequence[str]]) -> list[UnattachedEni]:
        return leaks.unattached_enis(calls.find_enis(client, {**filters, **narrowed}), fleet, min_age, time.time())

    found, done = read({}), Sweep()
    if options["delete"] and min_age < READ_LAG:
        done.warnings.append(f"a min_age under {READ_LAG:.0f} can take an ENI that a node is about to attach")
    done.kept = [unattached for unattached in found if unattached.reason]
    leaked = [unattached for unattached in found if not unattached.reason]
    if check or not options["delete"]:
        done.leaked, done.deleted = leaked, [unattached.eni.id for unattached in leaked if options["delete"]]
        return done
    for start in range(0, len(leaked), _BATCH):
        batch = leaked[start : start + _BATCH]
        for unattached in read({"network-interface-id": [each.eni.id for each in batch]}) if start else batch:
            _delete(client, unattached, done)
    return done


def _report(unattached: UnattachedEni) -> dict[str, Any]:
    eni = unattached.eni
    return {
        "id": eni.id,
        "subnet_id": eni.subnet,
        "instance_id": eni.tags.get(tags.INSTANCE),
        "age": unattached.age,
        "addresses": 1 + sum(len(members(cidr)) for cidr in eni.cidrs),
        **({"reason": unattached.reason} if unattached.reason else {}),
    }


def _validated(options: Mapping[str, Any]) -> tuple[str, int]:
    if not str(options["fleet"] or "").strip():
        raise InvalidInput("fleet is empty: name the fleet to sweep, which is default unless its nodes set another")
    if options["min_age"] < 0:
        raise InvalidInput("min_age is negative: use 0 or more")
    return settings.parse({"fleet": options["fleet"]}).fleet, options["min_age"]


def _delete(client: Client, unattached: UnattachedEni, done: Sweep) -> None:
    if unattached.reason:
        done.kept.append(unattached)
        return
    failure = _send(client, Delete(unattached.eni.id))
    if failure and (failure.code == "InvalidNetworkInterface.InUse" or "in use" in failure.message):
        done.kept.append(replace(unattached, reason="in_use"))
    elif failure is None:
        done.leaked.append(unattached)
        done.deleted.append(unattached.eni.id)
    elif failure.code != "InvalidNetworkInterfaceID.NotFound":
        done.leaked.append(unattached)
        done.failures.append(f"{unattached.eni.id}: {failure.message}")


def _send(client: Client, step: Delete) -> Failure | None:
    """After a lost reply, that the ENI is gone means that we deleted it."""
    for attempt in range(_TRIES):
        failure = calls.perform(client, step).failure
        if failure is None or (attempt and failure.code == "InvalidNetworkInterfaceID.NotFound"):
            return None
        if not failure.unknown:
            break
    return failure
