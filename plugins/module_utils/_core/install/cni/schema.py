"""The JSON Schema of a conflist. A plugin that is not listed here needs only a type."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from ... import schemas, spelling
from ...errors import InvalidInput

_STRING = {"type": "string"}
_SWITCH = {"type": "boolean"}
_OBJECT = {"type": "object"}
_COUNT = {"type": "integer", "minimum": 0}
_STRINGS = {"type": "array", "items": _STRING}
_MTU = {"type": "integer", "minimum": 0, "maximum": 65535}
_VLAN = {"type": "integer", "minimum": 0, "maximum": 4094}
_BACKEND = {"enum": ["iptables", "nftables"]}
_VERSION = {"enum": ["0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"]}

_COMMON = {
    "type": _STRING,
    "name": _STRING,
    "cniVersion": _STRING,
    "capabilities": {"type": "object", "additionalProperties": _SWITCH},
    "args": _OBJECT,
    "runtimeConfig": _OBJECT,
    "ipam": {"type": "object", "properties": {"type": _STRING}},
    "dns": {
        "type": "object",
        "properties": {"nameservers": _STRINGS, "domain": _STRING, "search": _STRINGS, "options": _STRINGS},
    },
}
_TUNING = {
    "sysctl": {"type": "object", "additionalProperties": _STRING},
    "mac": _STRING,
    "mtu": _MTU,
    "promisc": _SWITCH,
    "allmulti": _SWITCH,
    "txQLen": _COUNT,
}
_MASQUERADE = {"ipMasq": _SWITCH, "ipMasqBackend": _BACKEND, "mtu": _MTU}
_BRIDGE_SWITCHES = ("isGateway", "isDefaultGateway", "forceAddress", "hairpinMode", "promiscMode", "macspoofchk")
_RATES = ("ingressRate", "ingressBurst", "egressRate", "egressBurst")
_CAPABILITIES = ("portMappings", "bandwidth", "ipRanges", "ips", "mac", "dns", "aliases", "deviceID", "cgroupPath")


def _open(**properties: object) -> dict[str, Any]:
    """Upstream adds keys from release to release, so unknown ones pass."""
    return {"properties": properties}


def _closed(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}


_PLUGINS: dict[str, dict[str, Any]] = {
    "vpcnet": _closed(
        **{name: rule for name, rule in _COMMON.items() if name != "ipam"},
        tuning=_closed(**_TUNING),
        guardAtOnce=_SWITCH,
        pool=_STRING,
        portsAreChained=_SWITCH,
    ),
    "vpcnet-tuning": _closed(**_COMMON, **_TUNING, dataDir=_STRING),
    "tuning": _open(**_TUNING, dataDir=_STRING),
    "bandwidth": {
        **_open(**dict.fromkeys(_RATES, _COUNT)),
        "dependentRequired": {
            "ingressRate": ["ingressBurst"],
            "ingressBurst": ["ingressRate"],
            "egressRate": ["egressBurst"],
            "egressBurst": ["egressRate"],
        },
    },
    "bridge": _open(**_MASQUERADE, **dict.fromkeys(_BRIDGE_SWITCHES, _SWITCH), bridge=_STRING, vlan=_VLAN),
    "firewall": _open(
        backend={"enum": ["", "iptables", "firewalld"]},
        ingressPolicy={"enum": ["", "open", "same-bridge", "isolated"]},
        iptablesAdminChainName=_STRING,
        firewalldZone=_STRING,
    ),
    "host-device": _open(device=_STRING, hwaddr=_STRING, kernelpath=_STRING, pciBusID=_STRING),
    "ipvlan": _open(master=_STRING, mtu=_MTU, mode={"enum": ["", "l2", "l3", "l3s"]}),
    "macvlan": _open(master=_STRING, mtu=_MTU, mode={"enum": ["", "bridge", "private", "vepa", "passthru"]}),
    "portmap": _open(
        snat=_SWITCH,
        masqAll=_SWITCH,
        markMasqBit={"type": "integer", "minimum": 0, "maximum": 31},
        externalSetMarkChain=_STRING,
        conditionsV4=_STRINGS,
        conditionsV6=_STRINGS,
        backend=_BACKEND,
    ),
    "ptp": {**_open(**_MASQUERADE), "required": ["ipam"]},
    "sbr": _open(table=_COUNT),
    "vlan": {**_open(master=_STRING, mtu=_MTU, vlanId=_VLAN), "required": ["master"]},
    "vrf": {**_open(vrfname=_STRING, table=_COUNT), "required": ["vrfname"]},
}

SCHEMA: dict[str, Any] = {
    "type": "object",
    "required": ["cniVersion", "name", "plugins"],
    "properties": {
        "cniVersion": _VERSION,
        "cniVersions": _STRINGS,
        "disableCheck": _SWITCH,
        "disableGC": _SWITCH,
        "plugins": {
            "type": "array",
            "items": {
                "properties": _COMMON,
                "allOf": [
                    {"if": {"properties": {"type": {"const": kind}}}, "then": rule} for kind, rule in _PLUGINS.items()
                ],
            },
        },
    },
}


def validate(document: dict[str, Any]) -> None:
    what = f"the conflist of the network {document['name']}"
    _refuse_misspelt(document, SCHEMA["properties"], what)
    for place, plugin in enumerate(document["plugins"]):
        if plugin["type"] in _PLUGINS:
            known = {**_COMMON, **_PLUGINS[plugin["type"]]["properties"]}
            _refuse_misspelt(plugin, known, f"plugins[{place}] in {what}")
        if isinstance(plugin.get("capabilities"), dict):
            _refuse_misspelt(plugin["capabilities"], _CAPABILITIES, f"capabilities of plugins[{place}] in {what}")
    schemas.check(document, SCHEMA, what)


def _refuse_misspelt(given: Iterable[str], known: Collection[str], where: str) -> None:
    """A plugin passes over a key that it does not know. Go, which most are written in, ignores the case of keys."""
    spellings = {name.lower() for name in known}
    for key in given:
        if key.lower() not in spellings and (meant := spelling.meant(key, known)):
            raise InvalidInput(f"{where} has the unknown key {key!r}. Did you mean {meant}?")
