"""The calls of bin/cni_plugin.py, which CNI runtimes and netavark both run.

It sends each variable and a NUL, two more NULs, and its input. Back comes the exit status, then JSON.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .. import messages
from ..errors import InvalidInput
from ..kernel import netns
from ..ports import mappings
from . import server
from .cni import protocol as cni
from .cni.protocol import CniError, Code
from .podman import protocol as netavark
from .server import Caller, Restarting

NETAVARK_COMMAND = "NETAVARK_COMMAND"
_MAX_BYTES = messages.MAX_BYTES + (1 << 18)  # the input, and the variables before it


@dataclass
class Call:
    caller: Caller
    variables: dict[str, str] = field(default_factory=dict)
    config: bytes = b""

    @property
    def has_too_many_ports(self) -> bool:
        """For a config that is too long to be read."""
        return len(self.config) > messages.MAX_BYTES and self.config.lower().count(b'"hostport"') > mappings.MOST_PORTS

    def reply(self, document: dict[str, Any] | None = None, status: bytes = b"0") -> None:
        body = b"" if document is None else json.dumps(document).encode() + b"\n"
        self.caller.send(status + body)

    def namespace(self, named: str) -> int:
        """The container's, which the plugin has opened. `named` is how the runtime gave it."""
        if not self.caller.descriptors:
            cause = self.variables.get("NETNS_ERROR", "the plugin passed no descriptor")
            raise CniError(Code.INVALID_ENVIRONMENT, f"cannot open {named} ({cause}): give an existing namespace")
        namespace = self.caller.descriptors[0]
        if not netns.is_network_namespace(namespace):
            raise CniError(Code.INVALID_ENVIRONMENT, f"{named} is not a network namespace: give the container's")
        if netns.is_current(namespace):
            raise CniError(Code.INVALID_ENVIRONMENT, f"{named} is the host's namespace: give the container's")
        return namespace


def answer(for_cni: Callable[[Call], None], for_netavark: Callable[[Call], None], caller: Caller) -> None:
    call = Call(caller)
    try:
        _receive(call)
        if NETAVARK_COMMAND in call.variables:
            for_netavark(call)
        elif call.has_too_many_ports and call.variables.get("CNI_COMMAND") == "DEL":
            call.reply()  # its ADD was refused, and the runtime would repeat a DEL that fails for ever
        elif call.has_too_many_ports:
            raise InvalidInput(mappings.TOO_MANY)
        else:
            for_cni(call)
    except Restarting:
        call.reply(status=b"R")
    except Exception as error:
        if NETAVARK_COMMAND in call.variables:
            call.reply(netavark.error_result(server.refusal(error, call.variables[NETAVARK_COMMAND])), b"1")
        else:
            names = (call.variables.get(name, "") for name in ("CNI_COMMAND", "CNI_CONTAINERID"))
            call.reply(cni.error_result(server.refusal(error, *names), cni.version_of(call.config)), b"1")


def _receive(call: Call) -> None:
    call.caller.require_root()
    data, is_too_long = bytearray(), False
    while not is_too_long and (part := call.caller.receive()):
        data += part
        is_too_long = len(data) > _MAX_BYTES or len(data) - data.find(b"\0\0\0") > messages.MAX_BYTES + 4
    variables, _, config = bytes(data).partition(b"\0\0\0")
    for pair in os.fsdecode(variables).split("\0"):
        name, _, value = pair.partition("=")
        call.variables[name] = value
    if is_too_long:
        raise CniError(Code.UNDECODABLE, "the request is over 1 MiB: shorten the network config")
    call.config = config
