"""Observe the node's addresses, routes and rules, and apply fixes to them."""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ...errors import KernelError, MissingLibrary, VpcnetError
from ...kernel import links, netlink, sysctl
from ...kernel.netlink import Netlink
from .. import firewall
from ..plan import LOOPBACK, PROTOCOL, Address, Fix, KernelState, LinkUp, Mtu, NodeLink, Route, Rule, Sysctl
from . import nftables

_LABEL = f"{LOOPBACK}:vpcnet"
_UNREACHABLE = 7
_LINK_SCOPE = 253
_ONLINK = 4
_NO_PREFIX_ROUTE = 0x200
_GET_ADDRESS, _PEER, _LOCAL, _ADDRESS_LABEL = 22, 1, 2, 3
_ADDRESS = struct.Struct("=B3xI")  # family and link
# Containers and ENIs come and go while a pass runs.
_OVERTAKEN = frozenset({errno.ENODEV, errno.ENOENT, errno.ESRCH, errno.EADDRNOTAVAIL, errno.ENETDOWN})


def node_links() -> dict[str, NodeLink]:
    with Netlink() as channel:
        found = links.every(channel)
    return {each.name: NodeLink(each.index, each.name, each.mac, each.mtu, each.up, each.alias) for each in found}


def peers(found: Mapping[str, NodeLink]) -> frozenset[Address]:
    """The addresses that have a peer, as those on containers' links do."""
    return frozenset(address for address in _addresses(found) if address.peer)


def observe(
    found: Mapping[str, NodeLink], sysctl_paths: Iterable[str], metadata: tuple[str, int] | None
) -> KernelState:
    names = {link.index: link.name for link in found.values()}
    addresses = _addresses(found)
    ours = (each for each in _listed("get_routes") if each["proto"] == PROTOCOL)
    routes = frozenset(
        _route(each, names) for each in ours if each["type"] == _UNREACHABLE or each.get_attr("RTA_OIF") in names
    )
    rules = frozenset(_rule(each) for each in _listed("get_rules") if each.get_attr("FRA_PROTOCOL") == PROTOCOL)
    values = {}
    for path in sysctl_paths:
        with suppress(VpcnetError):  # its link has just gone
            values[path] = sysctl.read(path).strip()
    labelled = frozenset(address for address, label in addresses.items() if label == _LABEL)
    return KernelState(found, frozenset(addresses), labelled, routes, rules, values, nftables.digests(), metadata)


def apply(fixes: Sequence[Fix], kernel: KernelState) -> list[Fix]:
    """Returns those that could not be applied because their link went away. Any other failure is raised at the end."""
    overtaken, failure = [], None
    with _socket() as route:
        for fix in fixes:
            try:
                _apply(route, fix, kernel)
            except KernelError as error:
                if error.errno in _OVERTAKEN:
                    overtaken.append(fix)
                else:
                    failure = failure or error
    if failure:
        raise failure
    return overtaken


@contextmanager
def _socket() -> Iterator[Any]:
    try:
        from pyroute2 import IPRoute
    except ImportError as error:
        raise MissingLibrary("pyroute2") from error
    with IPRoute(groups=0) as route:
        yield route


def _apply(route: Any, fix: Fix, kernel: KernelState) -> None:
    from pyroute2 import NetlinkError

    item = fix.item
    try:
        if isinstance(item, firewall.Table):
            nftables.install(item)
        elif isinstance(item, Sysctl):
            sysctl.write(item.path, item.value)
        elif isinstance(item, LinkUp):
            route.link("set", index=kernel.links[item.link].index, state="up")
        elif isinstance(item, Mtu):
            route.link("set", index=kernel.links[item.link].index, mtu=item.mtu)
        elif isinstance(item, Address):
            route.addr("del" if fix.remove else "replace", **_address_request(item, kernel))
        elif isinstance(item, Route):
            route.route("del" if fix.remove else "replace", **_route_request(item, kernel))
        else:
            route.rule("del" if fix.remove else "add", **_rule_request(item))
    except NetlinkError as error:
        if error.code != errno.EEXIST:
            raise KernelError(f"cannot {fix}: {os.strerror(error.code)}", error.code) from None


