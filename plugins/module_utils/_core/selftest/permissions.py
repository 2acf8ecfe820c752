"""Which permission a refusal lacks, and which statement of docs/iam/node.json or elastic-ip.json gives it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..ec2.client import Ec2Error

_REFUSED = re.compile(r"to perform: ec2:(\w+)(?: on resource: arn:[\w-]+:ec2:[\w-]*:\d*:([\w-]+)/)?")
_BY_RESOURCE = {"subnet": "UseSubnets", "security-group": "UseSecurityGroups", "instance": "UseThisInstance"}
_BY_ACTION = {"CreateNetworkInterface": "CreatePoolEnis", "CreateTags": "TagAtCreation"}
_OF_ELASTIC_IPS = {"DescribeAddresses": "ReadElasticIps", "AssociateAddress": "UseTaggedElasticIps"}


@dataclass(frozen=True)
class Permission:
    action: str
    resource: str  # its type; empty where IAM names none
    statement: str

    def __str__(self) -> str:
        on = f" on the {self.resource}" if self.resource else ""
        policy = "Elastic IP" if self.action.removeprefix("ec2:") in _OF_ELASTIC_IPS else "node"
        return f"{self.action}{on}, which the {policy} policy's statement {self.statement} allows"


def lacking(error: Ec2Error, *, on_primary: bool) -> Permission:
    """One call may need several, such as CreateTags for a creation. IAM names the first that it misses."""
    said = _REFUSED.search(error.detail)
    if said:
        action, resource = said[1], said[2] or ""
    else:
        action, resource = error.action, ""
    if error.action in ("CreateTags", "DeleteTags"):
        return Permission(f"ec2:{action}", resource, "RetagPoolEnis")
    return Permission(f"ec2:{action}", resource, _statement(action, resource, on_primary=on_primary))


def _statement(action: str, resource: str, *, on_primary: bool) -> str:
    if action == "AssociateAddress" and resource == "network-interface":
        return "AssociateWithPrimaryEnis" if on_primary else "AssociateWithPoolEnis"
    if action in _OF_ELASTIC_IPS:
        return _OF_ELASTIC_IPS[action]
    if resource in _BY_RESOURCE:
        return _BY_RESOURCE[resource]
    if action in _BY_ACTION:
        return _BY_ACTION[action]
    if action.startswith("Describe"):
        return "Read"
    return "FillPrimaryEnis" if on_primary else "ManagePoolEnis"
