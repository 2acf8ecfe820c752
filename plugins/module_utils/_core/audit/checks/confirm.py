"""Joining nodes with EC2, when minutes may lie between the two reads.

The order is node, EC2, node, EC2, and the last two only where the first two disagree. A lease that both observations of
the node show was there while EC2 was read between them, so churn cannot explain its absence from both reads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...pool.steps import DescribedEni, Limits
from .. import rules
from ..records import Node, NodeObservation
from ..symptoms import Symptom, lasting
from . import aws_node, ec2

_ACCESS = "Give the controller read access to that account and region: vpcnet_audit_profile or vpcnet_audit_role_arn."


@dataclass(frozen=True)
class Ec2Observation:
    """One account and region, as EC2 showed it."""

    enis: Mapping[str, Sequence[DescribedEni]] = field(default_factory=dict)  # by instance
    limits: Mapping[str, Limits] = field(default_factory=dict)  # by instance type
    failure: str = ""
    groups: frozenset[str] | None = None  # of those that were asked for, the ones that exist


def not_audited(node: Node, cause: str, remedy: str = "") -> NodeObservation:
    return NodeObservation(
        replace(node, status="not_audited"), (Symptom(rules.NODE_NOT_AUDITED, "", "an audit", cause, remedy),)
    )


def is_comparable(observation: NodeObservation) -> bool:
    return bool(observation.node.instance_id and (observation.stored_addresses or observation.aws_node))


def compare(observation: NodeObservation, reading: Ec2Observation) -> tuple[NodeObservation, list[Symptom]]:
    """The observation with all that is certain after one read of EC2, and the mismatches that need a second."""
    if not is_comparable(observation):
        return observation, []
    if reading.failure:
        return _with(without_ec2(observation), [_unread(reading.failure)]), []
    mismatches = _compare(observation, reading)
    instance_id = observation.node.instance_id or ""
    enis = reading.enis.get(instance_id, ())
    observation = _with(observation, list(ec2.public_address_at_risk(instance_id, observation.stored_addresses, enis)))
    if enis:  # otherwise this is not the node's account
        observation = _with(observation, list(ec2.unknown_groups(observation.node, reading.groups)))
    if observation.aws_node:
        limits = reading.limits.get(observation.node.instance_type or "")
        observation = aws_node.assess(observation, observation.aws_node, enis, limits)
    return replace(observation, stored_addresses=None), mismatches


def confirm(
    observation: NodeObservation, mismatches: Sequence[Symptom], again: NodeObservation | None, reading: Ec2Observation
) -> NodeObservation:
    if again is None or not is_comparable(again):
        found = "the node disagreed with EC2, and could not be read a second time"
        return _with(observation, [Symptom(rules.CHECK_FAILED, "EC2", "a second look", found)])
    if reading.failure:
        return _with(observation, [_unread(reading.failure)])
    return _with(observation, lasting(mismatches, _compare(again, reading)))


def without_ec2(observation: NodeObservation) -> NodeObservation:
    """What the node's own last reads of EC2 have shown."""
    if observation.aws_node:
        return aws_node.assess(observation, observation.aws_node, (), None)
    return replace(_with(observation, ec2.known_to_be_lost(observation.stored_addresses)), stored_addresses=None)


def may_be_in_transition(observation: NodeObservation) -> bool:
    return bool(observation.node.instance_id) and any(symptom.is_problem for symptom in observation.symptoms)


def as_in_transition(observation: NodeObservation, phase: str) -> NodeObservation:
    symptom = Symptom(rules.NODE_IN_TRANSITION, "", "running", f"EC2 says that the instance is {phase}")
    return replace(observation, node=replace(observation.node, status="in_transition"), symptoms=(symptom,))


def _compare(observation: NodeObservation, reading: Ec2Observation) -> list[Symptom]:
    node = observation.node
    enis = reading.enis.get(node.instance_id or "", ())
    if not enis:
        return [_unread(f"EC2 shows the controller no ENI of {node.instance_id} (account {node.account})")]
    if observation.stored_addresses:
        return list(ec2.compare(node.instance_id or "", observation.stored_addresses, enis))
    return list(aws_node.compare(observation.aws_node.pods if observation.aws_node else {}, enis))


def _unread(cause: str) -> Symptom:
    return Symptom(rules.CHECK_FAILED, "EC2", "the instance's ENIs", cause, _ACCESS)


def _with(observation: NodeObservation, symptoms: Sequence[Symptom]) -> NodeObservation:
    return replace(observation, symptoms=(*observation.symptoms, *symptoms))
