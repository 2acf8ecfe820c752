"""Follow one container's traffic from its namespace to EC2, and find the steps at which it breaks."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...datapath import firewall, plan
from ...datapath.isolation import layout
from ...datapath.isolation import rules as isolating
from ...datapath.model import (
    BY_MARK,
    FORWARDING,
    IPV6_FORWARDING,
    MAIN,
    Fix,
    KernelState,
    LinkUp,
    Mtu,
    Sysctl,
)
from ...ec2 import metadata
from ...errors import InvalidInput, VpcnetError
from ...ip_addresses import IPV4, family_of, single, within
from ...kernel import routes
from ...kernel.netlink import Netlink
from ...kernel.routes import Address, Route, Rule
from ...node import repair
from ...node.session import Session
from ...pool.health import reserved, status_report
from ...pool.model import Eni, Lease, NodeState
from ...pool.option_types import parse_address
from ...pool.reserved import custody
from ...pool.snapshot import PoolSnapshot
from ...pool.snapshots import take_snapshots
from ...pool.steps import DescribedEni
from ...pool.tags import DEFAULT_POOL
from ...ports import inspection
from .. import rules
from ..checks import ec2, kernel_state, pool_state, reserved_on_node
from ..collect import containers, guards, host, runtimes
from ..symptoms import Symptom, in_words, of_pool
from . import groups
from .ec2_reader import Reader

_SHORTEST_ID = 4


@dataclass(frozen=True)
class Step:
    name: str
    sound: str  # what is the case, unless there are symptoms
    symptoms: tuple[Symptom, ...] = ()
    is_known: bool = True

    @property
    def state(self) -> str:
        if self.symptoms:
            return "broken"
        return "ok" if self.is_known else "unknown"

    def as_entry(self) -> dict[str, Any]:
        return {
            "step": self.name,
            "state": self.state,
            "message": in_words(self.symptoms) or self.sound,
            "rules": sorted({symptom.rule.name for symptom in self.symptoms}),
        }


@dataclass(frozen=True)
class Path:
    lease: Lease
    address: str
    eni: Eni | None
    steps: Sequence[Step]

    @property
    def symptoms(self) -> list[Symptom]:
        return of_pool(self.pool, (symptom for step in self.steps for symptom in step.symptoms))

    @property
    def pool(self) -> str:
        return self.eni.pool if self.eni else DEFAULT_POOL

    def as_entry(self) -> dict[str, Any]:
        return {
            "address": self.address,
            "name": self.lease.name,
            **status_report.owner_of(self.lease),
            "pool": self.pool,
            "security_groups": list(self.eni.groups) if self.eni else [],
            "breaks_at": next((step.name for step in self.steps if step.symptoms), None),
            "steps": [step.as_entry() for step in self.steps],
        }


def snapshots_of(session: Session) -> list[PoolSnapshot]:
    """The default pool's comes first."""
    settings = session.settings()
    return list(take_snapshots(session.preview(), settings, time.time()).values())


