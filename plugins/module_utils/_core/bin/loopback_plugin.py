"""The CNI plugin loopback, for a kubelet node that lacks upstream's. It brings up the container's lo."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from ..cni import protocol
from ..cni.protocol import Request
from ..datapath.linux import veth
from ..errors import VpcnetError
from ..kernel import links, netns
from ..kernel.netlink import Netlink


def main() -> int:
    config = sys.stdin.buffer.read(protocol.MAX_INPUT + 1)
    try:
        answer, status = _answer(protocol.parse_request(os.environ, config)), 0
    except VpcnetError as error:
        answer, status = protocol.error_result(error, protocol.version_of(config)), 1
    if answer:
        json.dump(answer, sys.stdout)
    return status


def _answer(request: Request) -> dict[str, Any] | None:
    """The other verbs have nothing to do, since lo ends with its namespace."""
    if request.command == "VERSION":
        return protocol.version_result(request)
    if request.command != "ADD":
        return None
    with netns.entered_by_path(request.netns), Netlink() as inside:
        link = veth.existing(inside, "lo")
        links.change(inside, link, up=True)
    address = {"address": "127.0.0.1/8", "interface": 0, **({"version": "4"} if request.version < "1.0.0" else {})}
    interface = {"name": link.name, "mac": link.mac, "sandbox": request.netns}
    return request.config.get("prevResult") or {"cniVersion": request.version, "interfaces": [interface], "ips": [address]}
