"""Each step as its EC2 call, and EC2's answers as the pool's values."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any, Protocol

from .. import retry
from ..ip_addresses import IPV4, IPV6, family_of, is_single, overlaps, short, single
from ..pool import steps, tags
from ..pool.addresses import IPV6_PREFIX_LENGTH
from ..pool.calls import failures
from ..pool.model import CONFIRM
from ..pool.planning import vacancies
from ..pool.steps import DescribedEni, ElasticIp, EnaExpress, Limits, Outcome, Step, Subnet, Timeouts
from . import cidr_reservations
from .client import FILTER_VALUES, UNAUTHORIZED, Client, Ec2Error

_Item = Mapping[str, Any]
# The parameters that name single addresses, and prefixes.
_NAMING = {IPV4: ("PrivateIpAddresses", "Ipv4Prefixes"), IPV6: ("Ipv6Addresses", "Ipv6Prefixes")}
_TIMEOUTS = ("TcpEstablishedTimeout", "UdpStreamTimeout", "UdpTimeout")  # in the order of Timeouts
_PATIENT_READS = 4
_ASSOCIATIONS = "DescribeSecurityGroupVpcAssociations"


class _EniWrite(Protocol):
    """A write on an ENI that exists already, which need not be one of the pool's steps."""

    @property
    def action(self) -> str: ...

    @property
    def eni(self) -> str: ...


def perform(client: Client, step: Step) -> Outcome:
    """A failure of EC2 is an outcome too."""
    try:
        return call_minding_gone(client, step)
    except Ec2Error as error:
        return Outcome(error.failure)


def call_minding_gone(client: Client, step: Step) -> Outcome:
    """As `call`, but IAM's refusal of what one read shows to be gone is raised as EC2's NotFound."""
    try:
        return call(client, step)
    except Ec2Error as error:
        if error.code != UNAUTHORIZED or isinstance(step, (*steps.READS, steps.Create)):
            raise
        raise true_error(error, step, remaining(client, [step.eni])) from None


def true_error(refusal: Ec2Error, write: _EniWrite, found: Mapping[str, DescribedEni] | None) -> Ec2Error:
    """What no longer exists has no tags, so a tag-scoped policy answers UnauthorizedOperation and not NotFound.

    This gives the error that a wider policy would have let through. `found` comes from `remaining`.
    """
    if found is None:
        return refusal
    if write.eni not in found:
        return Ec2Error(write.action, failures.ENI_NOT_FOUND, f"{write.eni} does not exist")
    if isinstance(write, (steps.Detach, steps.DeleteOnTermination)) and found[write.eni].attachment != write.attachment:
        return Ec2Error(write.action, failures.ATTACHMENT_NOT_FOUND, f"{write.attachment} does not exist")
    return refusal


def remaining(client: Client, eni_ids: Sequence[str], *, patient: bool = False) -> dict[str, DescribedEni] | None:
    """Those that exist, or None if EC2 does not say.

    Reads lag and omit, so a `patient` caller makes several, and the last two count. The pool cannot wait so long.
    """
    reads = []
    for _attempt in retry.attempts(CONFIRM, CONFIRM, tries=_PATIENT_READS if patient else 1):
        try:
            reads.append(find_enis(client, {"network-interface-id": eni_ids}))
        except Ec2Error:
            return None
    return {eni.id: eni for read in reads[-2:] for eni in read}


def call(client: Client, step: Step) -> Outcome:
    if isinstance(step, steps.Describe):
        return _describe(client, step)
    if isinstance(step, steps.DescribeSubnets):
        return _describe_subnets(client, step)
    if isinstance(step, steps.Locate):
        enis = find_enis(client, {"addresses.private-ip-address": [step.address], "vpc-id": [step.vpc_id]})
        return Outcome(enis=enis, elastic_ips=find_elastic_ips(client, [step.elastic_ip] if step.elastic_ip else []))
    answer = client.call(step.action, **parameters(step))
    if isinstance(step, steps.Assign):
        return Outcome(cidrs=_assigned(step, answer))
    if isinstance(step, steps.Create):
        return Outcome(enis=(read_eni(answer["NetworkInterface"]),))
    return Outcome(attachment=answer.get("AttachmentId", ""))


