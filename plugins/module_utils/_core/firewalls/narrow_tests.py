"""Which tests single out some of the traffic. A rule with one neither opens a firewall to containers nor closes it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_USUAL_PROTOCOLS = ("tcp", "udp", "all", "6", "17", "0")
_PORTS = ("--dport", "--sport", "--dports", "--sports", "--ports", "--ctorigdstport", "--ctorigsrcport")
_OF_FEW_PACKETS = (
    *("-f", "--tcp-flags", "--icmp-type", "--icmpv6-type", "--rt-type", "--string", "--hex-string", "--ctstatus"),
    *("--connlimit-above", "--hashlimit-above", "--rcheck", "--update", "--physdev-is-bridged", "--pkt-type"),
)
_HALF_OF_ALL_PORTS = 32768
_OF_KUBERNETES = "KUBE-"  # its marks are for the traffic of services


def in_iptables(chain: str, option: str, value: str, *, negated: bool) -> bool:
    if option == "--mark" and chain.startswith(_OF_KUBERNETES):
        return True
    if option == "--syn":
        return negated
    if negated:
        return option in ("--tcp-flags", "--ctstatus")
    if option == "-p":
        return value not in _USUAL_PROTOCOLS
    if option in _PORTS:
        return all(int(last) - int(first) < _HALF_OF_ALL_PORTS for first, last in re.findall(r"(\d+):(\d+)", value))
    return option in _OF_FEW_PACKETS


def in_nft(kind: str, body: Any) -> bool:
    if kind in ("limit", "ct count", "quota"):
        return bool(body.get("inv")) if isinstance(body, Mapping) else False
    if kind not in ("match", "vmap"):
        return kind == "meter"
    left, right = body.get("left", body.get("key")), body.get("right")
    if body.get("op") == "!=":
        return False
    names = set(_words(left))
    if names & {"dport", "sport", "proto-dst", "proto-src"}:
        return all(last - first < _HALF_OF_ALL_PORTS for first, last in _ranges(right))
    if names & {"l4proto", "nexthdr"} or left.get("payload") == {"field": "protocol", "protocol": "ip"}:
        return not set(_words(right)) & {"tcp", "udp"}
    return bool(names & {"icmp", "icmpv6", "flags", "status", "frag", "frag-off", "pkttype", "helper"})


def _words(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        return [word for item in value for word in _words(item)]
    return [value] if isinstance(value, str) else []


def _ranges(value: Any) -> list[tuple[int, int]]:
    if isinstance(value, Mapping) and all(isinstance(end, int) for end in value.get("range", [""])):
        first, last = value["range"]
        return [(first, last)]
    if isinstance(value, Mapping):
        value = list(value.values())
    return [found for item in value for found in _ranges(item)] if isinstance(value, list) else []
