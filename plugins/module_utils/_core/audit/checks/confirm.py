"""Joining nodes with EC2, when minutes may lie between the two reads.

The order is node, EC2, node, EC2, and the last two only where the first two disagree. A lease that both looks at the
node show was there while EC2 was read between them, so churn cannot explain its absence from both reads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...pool.steps import Limits, SeenEni
from ..records import Look, Node
from ..symptoms import Symptom, lasting
from . import aws_node, ec2

_ACCESS = "Give the controller read access to that account and region: vpcnet_audit_profile or vpcnet_audit_role_arn."


@dataclass(frozen=True)
class Reading:
    """One account and region, as EC2 showed it."""

    enis: Mapping[str, Sequence[SeenEni]] = field(default_factory=dict)  # by instance
    limits: Mapping[str, Limits] = field(default_factory=dict)  # by instance type
    failure: str = ""


def not_audited(node: Node, cause: str, remedy: str = "") -> Look:
    return Look(replace(node, status="not_audited"), (Symptom("node_not_audited", "", "an audit", cause, remedy),))


def is_comparable(look: Look) -> bool:
    return bool(look.node.instance_id and (look.holdings or look.aws_node))


def screen(look: Look, reading: Reading) -> tuple[Look, list[Symptom]]:
    """The node with all that one pair of reads settles, and the doubts that need a second."""
    if not is_comparable(look):
        return look, []
    if reading.failure:
        return _with(without_ec2(look), [_unread(reading.failure)]), []
    doubts = _compare(look, reading)
    if look.aws_node:
        limits = reading.limits.get(look.node.instance_type or "")
        look = aws_node.assess(look, look.aws_node, reading.enis.get(look.node.instance_id or "", ()), limits)
    return replace(look, holdings=None), doubts


def confirm(look: Look, doubts: Sequence[Symptom], again: Look | None, reading: Reading) -> Look:
    if again is None or not is_comparable(again):
        found = "the node disagreed with EC2, and could not be read a second time"
        return _with(look, [Symptom("check_failed", "EC2", "a second look", found)])
    return _with(look, [_unread(reading.failure)] if reading.failure else lasting(doubts, _compare(again, reading)))


def without_ec2(look: Look) -> Look:
    """What the node's own last reads of EC2 have shown."""
    if look.aws_node:
        return aws_node.assess(look, look.aws_node, (), None)
    known = [ec2.lost_lease(address, look.holdings) for address in look.holdings.lost] if look.holdings else []
    return replace(_with(look, known), holdings=None)


def may_be_excused(look: Look) -> bool:
    return bool(look.node.instance_id) and any(symptom.is_problem for symptom in look.symptoms)


def excuse(look: Look, phase: str) -> Look:
    symptom = Symptom("node_in_transition", "", "running", f"EC2 says that the instance is {phase}")
    return replace(look, node=replace(look.node, status="in_transition"), symptoms=(symptom,))


def _compare(look: Look, reading: Reading) -> list[Symptom]:
    node = look.node
    enis = reading.enis.get(node.instance_id or "", ())
    if not enis:
        return [_unread(f"EC2 shows the controller no ENI of {node.instance_id} (account {node.account})")]
    if look.holdings:
        return list(ec2.compare(node.instance_id or "", look.holdings, enis))
    return list(aws_node.compare(enis))


def _unread(cause: str) -> Symptom:
    return Symptom("check_failed", "EC2", "the instance's ENIs", cause, _ACCESS)


def _with(look: Look, symptoms: Sequence[Symptom]) -> Look:
    return replace(look, symptoms=(*look.symptoms, *symptoms))
