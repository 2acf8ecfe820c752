"""The module's result."""

from __future__ import annotations

from typing import Any

from ..changes import Change, RunResult
from ..ec2.subnet_reads import Reservation, SubnetDetails
from . import survey


def result(
    subnet: SubnetDetails, address: str, before: Reservation | None, after: Reservation | None, warnings: list[str]
) -> RunResult:
    """`address` is empty if there is none to speak of. A reservation that is only predicted has no id."""
    eni = survey.holder(subnet, address) if address else None
    values: dict[str, Any] = {
        "address": address or None,
        "subnet_id": subnet.id,
        "availability_zone": subnet.zone or None,
        "reservation": None,
        "holder": None,
    }
    if after:
        values["reservation"] = {
            "id": after.id or None,
            "cidr": after.cidr,
            "name": survey.name_of(after) or None,
            "managed": survey.is_ours(after),
        }
    if eni:
        values["holder"] = {
            "eni_id": eni.id,
            "instance_id": eni.instance_id if eni.instance_id.startswith("i-") else None,
        }
    if before == after:
        return RunResult([], warnings, values)
    change = Change(f"reserve {address}" if after else f"end the reservation of {address}")
    return RunResult([change], warnings, values, _shown(subnet, before), _shown(subnet, after))


def _shown(subnet: SubnetDetails, reservation: Reservation | None) -> dict[str, str]:
    if reservation is None:
        return {}
    shown = {"subnet_id": subnet.id, "cidr": reservation.cidr, "name": survey.name_of(reservation)}
    return {key: value for key, value in shown.items() if value}