def _addresses(found: Mapping[str, NodeLink]) -> dict[Address, str]:
    """Each with its label. Any container's start interrupts this listing, and pyroute2 is too slow to get through."""
    names = {link.index: link.name for link in found.values()}
    with Netlink() as channel:
        answers = channel.request("list the addresses", _GET_ADDRESS, _ADDRESS.pack(socket.AF_INET, 0), netlink.DUMP)
    labels = {}
    for answer in answers:
        index, each = _ADDRESS.unpack_from(answer)[1], netlink.attributes(answer[_ADDRESS.size :])
        if index in names and _LOCAL in each:
            local, peer = socket.inet_ntoa(each[_LOCAL]), socket.inet_ntoa(each.get(_PEER, each[_LOCAL]))
            label = os.fsdecode(each.get(_ADDRESS_LABEL, b"").rstrip(b"\0"))
            labels[Address(names[index], local, "" if peer == local else peer)] = label
    return labels


def _listed(method: str) -> list[Any]:
    tries_left = netlink.DUMP_TRIES
    while True:
        with _socket() as route:
            from pyroute2 import NetlinkDumpInterrupted, NetlinkError

            try:
                return list(getattr(route, method)(family=socket.AF_INET))
            except NetlinkError as error:
                tries_left -= 1
                if not (tries_left and isinstance(error, NetlinkDumpInterrupted)):
                    raise KernelError(f"cannot list the routes and rules: {error}") from None


def _address_request(address: Address, kernel: KernelState) -> dict[str, Any]:
    request = {"index": kernel.links[address.link].index, "local": address.local, "prefixlen": 32}
    if address.peer:
        return {**request, "address": address.peer, "scope": _LINK_SCOPE, "flags": _NO_PREFIX_ROUTE}
    return {**request, "address": address.local, **({"label": _LABEL} if address.link == LOOPBACK else {})}


def _route(message: Any, names: Mapping[int, str]) -> Route:
    return Route(
        table=message.get_attr("RTA_TABLE"),
        destination=f"{message.get_attr('RTA_DST') or '0.0.0.0'}/{message['dst_len']}",
        link="" if message["type"] == _UNREACHABLE else names[message.get_attr("RTA_OIF")],
        gateway=message.get_attr("RTA_GATEWAY") or "",
        metric=message.get_attr("RTA_PRIORITY") or 0,
    )


def _route_request(route: Route, kernel: KernelState) -> dict[str, Any]:
    request = {"dst": route.destination, "table": route.table, "proto": PROTOCOL, "priority": route.metric, "scope": 0}
    if not route.link:
        return {**request, "type": "unreachable"}
    request["oif"] = kernel.links[route.link].index
    return {**request, "gateway": route.gateway, "flags": _ONLINK} if route.gateway else request


def _rule(message: Any) -> Rule:
    source, destination = message.get_attr("FRA_SRC"), message.get_attr("FRA_DST")
    return Rule(
        priority=message.get_attr("FRA_PRIORITY") or 0,
        table=message.get_attr("FRA_TABLE"),
        source=f"{source}/{message['src_len']}" if source else "",
        destination=f"{destination}/{message['dst_len']}" if destination else "",
        mark=message.get_attr("FRA_FWMARK") or 0,
    )


def _rule_request(rule: Rule) -> dict[str, Any]:
    request: dict[str, Any] = {"priority": rule.priority, "table": rule.table, "protocol": PROTOCOL}
    for key, cidr in (("src", rule.source), ("dst", rule.destination)):
        if cidr:
            request[key], request[f"{key}_len"] = cidr.split("/")[0], int(cidr.split("/")[1])
    return {**request, "fwmark": rule.mark, "fwmask": firewall.MASK} if rule.mark else request
