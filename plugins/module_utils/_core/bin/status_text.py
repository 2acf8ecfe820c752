"""`vpcnet status` for a person."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_ENI_COLUMNS = ("id", "role", "subnet_id", "blocks", "leased", "cooling", "ready")


def status(found: Mapping[str, Any]) -> str:
    counts = ", ".join(
        f"{count} {name.replace('_', ' ')}" for name, count in found["counts"].items() if name != "capacity"
    )
    lines = [
        f"{found['instance_id']} ({found['instance_type']}), {found['mode']} mode" + ", drained" * found["drained"],
        f"Addresses: {counts}; capacity {found['counts']['capacity']}",
        f"Aiming at: {found['aim']}",
        *(f"Problem:   {problem}" for problem in found["problems"]),
    ]
    enis = ([_device(eni), *(eni[column] for column in _ENI_COLUMNS)] for eni in found["enis"])
    lines += _table(["DEVICE", "ENI", "ROLE", "SUBNET", "BLOCKS", "LEASED", "COOLING", "READY"], enis)
    leases = (
        [each["address"], _device(each), each["since"], each["pod"] or "-", each["owner"]] for each in found["leases"]
    )
    lines += _table(["ADDRESS", "DEVICE", "SINCE", "POD", "OWNER"], leases)
    return "\n".join(lines) + "\n"


def _device(entry: Mapping[str, Any]) -> str:
    if entry["device"] is None:
        return "-"
    return f"{entry['device']} (card {entry['network_card']})" if entry["network_card"] else str(entry["device"])


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in cells]
    return ["", *lines] if len(lines) > 1 else []
