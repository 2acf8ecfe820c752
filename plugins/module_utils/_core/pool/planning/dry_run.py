"""The planner run against an EC2 that grants every request: for check mode, the audit and the simulator."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ...ip_addresses import IPV4, IPV6, family_of, first, overlaps, within
from .. import tags
from ..addresses import PREFIX_SIZE
from ..calls import jobs
from ..events import lifecycle
from ..model import Eni, Identity, NodeState
from ..settings import Settings
from ..steps import (
    READS,
    AssignIpv4,
    AssignIpv6,
    Attach,
    Create,
    Describe,
    DescribedEni,
    DescribeSubnets,
    Limits,
    Outcome,
    Step,
    Subnet,
)
from . import planner
from .waits import Wait

NEW_ENI = "eni-new"
# Reserved addresses, which no VPC has, are the placeholders for those that EC2 has yet to choose.
_PLACEHOLDERS, IPV6_PLACEHOLDERS = "240.0.0.0/8", "100::/64"
_MAX_ROUNDS = 2000


def new_node_pool(limits: Limits, *, subnet_free: int = 1 << 20, instance_type: str = "") -> NodeState:
    """A node that has just started, with nothing but its primary ENI."""
    primary = Eni("eni-primary", "primary", "", "", "subnet-own", configured=True, device=0, delete_on_termination=True)
    subnet = Subnet(primary.subnet, _PLACEHOLDERS, subnet_free, ipv6_cidr=IPV6_PLACEHOLDERS)
    node = NodeState(
        Identity("i-new", instance_type), limits=limits, enis={primary.id: primary}, subnets={subnet.id: subnet}
    )
    return replace(node, read_wanted=False, subnets_wanted=False)


def predict_run(node: NodeState, settings: Settings, now: float) -> tuple[NodeState, list[Step]]:
    """The pool as a run that starts now would leave it, and the writes of that run."""
    node = assume_configured(jobs.abandon(node, now))
    writes: list[Step] = []
    for round_number in range(_MAX_ROUNDS):
        node = planner.tick(node, settings, now)
        step = planner.next_step(node, settings, now)
        if step is None or (isinstance(step, Wait) and step.backoff):
            break
        if isinstance(step, Wait):
            now = step.until
            continue
        node = jobs.reserve(node, step, str(round_number), now)
        node = jobs.record(node, settings, str(round_number), predict_outcome(node, step), now)
        node = assume_configured(node)
        if not isinstance(step, READS):
            writes.append(step)
    return node, writes


def predict_outcome(node: NodeState, step: Step) -> Outcome:
    """What EC2 would answer if all is as the pool believes."""
    if isinstance(step, Describe):
        return Outcome(enis=tuple(_as_seen(node, eni) for eni in node.enis.values() if eni.exists))
    if isinstance(step, DescribeSubnets):
        return Outcome(subnets=tuple(_as_searched(node, subnet, step) for subnet in node.subnets.values()))
    return grant(step, node)


def grant(write: object, node: NodeState | None = None) -> Outcome:
    """EC2's answer to a write that succeeds. New blocks and ENIs get placeholders that `node` does not have yet."""
    node = node or NodeState(Identity("", ""))
    if isinstance(write, AssignIpv6):
        return Outcome(cidrs=write.named or _new_ipv6_blocks(node, write.count, write.prefixes))
    if isinstance(write, AssignIpv4):
        return Outcome(cidrs=write.named or _new_blocks(node, write.count, write.prefixes))
    if isinstance(write, Create):
        cidrs = _new_blocks(node, write.count, write.prefixes)
        made = DescribedEni(_new_eni_id(node), "", "", write.subnet, cidrs, groups=write.groups, tags=write.tags)
        prefixes = _new_ipv6_blocks(node, 1, True) if write.ipv6 else ()
        return Outcome(enis=(replace(made, timeouts=write.timeouts, ipv6_prefixes=prefixes),))
    return Outcome(attachment="eni-attach-new" if isinstance(write, Attach) else "")


def assume_configured(node: NodeState) -> NodeState:
    """As if every attached ENI had its link and routes, unless that link is overdue."""
    linked = {eni.id for eni in node.enis.values() if eni.state == "attached" and not eni.link_overdue}
    return lifecycle.mark_configured(node, linked, node.blocks)


def is_placeholder(address: str) -> bool:
    return within(address, (_PLACEHOLDERS, IPV6_PLACEHOLDERS))


def _as_seen(node: NodeState, eni: Eni) -> DescribedEni:
    ours = [block.cidr for block in node.blocks_on(eni.id) if block.state in ("held", "sighted")]
    cidrs = ours + node.foreign_blocks(eni)
    ipv4 = tuple(cidr for cidr in cidrs if family_of(cidr) == IPV4)
    ipv6 = tuple(cidr for cidr in cidrs if family_of(cidr) == IPV6)
    seen = DescribedEni(eni.id, eni.mac, eni.address, eni.subnet, ipv4, eni.elastic, eni.groups)
    seen = replace(seen, timeouts=eni.timeouts, ipv6_prefixes=ipv6, tags=eni.tags)
    seen = replace(seen, description="" if eni.follows_groups else tags.AWS_NODE_DESCRIPTION)
    if eni.state != "attached":
        return seen
    return replace(
        seen,
        state="attached",
        instance_id=node.identity.instance_id,
        attachment=eni.attachment,
        card=eni.card,
        device=eni.device,
        delete_on_termination=eni.delete_on_termination,
        ena_express=eni.ena_express,
    )


def _as_searched(node: NodeState, subnet: Subnet, step: DescribeSubnets) -> Subnet:
    if subnet.vacant is not None or not overlaps(subnet.cidr, step.exclude):
        return subnet
    count = node.limits.slots if node.limits else 1
    return replace(subnet, vacant=_new_blocks(node, count, False) + _new_blocks(node, count, True))


def _new_eni_id(node: NodeState) -> str:
    number = 1
    while f"{NEW_ENI}{number}" in node.enis:
        number += 1
    return f"{NEW_ENI}{number}"


def _new_blocks(node: NodeState, count: int, prefixes: bool) -> tuple[str, ...]:
    unused = (cidr for cidr in _placeholders(prefixes) if cidr not in node.blocks and first(cidr) not in node.cooling)
    return tuple(itertools.islice(unused, count))


def _new_ipv6_blocks(node: NodeState, count: int, prefixes: bool) -> tuple[str, ...]:
    cidrs = (f"100::{n:x}:0:0:0/80" if prefixes else f"100::{n:x}/128" for n in itertools.count(1))
    return tuple(itertools.islice((cidr for cidr in cidrs if cidr not in node.blocks), count))


def _placeholders(prefixes: bool) -> Iterator[str]:
    for offset in itertools.count(0, PREFIX_SIZE if prefixes else 1):
        third, fourth = divmod(offset, 256)
        yield f"240.1.{third}.{fourth}/28" if prefixes else f"240.0.{third}.{fourth}/32"