def parameters(step: Step) -> dict[str, Any]:
    """Of a write. Force and AllowReassociation are never set, since they take from whoever holds the resource."""
    if isinstance(step, steps.AssignReserved):
        return {
            "NetworkInterfaceId": step.eni,
            "PrivateIpAddresses": [step.address],
            "AllowReassignment": step.reassign,
        }
    if isinstance(step, steps.UnassignReserved):
        return {"NetworkInterfaceId": step.eni, "PrivateIpAddresses": [step.address]}
    if isinstance(step, steps.AssociateElasticIp):
        target = {"NetworkInterfaceId": step.eni, "PrivateIpAddress": step.address}
        return {"AllocationId": step.elastic_ip, **target, "AllowReassociation": False}
    if isinstance(step, steps.AssignIpv6):
        by_count = {"Ipv6PrefixCount" if step.prefixes else "Ipv6AddressCount": step.count}
        return {"NetworkInterfaceId": step.eni, **(_by_name(step.named) or by_count)}
    if isinstance(step, steps.AssignIpv4):
        return {"NetworkInterfaceId": step.eni, **(_by_name(step.named) or _count(step.count, step.prefixes))}
    if isinstance(step, steps.Unassign):
        return {"NetworkInterfaceId": step.eni, **_by_name(step.cidrs)}
    if isinstance(step, steps.Create):
        return _creation(step)
    if isinstance(step, steps.Attach):
        card = {"NetworkCardIndex": step.card} if step.card else {}
        return {"NetworkInterfaceId": step.eni, "InstanceId": step.instance_id, "DeviceIndex": step.device, **card}
    if isinstance(step, steps.DeleteOnTermination):
        attachment = {"AttachmentId": step.attachment, "DeleteOnTermination": step.enabled}
        return {"NetworkInterfaceId": step.eni, "Attachment": attachment}
    if isinstance(step, steps.SetGroups):
        return {"NetworkInterfaceId": step.eni, "Groups": list(step.groups)}
    if isinstance(step, steps.SetTimeouts):
        return {"NetworkInterfaceId": step.eni, **_tracking(step.timeouts)}
    if isinstance(step, steps.SetEnaExpress):
        udp = {"EnaSrdUdpSpecification": {"EnaSrdUdpEnabled": step.ena_express.udp}}
        return {
            "NetworkInterfaceId": step.eni,
            "EnaSrdSpecification": {"EnaSrdEnabled": step.ena_express.enabled, **udp},
        }
    if isinstance(step, steps.SetTags):
        return {"Resources": [step.eni], "Tags": tag_list(step.tags)}
    if isinstance(step, steps.RemoveTags):
        return {"Resources": [step.eni], "Tags": [{"Key": key} for key in step.keys]}
    if isinstance(step, steps.Detach):
        return {"AttachmentId": step.attachment}
    if isinstance(step, steps.Delete):
        return {"NetworkInterfaceId": step.eni}
    return {}


def find_enis(client: Client, filters: Mapping[str, Sequence[str]]) -> tuple[DescribedEni, ...]:
    """By filter, since one missing id fails a whole call by ids."""
    return tuple(map(read_eni, client.pages("DescribeNetworkInterfaces", "NetworkInterfaces", filters)))


def attached_to(client: Client, instance_ids: Sequence[str]) -> tuple[DescribedEni, ...]:
    return find_enis(client, {"attachment.instance-id": instance_ids})


def find_elastic_ips(client: Client, allocation_ids: Sequence[str]) -> tuple[ElasticIp, ...]:
    """By filter too. This call has no pages."""
    found = []
    for start in range(0, len(allocation_ids), FILTER_VALUES):
        filters = [{"Name": "allocation-id", "Values": list(allocation_ids[start : start + FILTER_VALUES])}]
        found += client.call("DescribeAddresses", Filters=filters)["Addresses"]
    return tuple(
        ElasticIp(
            item["AllocationId"],
            item["PublicIp"],
            bool(item.get("AssociationId")),
            item.get("NetworkInterfaceId", ""),
            item.get("PrivateIpAddress", ""),
            item.get("InstanceId", ""),
        )
        for item in found
    )


def find_subnets(client: Client, filters: Mapping[str, Sequence[str]]) -> tuple[Subnet, ...]:
    return tuple(
        Subnet(
            item["SubnetId"],
            item["CidrBlock"],
            item["AvailableIpAddressCount"],
            read_tags(item.get("Tags", ())),
            item.get("OutpostArn", ""),
            ipv6_cidr=read_ipv6_cidr(item),
        )
        for item in client.pages("DescribeSubnets", "Subnets", filters)
        if item.get("CidrBlock")  # an IPv6-only subnet has none
    )


def find_limits(client: Client, instance_types: Iterable[str]) -> dict[str, Limits]:
    names = sorted(set(instance_types))
    found = {}
    for start in range(0, len(names), 100):
        for item in client.call("DescribeInstanceTypes", InstanceTypes=names[start : start + 100])["InstanceTypes"]:
            found[item["InstanceType"]] = _read_limits(item)
    return found


