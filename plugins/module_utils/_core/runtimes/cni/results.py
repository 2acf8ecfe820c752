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
        if all(_is_list_of_objects(each) for each in lists.values()):
            return {**given, **lists}
    raise CniError(Code.UNDECODABLE, "prevResult is not a CNI result: pass on what ADD returned")


def added(request: Request, host: Interface, container: Interface, gateways: Mapping[str, str]) -> dict[str, Any]:
    """`gateways` has that of each address. podman fails on a result without the MACs."""
    result = previous(request)
    ends = [_interface(request, host), {**_interface(request, container), "sandbox": request.netns}]
    ips: list[dict[str, Any]] = []
    routes: list[dict[str, Any]] = []
    for address, gateway in gateways.items():
        is_ipv4 = family_of(address) == IPV4
        ip = {"address": single(address), "gateway": gateway, "interface": len(result["interfaces"]) + 1}
        if request.version < "1.0.0":
            ip["version"] = "4" if is_ipv4 else "6"
        ips.append(ip)
        routes.append({"dst": "0.0.0.0/0" if is_ipv4 else "::/0", "gw": gateway})
        if is_ipv4:
            to_gateway: dict[str, Any] = {"dst": single(gateway)}
            if request.version >= "1.1.0":
                to_gateway["scope"] = _LINK_SCOPE
            routes.append(to_gateway)
    return {
        **result,
        "cniVersion": request.version,
        "interfaces": [*result["interfaces"], *ends],
        "ips": [*result["ips"], *ips],
        "routes": [*result["routes"], *routes],
        "dns": request.config.get("dns") or result.get("dns") or {},
    }


def _interface(request: Request, end: Interface) -> dict[str, Any]:
    found: dict[str, Any] = {"name": end.name, "mac": end.mac}
    if request.version >= "1.1.0":
        found["mtu"] = end.mtu
    return found


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
