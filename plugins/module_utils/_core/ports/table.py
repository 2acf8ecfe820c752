"""The nftables table of each family that publishes containers' ports on the node.

It is apart from firewall.py's table because it changes with containers, and only the agent writes it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..datapath.firewall import KEYWORDS, PORTS_NAME, Table, from_links
from ..datapath.model import GATEWAYS
from ..errors import InvalidInput
from ..ip_addresses import IPV4, IPV6, of_family
from ..pool import link_names
from ..pool.model import LINK_PREFIX
from .mappings import PortMapping

_LOOPBACKS = {IPV4: "127.0.0.0/8", IPV6: "::1"}


@dataclass(frozen=True)
class Published:
    """The ports that lead to one link."""

    container: str  # its id; podman asks for the same ports on each of a container's networks
    name: str
    addresses: tuple[str, ...]
    mappings: tuple[PortMapping, ...]


def refuse_if_taken(wanted: Published, others: Sequence[Published]) -> None:
    places: dict[tuple[str, int], list[tuple[PortMapping, Published]]] = {}
    for other in others:
        for each in other.mappings if other.container != wanted.container else ():
            places.setdefault((each.protocol, each.host_port), []).append((each, other))
    for each in wanted.mappings:
        for theirs, other in places.get((each.protocol, each.host_port), ()):
            if theirs.clashes_with(each):
                raise InvalidInput(
                    f"the node's port {each.host_port}/{each.protocol} leads to {other.name} at {other.addresses[0]} "
                    "already: choose another"
                )


def table(family: str, by_link: Mapping[str, Published]) -> Table:
    """Nothing but numbers, addresses and the names of protocols goes into a rule."""
    targets = {address: each.mappings for each in by_link.values() if (address := of_family(each.addresses, family))}
    translations = list(_translations(family, targets))
    if not translations:
        return Table((), PORTS_NAME, family)
    ip, loopback = KEYWORDS[family], _LOOPBACKS[family]
    hairpins = ", ".join(f"{address} . {address}" for address in sorted(targets))
    # A container would answer these two sources without its link, so they become its gateway.
    sources = [f"ip saddr {loopback}"] * (family == IPV4) + [f"ct status dnat {ip} saddr . {ip} daddr {{ {hairpins} }}"]
    prefixes = sorted({LINK_PREFIX, *filter(None, map(link_names.prefix_of, by_link))})
    # A link that carries the node's connections to localhost would also let its container reach 127.0.0.1. The kernel
    # has no such way for ::1, so that is left to the node, and a client of localhost goes on to IPv4 at once.
    guards = [f"{from_links(each)} ip {side} {loopback} drop" for each in prefixes for side in ("daddr", "saddr")]
    not_localhost = [f"{ip} daddr != {loopback} {rule}" for rule in translations]
    rules = (
        *(("guard_loopback", rule) for rule in guards if family == IPV4),
        *(("from_network", rule) for rule in not_localhost),
        *(("from_node", rule) for rule in (translations if family == IPV4 else not_localhost)),
        *(
            ("way_back", f'oifname "{prefix}*" {source} snat to {GATEWAYS[family]}')
            for prefix in prefixes
            for source in sources
        ),
    )
    return Table(rules, PORTS_NAME, family)


def _translations(family: str, targets: Mapping[str, Sequence[PortMapping]]) -> Iterator[str]:
    on_one: dict[str, str] = {}
    on_all: dict[str, str] = {}
    for address, mappings in targets.items():
        for each in (mapping for mapping in mappings if family in mapping.families):
            key = " . ".join(filter(None, (each.one_address, each.protocol, str(each.host_port))))
            (on_one if each.one_address else on_all).setdefault(key, f"{address} . {each.container_port}")
    ip = KEYWORDS[family]
    for fields, found in ((f"{ip} daddr . meta l4proto . th dport", on_one), ("meta l4proto . th dport", on_all)):
        if found:
            elements = ", ".join(f"{key} : {target}" for key, target in found.items())
            yield f"fib daddr type local dnat {ip} addr . port to {fields} map {{ {elements} }}"
