"""aws-node's routing rules and route tables: take them away once ours are there, and make them before ours go."""

from __future__ import annotations

import errno
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..changes import Change
from ..datapath.model import BY_MARK, DEFAULT, FROM_POOL, GATEWAY, MAIN, PROTOCOL, TO_POOL
from ..errors import KernelError
from ..ip_addresses import single
from ..kernel import links as kernel_links
from ..kernel import routes
from ..kernel.links import Link
from ..kernel.netlink import Netlink
from ..kernel.routes import Address, Route, Rule
from ..pool.model import Eni, NodeState
from .pods import Pod

MARK = 0x80
_FROM_ENI = 32765
_BOOT = 3  # the protocol of its routes; its rules have none
_BY_MARK = Rule(MAIN, BY_MARK, mark=MARK, mask=MARK)


def rules() -> list[Rule]:
    """Those that may be aws-node's."""
    with Netlink() as channel:
        return [replace(rule, takes_all=False) for rule in routes.rules(channel) if not rule.protocol]


def removals(node: NodeState, links: Mapping[str, Link], addresses: Collection[str]) -> list[Change]:
    """`addresses` are those that aws-node may have a rule for, also of pods that have ended."""
    enis = dict(_secondary_enis(node, links))
    own = {single(eni.address) for eni in enis.values()}
    pods = set(map(single, addresses))
    theirs = [
        rule
        for rule in rules()
        if rule == _BY_MARK
        or (rule.priority, rule.table, rule.source, rule.destination in pods) == (TO_POOL, MAIN, "", True)
        or (rule.priority == FROM_POOL and rule.source in pods)
        or (rule.priority == _FROM_ENI and rule.source in own)
    ]
    tables = {(link.index, eni.device + 1) for link, eni in enis.items()}
    with Netlink() as channel:
        found = [each for each in routes.routes(channel, _BOOT) if (each.index, each.table) in tables]
    in_tables = [each for each in found if each.destination == DEFAULT]
    in_tables += [each for each in found if each.link_scope and each.destination.endswith("/32")]
    return [
        *(Change(f"remove aws-node's {_in_words(rule)}", partial(_delete_rule, rule)) for rule in theirs),
        *(Change(f"remove aws-node's {_in_words(route)}", partial(_delete, route)) for route in in_tables),
    ]


def restorations(node: NodeState, links: Mapping[str, Link], pods: Sequence[Pod]) -> list[Change]:
    """The tables come before the rules that lead to them."""
    with Netlink() as channel:
        present = routes.routes(channel)
    wanted: list[Route | Rule] = []
    for link, eni in _secondary_enis(node, links):
        table = eni.device + 1
        defaults = (each for each in present if (each.index, each.destination) == (link.index, DEFAULT))
        if router := next((each.gateway for each in defaults if each.gateway), None):
            wanted.append(Route(table, single(router), _BOOT, link.index, link_scope=True))
            wanted.append(Route(table, DEFAULT, _BOOT, link.index, router))
            wanted.append(Rule(table, _FROM_ENI, source=single(eni.address)))
    wanted.append(_BY_MARK)
    for address in (pod.lease.address for pod in pods):
        wanted.append(Rule(MAIN, TO_POOL, destination=single(address)))
        block = node.block_of(address)
        if block and node.enis[block.eni].role == "pool":
            wanted.append(Rule(node.enis[block.eni].device + 1, FROM_POOL, source=single(address)))
    there = {*present, *rules()}
    return [Change(f"set aws-node's {_in_words(each)}", partial(_set, each)) for each in wanted if each not in there]


def in_its_tables(node: NodeState, links: Mapping[str, Link]) -> list[int]:
    """The tables that aws-node would use for an ENI, and that have a default route through another link."""
    wanted = {eni.device + 1: link.index for link, eni in _secondary_enis(node, links)}
    with Netlink() as channel:
        defaults = [each for each in routes.routes(channel) if each.destination == DEFAULT]
    return sorted({each.table for each in defaults if wanted.get(each.table, each.index) != each.index})


def take_link(pod: Pod, alias: str) -> None:
    """Give it what ADD gives a link. The route comes first, or the node would send from the gateway's address."""
    _set(Route(MAIN, single(pod.lease.address), PROTOCOL, pod.link.index))
    _set(Address(pod.link.index, GATEWAY, pod.lease.address))
    with Netlink() as channel:
        kernel_links.change(channel, pod.link, alias=alias)


def give_link_back(pod: Pod) -> None:
    """The link keeps the gateway's address. Our pods ask for it by ARP, and the kernel would drop the route with it."""
    _set(Route(MAIN, single(pod.lease.address), _BOOT, pod.link.index))
    with Netlink() as channel:
        kernel_links.change(channel, pod.link, alias="")


def keep_eni_addresses(node: NodeState, links: Mapping[str, Link]) -> None:
    """The pool takes off an ENI's address that has its subnet's length. With its last, the routes would go too."""
    for link, eni in _secondary_enis(node, links):
        _set(Address(link.index, eni.address))


def _secondary_enis(node: NodeState, links: Mapping[str, Link]) -> Iterator[tuple[Link, Eni]]:
    by_mac = {link.mac: link for link in sorted(links.values(), key=lambda link: -link.index)}
    for eni in node.enis.values():
        if eni.role == "pool" and eni.state == "attached" and eni.mac in by_mac:
            yield by_mac[eni.mac], eni


def _delete_rule(rule: Rule) -> None:
    """A request without a protocol deletes the first rule that matches, which may be our own for the same address."""
    twin = replace(rule, protocol=PROTOCOL)
    with Netlink() as channel:
        alike = [each for each in routes.rules(channel) if replace(each, takes_all=False) in (rule, twin)]
    if any(not each.protocol for each in alike):
        if alike[0].protocol:
            _delete(twin)
            _set(twin)
        _delete(rule)


def _set(entry: Address | Route | Rule) -> None:
    with Netlink() as channel:
        try:
            routes.add(channel, entry, f"set the {_in_words(entry)}", replace=not isinstance(entry, Rule))
        except KernelError as error:
            if error.errno != errno.EEXIST:
                raise


def _delete(entry: Address | Route | Rule) -> None:
    with Netlink() as channel:
        try:
            routes.delete(channel, entry, f"remove the {_in_words(entry)}")
        except KernelError as error:
            if error.errno not in (errno.ENOENT, errno.ESRCH, errno.EADDRNOTAVAIL, errno.ENODEV):
                raise


def _in_words(entry: Address | Route | Rule) -> str:
    if isinstance(entry, Address):
        return f"address {entry.local}"
    if isinstance(entry, Route):
        return f"route {entry.destination} table {entry.table}"
    match = f"from {entry.source}" if entry.source else f"to {entry.destination}" if entry.destination else ""
    return f"rule {entry.priority} {match or f'fwmark {entry.mark:#x}'} lookup {entry.table}"
