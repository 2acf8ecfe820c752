"""Start a stand-in for a container through the installed plugins, and send real traffic from it."""

from __future__ import annotations

import ctypes
import json
import os
import socket
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import KernelError, VpcnetError
from ..kernel import netns
from . import traffic
from .traffic import Target

# Runs a plugin with these variables and this input, and gives its exit status, output and error output.
Invoke = Callable[[Path, Mapping[str, str], str], tuple[int, str, str]]

_CLONE_NEWNET = 0x40000000
_SSH = 22
_WHERE_TO_LOOK = (
    "Look at the node's FORWARD rules and its ENIs' security groups, and run the playbook vpcnet.cni.audit."
)


@dataclass(frozen=True)
class Network:
    conflist: Mapping[str, Any]
    plugin_dir: Path


@dataclass(frozen=True)
class Outcome:
    address: str
    reached: tuple[str, ...]
    untested: tuple[str, ...]


def verify(invoke: Invoke, network: Network, peer: str | None, targets: Sequence[Target], timeout: float) -> Outcome:
    """`targets` must answer. The VPC's router and `peer`, another node, must do so if they answer the node itself."""
    offered = {"the VPC's router": [Target(traffic.gateway())]}
    if peer:
        offered["another node"] = [Target(peer), Target(peer, _SSH)]
    with _namespace() as inside, _attached(invoke, network, inside) as address:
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


@contextmanager
def _namespace() -> Iterator[int]:
    """It has no name, so it ends with this process whatever happens, and the agent then takes the lease back."""
    with open("/proc/self/ns/net", "rb") as home, netns.entered(home.fileno()):
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
            raise KernelError(f"cannot create a network namespace: {os.strerror(ctypes.get_errno())}")
        inside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        yield inside
    finally:
        os.close(inside)


@contextmanager
def _attached(invoke: Invoke, network: Network, inside: int) -> Iterator[str]:
    variables = {
        "CNI_CONTAINERID": f"vpcnet-probe-{uuid.uuid4().hex[:12]}",
        "CNI_NETNS": f"/proc/{os.getpid()}/fd/{inside}",
        "CNI_IFNAME": "eth0",
        "CNI_PATH": str(network.plugin_dir),
    }
    plugins = list(network.conflist["plugins"])
    shared: dict[str, Any] = {key: network.conflist.get(key) for key in ("cniVersion", "name")}

    def call(verb: str, plugin: Mapping[str, Any]) -> str:
        return _call(invoke, network.plugin_dir, {**variables, "CNI_COMMAND": verb}, {**plugin, **shared})

    try:
        for plugin in plugins:
            shared["prevResult"] = json.loads(call("ADD", plugin))
        yield shared["prevResult"]["ips"][0]["address"].partition("/")[0]
    except BaseException:
        for plugin in reversed(plugins):
            with suppress(VpcnetError):  # the first failure is the one to tell
                call("DEL", plugin)
        raise
    for plugin in reversed(plugins):
        call("DEL", plugin)


def _call(invoke: Invoke, folder: Path, variables: Mapping[str, str], config: Mapping[str, Any]) -> str:
    program = folder / config["type"]
    if not program.is_file():
        raise VpcnetError(f"the CNI plugin {program} is missing: install it, or run the playbook vpcnet.cni.site")
    status, stdout, stderr = invoke(program, variables, json.dumps(config))
    if not status:
        return stdout
    try:
        reason = json.loads(stdout)["msg"]
    except (ValueError, KeyError, TypeError):
        reason = (stderr or stdout).strip()[-400:]
    raise VpcnetError(f"{variables['CNI_COMMAND']} of the probe failed in {program}: {reason}")
