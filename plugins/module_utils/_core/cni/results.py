"""The result of the main plugin's ADD."""

from __future__ import annotations

from typing import Any, Protocol

from .protocol import CniError, Code, Request

_LINK_SCOPE = 253


class Interface(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def mac(self) -> str: ...

    @property
    def mtu(self) -> int: ...


def previous(request: Request) -> dict[str, Any]:
    """The result of the plugins before this one, with its three lists always there."""
    given = request.config.get("prevResult") or {}
    if isinstance(given, dict):
        lists = {key: given.get(key) or [] for key in ("interfaces", "ips", "routes")}
        if all(isinstance(items, list) and all(isinstance(item, dict) for item in items) for items in lists.values()):
            return {**given, **lists}
    raise CniError(Code.UNDECODABLE, "prevResult is not a CNI result: pass on what ADD returned")


def added(request: Request, host: Interface, container: Interface, address: str, gateway: str) -> dict[str, Any]:
    """podman fails on a result without the MACs."""
    result = previous(request)
    ends = [{"name": end.name, "mac": end.mac, "mtu": end.mtu} for end in (host, container)]
    ends[1]["sandbox"] = request.netns
    if request.version < "1.1.0":
        ends = [{key: value for key, value in end.items() if key != "mtu"} for end in ends]
    ip = {"address": f"{address}/32", "gateway": gateway, "interface": len(result["interfaces"]) + 1}
    to_gateway = {"dst": f"{gateway}/32", **({} if request.version < "1.1.0" else {"scope": _LINK_SCOPE})}
    return {
        **result,
        "cniVersion": request.version,
        "interfaces": [*result["interfaces"], *ends],
        "ips": [*result["ips"], {**ip, "version": "4"} if request.version < "1.0.0" else ip],
        "routes": [*result["routes"], {"dst": "0.0.0.0/0", "gw": gateway}, to_gateway],
        "dns": request.config.get("dns") or result.get("dns") or {},
    }
