"""What the pool asks of EC2, one call to a step, and what comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Union

from .failures import Failure


@dataclass(frozen=True)
class Describe:
    """The instance's ENIs and those in `ours`; also the limits of `instance_type`, if one is named."""

    action: ClassVar[str] = "DescribeNetworkInterfaces"
    instance_id: str
    ours: tuple[str, ...] = ()
    instance_type: str = ""


@dataclass(frozen=True)
class DescribeSubnets:
    action: ClassVar[str] = "DescribeSubnets"
    vpc_id: str
    zone: str


@dataclass(frozen=True)
class Assign:
    action: ClassVar[str] = "AssignPrivateIpAddresses"
    eni: str
    count: int
    prefixes: bool = False
    address: str = ""  # this very address, rather than any


@dataclass(frozen=True)
class Unassign:
    action: ClassVar[str] = "UnassignPrivateIpAddresses"
    eni: str
    cidrs: tuple[str, ...]


@dataclass(frozen=True)
class Create:
    action: ClassVar[str] = "CreateNetworkInterface"
    subnet: str
    groups: tuple[str, ...]
    tags: Mapping[str, str]
    count: int
    prefixes: bool = False
    token: str = ""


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
class Detach:
    action: ClassVar[str] = "DetachNetworkInterface"
    eni: str
    attachment: str


@dataclass(frozen=True)
class Delete:
    action: ClassVar[str] = "DeleteNetworkInterface"
    eni: str


Step = Union[
    Describe, DescribeSubnets, Assign, Unassign, Create, Attach, DeleteOnTermination, SetGroups, Detach, Delete
]
READS = (Describe, DescribeSubnets)


@dataclass(frozen=True)
class Limits:
    enis: int
    slots: int  # blocks on one ENI, besides its own address
    cards: tuple[int, ...]  # ENIs on each network card
    prefixes: bool


@dataclass(frozen=True)
class Subnet:
    id: str
    cidr: str
    free: int
    tags: Mapping[str, str] = field(default_factory=dict)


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


@dataclass(frozen=True)
class Outcome:
    """A failure, or the fields that the step's answer fills."""

    failure: Failure | None = None
    enis: tuple[DescribedEni, ...] = ()
    limits: Limits | None = None
    subnets: tuple[Subnet, ...] = ()
    cidrs: tuple[str, ...] = ()
    attachment: str = ""


def describe_step(step: Step) -> str:
    if isinstance(step, (Assign, Create)):
        noun = ("prefix", "prefixes") if step.prefixes else ("address", "addresses")
        blocks = f"{step.count} {noun[step.count != 1]}"
        if isinstance(step, Assign):
            return f"assign {step.address or blocks} to {step.eni}"
        return f"create an ENI with {blocks} in {step.subnet}"
    if isinstance(step, Unassign):
        return f"return {', '.join(cidr.removesuffix('/32') for cidr in step.cidrs)} from {step.eni}"
    if isinstance(step, Attach):
        return f"attach {step.eni} at card {step.card}, device {step.device}"
    if isinstance(step, DeleteOnTermination):
        return f"{'set' if step.enabled else 'clear'} delete-on-termination on {step.eni}"
    if isinstance(step, SetGroups):
        return f"set the security groups of {step.eni} to {', '.join(step.groups)}"
    if isinstance(step, (Detach, Delete)):
        return f"{'detach' if isinstance(step, Detach) else 'delete'} {step.eni}"
    return "read the ENIs" if isinstance(step, Describe) else "read the subnets"
