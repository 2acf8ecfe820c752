"""aws-node's routing rules and route tables: take them away once ours are there, and make them before ours go."""

from __future__ import annotations

import errno
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..changes import Change
from ..datapath.guards import filters
from ..datapath.model import DEFAULT, FROM_POOL, GATEWAY, MAIN, PROTOCOL, TO_POOL
from ..errors import KernelError
from ..ip_addresses import single
from ..kernel import links as kernel_links
from ..kernel import routes
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..kernel.routes import Address, Route, Rule
from ..node.aws_node_traces import MARK_RULE
from ..pool.model import Eni, NodeState
from .pods import Pod

_TO_SERVICE, _FROM_ENI = 1535, 32765


def rules() -> list[Rule]:
    """Those that may be aws-node's."""
    with Netlink() as channel:
        return [replace(rule, takes_all=False) for rule in routes.rules(channel) if not rule.protocol]


def service_cidrs() -> list[str]:
    """Those of AWS_EXTERNAL_SERVICE_CIDRS. aws-node deletes any other rule of that kind when it starts."""
    return sorted({rule.destination or DEFAULT for rule in rules() if _is_to_service(rule)})


def _is_to_service(rule: Rule) -> bool:
    return rule == Rule(MAIN, _TO_SERVICE, destination=rule.destination)


def removals(node: NodeState, links: Mapping[str, Link], addresses: Collection[str]) -> list[Change]:
    """`addresses` are those that aws-node may have a rule for, also of pods that have ended."""
    enis = dict(_secondary_enis(node, links))
    own = {single(eni.address) for eni in enis.values()}
    pods = set(map(single, addresses))
    changes = []
    for rule in rules():
        if _is_theirs(rule, pods, own):
            changes.append(Change(f"remove aws-node's {rule}", partial(_delete_rule, rule)))
    tables = {(link.index, eni.device + 1) for link, eni in enis.items()}
    with Netlink() as channel:
        found = [each for each in routes.routes(channel, _protocol()) if (each.link, each.table) in tables]
    defaults = [each for each in found if each.destination == DEFAULT]
    to_routers = [each for each in found if each.link_scope and each.destination.endswith("/32")]
    for route in defaults + to_routers:
        changes.append(Change(f"remove aws-node's {_in_words(route)}", partial(_delete, route)))
    return changes


def _is_theirs(rule: Rule, pods: Collection[str], enis: Collection[str]) -> bool:
    """`pods` and `enis` are their addresses, as CIDRs."""
    if rule.priority == TO_POOL:
        return rule.table == MAIN and not rule.source and rule.destination in pods
    if rule.priority == FROM_POOL:
        return rule.source in pods
    if rule.priority == _FROM_ENI:
        return rule.source in enis
    return rule == MARK_RULE or _is_to_service(rule)


def restorations(
    node: NodeState, links: Mapping[str, Link], pods: Sequence[Pod], services: Sequence[str]
) -> list[Change]:
    """The tables come before the rules that lead to them."""
    with Netlink() as channel:
        present = routes.routes(channel)
    wanted: list[Route[int] | Rule] = []
    for link, eni in _secondary_enis(node, links):
        table = eni.device + 1
        if router := _router_of(link, present):
            wanted.append(Route(table, single(router), link.index, protocol=_protocol(), link_scope=True))
            wanted.append(Route(table, DEFAULT, link.index, router, protocol=_protocol()))
            wanted.append(Rule(table, _FROM_ENI, source=single(eni.address)))
    wanted.append(MARK_RULE)
    wanted += [Rule(MAIN, _TO_SERVICE, destination="" if cidr == DEFAULT else cidr) for cidr in services]
    for pod in pods:
        address = pod.lease.address
        wanted.append(Rule(MAIN, TO_POOL, destination=single(address)))
        block = node.block_of(address)
        if block and node.enis[block.eni].role == "pool":
            wanted.append(Rule(node.enis[block.eni].device + 1, FROM_POOL, source=single(address)))
    there = {*present, *rules()}
    return [Change(f"set aws-node's {_in_words(each)}", partial(_set, each)) for each in wanted if each not in there]


def _router_of(link: Link, present: Sequence[Route[int]]) -> str | None:
    for route in present:
        if route.link == link.index and route.destination == DEFAULT and route.gateway:
            return route.gateway
    return None


def in_its_tables(node: NodeState, links: Mapping[str, Link]) -> list[int]:
    """The tables that aws-node would use for an ENI, and that have a default route through another link."""
    wanted = {eni.device + 1: link.index for link, eni in _secondary_enis(node, links)}
    with Netlink() as channel:
        defaults = [each for each in routes.routes(channel) if each.destination == DEFAULT]
    return sorted({each.table for each in defaults if each.table in wanted and each.link != wanted[each.table]})


def take_link(pod: Pod, alias: str) -> None:
    """Give it what ADD gives a link. The route comes first, or the node would send from the gateway's address."""
    _set(Route(MAIN, single(pod.lease.address), pod.link.index, protocol=PROTOCOL))
    _set(Address(pod.link.index, GATEWAY, pod.lease.address))
    with Netlink() as channel:
        kernel_links.change(channel, pod.link, alias=alias)


def give_link_back(pod: Pod) -> None:
    """The link keeps the gateway's address. Our pods ask for it by ARP, and the kernel would drop the route with it."""
    _set(Route(MAIN, single(pod.lease.address), pod.link.index, protocol=_protocol()))
    with Netlink() as channel:
        filters.take_off(channel, pod.lease)
        kernel_links.change(channel, pod.link, alias="")


def keep_eni_addresses(node: NodeState, links: Mapping[str, Link]) -> None:
    """The pool takes off an ENI's address that has its subnet's length. With its last, the routes would go too."""
    for link, eni in _secondary_enis(node, links):
        _set(Address(link.index, eni.address))


def _protocol() -> int:
    """That of aws-node's routes. Its rules have none."""
    return routes.protocol_named("boot")


def _secondary_enis(node: NodeState, links: Mapping[str, Link]) -> Iterator[tuple[Link, Eni]]:
    by_mac = kernel_links.by_mac(links.values())
    for eni in node.enis.values():
        if eni.role == "pool" and eni.state == "attached" and eni.mac in by_mac:
            yield by_mac[eni.mac], eni


def _delete_rule(rule: Rule) -> None:
    """A request without a protocol deletes the first rule that matches, which may be our own for the same address."""
    twin = replace(rule, protocol=PROTOCOL)
    with Netlink() as channel:
        alike = [each for each in routes.rules(channel) if replace(each, takes_all=False) in (rule, twin)]
    if all(each.protocol == PROTOCOL for each in alike):
        return
    if alike[0].protocol == PROTOCOL:
        _delete(twin)
        _set(twin)
    _delete(rule)


def _set(entry: routes.Entry) -> None:
    with Netlink() as channel:
        try:
            routes.add(channel, entry, f"set the {_in_words(entry)}", replace=not isinstance(entry, Rule))
        except KernelError as error:
            if error.errno != errno.EEXIST:
                raise


def _delete(entry: routes.Entry) -> None:
    with Netlink() as channel:
        try:
            routes.delete(channel, entry, f"remove the {_in_words(entry)}")
        except KernelError as error:
            if error.errno not in (errno.ENOENT, errno.ESRCH, errno.EADDRNOTAVAIL, errno.ENODEV):
                raise


def _in_words(entry: routes.Entry) -> str:
    if isinstance(entry, Address):
        return f"address {entry.local}"
    if isinstance(entry, Route):
        return f"route {entry.destination} table {entry.table}"
    return str(entry)
