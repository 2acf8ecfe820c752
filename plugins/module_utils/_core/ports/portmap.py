"""The ports that the CNI plugin portmap has published for other networks. It binds none, and its rules go first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .. import programs
from ..ip_addresses import IPV4, IPV6
from ..kernel import nf_tables
from ..kernel.netlink import Netlink
from .index import Index, Published
from .mappings import PortMapping

_CHAIN = "CNI-HOSTPORT-DNAT"
_PROGRAMS = {IPV4: "iptables", IPV6: "ip6tables"}
_LEGACY_TABLES = {IPV4: Path("/proc/net/ip_tables_names"), IPV6: Path("/proc/net/ip6_tables_names")}
_EVERY_ADDRESS = {IPV4: "0.0.0.0", IPV6: "::"}
_JUMP = re.compile(rf'^-A {_CHAIN} .* id: \\"([^"\\]+).* -j (\S+)$', re.MULTILINE)
_TRANSLATION = re.compile(
    r"^-A (CNI-DN-\S+)(?: -d ([\da-f.:]+)/\d+)? -p (\w+) .*--dport (\d+) "
    r".*-j DNAT --to-destination \[?([\da-f.:]+?)]?:(\d+)$",
    re.MULTILINE,
)


def read(kernel: Netlink, families: Iterable[str]) -> Index:
    """Each container's chain stands in for its link. No program runs unless iptables may have such rules."""
    found = {}
    for family in families:
        for program in _listers(kernel, family):
            if programs.find(program):
                found.update(parse(family, programs.attempt(program, "-t", "nat").stdout))
    return Index(found)


def parse(family: str, saved: str) -> dict[str, Published]:
    """From iptables-save's listing of the table nat."""
    containers = {chain: container for container, chain in _JUMP.findall(saved)}
    mappings: dict[tuple[str, str], list[PortMapping]] = {}
    for chain, on, protocol, host_port, address, port in _TRANSLATION.findall(saved):
        if chain in containers:
            mapping = PortMapping(protocol, int(host_port), on or _EVERY_ADDRESS[family], int(port))
            mappings.setdefault((chain, address), []).append(mapping)
    return {
        f"{chain} {address}": Published(containers[chain], containers[chain][:12], (address,), tuple(listed))
        for (chain, address), listed in mappings.items()
    }


def _listers(kernel: Netlink, family: str) -> Iterator[str]:
    if nf_tables.comments(kernel, family, "nat", _CHAIN):
        yield f"{_PROGRAMS[family]}-nft-save"
    with suppress(OSError):
        if "nat" in _LEGACY_TABLES[family].read_text().split():
            yield f"{_PROGRAMS[family]}-legacy-save"
