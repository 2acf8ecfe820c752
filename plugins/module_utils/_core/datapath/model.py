"""The things that the datapath consists of in the kernel, and the names that it gives them."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Union

from ..ip_addresses import IPV4, IPV6, family_of, single
from ..kernel.links import Link
from ..kernel.routes import DEFAULTS, MAIN_TABLE, Address, Route, Rule
from ..pool.model import LINK_PREFIX, Eni, Owner
from . import firewall, marks

GATEWAYS = {IPV4: "169.254.1.1", IPV6: "fe80::1"}  # what a container routes through
GATEWAY = GATEWAYS[IPV4]
# Docker refuses a second route to one gateway, so a container's further links get one of these each.
FURTHER_GATEWAYS = {IPV4: "169.254.128.0/19", IPV6: "fe80::1:0/112"}
IPV6_ROUTER = "fe80:ec2::1"  # the VPC's, on every ENI
PROTOCOL = 86  # marks the routes and rules that are ours
IPV6_MARK = 860086  # an IPv6 address can have no label, so ours have this metric
MAIN = MAIN_TABLE
DEFAULT = DEFAULTS[IPV4]
USUAL_METRICS = {IPV4: 0, IPV6: 1024}  # what the kernel gives a route that asks for none
# The priorities of our rules are aws-node's, which operators know. Other rules can share them.
TO_POOL, BY_MARK, FROM_POOL = 512, 1024, 1536
INTO_VPC = 1998  # of the rule for the primary ENI's containers
OF_MAIN = 32766  # the priority of the kernel's rule for the main table
LOOPBACK = "lo"
FORWARDING = "net/ipv4/ip_forward"
IPV6_FORWARDING = "net/ipv6/conf/all/forwarding"


@dataclass(frozen=True)
class LinkUp:
    link: str

    def __str__(self) -> str:
        return f"link {self.link} up"


@dataclass(frozen=True)
class LinkDown:
    """That of a container whose reserved address another node has taken."""

    link: str

    def __str__(self) -> str:
        return f"link {self.link} down"


@dataclass(frozen=True)
class Mtu:
    link: str
    mtu: int
    found: int

    def __str__(self) -> str:
        return f"mtu {self.mtu} on {self.link}"


@dataclass(frozen=True)
class Sysctl:
    path: str
    value: str
    found: str

    def __str__(self) -> str:
        return f"sysctl {self.path} = {self.value}"


@dataclass(frozen=True)
class Fix:
    """A step of the plan. The audit needs to see its item; a module reports it as a Change."""

    item: Union[Address[str], Route[str], Rule, LinkUp, LinkDown, Mtu, Sysctl, firewall.Table]  # noqa: UP007
    remove: bool = False

    @property
    def family(self) -> str | None:
        """None for what concerns both, such as a link's MTU."""
        item = self.item
        if isinstance(item, (Rule, firewall.Table)):
            return item.family
        if isinstance(item, Sysctl):
            return item.path.split("/")[1]
        if isinstance(item, Address):
            return family_of(item.local)
        if isinstance(item, Route):
            return family_of(item.destination)
        return None

    def __str__(self) -> str:
        return f"{'remove' if self.remove else 'set'} {self.item}"


@dataclass(frozen=True)
class Claims:
    """The numbers that we took, of those that all software on a host shares."""

    tables: Mapping[tuple[int, int], int] = field(default_factory=dict)  # by network card and device index
    mask: int = marks.MASK  # our bits of the packet mark

    def table_of(self, eni: Eni, family: str = IPV4) -> int | None:
        """Where its containers' packets go. With IPv6 the node itself may have no route, or another ENI's."""
        if eni.role == "primary" and family == IPV4:
            return MAIN
        return self.tables.get(eni.place)


@dataclass(frozen=True)
class Others:
    """What other software on the host uses."""

    # By family and number, the tables that have routes, and whether one is a default route.
    tables: Mapping[tuple[str, int], bool] = field(default_factory=dict)
    named_tables: frozenset[int] = frozenset()
    rules: tuple[Rule, ...] = ()
    by_enis: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by family, what main routes into the VPC
    ipv6_throws: frozenset[tuple[int, str]] = frozenset()  # the table and destination of each throw route
    ipv6_in_main: tuple[str, ...] = ()  # the destinations of other people's routes, if a rule suppresses some


@dataclass(frozen=True)
class KernelState:
    """What the kernel has now, as a plan would say it. `routes` and `rules` are ours, and leave the protocol out."""

    links: Mapping[str, Link]
    addresses: frozenset[Address[str]] = frozenset()
    labelled: frozenset[Address[str]] = frozenset()  # those that carry our mark: on lo, and IPv6 gateways
    routes: frozenset[Route[str]] = frozenset()
    rules: frozenset[Rule] = frozenset()
    sysctls: Mapping[str, str] = field(default_factory=dict)
    # For each family that has our table, the digest of each rule.
    firewall: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    metadata: tuple[str, int] | None = None  # where this node's metadata service listens
    claims: Claims = field(default_factory=Claims)  # as recorded
    others: Others = field(default_factory=Others)


def gateway_on(link: str, address: str) -> Address[str]:
    """What makes the node the gateway of the owner of `address`. Only with IPv4 does it name that address too."""
    if family_of(address) == IPV4:
        return Address(link, GATEWAY, peer=address)
    return Address(link, GATEWAYS[IPV6])


def route_to(link: str, address: str, table: int = MAIN) -> Route[str]:
    return Route(table, single(address), link, metric=USUAL_METRICS[family_of(address)])


def has_route_to(kernel: KernelState, link: str, address: str) -> bool:
    """In whichever pool's table."""
    return any(route.link == link and route.destination == single(address) for route in kernel.routes)


def new_link_name(owner: Owner) -> str:
    """A name for the host's end of a new veth. Afterwards the lease says what the link is called."""
    # Base 32 gets the most of the hash into the 15 bytes that a name may have.
    digest = hashlib.sha256(str(owner).encode()).digest()
    return LINK_PREFIX + base64.b32encode(digest).decode().lower()[:10]


def loose_end_of(link: str) -> str:
    """What the other end of a container's link is called while it is on the node, for a runtime to take."""
    return "vpce-" + link.removeprefix(LINK_PREFIX)[:10]


def alias_of(owner: Owner) -> str:
    """Set on the host's veth as the last act of an ADD: it says whose link this is, and that it is complete."""
    return str(owner)[:255]
