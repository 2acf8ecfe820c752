"""The CNI plugin loopback, for a kubelet node that lacks upstream's. It brings up the container's lo."""

from __future__ import annotations

from typing import Any

from ..datapath.linux import veth
from ..kernel import links, netns
from ..kernel.netlink import Netlink
from ..runtimes.cni.protocol import Request
from . import plugin_call


def main() -> int:
    return plugin_call.serve(_answer)


def _answer(request: Request) -> dict[str, Any] | None:
    """The other verbs have nothing to do, since lo ends with its namespace."""
    if request.command != "ADD":
        return None
    with netns.entered_by_path(request.netns), Netlink() as inside:
        link = veth.existing(inside, "lo")
        links.bring_loopback_up(inside)
    previous: dict[str, Any] | None = request.config.get("prevResult")
    if previous:
        return previous
    address = {"address": "127.0.0.1/8", "interface": 0}
    if request.version < "1.0.0":
        address["version"] = "4"
    interface = {"name": link.name, "mac": link.mac, "sandbox": request.netns}
    return {"cniVersion": request.version, "interfaces": [interface], "ips": [address]}