def read_eni(item: _Item) -> DescribedEni:
    attachment = item.get("Attachment") or {}
    if attachment.get("Status") == "detached":
        attachment = {}
    addresses = item.get("PrivateIpAddresses", ())
    own = item.get("PrivateIpAddress", "")
    public = item.get("Association") or {}
    secondary = [single(each["PrivateIpAddress"]) for each in addresses if each["PrivateIpAddress"] != own]
    tracking = item.get("ConnectionTrackingConfiguration") or {}
    express = attachment.get("EnaSrdSpecification") or {}
    return DescribedEni(
        id=item["NetworkInterfaceId"],
        mac=item["MacAddress"].lower(),
        address=own,
        subnet=item["SubnetId"],
        cidrs=(*secondary, *(prefix["Ipv4Prefix"] for prefix in item.get("Ipv4Prefixes", ()))),
        elastic=tuple(each["PrivateIpAddress"] for each in addresses if each.get("Association", {}).get("PublicIp")),
        groups=tuple(sorted(group["GroupId"] for group in item.get("Groups", ()))),
        tags=read_tags(item.get("TagSet", ())),
        state=_state_of(attachment),
        instance_id=attachment.get("InstanceId", attachment.get("InstanceOwnerId", "")),
        attachment=attachment.get("AttachmentId", ""),
        card=attachment.get("NetworkCardIndex", 0),
        device=attachment.get("DeviceIndex", -1),
        delete_on_termination=attachment.get("DeleteOnTermination", False),
        vpc_id=item.get("VpcId", ""),
        zone=item.get("AvailabilityZone", ""),
        description=item.get("Description", ""),
        kind=item.get("InterfaceType", "interface"),
        auto_public_address="" if public.get("AllocationId") else public.get("PublicIp", ""),
        ipv6_prefixes=_ipv6_prefixes(prefix["Ipv6Prefix"] for prefix in item.get("Ipv6Prefixes", ())),
        ipv6_addresses=tuple(str(ipaddress.IPv6Address(each["Ipv6Address"])) for each in item.get("Ipv6Addresses", ())),
        timeouts=Timeouts(*(tracking.get(name, 0) for name in _TIMEOUTS)),
        ena_express=EnaExpress(
            bool(express.get("EnaSrdEnabled")), bool(express.get("EnaSrdUdpSpecification", {}).get("EnaSrdUdpEnabled"))
        ),
    )


def read_ipv6_cidr(subnet: _Item) -> str:
    """Empty unless one is in force."""
    for block in subnet.get("Ipv6CidrBlockAssociationSet", ()):
        if block["Ipv6CidrBlockState"]["State"] == "associated":
            return str(ipaddress.IPv6Network(block["Ipv6CidrBlock"]))
    return ""


def read_tags(items: Iterable[_Item]) -> dict[str, str]:
    return {item["Key"]: item.get("Value", "") for item in items}


def tag_list(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in sorted(tags.items())]


def _state_of(attachment: _Item) -> str:
    if not attachment:
        return "unattached"
    return "detaching" if attachment.get("Status") == "detaching" else "attached"


def _describe(client: Client, step: steps.Describe) -> Outcome:
    enis = attached_to(client, [step.instance_id])
    if step.by_tag:
        tagged = {f"tag:{tags.INSTANCE}": [step.instance_id], f"tag:{tags.OWNER}": ["pool"], "status": ["available"]}
        enis += find_enis(client, tagged)
    elsewhere = sorted(set(step.ours) - {eni.id for eni in enis})
    enis += find_enis(client, {"network-interface-id": elsewhere})
    limits = find_limits(client, [step.instance_type]).get(step.instance_type) if step.instance_type else None
    return Outcome(enis=enis, limits=limits)


def _describe_subnets(client: Client, step: steps.DescribeSubnets) -> Outcome:
    subnets = find_subnets(client, {"vpc-id": [step.vpc_id], "availability-zone": [step.zone]})
    searched = [subnet.id for subnet in subnets if overlaps(subnet.cidr, step.exclude)]
    enis = find_enis(client, {"subnet-id": searched})
    found = []
    for subnet in subnets:
        if subnet.id in searched:
            # EC2 gives a reserved address to anybody who names it.
            reserved = cidr_reservations.explicit_if_permitted(client, subnet.id)
            found.append(replace(subnet, vacant=vacancies.sample(subnet, enis, (*step.exclude, *reserved))))
        else:
            found.append(subnet)
    return Outcome(subnets=tuple(found), missing_groups=_missing_groups(client, step.groups, step.vpc_id))


