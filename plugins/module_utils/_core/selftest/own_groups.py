"""Two security groups that the self-test makes for itself. No group of the user's is changed, or named in a rule.

Each UDP port has its own combination of rules, so one datagram tries one claim.
"""

from __future__ import annotations

from typing import Any

from ..ec2.calls import tag_list
from ..ec2.client import Ec2Error, repeat
from ..pool import tags
from ..pool.steps import Subnet
from . import journal
from .context import NO_SUCH_GROUP, Context

OPEN = 47001  # both groups allow the subnet
BY_REFERENCE = 47002  # the receiver's group names the sender's
FOR_ANOTHER_GROUP = 47003  # the receiver's group names one that the sender is not in
NOT_LET_IN = 47004
NOT_LET_OUT = 47005


def create(context: Context, subnet: Subnet) -> tuple[str, str]:
    """The sender's group and the receiver's."""
    sender, receiver = _create(context, "sender"), _create(context, "receiver")
    nearby: dict[str, Any] = {"IpRanges": [{"CidrIp": subnet.cidr}]}
    if context.settings.ipv6:
        nearby["Ipv6Ranges"] = [{"CidrIpv6": subnet.ipv6_cidr}]
    _close_egress(context, sender)
    _change(context, "AuthorizeSecurityGroupEgress", sender, [_udp(OPEN, NOT_LET_IN, nearby)])
    admitted = {
        OPEN: nearby,
        BY_REFERENCE: {"UserIdGroupPairs": [{"GroupId": sender}]},
        FOR_ANOTHER_GROUP: {"UserIdGroupPairs": [{"GroupId": receiver}]},
        NOT_LET_OUT: nearby,
    }
    rules = [_udp(port, port, peers) for port, peers in admitted.items()]
    _change(context, "AuthorizeSecurityGroupIngress", receiver, rules)
    return sender, receiver


def _create(context: Context, role: str) -> str:
    noted = context.journal
    marks = tag_list({journal.TAG: noted.run, tags.INSTANCE: noted.instance_id})
    context.note(groups=noted.groups + 1)
    try:
        answer = context.client.call(
            "CreateSecurityGroup",
            GroupName=f"vpcnet-selftest-{role}-{noted.run}",
            Description="Made and deleted by the self-test of vpcnet.cni",
            VpcId=context.node.identity.vpc_id,
            TagSpecifications=[{"ResourceType": "security-group", "Tags": marks}],
        )
    except Ec2Error as error:
        if not error.failure.unknown:
            context.note(groups=noted.groups)
        raise
    return str(answer["GroupId"])


def _close_egress(context: Context, group: str) -> None:
    """Which rules a new group has depends on the VPC's families."""

    def read() -> list[dict[str, Any]]:
        return list(context.client.pages("DescribeSecurityGroups", "SecurityGroups", {"group-id": [group]}))

    (found,) = context.wait(read, f"reads do not show {group}")
    if rules := found["IpPermissionsEgress"]:
        _change(context, "RevokeSecurityGroupEgress", group, rules)


def _udp(first: int, last: int, peers: dict[str, Any]) -> dict[str, Any]:
    return {"IpProtocol": "udp", "FromPort": first, "ToPort": last, **peers}


def _change(context: Context, action: str, group: str, rules: list[dict[str, Any]]) -> None:
    repeat(
        lambda: context.client.call(action, GroupId=group, IpPermissions=rules),
        context.attempts(),
        again_if=lambda failure: failure.code == NO_SUCH_GROUP,
    )