class Follower:
    """Each call looks at the node anew. EC2 is read once."""

    def __init__(self, session: Session, reader: Reader) -> None:
        self._session = session
        self._reader = reader
        self._groups: dict[frozenset[str], groups.Described] = {}

    def follow(self, address_or_name: str) -> list[Path]:
        """A container has a path for each of its addresses, unless one of them is asked for."""
        kernel = repair.observe(snapshots_of(self._session)[0].node)
        stored = snapshots_of(self._session)[0]
        node = repair.with_running(stored.node, kernel)
        pools = take_snapshots(node, stored.settings, stored.now)
        text = address_or_name.strip().rpartition("://")[2].lstrip("/")  # as kubectl and `docker inspect` write them
        with suppress(InvalidInput):  # an IPv6 address can be spelt in many ways
            text = parse_address("ADDRESS", text)
        paths = []
        for lease in find(list(node.leases.values()), text):
            snapshot = pools.get(node.pool_of(lease.address), pools[DEFAULT_POOL])
            addresses = (text,) if text in lease.addresses else lease.addresses
            for address in addresses:
                block = node.block_of(address)
                eni = node.enis[block.eni] if block else None
                of_entry = _of_entry(lease, address, snapshot)
                if node.is_cut_off(lease) or node.has_lost(address):  # all further steps are undone on purpose
                    paths.append(Path(lease, address, eni, of_entry))
                    continue
                steps = [
                    *_on_the_node(lease, address, stored.node, snapshot, kernel),
                    self._in_ec2(lease, address, snapshot),
                    *of_entry,
                ]
                if len(pools) > 1 and eni:
                    steps.insert(1, _in_pool(lease, snapshot))
                    steps.append(self._of_groups(address, eni, pools.values()))
                paths.append(Path(lease, address, eni, steps))
        return paths

    @cached_property
    def _enis(self) -> Sequence[DescribedEni] | VpcnetError:
        try:
            return self._reader.enis()
        except VpcnetError as error:
            return error

    def _of_groups(self, address: str, eni: Eni, pools: Iterable[PoolSnapshot]) -> Step:
        """It is never broken, since pools are meant to be kept apart."""
        if isinstance(self._enis, VpcnetError):
            return Step(
                "groups", f"The rules of {', '.join(eni.groups)} were not read, as EC2 was not.", is_known=False
            )
        family = family_of(address)
        own = next((each.groups for each in self._enis if each.id == eni.id), eni.groups)
        peers = [_as_party(pool, family, eni.pool) for pool in pools if not pool.is_removed]
        ids = frozenset(own).union(*(peer.groups for peer in peers))
        try:
            if ids not in self._groups:
                self._groups[ids] = self._reader.groups(ids)
        except VpcnetError as error:
            return Step("groups", f"The rules of {', '.join(own)} were not read: {error}.", is_known=False)
        container = groups.Party(address, own, (single(address),))
        return Step("groups", groups.in_words(container, peers, self._groups[ids], family))

    def _in_ec2(self, lease: Lease, address: str, snapshot: PoolSnapshot) -> Step:
        node = snapshot.node
        block = node.block_of(address)
        lost = _unlisted(lease, address, snapshot)
        if isinstance(self._enis, VpcnetError):
            if block is None or not block.exists:
                return lost
            with suppress(VpcnetError):
                if not metadata.listed(node, [block]):
                    return lost
                return Step(
                    "ec2", f"The metadata service lists {address} on {block.eni}. EC2 was not read: {self._enis}."
                )
            return Step("ec2", f"Neither the metadata service nor EC2 could be read: {self._enis}.", is_known=False)
        eni = next((eni for eni in self._enis if not ec2.unassigned([address], [eni])), None)
        if eni and block and eni.id != block.eni and lost.symptoms:
            message = f"EC2 has moved {address} to {eni.id}, and the node still routes it by {block.eni}."
            return Step("ec2", "", (replace(lost.symptoms[0], message=message),))
        if eni is None:
            return lost
        return Step("ec2", f"EC2 assigns {address} to {eni.id}, whose security groups are {', '.join(eni.groups)}.")


def _unlisted(lease: Lease, address: str, snapshot: PoolSnapshot) -> Step:
    """The last step, if EC2 does not list the address."""
    as_reserved = reserved_on_node.leases([snapshot]).get(address)
    if as_reserved is None:
        return Step("ec2", "", (ec2.lost_lease(address, lease.name, lease.since),))
    if as_reserved.is_fresh:
        return Step("ec2", f"EC2 has just given {address} to this node, and does not show that.", is_known=False)
    return Step("ec2", "", (reserved_on_node.unnoticed_loss(address, as_reserved, snapshot.name),))


def _of_entry(lease: Lease, address: str, snapshot: PoolSnapshot) -> list[Step]:
    """No step for a container that has nothing to do with a reserved address."""
    own = (fault for fault in reserved.faults(snapshot) if fault.lease == lease)
    symptoms = tuple(reserved_on_node.of_fault(fault, snapshot.name) for fault in own)
    if not (symptoms or address in snapshot.settings.reserved):
        return []
    entry = custody.entry_of(snapshot.settings, address)
    sound = f"{address} is reserved{f' for {entry.owner}' if entry.owner else ''}."
    is_known = entry.elastic_ip in ("", custody.of(snapshot.node, address).elastic_ip)
    if not is_known:
        sound += f" The node has yet to associate its Elastic IP {entry.elastic_ip}."
    elif entry.elastic_ip:
        sound += f" Its traffic leaves the VPC under its Elastic IP {entry.elastic_ip}, and not the node's address."
    return [Step("reserved", sound, symptoms, is_known)]


def _in_pool(lease: Lease, snapshot: PoolSnapshot) -> Step:
    removed = ", which is no longer declared" if snapshot.is_removed else ""
    astray = tuple(pool_state.in_wrong_pool(snapshot, lease.address))
    return Step("pool", f"It is in the pool {snapshot.name}{removed}.", astray)


