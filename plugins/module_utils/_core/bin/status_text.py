"""`vpcnet status` for a person."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..ip_addresses import with_port
from ..pool.model import ANY_ETH
from ..terminal import table, wrapped
from . import reserved_text

_ENI_COLUMNS = ("id", "role", "subnet_id", "blocks", "leased", "cooling", "ready")
_SHORT_ID = 12
_USUAL_INTERFACES = ("eth0", ANY_ETH)  # not worth showing


def status(found: Mapping[str, Any]) -> list[str]:
    """Pools are named only where there is more than the default one."""
    has_pools = len(found["pools"]) > 1

    def with_pool(cells: list[Any], pool: str | None) -> list[Any]:
        """It stands in the second column."""
        return [cells[0], pool or "-", *cells[1:]] if has_pools else cells

    lines = [_heading(found), *wrapped(_counts(found["counts"]), "Addresses: ")]
    if not has_pools:
        lines += wrapped(found["aim"], "Aiming at: ")
    for problem in found["problems"]:
        lines += wrapped(problem, "Problem:   ")
    if has_pools:
        for name, pool in found["pools"].items():
            lines += ["", *_pool(name, pool, has_ipv4="ipv4" in found["ip_families"])]
    enis = [with_pool([_device(eni), *(eni[column] for column in _ENI_COLUMNS)], eni["pool"]) for eni in found["enis"]]
    prefixes = [
        with_pool([_device(each), each["cidr"], each["leased"], each["cooling"]], each["pool"])
        for each in found["ipv6_prefixes"]
    ]
    leases = []
    for lease in found["leases"]:
        for address in lease["addresses"]:
            leases.append(with_pool([address, _device(lease), lease["since"], *_owner(lease)], lease["pool"]))
    ports = [_port(each) for each in found["ports"]]
    for rows in (
        table(with_pool(["DEVICE", "ENI", "ROLE", "SUBNET", "BLOCKS", "LEASED", "COOLING", "READY"], "POOL"), enis),
        table(with_pool(["DEVICE", "IPV6 PREFIX", "LEASED", "COOLING"], "POOL"), prefixes),
        table(with_pool(["ADDRESS", "DEVICE", "SINCE", "CONTAINER", "NAME"], "POOL"), leases),
        table(["KEPT FOR ITS CHOOSER", "UNTIL"], [[each["address"], each["until"]] for each in found["kept"]]),
        reserved_text.status(found["reserved"], has_pools=has_pools),
        table(["PUBLISHED PORT", "LEADS TO"], ports),
    ):
        if rows:
            lines += ["", *rows]
    return lines


def _counts(counts: Mapping[str, int]) -> str:
    held = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if name != "capacity")
    return f"{held}; capacity {counts['capacity']}"


def _pool(name: str, pool: Mapping[str, Any], *, has_ipv4: bool) -> list[str]:
    heading = f"Pool {name}"
    if pool["removed"]:
        heading += ", removed"
    elif has_ipv4:
        heading += f", {pool['mode']} mode"
    if pool["crowded_out"]:
        heading += ", no place for an ENI"
    facts = {
        "Addresses:": _counts(pool["counts"]),
        "Aiming at:": pool["aim"],
        "Groups:": ", ".join(pool["security_groups"]),
        "Subnets:": ", ".join(pool["subnets"]),
        "Namespaces:": ", ".join(pool["namespaces"]),
    }
    return [heading, *(line for label, text in facts.items() if text for line in wrapped(text, f"  {label:12}"))]


def _heading(found: Mapping[str, Any]) -> str:
    parts = [f"{found['instance_id']} ({found['instance_type']})"]
    has_ipv4 = "ipv4" in found["ip_families"]
    if has_ipv4 and len(found["pools"]) == 1:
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
    if lease["network"] not in ("vpcnet", lease["pool"]) or lease["ifname"] not in _USUAL_INTERFACES:
        name = f"{name} ({lease['ifname']} on {lease['network']})"
    return container[:_SHORT_ID], name
