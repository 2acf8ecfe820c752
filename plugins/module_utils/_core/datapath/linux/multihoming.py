"""Read a container's namespace, and give it what datapath/multihoming.py plans. Call these from the node's own."""

from __future__ import annotations

import errno
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ... import programs
from ...errors import KernelError
from ...ip_addresses import FAMILIES, IPV4, SOCKET_FAMILIES, family_of, is_single, packed, single, within
from ...kernel import conntrack, link_groups, netns, routes, sysctl
from ...kernel.link_groups import Member
from ...kernel.netlink import Netlink
from ...kernel.routes import DEFAULTS, Address, Route, Rule
from ...pool.model import NodeState
from .. import multihoming
from ..model import GATEWAYS, MAIN, PROTOCOL
from ..multihoming import GROUP, Exit, Plan

# What runtimes connect a container with. A bridge or a tunnel is the container's own.
_KINDS = ("veth", "netkit", "macvlan", "ipvlan", "vlan", "")
_STRICT, _LOOSE = "1", "2"  # values of rp_filter

_mending = threading.Lock()


@dataclass(frozen=True)
class _Step:
    lack: str  # what is wrong without it; empty for one that only tidies up
    take: Callable[[], None]


def may_matter(links: Sequence[Member]) -> bool:
    """Whether a namespace with these links has several networks, or has had."""
    return sum(link.kind in _KINDS for link in links) > 1 or any(link.group == GROUP for link in links)


def mend(namespace: int, node: NodeState) -> bool:
    """A step that fails holds up no other. Returns whether each link's gateway is known."""
    with _mending, _channel_in(namespace) as inside:
        failures = []
        wanted, steps = _planned(inside, namespace, node)
        for step in steps:
            try:
                step.take()
            except KernelError as error:
                if error.errno != errno.EEXIST:
                    failures.append(error)
    if failures:
        raise failures[0]
    return all(each.gateway for each in wanted.exits)


def lacks(namespace: int, node: NodeState) -> list[str]:
    """In words, what keeps replies from leaving by the right link."""
    with _channel_in(namespace) as inside:
        _wanted, steps = _planned(inside, namespace, node)
    return [step.lack for step in steps if step.lack]


def make_room(namespace: int, node: NodeState) -> bool:
    """Before Docker gives a running container an address of ours. Returns whether that has one already."""
    mend(namespace, node)  # which has the same routes in a table that Docker does not look at
    with _channel_in(namespace) as inside:
        held = [each.local for family in FAMILIES for each in routes.addresses(inside, family)]
        for route in routes.routes(inside):
            if multihoming.is_vpc_route(route, node.identity.vpc_cidrs):
                routes.delete(inside, route, f"delete the {route}")
    return not node.holders.keys().isdisjoint(held)


def _channel_in(namespace: int) -> Netlink:
    with netns.entered(namespace):
        return Netlink()


def _planned(inside: Netlink, namespace: int, node: NodeState) -> tuple[Plan, list[_Step]]:
    links = link_groups.beside_loopback(inside)
    if not may_matter(links):
        return Plan(), []
    found = [route for family in FAMILIES for route in routes.routes(inside, family=family)]
    main = [route for route in found if route.table == MAIN]
    exits = list(_exits(inside, links, main, node))
    wanted = multihoming.plan(exits, main, node.identity.vpc_cidrs)
    tables = {each.table for each in exits if each.is_ours}
    rules = [
        replace(rule, takes_all=False)
        for family in FAMILIES
        for rule in routes.rules(inside, family)
        if rule.protocol == PROTOCOL or rule.table in tables
    ]
    ours = [route for route in found if route.protocol == PROTOCOL and route.table >= multihoming.TO_VPC]
    indexes = {each.link.index for each in wanted.exits}

    # What is new comes first, so that no packet falls between the two.
    steps = [_Step("", partial(_add, inside, route)) for route in _standby_routes(wanted, main, rules)]
    steps += [_Step(f"the {each}", partial(_add, inside, each)) for each in wanted.routes if each not in ours]
    for link in links:
        if link.index in indexes and link.group != GROUP:
            steps.append(_Step(f"the group of {link.name}", partial(link_groups.set_group, inside, link, GROUP)))
    steps += [_Step(f"the {each}", partial(_add, inside, each)) for each in wanted.rules if each not in rules]
    places = {route.place for route in wanted.routes}
    stale: list[Rule | Route[int]] = [rule for rule in rules if rule not in wanted.rules]
    stale += [route for route in ours if route.place not in places]
    steps += [_Step("", partial(routes.delete, inside, each, f"delete the {each}")) for each in stale]
    if (wanted.exits or any(link.group == GROUP for link in links)) and not _has_table(namespace, wanted):
        lack = f"the nftables table {multihoming.TABLE}" if wanted.exits else ""
        steps.append(_Step(lack, partial(_install_table, namespace, wanted, exits)))
    for link in links:  # last, as the group is what makes us look at this namespace again
        if link.index not in indexes and link.group == GROUP:
            steps.append(_Step("", partial(link_groups.set_group, inside, link, 0)))
    return wanted, steps


