"""What EC2 does to a node."""

import contextlib
from ipaddress import IPv6Network

from botocore.exceptions import ClientError
from vpclab.testing import Failure, wait_until

from .ledger import say

_ACTIONS = (
    "AssignIpv6Addresses",
    "AssignPrivateIpAddresses",
    "AssociateAddress",
    "AttachNetworkInterface",
    "CreateNetworkInterface",
    "DeleteNetworkInterface",
    "DescribeAddresses",
    "DescribeNetworkInterfaces",
    "DescribeSubnets",
    "DetachNetworkInterface",
    "ModifyNetworkInterfaceAttribute",
    "UnassignIpv6Addresses",
    "UnassignPrivateIpAddresses",
)
_SUBNET_REFUSALS = (
    {"action": "Create*,Assign*", "code": "InsufficientFreeAddressesInSubnet"},
    {"action": "Create*", "code": "UnauthorizedOperation"},
    {
        "action": "Create*",
        "code": "InvalidParameterValue",
        "message": "There aren't sufficient free Ipv4 addresses or prefixes",
    },
)
THIEF = "takes addresses from the nodes"


def never(condition, seconds):
    try:
        wait_until(condition, seconds, 0.1)
    except Failure:
        raise
    except AssertionError:
        return True
    return False


def hold_a_call(node, **options):
    """Whether one of the node's calls was caught, within ten seconds."""
    since = len(node.lab.call_log(node))
    node.fault("hang", count=1, duration=10, **options)
    return not never(
        lambda: any(
            call["outcome"] == "pending" and "hang" in call["faults"] for call in node.lab.call_log(node)[since:]
        ),
        10,
    )


def blocks_of(eni):
    singles = [each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"] if not each["Primary"]]
    ipv6 = [str(IPv6Network(each["Ipv6Prefix"])) for each in eni.get("Ipv6Prefixes", [])]
    return singles + [each["Ipv4Prefix"] for each in eni.get("Ipv4Prefixes", [])] + ipv6


def throttle(workload, chance):
    workload.node.fault("throttle", probability=0.7, seed=chance.randrange(1000), duration=chance.uniform(2, 6))


def lost_reply(workload, chance):
    workload.node.fault("lost-reply", count=chance.randint(1, 2), drop=chance.random() < 0.5)


def server_error(workload, chance):
    workload.node.fault("error", count=chance.randint(1, 2))


def refused_action(workload, chance):
    action = chance.choice(_ACTIONS)
    quota = ["NetworkInterfaceLimitExceeded"] * (action == "CreateNetworkInterface")
    code = chance.choice(["UnauthorizedOperation", *quota])
    say(f"{workload.node.name} gets {code} for {action}")
    workload.staged_problems.add("ec2_refused")
    workload.node.fault("error", action=action, code=code, duration=chance.uniform(3, 10))


def refused_eni(workload, chance):
    """Every call that names it, as when a policy's condition no longer matches its tags."""
    eni = chance.choice(workload.node.enis())["NetworkInterfaceId"]
    say(f"{workload.node.name} is refused every call on {eni}")
    workload.staged_problems.add("ec2_refused")
    workload.node.fault("error", eni=eni, code="UnauthorizedOperation", duration=chance.uniform(3, 10))


def refused_subnet(workload, chance):
    subnet = chance.choice(workload.node.enis())["SubnetId"]
    refusal = chance.choice(_SUBNET_REFUSALS)
    say(f"{workload.node.name} gets {refusal['code']} in {subnet}")
    if refusal["code"] == "UnauthorizedOperation":
        workload.staged_problems.add("ec2_refused")
    workload.node.fault("error", subnet=subnet, duration=chance.uniform(3, 10), **refusal)


def refused_pool(workload, chance):
    """Only payments has this subnet, so the other pools have no cause to wait."""
    if not workload.pool_options:
        return True
    workload.staged_problems.add("ec2_refused")
    refusal = {"action": "Create*", "code": chance.choice(["UnauthorizedOperation", "InvalidGroup.NotFound"])}
    workload.node.fault("error", subnet=workload.pools.payments_subnet, duration=chance.uniform(10, 20), **refusal)
    return False


def hanging_call(workload, chance):
    """The longest outlasts the client's timeout, so that EC2 acts on a call that the node has given up."""
    seconds = chance.choice([5, 5, 10, 33])
    workload.node.fault("hang", seconds=seconds, when=chance.choice(["before", "after"]), count=1)


def stale_reads(workload, chance):
    workload.node.fault("stale", seconds=chance.uniform(1, 20), duration=chance.uniform(3, 10))


def partial_read(workload, chance):
    workload.node.fault("partial", count=1)


def slow_eni(workload, chance):
    workload.node.fault(chance.choice(["slow-detach", "slow-hotplug"]), seconds=chance.uniform(1, 4), count=1)


def link_never_appears(workload, chance):
    workload.staged_problems.add("link_missing")
    workload.node.fault("slow-hotplug", count=1)


def address_moved(workload, chance):
    """An address or a prefix, idle or not, goes to an ENI of the run's own, and stays there."""
    ec2 = workload.node.lab.ec2
    held = [(eni, block) for eni in workload.node.enis() for block in blocks_of(eni)]
    held = [(eni, block) for eni, block in held if block not in workload.ledger.reserved]  # rivals take those
    if not held:
        return True
    eni, block = chance.choice(held)
    thief = ec2.create_network_interface(SubnetId=eni["SubnetId"], Description=THIEF)["NetworkInterface"]
    to_thief = {"NetworkInterfaceId": thief["NetworkInterfaceId"]}
    unassign, assign, kind = ec2.unassign_private_ip_addresses, ec2.assign_private_ip_addresses, "Ipv4Prefixes"
    if ":" in block:
        unassign, assign, kind = ec2.unassign_ipv6_addresses, ec2.assign_ipv6_addresses, "Ipv6Prefixes"
    try:
        if "/" in block:  # EC2 cannot reassign a prefix
            unassign(NetworkInterfaceId=eni["NetworkInterfaceId"], **{kind: [block]})
        else:
            ec2.assign_private_ip_addresses(**to_thief, PrivateIpAddresses=[block], AllowReassignment=True)
    except ClientError:  # the node has given it back meanwhile
        return True
    workload.ledger.taken_away(block)
    say(f"{block} is taken from {workload.node.name}")
    if "/" in block:
        with contextlib.suppress(ClientError):  # a node was quicker
            assign(**to_thief, **{kind: [block]})
    return False


KINDS = (
    throttle,
    lost_reply,
    server_error,
    refused_action,
    refused_eni,
    refused_subnet,
    refused_pool,
    hanging_call,
    stale_reads,
    partial_read,
    slow_eni,
    link_never_appears,
    address_moved,
)
