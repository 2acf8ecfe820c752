"""What the reservation, the answer or the failure of a reserved address's call changes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...ip_addresses import single
from .. import tags
from ..calls import backoff
from ..model import READ_LAG, Job, NodeState, Waiter
from ..settings import Settings
from ..steps import (
    AssignReserved,
    AssociateElasticIp,
    DescribedEni,
    ElasticIp,
    Locate,
    Outcome,
    ReservedStep,
    UnassignReserved,
)
from . import custody

# For so long a start waits for another node to give the address back, as that does when its container has just ended.
HANDOVER = 10.0
# And so long for reads to show who has it.
_UNKNOWN_HOLDER = 25.0
# What a start needs after a take: for the move, for the Elastic IP, and to repeat calls whose replies are lost.
_AFTER_TAKE = 20.0


def reserve(node: NodeState, step: ReservedStep, now: float) -> NodeState:
    address = step.address
    if isinstance(step, AssignReserved):
        return custody.changed(node, address, state="unsure", eni=step.eni)
    if isinstance(step, UnassignReserved) and custody.of(node, address).state != "unsure":
        # Until EC2 has taken it back from this node, another may have it, and a restart here must not take it.
        return custody.changed(_marked_leaving(node, address, True), address, restrained_at=now)
    return node


def record(
    node: NodeState, settings: Settings, job: Job, step: ReservedStep, outcome: Outcome, now: float
) -> NodeState:
    failure = outcome.failure
    if failure is None:
        return _succeeded(backoff.after_success(node, job), settings, step, outcome, now)
    if failure.unknown:
        return backoff.after_failure(unanswered(node, job, now), job, failure, now)
    if isinstance(step, AssignReserved):
        node = custody.changed(node, step.address, state="away")
    elif isinstance(step, UnassignReserved):
        if failure.not_assigned:
            node = backoff.after_success(node, job)
            return custody.changed(_given_back(node, step, now), step.address, doubted_at=_doubted(node, step, now))
        return backoff.after_failure(_marked_leaving(node, step.address, False), job, failure, now)
    if failure.fatal or failure.elastic_ip_unusable:
        return _refuse(node, step.address, failure.message, now)
    if failure.eni_full or failure.eni_not_found:
        return backoff.after_failure(replace(node, read_wanted=True), job, failure, now)
    if failure.not_processed or isinstance(step, Locate):
        return backoff.after_failure(node, job, failure, now)
    node = backoff.after_success(node, job)
    refusal = {"refusal": failure.message, "is_said_associated": failure.already_associated}
    return custody.changed(node, step.address, refused_at=now, is_located=False, **refusal)


def unanswered(node: NodeState, job: Job, now: float) -> NodeState:
    """The call may have happened, and EC2 may even act on it later."""
    step = job.step
    if isinstance(step, UnassignReserved) and job.has_timed_out(now):
        node = custody.changed(node, step.address, silent_return_at=job.started)
    if isinstance(step, AssignReserved) and custody.of(node, step.address).brings_elastic_ip:
        # A return would take that Elastic IP off, so a repeat or a read must end this doubt.
        return custody.changed(node, step.address, state="away", since=now, doubted_at=now)
    if isinstance(step, (AssignReserved, UnassignReserved)):
        return custody.changed(node, step.address, state="unsure", since=now, doubted_at=now)
    return node


def waiter_for(node: NodeState, address: str) -> Waiter | None:
    """Of several, the first gets it."""
    return next((each for each in node.waiters if each.address == address and not each.refusal), None)


def may_take(waiter: Waiter, now: float) -> bool:
    """A take cuts a container off, so none begins that is likely to be given up for lack of time."""
    return waiter.may_take and waiter.until - now >= min(_AFTER_TAKE, (waiter.until - waiter.since) / 2)


def _succeeded(node: NodeState, settings: Settings, step: ReservedStep, outcome: Outcome, now: float) -> NodeState:
    address = step.address
    if isinstance(step, AssignReserved):
        # A start takes an address once. Whoever takes it from this node afterwards keeps it.
        node = _with_waiters(node, address, may_take=False)
        if custody.of(node, address).brings_elastic_ip:
            node = custody.changed(node, address, doubted_at=now)
        return custody.changed(
            node,
            address,
            state="moving" if step.reassign else "here",
            since=now,
            is_repeat=now < custody.of(node, address).since + READ_LAG,
            is_listed=False,
            elastic_ip="",
            trouble="",
            holder="",
            refused_at=0.0,
            restrained_at=0.0,
        )
    if isinstance(step, UnassignReserved):
        was_here = custody.of(node, address).is_here
        node = custody.changed(_given_back(node, step, now), address, holder="", may_be_taken=False)
        return custody.changed(node, address, restrained_at=0.0) if was_here else node
    if isinstance(step, AssociateElasticIp):
        return _associated(node, address, step.elastic_ip)
    return _located(node, settings, step, outcome, now)


def _given_back(node: NodeState, step: UnassignReserved, now: float) -> NodeState:
    node = node.without_elastic([step.address])
    return custody.changed(
        node, step.address, state="away", since=now, elastic_ip="", trouble="", brings_elastic_ip=False
    )


def _doubted(node: NodeState, step: UnassignReserved, now: float) -> float:
    """A move to this node may still be under way. Stale reads must not renew the doubt, or each would cause another."""
    before = custody.of(node, step.address)
    return before.doubted_at if before.state == "unsure" and before.doubted_at else now


def _associated(node: NodeState, address: str, elastic_ip: str) -> NodeState:
    eni = node.enis[custody.of(node, address).eni]
    node = node.with_eni(eni.id, elastic=tuple(dict.fromkeys((*eni.elastic, address))))
    return custody.changed(node, address, elastic_ip=elastic_ip, trouble="", refused_at=0.0)


def _located(node: NodeState, settings: Settings, step: Locate, outcome: Outcome, now: float) -> NodeState:
    address = step.address
    seen = next(iter(outcome.enis), None)
    is_on_this_node = seen is not None and seen.instance_id == node.identity.instance_id
    other = None if is_on_this_node else seen
    may_be_taken = other is not None and _is_of_a_node(other) and address != other.address
    node = custody.changed(
        node, address, located_at=now, is_located=True, holder=_in_words(other), may_be_taken=may_be_taken
    )
    now_has = custody.of(node, address)
    elastic_ip = next(iter(outcome.elastic_ips), None)
    if now_has.is_here:
        return _located_while_here(node, step, seen, elastic_ip, now)
    waiter = waiter_for(node, address)
    if now_has.state != "away" or waiter is None:
        return node
    if is_on_this_node:
        node = replace(node, read_wanted=True)
    elif other:
        node = custody.changed(node, address, brings_elastic_ip=address in other.elastic and not step.elastic_ip)
    will_take = may_be_taken and may_take(waiter, now)
    if will_take and (obstacle := _obstacle(step, elastic_ip)):
        return _refuse(node, address, obstacle, now)  # before its present holder is cut off for nothing
    patience = HANDOVER if now_has.holder else _UNKNOWN_HOLDER
    if now_has.refused_at >= waiter.since + patience and not will_take:
        return _refuse(node, address, why_away(node, settings, address), now)
    return node


def _located_while_here(
    node: NodeState, step: Locate, seen: DescribedEni | None, elastic_ip: ElasticIp | None, now: float
) -> NodeState:
    address = step.address
    now_has = custody.of(node, address)
    if now_has.state == "moving" and seen and seen.id == now_has.eni:
        node = custody.changed(node, address, state="here", is_listed=True)
    # The Elastic IP has moved with the address, and a stale read shows both on the ENI that they came from.
    enis = (now_has.eni, seen.id) if seen and now_has.refused_at and now_has.is_said_associated else (now_has.eni,)
    if elastic_ip and elastic_ip.eni in enis and elastic_ip.address == address:
        return _associated(node, address, step.elastic_ip)
    if not now_has.refused_at or (elastic_ip is None and now_has.is_said_associated):  # reads lack a new one
        return node
    if address in node.holders:
        return _refuse(node, address, _obstacle(step, elastic_ip) or now_has.refusal, now)
    if obstacle := _obstacle(step, elastic_ip):
        return _refuse(node, address, obstacle, now)
    is_taken = bool(now_has.holder) and not now_has.is_said_associated and now > now_has.since + custody.MOVE
    if is_taken:  # before its container could start
        return custody.changed(node, address, state="unsure", since=now, restrained_at=now)
    return node


def why_away(node: NodeState, settings: Settings, address: str) -> str:
    """After EC2 has refused it."""
    found = custody.of(node, address)
    if not found.holder:
        return f"{found.refusal.rstrip('.')}; no read of EC2 shows an ENI that has it yet, or it lies in a prefix"
    if not found.may_be_taken:
        return f"{found.holder} has it, and not as a node's secondary address: take it off there"
    if (waiter := waiter_for(node, address)) and waiter.may_take:
        return f"{found.holder} has it, and this start has too little time left to take it: start again"
    if custody.entry_of(settings, address).allow_reassignment:
        return (
            f"{found.holder} has it, and a restart here must not take it back: stop its container there, "
            f"or run `vpcnet reclaim {address}` on this node and start again"
        )
    return f"{found.holder} has it: stop its container there, or give its entry allow_reassignment if that node is dead"


def _obstacle(step: Locate, found: ElasticIp | None) -> str:
    """Why the entry's Elastic IP cannot be its address's."""
    if not step.elastic_ip:
        return ""
    if found is None:
        return f"EC2 knows no Elastic IP {step.elastic_ip} in this region: correct elastic_ip"
    if found.is_associated and found.address != step.address:
        return f"its Elastic IP {found.public_address} is associated with {found.place}: disassociate it there"
    return ""


def _is_of_a_node(eni: DescribedEni) -> bool:
    """A service's ENI is attached to an account, and not to an instance."""
    is_primary = eni.is_primary and eni.instance_id.startswith("i-")
    return is_primary or eni.tags.get(tags.OWNER) == "pool"


def _in_words(eni: DescribedEni | None) -> str:
    if eni is None:
        return ""
    return f"the instance {eni.instance_id} ({eni.id})" if eni.instance_id.startswith("i-") else f"the ENI {eni.id}"


def _refuse(node: NodeState, address: str, reason: str, now: float) -> NodeState:
    """A start fails. A running container goes on, and the node tries again after its next read."""
    if address in node.holders:
        return custody.changed(node, address, trouble=reason, refused_at=0.0, located_at=now)
    return _with_waiters(node, address, refusal=reason)


def _with_waiters(node: NodeState, address: str, **changes: Any) -> NodeState:
    for name, pool in node.pools.items():
        asking = {owner: replace(each, **changes) for owner, each in pool.waiting.items() if each.address == address}
        if asking:
            node = node.with_pool(name, waiting={**pool.waiting, **asking})
    return node


def _marked_leaving(node: NodeState, address: str, leaving: bool) -> NodeState:
    block = node.blocks.get(single(address))
    return node.with_blocks([replace(block, leaving=leaving)]) if block else node
