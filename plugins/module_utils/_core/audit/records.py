"""What is known of one node, and its way from the node to the controller and between tasks."""

from __future__ import annotations

import base64
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..aws_node.formats import AwsNode, ForeignEni
from ..codec import Codec
from ..pool.tags import DEFAULT_POOL
from .rules import RULES, Rule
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
    pool: str | None = None  # None for a foreign ENI, and under aws-node


@dataclass(frozen=True)
class PoolUse:
    removed: bool
    mode: str
    leased: int
    cooling: int
    ready: int
    in_flight: int
    capacity: int
    security_groups: tuple[str, ...]
    subnets: tuple[str, ...]
    namespaces: tuple[str, ...]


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
    pools: Mapping[str, PoolUse] = field(default_factory=dict)  # by name
    mode: str | None = None  # secondary, prefix or auto, of the default pool
    audited_at: str | None = None
    subnet_threshold: int | None = None
    leases_left_out: bool = False
    # A JSON array. As one string it costs the codec nothing, which would otherwise visit every field of every lease.
    leases: str | None = None


@dataclass(frozen=True)
class EniTerms:
    """What a declared pool asks of each of its ENIs."""

    groups: tuple[str, ...] = ()  # none if the primary ENI's are meant
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ReservedLease:
    """A lease of a reserved address."""

    name: str
    since: float
    is_fresh: bool = False  # reads of EC2 may not show it yet
    loss: Symptom | None = None  # if the node knows of one


@dataclass(frozen=True)
class Reserving:
    """A node's part in the fleet's reserved addresses."""

    vpc_id: str
    entries: str  # the inventory's, as a JSON array, which is the same text for a whole group
    subnets: Mapping[str, tuple[str, ...]]  # by pool, those that it has an ENI in or may make one in
    leases: Mapping[str, ReservedLease]


@dataclass(frozen=True)
class StoredAddresses:
    """What the store believes of EC2."""

    leases: Mapping[str, tuple[str, float]]  # address to owner and start
    held: Mapping[str, float]  # blocks that are handed out from, and since when
    others: tuple[str, ...]  # blocks on their way in or out, or remembered
    lost: tuple[str, ...]  # leased addresses that the pool itself knows to be lost
    terms: Mapping[str, EniTerms]  # by pool
    busy: bool  # a write is under way
    may_add_eni: bool = False
    has_ipv6: bool = False  # otherwise the /80s on its ENIs are nothing to it
    adopted: tuple[str, ...] = ()  # the ENIs that keep the groups which aws-node gave them
    with_named_leases: tuple[str, ...] = ()  # ENIs
    has_keys: bool = True  # the node calls EC2 itself
    named_pools: Mapping[str, str] = field(default_factory=dict)  # by ENI, held block and leased address
    enis: tuple[str, ...] = ()  # those of all pools
    reserved: Mapping[str, ReservedLease] = field(default_factory=dict)  # these are not among `leases`

    def pool_of(self, key: str) -> str:
        """Of an ENI, a held block or a leased address."""
        return self.named_pools.get(key, DEFAULT_POOL)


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
    pool: str = "*"


@dataclass(frozen=True)
class NodeObservation:
    node: Node
    symptoms: tuple[Symptom, ...] = ()
    stored_addresses: StoredAddresses | None = None
    aws_node: AwsNode | None = None
    reserving: Reserving | None = None
    # The controller adds the rest.
    access: Access = field(default_factory=Access)
    waivers: tuple[Waiver, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # of the pool, as declared


@dataclass
class FirstPass:
    """All that the first read of the nodes and of EC2 gave."""

    observations: list[NodeObservation] = field(default_factory=list)
    mismatches: dict[str, list[Symptom]] = field(default_factory=dict)  # by node; a second pass has to confirm them
    subnets: list[dict[str, Any]] = field(default_factory=list)  # as entries of the report
    calls: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    read_at: float = 0.0

    def extend(self, other: FirstPass) -> None:
        self.observations += other.observations
        self.mismatches.update(other.mismatches)
        self.subnets += other.subnets
        self.calls = Counter(self.calls) + Counter(other.calls)
        self.warnings += other.warnings
        self.read_at = max(self.read_at, other.read_at)


class _RecordCodec(Codec):
    """A rule travels by its name, and one that this release lacks makes the text unreadable."""

    def encode(self, value: Any) -> Any:
        if isinstance(value, Rule):
            return value.name
        return super().encode(value)

    def decode(self, value: Any) -> Any:
        if isinstance(value, dict) and value["@"] == Symptom.__name__:
            value = {**value, "rule": RULES[value["rule"]]}
        return super().decode(value)


_CODEC = _RecordCodec(
    (
        EniUse,
        PoolUse,
        Node,
        EniTerms,
        ReservedLease,
        Reserving,
        StoredAddresses,
        ForeignEni,
        AwsNode,
        Access,
        Waiver,
        Symptom,
        NodeObservation,
        FirstPass,
    )
)


def pack(value: object) -> str:
    """For the way from a node to the controller, and from one task to the next."""
    return compress(_CODEC.dumps(value))


def unpack(text: str) -> Any:
    return _CODEC.loads(decompress(text))


def compress(text: str) -> str:
    """The result is small, and has nothing in it that Ansible could take for a template."""
    return base64.b64encode(zlib.compress(text.encode())).decode()


def decompress(text: str) -> str:
    try:
        return zlib.decompress(base64.b64decode(text)).decode()
    except zlib.error as error:
        raise ValueError(str(error)) from error
