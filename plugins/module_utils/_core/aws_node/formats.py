"""aws-node's checkpoint and introspection, in their formats up to v1.23. Anything else is a ValueError."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..node.aws_node_traces import SIGNATURE
from ..pool.addresses import members
from ..pool.model import Owner

_CHECKPOINT_VERSION = "vpc-cni-ipam/1"
_COOLDOWN = 30
_NANOSECONDS = 1e9
_POD_KEYS = ("k8sPodNamespace", "k8sPodName")


@dataclass(frozen=True)
class Allocation:
    """An entry of the checkpoint."""

    owner: Owner
    address: str
    pod: str = ""  # its namespace and name, with a slash between them
    since: float = 0.0
    interfaces: int = 1

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.address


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
    named = {}
    for text in checkpoints:
        for each in allocations(text):
            if not each.is_ipv6:
                named[each.address] = each.pod or each.owner.name[:12]
    if introspection is None:
        return AwsNode(named)
    with _expected_content():
        return _introspected(json.loads(introspection), named, now)


def allocations(checkpoint: bytes) -> list[Allocation]:
    with _expected_content():
        document = json.loads(checkpoint)
        if document["version"] != _CHECKPOINT_VERSION:
            raise ValueError(f"the checkpoint has version {document['version']!r}, not {_CHECKPOINT_VERSION}")
        entries = document.get("allocations") or ()
        return [_allocation(each) for each in entries if each.get("ipv4") or each.get("ipv6")]


def checkpoint(listed: Iterable[Allocation]) -> bytes:
    entries = [_entry(each) for each in listed]
    return json.dumps({**SIGNATURE, "version": _CHECKPOINT_VERSION, "allocations": entries}).encode() + b"\n"


def _allocation(entry: Mapping[str, Any]) -> Allocation:
    metadata = entry.get("metadata") or {}
    return Allocation(
        Owner(str(entry.get("containerID", "")), str(entry.get("networkName", "")), str(entry.get("ifName", ""))),
        str(ipaddress.ip_address(entry.get("ipv4") or entry["ipv6"])),
        _pod(metadata),
        float(entry.get("allocationTimestamp", 0)) / _NANOSECONDS,
        int(metadata.get("interfacesCount") or 1),
    )


def _entry(allocation: Allocation) -> dict[str, Any]:
    metadata = {}
    if allocation.pod:
        metadata = dict(zip(_POD_KEYS, allocation.pod.split("/", 1)))
    return {
        "networkName": allocation.owner.network,
        "containerID": allocation.owner.name,
        "ifName": allocation.owner.ifname,
        "ipv4": allocation.address,
        "allocationTimestamp": int(allocation.since * _NANOSECONDS),
        "metadata": {**metadata, "interfacesCount": 1},
    }


@contextmanager
def _expected_content() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"unexpected content ({error!r})") from error


def _introspected(document: Mapping[str, Any], named: Mapping[str, str], now: float) -> AwsNode:
    cards = {"0": document} if "ENIs" in document else document
    pods, cooling, enis = {}, [], []
    for card, content in cards.items():
        for eni_id, eni in (content["ENIs"] or {}).items():
            blocks = eni.get("AvailableIPv4Cidrs") or {}
            cidrs = tuple(map(_block, blocks))
            enis.append(ForeignEni(eni_id, int(card), int(eni["DeviceNumber"]), str(eni.get("SubnetID", "")), cidrs))
            for address, entry in _addresses_in(blocks):
                if (entry.get("IPAMKey") or {}).get("networkName"):
                    pods[address] = named.get(address) or _pod(entry.get("IPAMMetadata")) or "a pod"
                elif now - _moment(entry.get("UnassignedTime")) < _COOLDOWN:
                    cooling.append(address)
    # aws-node forgets an address that EC2 has taken away, while its pod goes on using it.
    held = {address for eni in enis for cidr in eni.cidrs for address in members(cidr)}
    pods.update((address, name) for address, name in named.items() if address not in held)
    return AwsNode(pods, tuple(cooling), tuple(enis))


def _addresses_in(blocks: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for block in blocks.values():
        addresses = block.get("IPAddresses") or {}
        yield from addresses.items()


def _block(text: str) -> str:
    network = ipaddress.IPv4Network(text)
    if network.prefixlen not in (28, 32):
        raise ValueError(f"{text} is neither an address nor a /28")
    return str(network)


def _pod(metadata: Mapping[str, Any] | None) -> str:
    return "/".join(str(metadata[key]) for key in _POD_KEYS if metadata and metadata.get(key))


def _moment(text: str | None) -> float:
    """Go writes nanoseconds and Z, which Python 3.9 does not read, and the year 1 for never."""
    if not text or text.startswith("0001"):
        return 0
    return datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00")).timestamp()
