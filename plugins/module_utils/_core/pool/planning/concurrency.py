"""Which calls to EC2 may be under way at the same time."""

from __future__ import annotations

from ..calls import backoff
from ..model import NodeState
from ..steps import Assign, Attach, Create, Describe, DescribeSubnets, Detach, Locate, Step, Unassign

# Enough to fill every ENI of most instance types in one round.
MOST_CALLS = 8
GROWTH = (Assign, Create, Attach)
RETURNS = (Unassign, Detach)


def may_start(node: NodeState, step: Step) -> bool:
    running = node.running
    if not running:
        return True
    if len(running) >= MOST_CALLS or backoff.is_throttled(node):
        return False
    # What has just failed is tried with one call.
    if backoff.in_the_way(node, step) and any(other.action == step.action for other in running):
        return False
    return not any(_excludes(step, other) or _excludes(other, step) for other in running)


def busy_enis(node: NodeState) -> set[str]:
    return {step.eni for step in node.running if not isinstance(step, (Describe, DescribeSubnets, Locate, Create))}


def _excludes(step: Step, other: Step) -> bool:
    if isinstance(step, Locate) or isinstance(other, Locate):
        return False
    if isinstance(step, DescribeSubnets):
        return isinstance(other, DescribeSubnets)
    if isinstance(step, Describe):
        # The pool knows what to do with a read that trails a write, but not with one that is ahead of its answer.
        # A new ENI is the exception: no read shows it before it is attached, and it has no link until then.
        return not isinstance(other, (DescribeSubnets, Create, Attach))
    if isinstance(other, (Describe, DescribeSubnets)):
        return False
    if isinstance(step, RETURNS) and isinstance(other, GROWTH):
        return True  # EC2 could give a block back to us before we have heard that it was returned
    if isinstance(step, Assign) and step.named and isinstance(other, (Assign, Create)):
        return True  # EC2 could choose the very block that is asked for by name
    if isinstance(step, Create):
        return step == other
    return not isinstance(other, Create) and step.eni == other.eni
