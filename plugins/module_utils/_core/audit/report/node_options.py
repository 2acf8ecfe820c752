"""What a host's variables decide about its part of the report."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...errors import InvalidInput
from ...pool.tags import timestamp
from ..records import NodeObservation


def applied(observation: NodeObservation, given: Mapping[str, Any], now: float) -> NodeObservation:
    """`given` has the variables without their prefix. `now` is the controller's time, as a node's may be wrong."""
    threshold = given["audit_subnet_threshold"]
    if isinstance(threshold, bool) or not 1 <= threshold <= 100:
        raise InvalidInput(
            f"vpcnet_audit_subnet_threshold is {threshold}: give the percentage of a subnet in use, from 1 to 100"
        )
    node = replace(
        observation.node,
        audited_at=timestamp(now),
        subnet_threshold=threshold,
        leases_left_out=not given["audit_leases"],
    )
    return replace(observation, node=node)
