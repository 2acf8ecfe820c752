"""`vpcnet status` for a person."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..ip_addresses import with_port
from ..pool.model import ANY_ETH
from ..terminal import table, wrapped

_ENI_COLUMNS = ("id", "role", "subnet_id", "blocks", "leased", "cooling", "ready")
_SHORT_ID = 12
_FAMILIES = {1: "IPv6 only", 2: "dual stack"}


def status(found: Mapping[str, Any]) -> list[str]:
    counts = ", ".join(
        f"{count} {name.replace('_', ' ')}" for name, count in found["counts"].items() if name != "capacity"
    )
    families = found["ip_families"]
    kind = [f"{found['mode']} mode"] * ("ipv4" in families) + [_FAMILIES[len(families)]] * ("ipv6" in families)
    lines = [
        ", ".join([f"{found['instance_id']} ({found['instance_type']})", *kind, *["drained"] * found["drained"]]),
        *wrapped(f"{counts}; capacity {found['counts']['capacity']}", "Addresses: "),
        *wrapped(found["aim"], "Aiming at: "),
        *(line for problem in found["problems"] for line in wrapped(problem, "Problem:   ")),
    ]
    enis = ([_device(eni), *(eni[column] for column in _ENI_COLUMNS)] for eni in found["enis"])
    prefixes = ([_device(each), each["cidr"], each["leased"], each["cooling"]] for each in found["ipv6_prefixes"])
    leases = (
        [address, _device(each), each["since"], *_owner(each)]
        for each in found["leases"]
        for address in each["addresses"]
    )
    ports = (
        [
            f"{with_port(each['host_address'] or '*', each['host_port'])}/{each['protocol']}",
            with_port(each["address"], each["container_port"]),
        ]
        for each in found["ports"]
    )
    for rows in (
        table(["DEVICE", "ENI", "ROLE", "SUBNET", "BLOCKS", "LEASED", "COOLING", "READY"], enis),
        table(["DEVICE", "IPV6 PREFIX", "LEASED", "COOLING"], prefixes),
        table(["ADDRESS", "DEVICE", "SINCE", "CONTAINER", "NAME"], leases),
        table(["PUBLISHED PORT", "LEADS TO"], ports),
    ):
        lines += ["", *rows] if rows else []
    return lines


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
    usual = lease["network"] == "vpcnet" and lease["ifname"] in ("eth0", ANY_ETH)
    return container[:_SHORT_ID], name if usual else f"{name} ({lease['ifname']} on {lease['network']})"
