"""Judge the emulated EC2's call log by the policies in docs/iam."""

import json
from pathlib import Path

from vpclab.ec2.iam import listed, refusal, statements_of

POLICIES = Path(__file__).resolve().parents[2] / "docs/iam"


def statements(name):
    return statements_of(json.loads((POLICIES / f"{name}.json").read_text()))


def limit(groups, subnets):
    """limit.json, filled in as the guide says."""
    (statement,) = statements("limit")
    given, filled = {"_GROUP": groups, "_SUBNET": subnets}, []
    for arn in statement["NotResource"]:
        kind, _slash, name = arn.rpartition("/")
        names = next((ids for suffix, ids in given.items() if name.endswith(suffix)), [name])
        filled += [f"{kind}/{each}" for each in names]
    return [statement | {"NotResource": sorted(set(filled))}]


def allows(policy, call, instance_id=None):
    """`instance_id` is the instance whose role signed the call."""
    return refusal(policy, call, instance_id) is None


def refused(policy, calls, instance_id=None):
    return [call["action"] for call in calls if not allows(policy, call, instance_id)]


def needless(policy, calls, instance_id=None):
    """The actions of each statement that the calls could do without. Calls that are refused anyway show nothing."""
    calls = [call for call in calls if allows(policy, call, instance_id)]
    return [
        (statement["Sid"], action)
        for statement in policy
        for action in listed(statement["Action"])
        if not refused([without(each, action) if each is statement else each for each in policy], calls, instance_id)
    ]


def without(statement, action):
    return {**statement, "Action": [each for each in listed(statement["Action"]) if each != action]}
