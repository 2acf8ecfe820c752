"""The words in which EC2 passes on a refusal by IAM."""

import secrets

ROLE = "node"


def message(call, instance_id, cause=None):
    """`call` is an entry of the call log. `instance_id` is None for the controller."""
    account, action = call["account"], f"ec2:{call['action']}"
    role = f"{ROLE}/{instance_id}" if instance_id else "controller/ansible"
    cause = cause or f"because no identity-based policy allows the {action} action"
    refused = f"User: arn:aws:sts::{account}:assumed-role/{role} is not authorized to perform: {action}"
    opening = f"You are not authorized to perform this operation. {refused}"
    if call["action"].startswith("Describe"):
        return f"{opening} {cause}"
    resource = call["params"].get("NetworkInterfaceId") or (call["eni"] or {}).get("id") or "*"
    return (
        f"{opening} on resource: arn:aws:ec2:{call['region']}:{account}:network-interface/{resource} {cause}."
        f" Encoded authorization failure message: {secrets.token_urlsafe(450)}"
    )
