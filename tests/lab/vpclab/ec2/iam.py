"""IAM's verdict on a call to EC2, and the words in which EC2 passes on a refusal.

moto's evaluator cannot serve: it ignores conditions. The resources and keys of each action are those of AWS's Service
Authorization Reference. A policy that uses more of the language than this knows is refused.
"""

import re
import secrets
from dataclasses import dataclass
from fnmatch import fnmatchcase

ROLE = "node"
OPERATORS = {"StringEquals": str.__eq__, "StringLike": fnmatchcase, "ArnEquals": fnmatchcase, "ArnLike": fnmatchcase}
ALL_LIKE, NONE_IS, NULL = "ForAllValues:StringLike", "ForAllValues:StringNotEqualsIgnoreCase", "Null"
KINDS = {"eipalloc": "elastic-ip", "eni": "network-interface", "i": "instance", "scr": "subnet-cidr-reservation"}
VARIABLE = re.compile(r"\$\{([^}]+)\}")


@dataclass(frozen=True)
class Request:
    """One of the permissions that a call needs."""

    action: str
    resource: str
    context: dict


def listed(value):
    return value if isinstance(value, list) else [value]


def statements_of(policy):
    found = listed(policy["Statement"])
    for statement in found:
        unknown = (set(statement) - {"Sid", "Effect", "Action", "Resource", "NotResource", "Condition"}) | (
            set(statement.get("Condition", ())) - {*OPERATORS, ALL_LIKE, NONE_IS, NULL}
        )
        if unknown or statement["Effect"] not in ("Allow", "Deny"):
            raise ValueError(f"the lab's IAM does not know {', '.join(sorted(unknown)) or statement['Effect']}")
    return found


def requests(call):
    """`call` is an entry of the call log. An ENI or attachment that is gone has no tags."""
    action, params = call["action"], call["params"]

    def on(kind, name, context=None, action=action):
        return Request(action, f"arn:aws:ec2:{call['region']}:{call['account']}:{kind}/{name}", context or {})

    def on_group(group):
        tags = call.get("group_tags", {}).get(group, {})
        return on("security-group", group, {f"aws:ResourceTag/{key}": value for key, value in tags.items()})

    def creating(kind):
        tags = [tag for each in params.get("TagSpecifications") or () for tag in each.get("Tags") or ()]
        asked = {f"aws:RequestTag/{tag['Key']}": tag.get("Value", "") for tag in tags}
        if tags:
            asked["aws:TagKeys"] = [tag["Key"] for tag in tags]
        return on(kind, "*", asked), [on(kind, "*", {**asked, "ec2:CreateAction": action}, "CreateTags")] * bool(tags)

    if action.startswith(("Describe", "Get")):
        return [Request(action, "*", {})]
    keys = call.get("keys", {})
    if action == "CreateSubnetCidrReservation":
        subnet = params.get("SubnetId")
        return [on("subnet", subnet, keys.get(subnet)), *creating("subnet-cidr-reservation")[1]]
    if action == "DeleteSubnetCidrReservation":
        return [Request(action, "*", {})]
    if action == "AllocateAddress":
        elastic, tagging = creating("elastic-ip")
        return [elastic, *tagging]
    if action in ("AssociateAddress", "DisassociateAddress", "ReleaseAddress"):
        names = [*keys, params.get("AllocationId"), params.get("NetworkInterfaceId"), params.get("InstanceId")]
        names = list(dict.fromkeys(filter(None, names))) or ["eipalloc-*"]
        return [on(KINDS[name.split("-")[0]], name, keys.get(name)) for name in names if name.split("-")[0] in KINDS]
    if tagged := [name for name in params.get("Resources") or () if name.startswith(("eipalloc-", "scr-"))]:
        asked = {"aws:TagKeys": [tag["Key"] for tag in params.get("Tags") or ()]}
        return [on(KINDS[name.split("-")[0]], name, keys.get(name, {}) | asked) for name in tagged]
    if action == "CreateSecurityGroup":
        group, tagging = creating("security-group")
        return [group, on("vpc", params.get("VpcId")), *tagging]
    if "SecurityGroup" in action:
        return [on_group(params.get("GroupId"))]
    groups = [on_group(group) for group in params.get("Groups") or ()]
    if action == "CreateNetworkInterface":
        eni, tagging = creating("network-interface")
        return [eni, on("subnet", params.get("SubnetId")), *(groups or [on_group("default")]), *tagging]
    eni = call["eni"] or {"id": params.get("NetworkInterfaceId", "*"), "instance_id": None, "tags": {}}
    context = {f"aws:ResourceTag/{key}": value for key, value in eni["tags"].items()}
    if params.get("Tags"):
        context["aws:TagKeys"] = [tag["Key"] for tag in params["Tags"]]
    own = {key: value for key, value in keys.get(eni["id"], {}).items() if "ResourceTag/" not in key}
    found = [on("network-interface", eni["id"], own | context), *groups]
    if action == "AssignPrivateIpAddresses":
        found += [on("network-interface", loser, keys[loser]) for loser in keys if loser != eni["id"]]
    instance_id = params.get("InstanceId") or eni["instance_id"]
    if instance_id and (action.startswith(("Attach", "Detach")) or params.get("Attachment")):
        found.append(on("instance", instance_id, {"ec2:InstanceID": instance_id}))
    return found


