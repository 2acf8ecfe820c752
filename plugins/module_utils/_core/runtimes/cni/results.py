"""The result of the main plugin's ADD."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from ...ip_addresses import IPV4, family_of, single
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


def added(request: Request, host: Interface, container: Interface, gateways: Mapping[str, str]) -> dict[str, Any]:
    """`gateways` has that of each address. podman fails on a result without the MACs."""
    result = previous(request)
    ends = [{"name": end.name, "mac": end.mac, "mtu": end.mtu} for end in (host, container)]
    ends[1]["sandbox"] = request.netns
    if request.version < "1.1.0":
        ends = [{key: value for key, value in end.items() if key != "mtu"} for end in ends]
    ips: list[dict[str, Any]] = []
    routes: list[dict[str, Any]] = []
    for address, gateway in gateways.items():
        is_ipv4 = family_of(address) == IPV4
        version = {"version": "4" if is_ipv4 else "6"} if request.version < "1.0.0" else {}
        ips.append(
            {"address": single(address), "gateway": gateway, "interface": len(result["interfaces"]) + 1, **version}
        )
        routes.append({"dst": "0.0.0.0/0" if is_ipv4 else "::/0", "gw": gateway})
        if is_ipv4:
            routes.append({"dst": single(gateway), **({} if request.version < "1.1.0" else {"scope": _LINK_SCOPE})})
    return {
        **result,
        "cniVersion": request.version,
        "interfaces": [*result["interfaces"], *ends],
        "ips": [*result["ips"], *ips],
        "routes": [*result["routes"], *routes],
        "dns": request.config.get("dns") or result.get("dns") or {},
    }
