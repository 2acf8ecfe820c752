"""Security groups: what an ENI's groups allow, and the rules of EC2 that moto lacks."""

from dataclasses import dataclass
from ipaddress import ip_network

from moto.ec2.models import EC2Backend
from moto.ec2.models.security_groups import SecurityGroup, SecurityGroupBackend, SecurityGroupRule

from .interface import Eni
from .wire import Ec2Error

MOST_ON_AN_ENI = 5
ANY_PROTOCOL = "-1"
WORLD = ("0.0.0.0/0", "::/0")

_create = SecurityGroupBackend.create_security_group
_delete = SecurityGroupBackend._delete_security_group


@dataclass(frozen=True)
class Rule:
    """`peer` is a CIDR or a group's id. For ICMP, `first` and `last` are the type and the code, or -1 for any."""

    protocol: str
    first: int | None
    last: int | None
    peer: str


@dataclass(frozen=True)
class Guard:
    """An ENI's groups, and the rules of all of them."""

    instance_id: str
    primary_address: str
    groups: frozenset[str]
    ingress: tuple[Rule, ...]
    egress: tuple[Rule, ...]


def guard_of(eni: Eni) -> Guard:
    groups = eni._group_set
    return Guard(
        eni.instance.id,
        eni.private_ip_address,
        frozenset(group.id for group in groups),
        tuple(rule for group in groups for stored in group.ingress_rules for rule in _rules(stored)),
        tuple(rule for group in groups for stored in group.egress_rules for rule in _rules(stored)),
    )


def _rules(stored: SecurityGroupRule) -> list[Rule]:
    if stored.source_group:
        peers = [stored.source_group["GroupId"]]
    elif stored.prefix_list_id:
        listed = stored.ec2_backend.managed_prefix_lists.get(stored.prefix_list_id)
        entries = listed.entries.get(listed.version, ()) if listed else ()
        peers = [str(ip_network(entry["Cidr"], strict=False)) for entry in entries]
    else:
        peers = [str(ip_network(stored.cidr_ipv4 or stored.cidr_ipv6, strict=False))]
    return [Rule(stored.ip_protocol, stored.from_port, stored.to_port, peer) for peer in peers]


def usable_in(backend: EC2Backend, vpc_id: str) -> dict[str, SecurityGroup]:
    every = (group for of_vpc in backend.groups.values() for group in of_vpc.values())
    return {group.id: group for group in every if vpc_id in (group.vpc_id, *group.associated_vpcs)}


def associate(backend: EC2Backend, group_id: str, vpc_id: str) -> None:
    (group,) = backend.describe_security_groups([group_id])
    group.associated_vpcs += (backend.get_vpc(vpc_id).id,)


def create(backend: EC2Backend, *arguments: object, **options: object) -> SecurityGroup:
    """A VPC's default group admits its members."""
    group = _create(backend, *arguments, **options)
    if group.is_default:
        backend.authorize_security_group_ingress(
            group.id, ANY_PROTOCOL, None, None, [], source_groups=[{"GroupId": group.id}], vpc_id=group.vpc_id
        )
    return group


def delete(backend: EC2Backend, vpc_id: str | None, group_id: str) -> None:
    """A group stays while an ENI has it or another group's rule names it."""
    others = [group for group in backend.groups[vpc_id].values() if group.id != group_id]
    named = {rule.source_group.get("GroupId") for group in others for rule in group.ingress_rules + group.egress_rules}
    if group_id in named | {group.id for eni in backend.enis.values() for group in eni._group_set}:
        raise Ec2Error("DependencyViolation", f"resource {group_id} has a dependent object")
    _delete(backend, vpc_id, group_id)
