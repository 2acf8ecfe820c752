"""What the pool asks of EC2, one call to a step, and what comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Union

from ..ip_addresses import short, single
from .calls.failures import Failure
from .tags import DEFAULT_POOL


@dataclass(frozen=True)
class Describe:
    """The instance's ENIs and those in `ours`; also the limits of `instance_type`, if one is named."""

    action: ClassVar[str] = "DescribeNetworkInterfaces"
    instance_id: str
    ours: tuple[str, ...] = ()
    instance_type: str = ""
    by_tag: bool = False  # and the unattached ENIs that are tagged as this instance's pool's


@dataclass(frozen=True)
class DescribeSubnets:
    """In each subnet that overlaps `exclude`, it also looks for free blocks outside those CIDRs."""

    action: ClassVar[str] = "DescribeSubnets"
    vpc_id: str
    zone: str
    exclude: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # and it asks whether these security groups exist


@dataclass(frozen=True)
class Timeouts:
    """For how many seconds EC2 tracks an idle connection. 0 leaves that to the instance type."""

    tcp_established: int = 0
    udp_stream: int = 0
    udp: int = 0


@dataclass(frozen=True)
class EnaExpress:
    enabled: bool = False
    udp: bool = False


@dataclass(frozen=True)
class Assign:
    """What the assignments of both families have in common. It is no step itself."""

    action: ClassVar[str]
    eni: str
    count: int
    prefixes: bool = False
    address: str = ""  # this very address, which a lease asks for
    cidrs: tuple[str, ...] = ()  # these very blocks, where EC2's own choice might be excluded

    @property
    def named(self) -> tuple[str, ...]:
        """The blocks that it asks for. Empty if EC2 chooses."""
        return (single(self.address),) if self.address else self.cidrs


@dataclass(frozen=True)
class AssignIpv4(Assign):
    action: ClassVar[str] = "AssignPrivateIpAddresses"


@dataclass(frozen=True)
class AssignIpv6(Assign):
    """The pool asks only for one /80, which EC2 chooses."""

    action: ClassVar[str] = "AssignIpv6Addresses"
    count: int = 1
    prefixes: bool = True


@dataclass(frozen=True)
class Unassign:
    """What the returns of both families have in common. It is no step itself."""

    action: ClassVar[str]
    eni: str
    cidrs: tuple[str, ...]


@dataclass(frozen=True)
class UnassignIpv4(Unassign):
    action: ClassVar[str] = "UnassignPrivateIpAddresses"


@dataclass(frozen=True)
class UnassignIpv6(Unassign):
    action: ClassVar[str] = "UnassignIpv6Addresses"


@dataclass(frozen=True)
class Create:
    action: ClassVar[str] = "CreateNetworkInterface"
    subnet: str
    groups: tuple[str, ...]
    tags: Mapping[str, str]
    count: int
    prefixes: bool = False
    token: str = ""
    timeouts: Timeouts = Timeouts()
    place: tuple[int, int] | None = None  # the card and device index that are kept for it
    ipv6: bool = False  # with a /80 too
    pool: str = DEFAULT_POOL


@dataclass(frozen=True)
class Attach:
    action: ClassVar[str] = "AttachNetworkInterface"
    eni: str
    instance_id: str
    card: int
    device: int


@dataclass(frozen=True)
class DeleteOnTermination:
    action: ClassVar[str] = "ModifyNetworkInterfaceAttribute"
    eni: str
    attachment: str
    enabled: bool = True


@dataclass(frozen=True)
class SetGroups:
    action: ClassVar[str] = "ModifyNetworkInterfaceAttribute"
    eni: str
    groups: tuple[str, ...]


@dataclass(frozen=True)
class SetTimeouts:
    action: ClassVar[str] = "ModifyNetworkInterfaceAttribute"
    eni: str
    timeouts: Timeouts


