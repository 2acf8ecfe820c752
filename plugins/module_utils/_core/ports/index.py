"""Which container has which port of the node. No question here costs more for the ports of other containers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..ip_addresses import family_of
from ..kernel.port_sockets import Place
from .mappings import PortMapping


@dataclass(frozen=True)
class Published:
    """The ports that lead to one link."""

    container: str  # its id; podman asks for the same ports on each of a container's networks
    name: str
    addresses: tuple[str, ...]
    mappings: tuple[PortMapping, ...]
    reserved: tuple[str, ...] = ()  # the kinds of place that the runtime binds itself
    order: int = 0  # of a container's links, the earliest gets a port

    @property
    def families(self) -> tuple[str, ...]:
        return tuple(family_of(address) for address in self.addresses)


@dataclass(frozen=True)
class Share:
    """What one link has of its container's ports."""

    addresses: tuple[str, ...]
    targets: Mapping[Place, int]  # the container's port for each of the node's
    to_hold: tuple[Place, ...]


def places(mapping: PortMapping, families: Iterable[str]) -> list[Place]:
    shared = [family for family in families if family in mapping.families]
    return [Place(mapping.protocol, mapping.host_port, family, mapping.one_address) for family in shared]


def shares(of_container: Mapping[str, Published]) -> dict[str, Share]:
    found = {}
    taken: set[Place] = set()
    for link, each in sorted(of_container.items(), key=lambda pair: pair[1].order):
        families = each.families
        targets = {}
        for mapping in each.mappings:
            targets.update({place: mapping.container_port for place in places(mapping, families) if place not in taken})
        partly_taken = {place._replace(address="") for place in taken}
        taken.update(targets)
        # A socket for all addresses and a socket for one exclude each other.
        to_hold = [
            place
            for place in targets
            if place.kind not in each.reserved
            and (place._replace(address="") not in taken if place.address else place not in partly_taken)
        ]
        found[link] = Share(each.addresses, targets, tuple(to_hold))
    return found


class Index:
    def __init__(self, by_link: Mapping[str, Published]) -> None:
        self.by_link: dict[str, Published] = {}
        self.links_in: Counter[str] = Counter()  # by family
        self._by_container: dict[str, dict[str, Published]] = {}
        self._by_port: dict[int, tuple[tuple[PortMapping, str], ...]] = {}
        for link, each in by_link.items():
            self.add(link, each)

    def add(self, link: str, published: Published) -> None:
        self.by_link[link] = published
        self.links_in.update(published.families)
        self._by_container.setdefault(published.container, {})[link] = published
        for each in published.mappings:
            self._by_port[each.host_port] = (*self._by_port.get(each.host_port, ()), (each, link))

    def remove(self, link: str) -> None:
        published = self.by_link.pop(link)
        self.links_in.subtract(published.families)
        del self._by_container[published.container][link]
        if not self._by_container[published.container]:
            del self._by_container[published.container]
        for port in {each.host_port for each in published.mappings}:
            if others := tuple(pair for pair in self._by_port.pop(port) if pair[1] != link):
                self._by_port[port] = others

    def shares_of(self, container: str) -> dict[str, Share]:
        return shares(self._by_container.get(container, {}))

    def all_shares(self) -> dict[str, Share]:
        return {link: share for links in self._by_container.values() for link, share in shares(links).items()}

    def owners(self, wanted: PortMapping) -> Iterator[str]:
        """The links with a port that this one would clash with."""
        for each, link in self._by_port.get(wanted.host_port, ()):
            if each.protocol == wanted.protocol and each.clashes_with(wanted):
                yield link
