"""Who may have a reserved address, whether it is ready, and whether a start may take it from another node."""

from __future__ import annotations

from dataclasses import replace

from ...errors import InvalidInput
from ...ip_addresses import single, within
from ..model import Lease, LeaseRequest, NodeState, Waiter
from ..planning import by_name
from ..settings import Settings
from ..snapshot import PoolSnapshot
from . import calls, custody

# A runtime that starts a container again by itself tries sooner than this, after its end or after a boot.
QUIET = 300.0


def names_of(asker: Lease | LeaseRequest) -> set[str]:
    return {asker.label, asker.owner.name, asker.owner.short_name} - {""}


def with_own_address(node: NodeState, settings: Settings, wanted: LeaseRequest, now: float) -> LeaseRequest:
    """An entry's owner chooses its address without a word. It may have one in each subnet, and gets this node's."""
    if not settings.reserved_by_owner or wanted.ipv4:
        return wanted
    entries = [entry for name in names_of(wanted) for entry in settings.reserved_by_owner.get(name, ())]
    own = [entry.address for entry in entries if entry.pool == wanted.pool]
    if not own or node.lease_of(wanted.owner) or any(_has_already(node.holders.get(each), wanted) for each in own):
        return wanted
    in_reach = by_name.cidrs_in_reach(PoolSnapshot(node, settings, now, wanted.pool))
    address = min(own, key=lambda each: not within(each, in_reach))
    return replace(wanted, chosen=(address, *wanted.chosen), former=())


def check_asker(settings: Settings, wanted: LeaseRequest) -> None:
    entry = settings.reserved.get(wanted.ipv4)
    if entry is None:
        return
    if entry.pool != wanted.pool:
        raise InvalidInput(
            f"{entry.address} is reserved in the pool {entry.pool}, and not in {wanted.pool}: "
            "use that pool's network, or change the pool of its entry"
        )
    is_anonymous = wanted.runtime_moves_link and not wanted.label
    if entry.owner and not is_anonymous and entry.owner not in names_of(wanted):
        raise not_the_owner(entry.address, entry.owner, wanted.label or wanted.owner.short_name)


def not_the_owner(address: str, owner: str, asker: str) -> InvalidInput:
    return InvalidInput(f"{address} is reserved for {owner}, and not for {asker}: choose another address")


def doubt_leftover(node: NodeState, settings: Settings, wanted: LeaseRequest, now: float) -> NodeState:
    """An address that came for an earlier caller may have been taken since, so a new caller has it fetched anew."""
    address = wanted.ipv4
    is_idle = custody.of(node, address).is_here and address not in node.holders
    if not (is_idle and custody.entry_of(settings, address).allow_reassignment):
        return node
    if str(wanted.owner) in node.pool(wanted.pool).waiting or custody.has_foreign_elastic_ip(node, settings, address):
        return node
    return custody.changed(node, address, state="unsure", since=now, restrained_at=now)


def is_ready(snapshot: PoolSnapshot, address: str) -> bool:
    node, has = snapshot.node, custody.of(snapshot.node, address)
    block = node.block_of(address)
    if block and block.exists and block.is_prefix:
        raise InvalidInput(
            f"{address} is reserved, but lies in this node's prefix {block.cidr}, which cannot move: "
            "stop the containers in that prefix, so that it goes back to EC2, or reserve another address"
        )
    block = node.blocks.get(single(address))
    if not (has.state == "here" and block and node.is_settled(block)):
        return False
    elastic_ip = custody.entry_of(snapshot.settings, address).elastic_ip
    return has.eni in snapshot.serving and elastic_ip in ("", has.elastic_ip)


def why_not_ready(snapshot: PoolSnapshot, address: str) -> str:
    """Empty if it is away and EC2 has not refused it, since the pool's failures then explain that."""
    has = custody.of(snapshot.node, address)
    if has.refused_at:
        return has.refusal if has.is_here else calls.why_away(snapshot.node, snapshot.settings, address)
    failed = [each.message for key, each in snapshot.node.backoffs.items() if address in key.split()]
    if failed:
        return failed[-1]
    return "" if has.state == "away" else "EC2 has not finished moving it here: start again"


def may_come(snapshot: PoolSnapshot, address: str) -> bool:
    """Whether it needs no room that the pool would have to make."""
    if custody.of(snapshot.node, address).state != "away":
        return True
    return not snapshot.slot_use.kept.enis.isdisjoint(by_name.enis_for(snapshot, address))


def as_waiter(
    node: NodeState, settings: Settings, wanted: LeaseRequest, now: float, until: float
) -> tuple[NodeState, Waiter]:
    """A node that may have lost the address takes it only for a start that is no restart of its old container.

    A scheduler's id tells that. Otherwise, a start counts as a restart until there has been none for a while.
    """
    address = wanted.ipv4
    has = custody.of(node, address)
    is_recent = bool(has.restrained_at) and now < has.restrained_at + QUIET
    if wanted.workload and has.workload:
        is_restart = wanted.workload == has.workload
    else:
        is_restart = is_recent or has.is_here or (has.state == "lost" and bool(has.restrained_at))
    may_take = custody.entry_of(settings, address).allow_reassignment and not (is_restart or wanted.is_restored)
    node = custody.changed(node, address, restrained_at=now if is_recent else has.restrained_at)
    return node, Waiter(until, address, since=now, may_take=may_take)


def after_grant(node: NodeState, wanted: LeaseRequest) -> NodeState:
    return custody.changed(node, wanted.ipv4, workload=wanted.workload)


def _has_already(held: Lease | None, wanted: LeaseRequest) -> bool:
    """On another of its networks."""
    if held is None or held.only_reserved:
        return False
    return held.owner.name == wanted.owner.name or (wanted.runtime_moves_link and held.label == wanted.label)
