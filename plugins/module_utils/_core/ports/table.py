"""The nftables table of each family that publishes containers' ports on the node.

It is apart from firewall.py's table because it changes with containers, and only the agent writes it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
        if other.container == wanted.container:
            continue
        for each in other.mappings:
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
    targets = {}
    for each in by_link.values():
        address = of_family(each.addresses, family)
        if address:
            targets[address] = each.mappings
    translations = _translations(family, targets)
    if not translations:
        return Table((), PORTS_NAME, family)
    prefixes = _prefixes(by_link)
    not_localhost = [f"{KEYWORDS[family]} daddr != {_LOOPBACKS[family]} {rule}" for rule in translations]
    # A link that carries the node's connections to localhost would also let its container reach 127.0.0.1. The kernel
    # has no such way for ::1, so that is left to the node, and a client of localhost goes on to IPv4 at once.
    if family == IPV4:
        guards = list(_loopback_guards(prefixes))
        from_node = translations
    else:
        guards = []
        from_node = not_localhost
    rules = [("guard_loopback", rule) for rule in guards]
    rules += [("from_network", rule) for rule in not_localhost]
    rules += [("from_node", rule) for rule in from_node]
    rules += [("way_back", rule) for rule in _ways_back(family, prefixes, sorted(targets))]
    return Table(tuple(rules), PORTS_NAME, family)


def _prefixes(links: Iterable[str]) -> list[str]:
    found = {LINK_PREFIX}
    for link in links:
        prefix = link_names.prefix_of(link)
        if prefix:
            found.add(prefix)
    return sorted(found)


def _loopback_guards(prefixes: Sequence[str]) -> Iterator[str]:
    for prefix in prefixes:
        for side in ("daddr", "saddr"):
            yield f"{from_links(prefix)} ip {side} {_LOOPBACKS[IPV4]} drop"


def _ways_back(family: str, prefixes: Sequence[str], addresses: Sequence[str]) -> Iterator[str]:
    """A container would answer localhost and itself without its link, so these two sources become its gateway."""
    ip = KEYWORDS[family]
    hairpins = ", ".join(f"{address} . {address}" for address in addresses)
    sources = []
    if family == IPV4:
        sources.append(f"ip saddr {_LOOPBACKS[IPV4]}")
    sources.append(f"ct status dnat {ip} saddr . {ip} daddr {{ {hairpins} }}")
    for prefix in prefixes:
        for source in sources:
            yield f'oifname "{prefix}*" {source} snat to {GATEWAYS[family]}'


def _translations(family: str, targets: Mapping[str, Sequence[PortMapping]]) -> list[str]:
    """The ports on one address of the node come before those on all."""
    on_one: dict[str, str] = {}
    on_all: dict[str, str] = {}
    for address, mappings in targets.items():
        for each in mappings:
            if family not in each.families:
                continue
            port = f"{each.protocol} . {each.host_port}"
            target = f"{address} . {each.container_port}"
            if each.one_address:
                on_one.setdefault(f"{each.one_address} . {port}", target)
            else:
                on_all.setdefault(port, target)
    ip = KEYWORDS[family]
    rules = []
    if on_one:
        rules.append(_translation(ip, f"{ip} daddr . meta l4proto . th dport", on_one))
    if on_all:
        rules.append(_translation(ip, "meta l4proto . th dport", on_all))
    return rules


def _translation(ip: str, fields: str, targets: Mapping[str, str]) -> str:
    elements = ", ".join(f"{key} : {target}" for key, target in targets.items())
    return f"fib daddr type local dnat {ip} addr . port to {fields} map {{ {elements} }}"
