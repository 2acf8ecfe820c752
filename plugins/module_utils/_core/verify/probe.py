"""Start a stand-in for a container through the installed plugins, and send real traffic from it."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import VpcnetError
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
    address: str
    reached: tuple[str, ...]
    untested: tuple[str, ...]


def verify(network: Network, peer: str | None, targets: Sequence[Target], timeout: float) -> Outcome:
    """`targets` must answer. The VPC's router and `peer`, another node, must do so if they answer the node itself."""
    offered = {"the VPC's router": [Target(traffic.gateway())]}
    if peer:
        offered["another node"] = [Target(peer), Target(peer, _SSH)]
    # Should this process die, the namespace goes with it, and the agent takes the lease back.
    with (
        netns.throwaway() as inside,
        chain.attached(chain.Runtime([network.plugin_dir], inside), network.conflist) as made,
    ):
        address = made["ips"][0]["address"].partition("/")[0]
        if not _within(timeout, lambda: _node_connects(inside, address)):
            raise VpcnetError(f"the node cannot reach its probe at {address}: look at the node's firewall and routes")
        usable = {name: next(filter(traffic.answers, ways), None) for name, ways in offered.items()}
        due = {f"{name} ({target})": target for name, target in usable.items() if target}
        due.update({str(target): target for target in targets})
        if not due:
            raise VpcnetError(
                "nothing answers even the node, so no traffic was proved: name a host in vpcnet_verify_targets"
            )
        with netns.entered(inside):
            silent = [name for name, target in due.items() if not _reaches(target, timeout)]
        if silent:
            raise VpcnetError(f"the probe at {address} got no answer from {', '.join(silent)}. {_WHERE_TO_LOOK}")
    return Outcome(address, ("the node", *due), tuple(name for name, target in usable.items() if not target))


def _reaches(target: Target, timeout: float) -> bool:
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
        listener = socket.create_server(("", 0))
    with listener:
        return traffic.answers(Target(address, listener.getsockname()[1]))