@dataclass(frozen=True)
class SetEnaExpress:
    action: ClassVar[str] = "ModifyNetworkInterfaceAttribute"
    eni: str
    ena_express: EnaExpress


@dataclass(frozen=True)
class SetTags:
    action: ClassVar[str] = "CreateTags"
    eni: str
    tags: Mapping[str, str]


@dataclass(frozen=True)
class RemoveTags:
    action: ClassVar[str] = "DeleteTags"
    eni: str
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Detach:
    action: ClassVar[str] = "DetachNetworkInterface"
    eni: str
    attachment: str


@dataclass(frozen=True)
class Delete:
    action: ClassVar[str] = "DeleteNetworkInterface"
    eni: str


@dataclass(frozen=True)
class Locate:
    """Whichever ENI of the VPC has a reserved address, and where its Elastic IP is, if one is named."""

    action: ClassVar[str] = "DescribeNetworkInterfaces"
    vpc_id: str
    address: str
    elastic_ip: str = ""


@dataclass(frozen=True)
class AssignReserved:
    action: ClassVar[str] = "AssignPrivateIpAddresses"
    eni: str
    address: str
    reassign: bool = False  # it is taken from the ENI that has it


@dataclass(frozen=True)
class UnassignReserved:
    action: ClassVar[str] = "UnassignPrivateIpAddresses"
    eni: str
    address: str


@dataclass(frozen=True)
class AssociateElasticIp:
    action: ClassVar[str] = "AssociateAddress"
    eni: str
    address: str
    elastic_ip: str


ReservedStep = Union[Locate, AssignReserved, UnassignReserved, AssociateElasticIp]
Step = Union[
    Describe,
    DescribeSubnets,
    AssignIpv4,
    UnassignIpv4,
    AssignIpv6,
    UnassignIpv6,
    Create,
    Attach,
    DeleteOnTermination,
    SetGroups,
    SetTimeouts,
    SetEnaExpress,
    SetTags,
    RemoveTags,
    Detach,
    Delete,
    ReservedStep,
]
READS = (Describe, DescribeSubnets, Locate)
RESERVED = (Locate, AssignReserved, UnassignReserved, AssociateElasticIp)


@dataclass(frozen=True)
class Limits:
    enis: int
    slots: int  # blocks on one ENI, besides its own address
    cards: tuple[int, ...]  # ENIs on each network card
    prefixes: bool
    ena_express: bool | None = None  # None if it is not known
    ipv6_slots: int | None = None  # IPv6 addresses on one ENI


@dataclass(frozen=True)
class Subnet:
    id: str
    cidr: str
    free: int
    tags: Mapping[str, str] = field(default_factory=dict)
    outpost: str = ""  # its ARN; empty in the region itself
    gave_excluded: bool = False  # EC2 has chosen an excluded address here
    vacant: tuple[str, ...] | None = None  # some free blocks that are not excluded; None until a read has looked
    ipv6_cidr: str = ""


@dataclass(frozen=True)
class DescribedEni:
    """An ENI as one answer of EC2 shows it."""

    id: str
    mac: str
    address: str
    subnet: str
    cidrs: tuple[str, ...] = ()
    elastic: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    state: str = "unattached"  # or attached, detaching
    instance_id: str = ""
    attachment: str = ""
    card: int = 0
    device: int = -1
    delete_on_termination: bool = False
    vpc_id: str = ""
    zone: str = ""
    auto_public_address: str = ""  # a public address that is no Elastic IP
    timeouts: Timeouts = Timeouts()
    ena_express: EnaExpress = EnaExpress()
    description: str = ""
    kind: str = "interface"  # or trunk, efa and others
    ipv6_prefixes: tuple[str, ...] = ()
    ipv6_addresses: tuple[str, ...] = ()

    @property
    def blocks(self) -> tuple[str, ...]:
        """`cidrs` has those of IPv4 alone."""
        return (*self.cidrs, *self.ipv6_prefixes)

    @property
    def is_primary(self) -> bool:
        return (self.card, self.device) == (0, 0)


