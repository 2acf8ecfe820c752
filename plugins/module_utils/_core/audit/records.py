"""What is known of one node, and its way from the node to the controller and between tasks."""

from __future__ import annotations

import base64
import dataclasses
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .symptoms import Symptom


@dataclass(frozen=True)
class EniUse:
    id: str
    role: str  # primary, pool or foreign
    network_card: int | None
    device: int | None
    subnet_id: str
    leased: int
    cooling: int
    ready: int


@dataclass(frozen=True)
class Node:
    """Every field is public, as an entry of the report's `nodes`."""

    name: str = ""
    status: str = "audited"  # or not_audited, in_transition
    cni: str | None = None  # vpcnet or aws-node
    instance_id: str | None = None
    instance_type: str | None = None
    account: str | None = None
    region: str | None = None
    zone: str | None = None
    leased: int = 0
    cooling: int = 0
    ready: int = 0
    in_flight: int = 0
    capacity: int | None = None
    projected: int | None = None  # under aws-node: what our pool would hold for the same pods
    enis: tuple[EniUse, ...] = ()


@dataclass(frozen=True)
class StoredAddresses:
    """What the store believes of EC2."""

    leases: Mapping[str, tuple[str, float]]  # address to owner and start
    held: Mapping[str, float]  # blocks that are handed out from, and since when
    others: tuple[str, ...]  # blocks on their way in or out, or remembered
    lost: tuple[str, ...]  # leased addresses that the pool itself knows to be lost
    groups: tuple[str, ...]
    busy: bool  # a write is under way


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


@dataclass(frozen=True)
class Access:
    """How the controller reads EC2 for a node. Keys never travel with it."""

    profile: str | None = None
    role_arn: str | None = None
    endpoint_url: str | None = None
    has_keys: bool = False


@dataclass(frozen=True)
class Waiver:
    until: str
    reason: str = ""
    rule: str = ""
    fingerprint: str = ""
    node: str = "*"
    subject: str = "*"


@dataclass(frozen=True)
class NodeObservation:
    node: Node
    symptoms: tuple[Symptom, ...] = ()
    stored_addresses: StoredAddresses | None = None
    aws_node: AwsNode | None = None
    # The controller adds the rest.
    access: Access = field(default_factory=Access)
    waivers: tuple[Waiver, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # of the pool, as declared


def plain(value: Any) -> Any:
    """For json's `default`."""
    if dataclasses.is_dataclass(value):
        return vars(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


def pack(value: object) -> str:
    """Small, and with nothing in it that Ansible could take for a template."""
    return base64.b64encode(zlib.compress(json.dumps(value, default=plain, separators=(",", ":")).encode())).decode()


def unpack(text: str) -> Any:
    try:
        return json.loads(zlib.decompress(base64.b64decode(text)))
    except zlib.error as error:
        raise ValueError(str(error)) from error


def read_node(item: Mapping[str, Any]) -> Node:
    return Node(**{**item, "enis": tuple(EniUse(**eni) for eni in item["enis"])})


def read_observation(item: Mapping[str, Any]) -> NodeObservation:
    aws_node = item["aws_node"]
    if aws_node and aws_node["enis"] is not None:
        aws_node = {**aws_node, "enis": tuple(ForeignEni(**eni) for eni in aws_node["enis"])}
    return NodeObservation(
        read_node(item["node"]),
        tuple(Symptom(**symptom) for symptom in item["symptoms"]),
        item["stored_addresses"] and StoredAddresses(**item["stored_addresses"]),
        aws_node and AwsNode(**aws_node),
        Access(**item["access"]),
        tuple(Waiver(**waiver) for waiver in item["waivers"]),
        item["options"],
    )