def _as_party(pool: PoolSnapshot, family: str, own_pool: str) -> groups.Party:
    """On one node, a pool's containers reach each other whatever its groups say."""
    name = f"the pool {pool.name} on other nodes" if pool.name == own_pool else f"the pool {pool.name}"
    cidrs = (subnet.cidr if family == IPV4 else subnet.ipv6_cidr for subnet in pool.permitted)
    return groups.Party(name, pool.groups, tuple(filter(None, cidrs)))


def _begins(identifier: str, text: str) -> bool:
    return len(text) >= _SHORTEST_ID and len(identifier) > 12 and identifier.startswith(text)


def find(leases: Sequence[Lease], text: str) -> list[Lease]:
    """By address, by full name, by a part of the name such as a pod's without its namespace, or by the id's start."""
    ways: tuple[Callable[[Lease], bool], ...] = (
        lambda lease: text in lease.addresses,
        lambda lease: bool(text) and text in (lease.name, lease.container_id, lease.owner.name, str(lease.owner)),
        lambda lease: text in lease.name.split("/")[1:],
        lambda lease: any(_begins(each, text) for each in (lease.container_id, lease.owner.name)),
    )
    found: list[Lease] = []
    for matches in ways:
        found = [lease for lease in leases if matches(lease)]
        if found:
            break
    if not found:
        raise InvalidInput(
            f"no container or named lease on this node has the address or name {text[:80]!r}: `vpcnet status` lists "
            "them, and `vpcnet who` knows who had an address before"
        )
    # Under Docker each of a container's networks has an owner of its own.
    if len({lease.name if lease.runtime_moves_link else lease.owner.name for lease in found}) > 1:
        listed = ", ".join(map(pool_state.described, found[:10]))
        raise InvalidInput(f"{text!r} fits several containers: give the address of one of {listed}")
    return found


def _on_the_node(
    lease: Lease, address: str, stored: NodeState, snapshot: PoolSnapshot, kernel: KernelState
) -> list[Step]:
    node, family = snapshot.node, family_of(address)
    block = node.block_of(address)
    eni = node.enis.get(block.eni) if block else None
    link = plan.eni_links(node, kernel.links).get(eni.id) if eni else None
    table = MAIN
    if eni:
        table = plan.claims_of(node, snapshot.settings, kernel).table_of(eni, family) or MAIN
    fixes = plan.fixes(node, snapshot.settings, kernel)

    def unmade(matters: Callable[[Any], object]) -> list[Symptom]:
        found = (kernel_state.of_fix(fix, node, kernel) for fix in fixes if matters(fix.item) and _harms(fix, family))
        return [replace(each, grace_seconds=pool_state.REACTION_SECONDS) for each in found]

    def step(name: str, sound: str, *symptoms: Iterable[Symptom]) -> Step:
        return Step(name, sound, tuple(symptom for part in symptoms for symptom in part))

    own = [
        each for each in kernel_state.lease_drift(stored, kernel, snapshot.now) if f"({lease.address})" in each.found
    ]
    unleased = [each for each in own if each.rule == rules.CONTAINER_WITHOUT_LEASE]
    unlinked = [each for each in own if each.rule == rules.LEASE_WITHOUT_CONTAINER]
    steps = [step("lease", f"The store leases {address} to it.", unleased)]
    has_link = lease.link in kernel.links
    if lease.is_container and has_link:
        sound = f"It has {address} on {containers.interface_of(lease)}, and a route through it."
        steps.append(step("container", sound, containers.cut_off_inside(replace(lease, addresses=(address,)), node)))
    of_link = unmade(lambda item: isinstance(item, (LinkUp, Address)) and item.link == lease.link)
    steps.append(step("link", *_link(lease, kernel), unlinked, of_link))
    of_routes = unmade(lambda item: isinstance(item, Route) and _routes(item, address, table))
    way = f"{address} is routed to {lease.link}, and its" if lease.link else "Its"
    steps.append(
        step(
            "routes",
            f"{way} traffic is routed by table {_table(table)}.",
            of_routes or _taken(replace(lease, addresses=(address,)), kernel),
        )
    )
    pool_table = layout.table_of(node, kernel, address)
    if pool_table == MAIN:
        of_rules = unmade(lambda item: isinstance(item, Rule) and _steers(item, address, table, kernel))
    else:
        of_rules = unmade(lambda item: isinstance(item, Rule) and _isolates(item, address, pool_table))
    diverting = host.diverting_rules(replace(node, blocks={block.cidr: block} if block else {}), kernel)
    steps.append(step("rules", f"The routing rules for {address} are in place.", of_rules, diverting))
    is_served = plan.firewall_serves(node, snapshot.settings, kernel, eni.id if eni else "")
    forwarding = FORWARDING if family == IPV4 else IPV6_FORWARDING
    of_firewall = unmade(
        lambda item: not is_served if isinstance(item, firewall.Table) else getattr(item, "path", "") == forwarding
    )
    blocked = host.firewalls(node, open_firewall=snapshot.settings.open_firewall, address=address)
    sound = "Forwarding is on, our table has its rules, and no forward chain drops all its traffic."
    of_ports = runtimes.ports() if lease.link in inspection.of_live_links() else ()
    steps.append(step("firewall", sound, of_firewall, blocked, of_ports, guards.drift(snapshot, kernel, [lease])))
    if eni is None or link is None:
        return [*steps, _without_link(eni)]
    of_eni = unmade(lambda item: _configures(item, link.name))
    return [*steps, step("eni", f"{eni.id} is device {eni.device}, and its link {link.name} is up.", of_eni)]