def _missing_groups(client: Client, groups: Sequence[str], vpc_id: str) -> tuple[str, ...]:
    """Those that no ENI of this VPC can have. A group of another VPC serves only if it is associated with this one."""
    listed = _if_permitted(client, "DescribeSecurityGroups", "SecurityGroups", {"group-id": groups})
    if listed is None:
        return ()
    usable = {item["GroupId"] for item in listed}
    foreign = [item["GroupId"] for item in listed if item["VpcId"] != vpc_id]
    if foreign and client.knows(_ASSOCIATIONS):
        wanted = {"group-id": foreign, "vpc-id": [vpc_id], "state": ["associated"]}
        associated = _if_permitted(client, _ASSOCIATIONS, "SecurityGroupVpcAssociations", wanted)
        if associated is not None:
            usable -= set(foreign) - {item["GroupId"] for item in associated}
    return tuple(group for group in groups if group not in usable)


def _if_permitted(
    client: Client, action: str, key: str, filters: Mapping[str, Sequence[str]]
) -> Sequence[_Item] | None:
    """The pool works without these reads. A wrong group then shows only when EC2 is asked to use it."""
    try:
        return list(client.pages(action, key, filters))
    except Ec2Error as error:
        if error.code != UNAUTHORIZED:
            raise
        return None


def _assigned(step: steps.Assign, answer: _Item) -> tuple[str, ...]:
    if step.named:
        return step.named
    if isinstance(step, steps.AssignIpv6):
        if step.prefixes:
            return _ipv6_prefixes(answer.get("AssignedIpv6Prefixes", ()))
        return tuple(single(str(ipaddress.IPv6Address(each))) for each in answer.get("AssignedIpv6Addresses", ()))
    if step.prefixes:
        return tuple(item["Ipv4Prefix"] for item in answer.get("AssignedIpv4Prefixes", ()))
    return tuple(single(item["PrivateIpAddress"]) for item in answer.get("AssignedPrivateIpAddresses", ()))


def _creation(step: steps.Create) -> dict[str, Any]:
    given: dict[str, Any] = {
        "SubnetId": step.subnet,
        "ClientToken": step.token,
        "Description": "vpcnet",
        "TagSpecifications": [{"ResourceType": "network-interface", "Tags": tag_list(step.tags)}],
        **_count(step.count, step.prefixes),
        **_tracking(step.timeouts),
    }
    if step.groups:
        given["Groups"] = list(step.groups)
    if step.ipv6:
        given["Ipv6PrefixCount"] = 1
    return given


def _read_limits(item: _Item) -> Limits:
    network = item["NetworkInfo"]
    enis = network["MaximumNetworkInterfaces"]
    cards = sorted(network.get("NetworkCards", ()), key=lambda card: card["NetworkCardIndex"])
    enis_by_card = tuple(card["MaximumNetworkInterfaces"] if _takes_enis(card) else 0 for card in cards)
    if not all(map(_takes_enis, cards)):
        enis = min(enis, sum(enis_by_card))
    return Limits(
        enis=enis,
        slots=network["Ipv4AddressesPerInterface"] - 1,
        cards=enis_by_card or (enis,),
        prefixes=item.get("Hypervisor") == "nitro" or bool(item.get("BareMetal")),
        ena_express=bool(network.get("EnaSrdSupported")),
        ipv6_slots=network.get("Ipv6AddressesPerInterface", 0),
    )


def _takes_enis(card: _Item) -> bool:
    """Some take only an Elastic Fabric Adapter."""
    return "interface" in (card.get("InterfaceTypes") or ["interface"])


def _ipv6_prefixes(listed: Iterable[str]) -> tuple[str, ...]:
    """EC2 spells out the zeros of a prefix, and the kernel does not."""
    networks = map(ipaddress.IPv6Network, listed)
    return tuple(str(network) for network in networks if network.prefixlen == IPV6_PREFIX_LENGTH)


def _by_name(cidrs: Sequence[str]) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for cidr in cidrs:
        of_addresses, of_prefixes = _NAMING[family_of(cidr)]
        name = of_addresses if is_single(cidr) else of_prefixes
        given.setdefault(name, []).append(short(cidr))
    return given


def _tracking(timeouts: Timeouts) -> dict[str, Any]:
    given = {name: seconds for name, seconds in zip(_TIMEOUTS, astuple(timeouts)) if seconds}
    return {"ConnectionTrackingSpecification": given} if given else {}


def _count(count: int, prefixes: bool) -> dict[str, Any]:
    name = "Ipv4PrefixCount" if prefixes else "SecondaryPrivateIpAddressCount"
    return {name: count} if count else {}