def _exits(inside: Netlink, links: Sequence[Member], main: Sequence[Route[int]], node: NodeState) -> Iterator[Exit]:
    for family in FAMILIES:
        routable = [
            each for each in routes.addresses(inside, family) if not within(each.local, multihoming.ON_EVERY_LINK)
        ]
        for link in links:
            own = [each for each in routable if each.link == link.index]
            by_link = [route for route in main if route.link == link.index]
            if link.kind not in _KINDS or not own or not by_link:
                continue
            addresses = tuple(each.local for each in own)
            lease = node.holders.get(own[0].local)
            if lease and lease.is_container and is_single(_subnet_of(own[0])):
                yield Exit(link, addresses, GATEWAYS[family], is_ours=True, is_dockers=lease.runtime_moves_link)
                continue
            gateways = [route.gateway for route in by_link if route.destination == DEFAULTS[family]]
            # A lone address without a default route is on a link to a container within this one.
            if gateways or not is_single(_subnet_of(own[0])):
                yield Exit(link, addresses, gateways[0] if gateways else _node_beside(own[0]))


def _subnet_of(address: Address[int]) -> str:
    return f"{address.local}/{address.length}"


def _node_beside(address: Address[int]) -> str:
    """The node's address in that subnet, which is a bridge's gateway. Connecting a UDP socket sends nothing."""
    with suppress(OSError), socket.socket(SOCKET_FAMILIES[family_of(address.local)], socket.SOCK_DGRAM) as probe:
        probe.connect((address.local, 9))
        source = str(probe.getsockname()[0])
        if source != address.local and within(source, (_subnet_of(address),)):
            return source
    return ""


def _standby_routes(wanted: Plan, main: Sequence[Route[int]], rules: Sequence[Rule]) -> Iterator[Route[int]]:
    """Only for a link that we meet for the first time, since a VPN client may delete default routes on purpose."""
    known = {rule.source for rule in rules if rule.protocol == PROTOCOL}
    for each in wanted.exits:
        has_default = any((route.link, route.destination) == (each.link.index, DEFAULTS[each.family]) for route in main)
        if each.is_ours and not (each.is_dockers or has_default or single(each.addresses[0]) in known):
            yield multihoming.standby_route(each.link.index, each.family, each.gateway)


def _add(inside: Netlink, entry: Route[int] | Rule) -> None:
    if isinstance(entry, Rule) and entry.priority == multihoming.INNER:
        link_groups.add_rule_without(inside, entry, GROUP)
    else:
        routes.add(inside, entry, f"add the {entry}", replace=isinstance(entry, Route))


def _has_table(namespace: int, wanted: Plan) -> bool:
    with netns.entered(namespace):
        listed = programs.attempt("nft", "list", "table", *multihoming.TABLE.split())
    if not wanted.translation:
        return bool(listed.returncode)
    return listed.stdout.count(wanted.digest) == len(wanted.translation)


def _install_table(namespace: int, wanted: Plan, exits: Sequence[Exit]) -> None:
    with netns.entered(namespace):
        for each in wanted.exits:
            if each.family == IPV4:
                _loosen_source_check(each.link.name)
        programs.run("nft", "--file", "-", script=wanted.script())
        for family in FAMILIES:
            own = {address for each in exits if each.family == family for address in each.addresses}
            conntrack.forget(family, partial(_may_be_astray, own), [packed(address) for address in own])


def _loosen_source_check(link: str) -> None:
    """A namespace inherits the node's strict check, which would drop a translated request. A link's own value stays."""
    own, default, of_all = (sysctl.read(f"net/ipv4/conf/{name}/rp_filter") for name in (link, "default", "all"))
    if max(own, of_all) == _STRICT and own == default:
        sysctl.write(f"net/ipv4/conf/{link}/rp_filter", _LOOSE)


def _may_be_astray(own: set[str], flow: conntrack.Flow) -> bool:
    is_request = flow.protocol == socket.IPPROTO_UDP and flow.original.destination in own
    return is_request and (not flow.was_answered or flow.reply.source != flow.original.destination)