def _link(lease: Lease, kernel: KernelState) -> tuple[str, list[Symptom]]:
    link = kernel.links.get(lease.link)
    if not lease.link:
        return "The lease names no link, so nothing on the node leads to its owner.", []
    if lease.is_container or (link and link.up):
        return f"Its link {lease.link} is up.", []
    return "", [
        Symptom(rules.LINK_DRIFT, lease.link, "up", "down" if link else "missing", "Create the link and set it up.")
    ]


def _without_link(eni: Eni | None) -> Step:
    if eni is None:
        return Step("eni", "The pool does not know which ENI has this address.", is_known=False)
    return Step("eni", "", (kernel_state.without_link(eni),))


def _taken(lease: Lease, kernel: KernelState) -> list[Symptom]:
    """Ask the kernel itself, since somebody else's rule or route may come before ours."""
    link = kernel.links.get(lease.link)
    if not (link and link.up):
        return []
    with Netlink() as channel:
        index = routes.link_towards(channel, lease.address)
    if index == link.index:
        return []
    if index:
        way = f"sends packets for {lease.address} to {socket.if_indextoname(index)}"
    else:
        way = f"cannot reach {lease.address}"
    message = f"The kernel {way}, although our route leads to {link.name}."
    remedy = f"Find the rule or route that wins with `ip route get {lease.address}` and `ip rule`, and remove it."
    return [Symptom(rules.ROUTE_MISSING, lease.address, f"a route to {link.name}", way, remedy, message=message)]


def _harms(fix: Fix, family: str) -> bool:
    """What is left over does no harm, unless it is a rule that catches this address. Nor does the other family."""
    if fix.family not in (None, family):
        return False
    return not fix.remove or (isinstance(fix.item, Rule) and bool(fix.item.source))


def _routes(route: Route[str], address: str, table: int) -> bool:
    return route.table == table != MAIN or (bool(route.link) and route.destination == single(address))


def _steers(rule: Rule, address: str, table: int, kernel: KernelState) -> bool:
    """A rule that only has to move ahead of other people's matters to the addresses that those are about."""
    if isolating.is_isolating(rule):
        return False
    if any(replace(each, priority=rule.priority) == rule for each in kernel.rules):
        theirs = [each for each in kernel.others.rules if 0 < (each.priority or 0) <= BY_MARK]
        if not any(not each.source or within(address, (each.source,)) for each in theirs):
            return False
    cidr = rule.source or rule.destination
    if cidr and not rule.mark and not rule.goto:
        return within(address, (cidr,))
    return rule.table in (table, MAIN, 0)


def _isolates(rule: Rule, address: str, pool_table: int) -> bool:
    """For an address of a named pool, which needs none of the default pool's rules."""
    if rule.source:
        return within(address, (rule.source,))
    return isolating.is_isolating(rule) and rule.table in (pool_table, 0)


def _configures(item: object, link: str) -> bool:
    if isinstance(item, Sysctl):
        return f"/{link}/" in item.path
    return isinstance(item, (LinkUp, Mtu, Address)) and item.link == link


def _table(table: int) -> str:
    return "main" if table == MAIN else str(table)
