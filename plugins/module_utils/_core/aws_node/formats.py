"""aws-node's checkpoint and introspection, in their formats up to v1.23. Anything else is a ValueError."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..pool.addresses import members

_CHECKPOINT_VERSION = "vpc-cni-ipam/1"
_COOLDOWN = 30


@dataclass(frozen=True)
class ForeignEni:
    """An ENI as aws-node's introspection shows it."""

    id: str
    card: int
    device: int
    subnet: str
    cidrs: tuple[str, ...]


@dataclass(frozen=True)
class AwsNode:
    pods: Mapping[str, str]  # address to name
    cooling: tuple[str, ...] = ()
    enis: tuple[ForeignEni, ...] | None = None  # None without introspection


def read(checkpoints: Sequence[bytes], introspection: bytes | None, now: float) -> AwsNode:
    """Introspection says what is in use. Since v1.23 only the checkpoint names every owner."""
    try:
        named = {address: name for text in checkpoints for address, name in _allocations(json.loads(text)).items()}
        return AwsNode(named) if introspection is None else _introspected(json.loads(introspection), named, now)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"unexpected content ({error!r})") from error


def _allocations(checkpoint: Mapping[str, Any]) -> dict[str, str]:
    if checkpoint["version"] != _CHECKPOINT_VERSION:
        raise ValueError(f"the checkpoint has version {checkpoint['version']!r}, not {_CHECKPOINT_VERSION}")
    return {
        str(ipaddress.IPv4Address(each["ipv4"])): _pod(each.get("metadata")) or str(each.get("containerID", ""))[:12]
        for each in checkpoint.get("allocations") or ()
        if each.get("ipv4")
    }


def _introspected(document: Mapping[str, Any], named: Mapping[str, str], now: float) -> AwsNode:
    cards = {"0": document} if "ENIs" in document else document
    pods, cooling, enis = {}, [], []
    for card, content in cards.items():
        for eni_id, eni in (content["ENIs"] or {}).items():
            blocks = eni.get("AvailableIPv4Cidrs") or {}
            cidrs = tuple(map(_block, blocks))
            enis.append(ForeignEni(eni_id, int(card), int(eni["DeviceNumber"]), str(eni.get("SubnetID", "")), cidrs))
            entries = (entry for block in blocks.values() for entry in (block.get("IPAddresses") or {}).items())
            for address, entry in entries:
                if (entry.get("IPAMKey") or {}).get("networkName"):
                    pods[address] = named.get(address) or _pod(entry.get("IPAMMetadata")) or "a pod"
                elif now - _moment(entry.get("UnassignedTime")) < _COOLDOWN:
                    cooling.append(address)
    # aws-node forgets an address that EC2 has taken away, while its pod goes on using it.
    held = {address for eni in enis for cidr in eni.cidrs for address in members(cidr)}
    pods.update((address, name) for address, name in named.items() if address not in held)
    return AwsNode(pods, tuple(cooling), tuple(enis))


def _block(text: str) -> str:
    network = ipaddress.IPv4Network(text)
    if network.prefixlen not in (28, 32):
        raise ValueError(f"{text} is neither an address nor a /28")
    return str(network)


def _pod(metadata: Mapping[str, Any] | None) -> str:
    return "/".join(str(metadata[key]) for key in ("k8sPodNamespace", "k8sPodName") if metadata and metadata.get(key))


def _moment(text: str | None) -> float:
    """Go writes nanoseconds and Z, which Python 3.9 does not read, and the year 1 for never."""
    if not text or text.startswith("0001"):
        return 0
    return datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00")).timestamp()
