"""Symptoms as the sentences of a finding."""

from __future__ import annotations

from collections.abc import Iterable

from .symptoms import Symptom

_MOST = 5
_CONTRAST = "{subject} is {found}, and should be {wanted}."

# For the symptoms that bring no message of their own.
TEMPLATES = {
    "not_installed": "This node has no pool, and does not run aws-node.",
    "agent_down": "The unit {subject} is {found}.",
    "agent_outdated": "The agent still runs with older code, units or environment.",
    "aws_node_running": "aws-node is running on this node, and would lease the same addresses as the pool.",
    "store_damaged": "The store cannot be read: {found}.",
    "settings_drift": "The pool's setting {subject} is {found} on the node, but {wanted} in the inventory.",
    "pool_off_target": "The pool aims at {wanted}, and is not getting there. It has {found}.",
    "pool_hindered": "The pool has a problem: {found}.",
    "starts_refused": "{found}.",
    "eni_misplaced": "The ENI {subject} should be in {wanted}, but is in {found}.",
    "conflist_shadowed": "The file {found}.",
    "sysctl_drift": f"The sysctl {_CONTRAST}",
    "host_tuning_drift": f"The {_CONTRAST}",
    "mtu_drift": f"The MTU of {_CONTRAST}",
    "link_drift": f"The link {_CONTRAST}",
    "route_missing": "The {wanted} is missing.",
    "route_stale": "The {found} is left over.",
    "rule_missing": "The {wanted} is missing.",
    "rule_stale": "The {found} is left over.",
    "forward_blocked": "Containers' traffic is diverted: {found}.",
    "network_manager": "{subject} has not been told to leave the pool alone, and {found}.",
    "address_untracked": "The ENI {subject} has {found}, which the store does not know.",
    "delete_on_termination_missing": "The ENI {subject} would be kept when its instance is terminated.",
    "security_group_drift": "The ENI {subject} has the security groups {found}, and should have {wanted}.",
    "node_not_audited": "The node could not be audited: {found}.",
    "check_failed": "One check ({subject}) could not be made: {found}.",
    "node_in_transition": "The node is starting or ending: {found}.",
    "public_address_at_risk": "A stop and start is a risk: {found}.",
    "eni_pinned": "The ENI {subject} cannot go back to EC2, with only {found}.",
    "prefix_pinned": "The prefix {subject} cannot go back to EC2, with only {found}.",
    "cooldown_short": "A released address is given out again after only {found}.",
    "node_drained": "The node is drained, so it takes no new container.",
    "aws_node_idle": "On this node {found}. The aim is {wanted}.",
}


def of(symptom: Symptom) -> str:
    if symptom.message:
        return symptom.message
    parts = {"subject": symptom.subject, "wanted": symptom.wanted, "found": symptom.found.strip().rstrip(".")}
    return TEMPLATES.get(symptom.rule, "Found: {found}.").format(**parts)


def of_all(symptoms: Iterable[Symptom]) -> str:
    found = sorted(set(map(of, symptoms)))
    more = len(found) - _MOST
    return " ".join(found) if more < 2 else f"{' '.join(found[:_MOST])} The same goes for {more:,} more."
