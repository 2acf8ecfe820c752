"""The nftables table that publishes containers' ports on the node.

It is apart from firewall.py's table because it changes with containers, and only the agent writes it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..errors import InvalidInput
from ..pool import link_names
from ..pool.model import LINK_PREFIX
from ..port_mappings import PortMapping
from .firewall import PORTS_NAME, Table, from_links
from .model import GATEWAY

_LOOPBACK = "127.0.0.0/8"


@dataclass(frozen=True)
class Published:
    """The ports that lead to one link."""

    container: str  # its id; podman asks for the same ports on each of a container's networks
    name: str
    address: str
    mappings: tuple[PortMapping, ...]


def refuse_if_taken(wanted: Published, others: Sequence[Published]) -> None:
    places: dict[tuple[str, int], list[tuple[PortMapping, Published]]] = {}
    for other in others:
        for each in other.mappings if other.container != wanted.container else ():
            places.setdefault((each.protocol, each.host_port), []).append((each, other))
    for each in wanted.mappings:
        for theirs, other in places.get((each.protocol, each.host_port), ()):
            if theirs.host_address == each.host_address or not (theirs.host_address and each.host_address):
                raise InvalidInput(
                    f"the node's port {each.host_port}/{each.protocol} leads to {other.name} at {other.address} "
                    "already: choose another"
                )


def table(by_link: Mapping[str, Published]) -> Table:
    """Nothing but numbers, addresses and the names of protocols goes into a rule."""
    every = list(by_link.values())
    if not every:
        return Table((), PORTS_NAME)
    translations = list(_translations(every))
    hairpins = ", ".join(f"{address} . {address}" for address in sorted({each.address for each in every}))
    guards, ways_back = [], []
    for prefix in sorted({LINK_PREFIX, *filter(None, map(link_names.prefix_of, by_link))}):
        # A link that carries the node's connections to localhost would also let its container reach 127.0.0.1.
        guards += [f"{from_links(prefix)} ip {side} {_LOOPBACK} drop" for side in ("daddr", "saddr")]
        # A container would answer these two sources without its link, so they become its gateway.
        sources = (f"ip saddr {_LOOPBACK}", f"ct status dnat ip saddr . ip daddr {{ {hairpins} }}")
        ways_back += [f'oifname "{prefix}*" {source} snat to {GATEWAY}' for source in sources]
    rules = (
        *(("guard_loopback", rule) for rule in guards),
        *(("from_network", f"ip daddr != {_LOOPBACK} {rule}") for rule in translations),
        *(("from_node", rule) for rule in translations),
        *(("way_back", rule) for rule in ways_back),
    )
    return Table(rules, PORTS_NAME)


def _translations(every: Sequence[Published]) -> Iterator[str]:
    on_one: dict[str, str] = {}
    on_all: dict[str, str] = {}
    for published in every:
        for each in published.mappings:
            key = " . ".join(filter(None, (each.host_address, each.protocol, str(each.host_port))))
            (on_one if each.host_address else on_all).setdefault(key, f"{published.address} . {each.container_port}")
    for fields, targets in (("ip daddr . meta l4proto . th dport", on_one), ("meta l4proto . th dport", on_all)):
        if targets:
            elements = ", ".join(f"{key} : {target}" for key, target in targets.items())
            yield f"fib daddr type local dnat ip addr . port to {fields} map {{ {elements} }}"
