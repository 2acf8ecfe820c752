"""Start a stand-in for a container through the installed plugins, and send real traffic from it."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import VpcnetError
from ..ip_addresses import FAMILY_NAMES, IPV4, SOCKET_FAMILIES, family_of, first
from ..kernel import netns
from . import chain, traffic
from .traffic import Target

_SSH = 22
_WHERE_TO_LOOK = "Run `vpcnet doctor` on the node, and look at its FORWARD rules and its ENIs' security groups."


@dataclass(frozen=True)
class Network:
    conflist: Mapping[str, Any]
    plugin_dir: Path


@dataclass(frozen=True)
class Outcome:
    addresses: tuple[str, ...]
    reached: tuple[str, ...]
    untested: tuple[str, ...]


def verify(network: Network, peers: Sequence[str], targets: Sequence[Target], timeout: float) -> Outcome:
    """`targets` must answer. The VPC's router and `peers`, another node's addresses, must if they answer the node."""
    reached, untested = ["the node"], []
    # Should this process die, the namespace goes with it, and the agent takes the lease back.
    with (
        netns.throwaway() as inside,
        chain.attached(chain.Runtime([network.plugin_dir], inside), network.conflist) as made,
    ):
        addresses = tuple(first(each["address"]) for each in made["ips"])
        _check_families(targets, addresses)
        for address in addresses:
            offered = _offered(address, peers)
            due = answering_the_node(offered)
            for target in targets:
                if family_of(target.address) == family_of(address):
                    due[str(target)] = target
            answered = _prove(inside, address, due, offered, timeout)
            reached += answered
            for name in offered:
                if name not in untested and not any(each.startswith(name) for each in answered):
                    untested.append(name)
    return Outcome(addresses, tuple(reached), tuple(untested))


def _check_families(targets: Sequence[Target], addresses: Sequence[str]) -> None:
    families = {family_of(address) for address in addresses}
    for target in targets:
        family = family_of(target.address)
        if family not in families:
            raise VpcnetError(
                f"vpcnet_verify_targets has {target}, but containers on this node have no {FAMILY_NAMES[family]}: "
                "name an address of a family that they have"
            )


def _offered(address: str, peers: Sequence[str]) -> dict[str, list[Target]]:
    """What may answer this address, each with the ways to ask it."""
    family = family_of(address)
    router = [Target(traffic.gateway())] if family == IPV4 else traffic.of_ipv6_subnet(address)
    offered = {"the VPC's router": router}
    for peer in peers:
        if family_of(peer) == family:
            offered["another node"] = [Target(peer), Target(peer, _SSH)]
    return offered


def answering_the_node(offered: Mapping[str, list[Target]]) -> dict[str, Target]:
    """Of each, the first way that works."""
    found = {}
    for name, ways in offered.items():
        for target in ways:
            if traffic.answers(target):
                found[f"{name} ({target})"] = target
                break
    return found


def _prove(
    inside: int, address: str, due: Mapping[str, Target], offered: Mapping[str, list[Target]], timeout: float
) -> list[str]:
    """Returns the names of what has answered the probe."""
    require_way_in(inside, address, timeout)
    with netns.entered(inside):
        silent = [name for name, target in due.items() if not reaches(target, timeout)]
        if silent:
            raise VpcnetError(f"the probe at {address} got no answer from {', '.join(silent)}. {_WHERE_TO_LOOK}")
        if due:
            return list(due)
        # The node need not have an IPv6 address of its own, and then nothing answers it.
        if family_of(address) != IPV4:
            for name, ways in offered.items():
                for target in ways:
                    if reaches(target, timeout):
                        return [f"{name} ({target})"]
    raise VpcnetError(
        f"nothing answers even the node over {FAMILY_NAMES[family_of(address)]}, so no traffic was proved: "
        "name a host in vpcnet_verify_targets"
    )


def require_way_in(inside: int, address: str, timeout: float) -> None:
    if not _within(timeout, lambda: _node_connects(inside, address)):
        raise VpcnetError(f"the node cannot reach its probe at {address}: look at the node's firewall and routes")


def reaches(target: Target, timeout: float) -> bool:
    return _within(timeout, lambda: traffic.answers(target))


def _within(timeout: float, succeeds: Callable[[], bool]) -> bool:
    """The VPC takes a moment to route a new address."""
    deadline = time.monotonic() + timeout
    while not succeeds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def _node_connects(inside: int, address: str) -> bool:
    with netns.entered(inside):
        listener = socket.create_server(("", 0), family=SOCKET_FAMILIES[family_of(address)])
    with listener:
        return traffic.answers(Target(address, listener.getsockname()[1]))
