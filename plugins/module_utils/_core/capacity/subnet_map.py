"""Where a subnet's addresses went: the state of each /28, and who holds what."""

from __future__ import annotations

import ipaddress
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from ..ec2.subnet_reads import SubnetDetails, SubnetEni
from ..pool import tags
from ..pool.addresses import PREFIX_SIZE

State = Literal["free", "partly_used", "prefix", "reserved"]

_AWS_NODE_CLUSTER = "cluster.k8s.amazonaws.com/name"


@dataclass(frozen=True)
class Cell:
    """One /28. Only a `free` one can become a prefix; `partly_used` is one with any single address in use."""

    cidr: str
    state: State
    used: int
    singles: int  # addresses that EC2 could still hand out one by one


@dataclass(frozen=True)
class Consumer:
    """`kind` is pool or operator (named by fleet), aws_node (by cluster), instance, service (by its name) or other."""

    kind: str
    name: str
    enis: int
    unattached_enis: int
    addresses: int  # with each ENI's own, and all those of its prefixes
    prefixes: int


@dataclass(frozen=True)
class SubnetMap:
    cells: tuple[Cell, ...]
    consumers: tuple[Consumer, ...]  # the largest first
    free_addresses: int
    free_prefixes: int
    unexplained: int  # in use by EC2's count, but on no ENI that this account can see


def draw(details: SubnetDetails) -> SubnetMap:
    network = ipaddress.IPv4Network(details.cidr)
    base, size = int(network.network_address), network.num_addresses
    singles, prefixes = _in_use(details, base)
    by_aws = {0, 1, 2, 3, size - 1}
    explicit, for_prefixes = _reserved(details, "explicit", base), _reserved(details, "prefix", base)
    barred = by_aws | explicit
    cells = []
    for start in range(0, size, PREFIX_SIZE):
        cidr, offsets = f"{network[start]}/28", set(range(start, start + PREFIX_SIZE))
        if start in prefixes:
            cells.append(Cell(cidr, "prefix", PREFIX_SIZE, 0))
            continue
        used = len(offsets & singles)
        state: State = "free"
        if used:
            state = "partly_used"
        elif offsets & barred:
            state = "reserved"
        cells.append(Cell(cidr, state, used, len(offsets - singles - barred - for_prefixes)))
    # EC2's count leaves out a prefix reservation from the start, but an explicit one only as it is assigned.
    idle_reserved = {each for each in for_prefixes - singles - by_aws if each - each % PREFIX_SIZE not in prefixes}
    expected = size - len(by_aws) - sum(cell.used for cell in cells) - len(idle_reserved)
    unexplained = max(0, expected - details.available)
    return SubnetMap(
        cells=tuple(cells),
        consumers=_consumers(details),
        free_addresses=max(0, sum(cell.singles for cell in cells) - unexplained),
        # Addresses that we cannot see may lie anywhere; they fill the broken /28s at best.
        free_prefixes=min(
            sum(cell.state == "free" for cell in cells), (details.available + len(idle_reserved)) // PREFIX_SIZE
        ),
        unexplained=unexplained,
    )


def consumer_of(subnet_eni: SubnetEni) -> tuple[str, str]:
    """Its kind and name. A pool's addresses on a primary ENI count as the instance's: EC2 cannot tell them apart."""
    found = subnet_eni.eni.tags
    if found.get(tags.OWNER) in ("pool", "operator"):
        return found[tags.OWNER], found.get(tags.FLEET, "")
    if tags.AWS_NODE_INSTANCE in found:
        return "aws_node", found.get(_AWS_NODE_CLUSTER, "")
    if subnet_eni.service:
        return "service", subnet_eni.service
    if subnet_eni.eni.instance_id.startswith("i-"):
        return "instance", ""
    return "other", ""


def _consumers(details: SubnetDetails) -> tuple[Consumer, ...]:
    totals: dict[tuple[str, str], Counter[str]] = {}
    for subnet_eni in details.enis:
        eni = subnet_eni.eni
        prefixes = sum(not cidr.endswith("/32") for cidr in eni.cidrs)
        own = 1 if eni.address else 0
        totals.setdefault(consumer_of(subnet_eni), Counter()).update(
            enis=1,
            unattached_enis=int(eni.state == "unattached"),
            addresses=own + len(eni.cidrs) + prefixes * (PREFIX_SIZE - 1),
            prefixes=prefixes,
        )
    found = (Consumer(kind, name, **total) for (kind, name), total in totals.items())
    return tuple(sorted(found, key=lambda each: (-each.addresses, each.kind, each.name)))


def _in_use(details: SubnetDetails, base: int) -> tuple[set[int], set[int]]:
    """The offsets of the single addresses, and those at which a prefix starts."""
    singles: set[int] = set()
    prefixes: set[int] = set()
    for subnet_eni in details.enis:
        for block in filter(None, (subnet_eni.eni.address, *subnet_eni.eni.cidrs)):
            address, _slash, length = block.partition("/")
            offset = int(ipaddress.IPv4Address(address)) - base
            if length == "28":
                prefixes.add(offset)
            else:
                singles.add(offset)
    return singles, prefixes


def _reserved(details: SubnetDetails, kind: str, base: int) -> set[int]:
    offsets: set[int] = set()
    for reservation in details.reservations:
        if reservation.kind == kind:
            network = ipaddress.IPv4Network(reservation.cidr)
            start = int(network.network_address) - base
            offsets.update(range(start, start + network.num_addresses))
    return offsets