@dataclass(frozen=True)
class ElasticIp:
    """As one answer of EC2 shows it."""

    id: str  # of its allocation
    public_address: str
    is_associated: bool = False
    eni: str = ""
    address: str = ""
    instance_id: str = ""

    @property
    def place(self) -> str:
        """What it is associated with, in words."""
        return " ".join(filter(None, (self.address, self.eni and f"on {self.eni}", self.instance_id))) or "a service"


@dataclass(frozen=True)
class Outcome:
    """A failure, or the fields that the step's answer fills."""

    failure: Failure | None = None
    enis: tuple[DescribedEni, ...] = ()
    limits: Limits | None = None
    subnets: tuple[Subnet, ...] = ()
    cidrs: tuple[str, ...] = ()
    attachment: str = ""
    missing_groups: tuple[str, ...] = ()
    elastic_ips: tuple[ElasticIp, ...] = ()


def describe_step(step: Step) -> str:
    if isinstance(step, Describe):
        return "read the ENIs"
    if isinstance(step, DescribeSubnets):
        return "read the subnets"
    if isinstance(step, RESERVED):
        return _describe_reserved(step)
    if isinstance(step, AssignIpv4):
        return f"assign {step.address or _ipv4_blocks(step)} to {step.eni}"
    if isinstance(step, AssignIpv6):
        return f"assign {_ipv6_blocks(step)} to {step.eni}"
    if isinstance(step, Unassign):
        return f"return {', '.join(map(short, step.cidrs))} from {step.eni}"
    if isinstance(step, Create):
        with_ipv6 = " and an IPv6 prefix" if step.ipv6 else ""
        return f"create an ENI with {_ipv4_blocks(step)}{with_ipv6} in {step.subnet}"
    if isinstance(step, Attach):
        return f"attach {step.eni} at card {step.card}, device {step.device}"
    if isinstance(step, DeleteOnTermination):
        return f"{'set' if step.enabled else 'clear'} delete-on-termination on {step.eni}"
    if isinstance(step, SetGroups):
        return f"set the security groups of {step.eni} to {', '.join(step.groups)}"
    if isinstance(step, SetTimeouts):
        return f"set the connection-tracking timeouts of {step.eni}"
    if isinstance(step, SetEnaExpress):
        if not step.ena_express.enabled:
            return f"turn ENA Express off on {step.eni}"
        kinds = "TCP and UDP" if step.ena_express.udp else "TCP"
        return f"turn ENA Express on for {kinds} on {step.eni}"
    if isinstance(step, SetTags):
        return f"set the tags {', '.join(sorted(step.tags))} on {step.eni}"
    if isinstance(step, RemoveTags):
        return f"take the tags {', '.join(step.keys)} off {step.eni}"
    if isinstance(step, Detach):
        return f"detach {step.eni}"
    return f"delete {step.eni}"


def _describe_reserved(step: ReservedStep) -> str:
    if isinstance(step, Locate):
        return f"read who has {step.address}"
    if isinstance(step, AssignReserved):
        return f"{'reassign' if step.reassign else 'assign'} {step.address} to {step.eni}"
    if isinstance(step, UnassignReserved):
        return f"return {step.address} from {step.eni}"
    return f"associate {step.elastic_ip} with {step.address}"


def _ipv4_blocks(step: AssignIpv4 | Create) -> str:
    kind = "prefix" if step.prefixes else "address"
    return f"1 {kind}" if step.count == 1 else f"{step.count} {kind}es"


def _ipv6_blocks(step: AssignIpv6) -> str:
    if step.cidrs:
        return ", ".join(map(short, step.cidrs))
    kind = "prefix" if step.prefixes else "address"
    return f"an IPv6 {kind}" if step.count == 1 else f"{step.count} IPv6 {kind}es"