def refusal(statements, call, instance_id=None):
    """IAM's message, or None if it allows the call. `instance_id` is the instance whose role signed it."""
    caller = {"ec2:Region": call["region"], "aws:RequestedRegion": call["region"]}
    if instance_id:
        caller["ec2:SourceInstanceARN"] = f"arn:aws:ec2:{call['region']}:{call['account']}:instance/{instance_id}"
    for request in requests(call):
        effects = {each["Effect"] for each in statements if _matches(each, request, request.context | caller)}
        if effects != {"Allow"}:
            cause = "with an explicit deny in an identity-based policy" if effects else None
            return message(call, instance_id, cause, request)
    return None


def message(call, instance_id, cause=None, request=None):
    """`instance_id` is None for the controller."""
    request = request or requests(call)[0]
    role, action = f"{ROLE}/{instance_id}" if instance_id else "controller/ansible", f"ec2:{request.action}"
    cause = cause or f"because no identity-based policy allows the {action} action"
    refused = f"User: arn:aws:sts::{call['account']}:assumed-role/{role} is not authorized to perform: {action}"
    opening = f"You are not authorized to perform this operation. {refused}"
    if request.resource == "*":
        return f"{opening} {cause}"
    encoded = secrets.token_urlsafe(450)
    return f"{opening} on resource: {request.resource} {cause}. Encoded authorization failure message: {encoded}"


def _matches(statement, request, context):
    return (
        any(fnmatchcase(f"ec2:{request.action}".lower(), pattern.lower()) for pattern in listed(statement["Action"]))
        and _covers(statement, request.resource)
        and all(
            _is_met(operator, key, listed(wanted), context)
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    )


def _covers(statement, resource):
    key = "Resource" if "Resource" in statement else "NotResource"
    return any(fnmatchcase(resource, pattern) for pattern in listed(statement[key])) == (key == "Resource")


def _is_met(operator, key, values, context):
    if operator == NULL:
        return values == [str(key not in context).lower()]
    if operator == NONE_IS:
        return set(map(str.lower, values)).isdisjoint(map(str.lower, context.get(key, ())))
    if operator == ALL_LIKE:
        return all(any(fnmatchcase(given, value) for value in values) for given in context.get(key, ()))
    return any(_holds(OPERATORS[operator], key, value, context) for value in values)


def _holds(operator, key, wanted, context):
    """A key or a variable that the request lacks matches nothing."""
    if not {key, *VARIABLE.findall(wanted)} <= set(context):
        return False
    return operator(context[key], VARIABLE.sub(lambda found: context[found[1]], wanted))
