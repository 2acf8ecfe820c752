"""`vpcnet status` for a person."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..ip_addresses import with_port
from ..pool.model import ANY_ETH
from ..terminal import table, wrapped

_ENI_COLUMNS = ("id", "role", "subnet_id", "blocks", "leased", "cooling", "ready")
_SHORT_ID = 12
_USUAL_INTERFACES = ("eth0", ANY_ETH)  # not worth showing


def status(found: Mapping[str, Any]) -> list[str]:
    counts = ", ".join(
        f"{count} {name.replace('_', ' ')}" for name, count in found["counts"].items() if name != "capacity"
    )
    lines = [
        _heading(found),
        *wrapped(f"{counts}; capacity {found['counts']['capacity']}", "Addresses: "),
        *wrapped(found["aim"], "Aiming at: "),
    ]
    for problem in found["problems"]:
        lines += wrapped(problem, "Problem:   ")
    enis = [[_device(eni), *(eni[column] for column in _ENI_COLUMNS)] for eni in found["enis"]]
    prefixes = [[_device(each), each["cidr"], each["leased"], each["cooling"]] for each in found["ipv6_prefixes"]]
    leases = []
    for lease in found["leases"]:
        for address in lease["addresses"]:
            leases.append([address, _device(lease), lease["since"], *_owner(lease)])
    ports = [_port(each) for each in found["ports"]]
    for rows in (
        table(["DEVICE", "ENI", "ROLE", "SUBNET", "BLOCKS", "LEASED", "COOLING", "READY"], enis),
        table(["DEVICE", "IPV6 PREFIX", "LEASED", "COOLING"], prefixes),
        table(["ADDRESS", "DEVICE", "SINCE", "CONTAINER", "NAME"], leases),
        table(["KEPT FOR ITS CHOOSER", "UNTIL"], [[each["address"], each["until"]] for each in found["kept"]]),
        table(["PUBLISHED PORT", "LEADS TO"], ports),
    ):
        if rows:
            lines += ["", *rows]
    return lines


def _heading(found: Mapping[str, Any]) -> str:
    parts = [f"{found['instance_id']} ({found['instance_type']})"]
    has_ipv4 = "ipv4" in found["ip_families"]
    if has_ipv4:
        parts.append(f"{found['mode']} mode")
    if "ipv6" in found["ip_families"]:
        parts.append("dual stack" if has_ipv4 else "IPv6 only")
    if found["drained"]:
        parts.append("drained")
    return ", ".join(parts)


def _port(port: Mapping[str, Any]) -> list[str]:
    published = with_port(port["host_address"] or "*", port["host_port"])
    return [f"{published}/{port['protocol']}", with_port(port["address"], port["container_port"])]


def _device(entry: Mapping[str, Any]) -> str:
    """With its network card in front, unless that is the first."""
    if entry["device"] is None:
        return "-"
    return f"{entry['network_card']}.{entry['device']}" if entry["network_card"] else str(entry["device"])


def _owner(lease: Mapping[str, Any]) -> tuple[str, str]:
    container = lease["container_id"]
    if container is None:
        return "-", lease["owner"]
    name = lease["pod"] or (container[:_SHORT_ID] if len(container) == 64 else container)
    if lease["network"] != "vpcnet" or lease["ifname"] not in _USUAL_INTERFACES:
        name = f"{name} ({lease['ifname']} on {lease['network']})"
    return container[:_SHORT_ID], name
