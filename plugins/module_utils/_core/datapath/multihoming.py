"""What a container with several networks needs in its own namespace, so that a reply leaves as its request came.

Each link that leads out has a routing table, and a rule sends packets from the link's addresses there. That serves TCP
and every socket with an address. A UDP socket without one answers from the link that the route to its caller takes. So
a request that comes in on another link is translated to that link's address, and the reply gets the original back
before it is routed again.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..ip_addresses import FAMILIES, IPV4, family_of, single, within
from ..kernel.link_groups import Member
from ..kernel.routes import DEFAULTS, Route, Rule
from .firewall import KEYWORDS
from .model import GATEWAY, MAIN, PROTOCOL, USUAL_METRICS

TABLE = "inet vpcnet_replies"
GROUP = 860086  # of the links that lead out
LINK_TABLES = 10000  # plus a link's index; also the metric of a route that only stands by
TO_VPC = LINK_TABLES - 1
# The priorities of our rules. One that the container adds without a priority comes before them.
INNER, BY_SOURCE, BY_DESTINATION = 32000, 32001, 32002
ON_EVERY_LINK = ("fe80::/10", "ff00::/8")
_UNBOUND = 1 << 28  # marks a request while we look up where a socket without an address would answer it


@dataclass(frozen=True)
class Exit:
    """A link that leads out of the namespace, in one family."""

    link: Member
    addresses: tuple[str, ...]
    gateway: str  # empty if none is known
    is_ours: bool = False
    is_dockers: bool = False  # ours, under a runtime that decides itself which network gets the default route

    @property
    def family(self) -> str:
        return family_of(self.addresses[0])

    @property
    def table(self) -> int:
        return LINK_TABLES + self.link.index


@dataclass(frozen=True)
class Plan:
    """It is empty for a container with one network."""

    exits: tuple[Exit, ...] = ()
    routes: tuple[Route[int], ...] = ()  # in the order to add them
    rules: tuple[Rule, ...] = ()
    translation: tuple[str, ...] = ()  # chain and rule
    digest: str = ""

    def script(self) -> str:
        """One transaction that replaces the nftables table, or removes it."""
        lines = [f"add table {TABLE}", f"delete table {TABLE}"]
        if self.translation:
            lines += [
                f"add table {TABLE}",
                f"add chain {TABLE} requests {{ type nat hook prerouting priority -90; }}",
                f"add chain {TABLE} replies {{ type route hook output priority -150; }}",
                *(f'add rule {TABLE} {rule} comment "{self.digest}"' for rule in self.translation),
            ]
        return "\n".join(lines) + "\n"


def plan(exits: Sequence[Exit], main: Sequence[Route[int]], vpc_cidrs: Sequence[str]) -> Plan:
    """`main` has the routes of the container's main table."""
    shared: list[Exit] = []
    routes: list[Route[int]] = []
    rules: list[Rule] = []
    for family in FAMILIES:
        rivals = [each for each in exits if each.family == family]
        if len(rivals) < 2 or not any(each.is_ours for each in exits):
            continue
        shared += rivals
        # The container's own bridges and tunnels keep their traffic, whatever its source.
        rules.append(Rule(MAIN, INNER, protocol=PROTOCOL, family=family))
        for each in rivals:
            routes += _table_of(each, main)
            for address in each.addresses:
                source = single(address)
                rules.append(Rule(each.table, BY_SOURCE, source, mask=_UNBOUND, protocol=PROTOCOL, family=family))
        if family == IPV4 and (to_vpc := list(_to_vpc(rivals, main, vpc_cidrs))):
            routes += to_vpc
            rules.append(Rule(TO_VPC, BY_DESTINATION, protocol=PROTOCOL))
    if not shared:
        return Plan()
    by_place = {route.place: route for route in routes}
    translation = tuple(_translation(shared))
    # A flow is translated for the route that it found, so it must begin anew when a default route moves.
    defaults = [route for route in main if route.destination in DEFAULTS.values()]
    digest = hashlib.sha256(repr((translation, defaults)).encode()).hexdigest()[:12]
    ordered = sorted(by_place.values(), key=lambda route: bool(route.gateway))
    return Plan(tuple(shared), tuple(ordered), tuple(rules), translation, digest)


def standby_route(index: int, family: str, gateway: str) -> Route[int]:
    """It serves once the network that has the default route is disconnected."""
    return Route(MAIN, DEFAULTS[family], index, gateway, LINK_TABLES + index, PROTOCOL)


def is_vpc_route(route: Route[int], vpc_cidrs: Sequence[str]) -> bool:
    """Whether it is one that we gave Docker for the main table."""
    return route.table == MAIN and route.gateway == GATEWAY and route.destination in vpc_cidrs


def _table_of(way: Exit, main: Sequence[Route[int]]) -> Iterator[Route[int]]:
    default = DEFAULTS[way.family]
    for route in main:
        is_its = route.link == way.link.index and family_of(route.destination) == way.family
        if is_its and route.destination != default and not within(route.destination, ON_EVERY_LINK):
            yield replace(route, table=way.table, protocol=PROTOCOL)
    if way.gateway:
        yield Route(way.table, default, way.link.index, way.gateway, USUAL_METRICS[way.family], PROTOCOL)


def _to_vpc(exits: Sequence[Exit], main: Sequence[Route[int]], vpc_cidrs: Sequence[str]) -> Iterator[Route[int]]:
    """Docker refuses an address that a route of the main table covers, so these have a table of their own."""
    ours = [each for each in exits if each.is_dockers]
    if not ours:
        return
    defaults = {route.link for route in main if route.destination == DEFAULTS[IPV4]}
    way = min(ours, key=lambda each: each.link.index not in defaults)
    for cidr in vpc_cidrs:
        yield Route(TO_VPC, cidr, way.link.index, way.gateway, protocol=PROTOCOL)
    for route in main:  # such as that of a bridge whose subnet is within the VPC's
        if within(route.destination, tuple(vpc_cidrs)) and route.destination != DEFAULTS[IPV4]:
            yield replace(route, table=TO_VPC, protocol=PROTOCOL)


def _translation(exits: Sequence[Exit]) -> Iterator[str]:
    """It has no sets or maps, since some crash an older nft that the container may bring."""
    yield "requests meta l4proto != udp accept"
    yield "requests meta mark != 0 accept"
    yield "requests socket wildcard 0 accept"
    yield f"requests meta mark set {_UNBOUND:#x}"
    for way in exits:
        ip = KEYWORDS[way.family]
        for address in way.addresses:
            for other in exits:
                if other.family == way.family and other is not way:
                    astray = f"requests {ip} daddr {address} fib saddr . mark oif {other.link.index}"
                    yield f"{astray} socket wildcard 1 meta mark set 0 dnat {ip} to {other.addresses[0]}"
                    # Nothing listens yet. If this were tracked, a caller that keeps trying would never be translated.
                    yield f"{astray} drop"
            is_reply = f"meta l4proto udp ct direction reply ct original {ip} daddr {address}"
            yield f"replies {is_reply} {ip} saddr != {address} {ip} saddr set {address}"
    yield "requests meta mark set 0"
