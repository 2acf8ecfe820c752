"""The things that the datapath consists of in the kernel, and the names that it gives them.

kernel/routes.py has addresses, routes and rules too. Those are as netlink has them, with links by their index.
These name their links, so that a plan can be made and read without a kernel.
"""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Union

from ..kernel import routes
from ..kernel.links import Link
from ..pool.model import LINK_PREFIX, Eni, Owner
from . import firewall

GATEWAY = "169.254.1.1"  # what a container routes through
PROTOCOL = 86  # marks the routes and rules that are ours
MAIN = 254
DEFAULT = "0.0.0.0/0"
# The priorities of our rules are aws-node's, which operators know. Other rules can share them.
TO_POOL, BY_MARK, FROM_POOL = 512, 1024, 1536
LOOPBACK = "lo"
FORWARDING = "net/ipv4/ip_forward"


@dataclass(frozen=True)
class Address:
    link: str
    local: str
    peer: str = ""

    def __str__(self) -> str:
        return f"address {self.local}{f' peer {self.peer}' if self.peer else ''} on {self.link}"


@dataclass(frozen=True)
class Route:
    table: int
    destination: str
    link: str = ""  # none: unreachable
    gateway: str = ""
    metric: int = 0

    @property
    def place(self) -> tuple[int, str, int]:
        """The kernel refuses a second route with the same."""
        return self.table, self.destination, self.metric

    def __str__(self) -> str:
        way = f"{f'via {self.gateway} ' if self.gateway else ''}dev {self.link}" if self.link else "unreachable"
        return f"route {self.destination} {way} table {self.table}"


@dataclass(frozen=True)
class Rule:
    priority: int
    table: int
    source: str = ""
    destination: str = ""
    mark: int = 0
    mask: int = 0

    def __str__(self) -> str:
        match = f"from {self.source}" if self.source else f"to {self.destination}" if self.destination else ""
        return f"rule {self.priority} {match or f'fwmark {self.mark:#x}'} lookup {self.table}"


@dataclass(frozen=True)
class LinkUp:
    link: str

    def __str__(self) -> str:
        return f"link {self.link} up"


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

    item: Union[Address, Route, Rule, LinkUp, Mtu, Sysctl, firewall.Table]  # noqa: UP007
    remove: bool = False

    def __str__(self) -> str:
        return f"{'remove' if self.remove else 'set'} {self.item}"


@dataclass(frozen=True)
class Claims:
    """The numbers that we took, of those that all software on a host shares."""

    tables: Mapping[tuple[int, int], int] = field(default_factory=dict)  # by network card and device index
    mask: int = firewall.MASK  # our bits of the packet mark

    def table_of(self, eni: Eni) -> int | None:
        return MAIN if eni.role == "primary" else self.tables.get(eni.place)


@dataclass(frozen=True)
class Others:
    """What other software on the host uses."""

    tables: Mapping[int, bool] = field(default_factory=dict)  # those with routes, and whether one is a default route
    named_tables: frozenset[int] = frozenset()
    rules: tuple[routes.Rule, ...] = ()


@dataclass(frozen=True)
class KernelState:
    """What the kernel has now. `routes` and `rules` are ours."""

    links: Mapping[str, Link]
    addresses: frozenset[Address] = frozenset()
    labelled: frozenset[Address] = frozenset()  # those on the loopback link that are ours
    routes: frozenset[Route] = frozenset()
    rules: frozenset[Rule] = frozenset()
    sysctls: Mapping[str, str] = field(default_factory=dict)
    firewall: tuple[str, ...] | None = None  # the digest of each rule; None without our table
    metadata: tuple[str, int] | None = None  # where this node's metadata service listens
    claims: Claims = field(default_factory=Claims)  # as recorded
    others: Others = field(default_factory=Others)


def new_link_name(owner: Owner) -> str:
    """A name for the host's end of a new veth. Afterwards the lease says what the link is called."""
    # Base 32 gets the most of the hash into the 15 bytes that a name may have.
    return LINK_PREFIX + base64.b32encode(hashlib.sha256(str(owner).encode()).digest()[:10]).decode().lower()[:10]


def loose_end_of(link: str) -> str:
    """What the other end of a container's link is called while it is on the node, for a runtime to take."""
    return "vpce-" + link.removeprefix(LINK_PREFIX)[:10]


def alias_of(owner: Owner) -> str:
    """Set on the host's veth as the last act of an ADD: it says whose link this is, and that it is complete."""
    return str(owner)[:255]
