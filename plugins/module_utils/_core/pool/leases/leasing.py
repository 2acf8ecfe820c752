"""Hand addresses out and take them back."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ...errors import InvalidInput, NoAddress
from ...ip_addresses import FAMILY_NAMES, IPV6, IPV6_MINIMUM_MTU, family_of
from ..model import Lease, LeaseRequest, NodeState, Owner, Refusal, Waiter, without
from ..planning import auto_policy, usage
from ..reserved import custody, requests
from ..settings import Settings
from ..snapshot import PoolSnapshot
from ..snapshots import take_snapshot, take_snapshots
from . import choice, chosen, outlook


def serve(
    node: NodeState, settings: Settings, wanted: LeaseRequest, now: float, until: float
) -> tuple[NodeState, Lease | NoAddress | None]:
    """The answer to a caller who can wait `until`. None means that an address can come by then: ask again."""
    held = node.lease_of(wanted.owner)
    wanted = requests.with_own_address(node, settings, wanted, now)
    if node.drained and held is None:
        return node, NoAddress("empty", outlook.DRAINED)
    if held is None:
        node = requests.doubt_leftover(node, settings, wanted, now)
    try:
        return lease(node, settings, wanted, now)
    except NoAddress as refusal:
        if held:
            wanted = replace(wanted, chosen=held.addresses)
        if now >= until or not _may_wait(node, settings, wanted, refusal, now, until):
            return node, refusal
    return wait(node, settings, wanted, now, until), None


def note_refusal(node: NodeState, wanted: LeaseRequest, refusal: NoAddress | InvalidInput, now: float) -> NodeState:
    """An InvalidInput is the refusal of an address that was chosen."""
    reason, detail = (refusal.reason, refusal.detail) if isinstance(refusal, NoAddress) else ("chosen", str(refusal))
    refusals = node.pool(wanted.pool).refusals
    last = refusals.get(reason)
    count = last.count + 1 if last and last.is_recent(now) else 1
    node = give_up(node, wanted.owner)
    return node.with_pool(wanted.pool, refusals={**refusals, reason: Refusal(detail, now, count)})


def lease(node: NodeState, settings: Settings, wanted: LeaseRequest, now: float) -> tuple[NodeState, Lease]:
    """An owner that has a lease already keeps its addresses, whatever families new leases get."""
    waiter = node.pool(wanted.pool).waiting.get(str(wanted.owner))
    if waiter and waiter.refusal:
        raise InvalidInput(f"{waiter.address} cannot be leased: {waiter.refusal}")
    node = give_up(node, wanted.owner)
    held = node.lease_of(wanted.owner)
    _check_link_name(node, wanted, held)
    if held is not None:
        return _renew(node, settings, wanted, held, now)
    check_pool(settings, wanted.pool)
    _check_families(settings, wanted)
    requests.check_asker(settings, wanted)
    if wanted.former and (kept := _with_former(node, settings, wanted, now)):
        return kept
    if wanted.had_last:
        node = replace(node, cooling=without(node.cooling, *wanted.had_last))
    snapshot = PoolSnapshot(chosen.lifted(node, wanted.chosen), settings, now, wanted.pool)
    addresses = choice.addresses_for(snapshot, wanted)
    if not addresses or not snapshot.pool.allows_another_lease(len(snapshot.leases)):
        raise outlook.refusal(take_snapshot(node, settings, now, wanted.pool))
    if waiter is None:  # a caller that waited was counted when it came
        node = _note_start(node, wanted.pool, now)
    if wanted.ipv4 in node.custody:
        node = requests.after_grant(node, wanted)
    granted = wanted.granted(addresses, now)
    leases = {**node.leases, granted.address: granted}
    return replace(node, leases=leases, cooling=without(node.cooling, *addresses)), granted


def check_pool(settings: Settings, name: str) -> None:
    if name not in settings.pools:
        raise InvalidInput(
            f"this node has no pool {name!r:.40}: choose one of {', '.join(settings.pools)}, or add it to vpcnet_pools"
        )


def check_mtu(families: Collection[str], mtu: int) -> None:
    """`mtu` is what a container's own tuning sets, or 0."""
    if IPV6 in families and 0 < mtu < IPV6_MINIMUM_MTU:
        raise InvalidInput(f"the container's tuning sets mtu {mtu}, and IPv6 needs {IPV6_MINIMUM_MTU}: raise that")


def release(node: NodeState, owner: Owner, now: float) -> NodeState:
    held = node.lease_of(owner)
    if held is None:
        return node
    cooling = {**node.cooling, **dict.fromkeys(held.addresses, now)}
    return replace(node, leases=without(node.leases, held.address), cooling=cooling)


def hand_over(node: NodeState, held: Lease, wanted: LeaseRequest) -> tuple[NodeState, Lease]:
    granted = wanted.granted(held.addresses, held.since)
    return replace(node, leases={**node.leases, held.address: granted}), granted


def revoke(node: NodeState, lease: Lease) -> NodeState:
    """Take back an address that never carried traffic, and so need not cool."""
    if node.leases.get(lease.address) != lease:
        return node
    return replace(node, leases=without(node.leases, lease.address))


def wait(node: NodeState, settings: Settings, wanted: LeaseRequest, now: float, until: float) -> NodeState:
    """Count a caller as demand until it is served or gives up."""
    waiting = node.pool(wanted.pool).waiting
    if str(wanted.owner) in waiting:
        return node
    node = _note_start(node, wanted.pool, now)
    waiter = Waiter(until, wanted.ipv4)
    if custody.is_reserved(node, settings, wanted.ipv4):
        node, waiter = requests.as_waiter(node, settings, wanted, now, until)
    return node.with_pool(wanted.pool, waiting={**waiting, str(wanted.owner): waiter})


def give_up(node: NodeState, owner: Owner) -> NodeState:
    for name, pool in node.pools.items():
        if str(owner) in pool.waiting:
            node = node.with_pool(name, waiting=without(pool.waiting, str(owner)))
    return node


def _with_former(
    node: NodeState, settings: Settings, wanted: LeaseRequest, now: float
) -> tuple[NodeState, Lease] | None:
    """A restart takes nothing from the ready addresses, so it is no demand either."""
    former = tuple(address for address in wanted.former if family_of(address) in settings.ip_families)
    if any(address in node.chosen or custody.is_reserved(node, settings, address) for address in former):
        return None
    snapshot = PoolSnapshot(replace(node, cooling=without(node.cooling, *former)), settings, now, wanted.pool)
    addresses = choice.as_before(snapshot, replace(wanted, chosen=former))
    if not addresses or not snapshot.pool.allows_another_lease(len(snapshot.leases)):
        return None
    granted = wanted.granted(addresses, now)
    return replace(snapshot.node, leases={**node.leases, granted.address: granted}), granted


def _may_wait(
    node: NodeState, settings: Settings, wanted: LeaseRequest, refusal: NoAddress, now: float, until: float
) -> bool:
    if len(settings.pools) > 1:  # another pool may give way, but only to a caller who waits
        node = wait(node, settings, wanted, now, until)
        node = usage.note(node, take_snapshots(node, settings, now))
    snapshot = take_snapshot(node, settings, now, wanted.pool)
    if wanted.chosen and refusal.reason == "cooling":
        return False
    # The pool does not grow on one ENI for one caller, and a chosen IPv6 address names an ENI.
    if wanted.chosen and not wanted.ipv4 and snapshot.counts.ready:
        return False
    return outlook.worth_waiting(snapshot, until, wanted.ipv4)


def _note_start(node: NodeState, pool: str, now: float) -> NodeState:
    return node.with_pool(pool, demand=auto_policy.note_start(node.pool(pool).demand, now))


def _check_link_name(node: NodeState, wanted: LeaseRequest, held: Lease | None) -> None:
    """A pod that is made anew gets the same link name, so until the old one has gone it must wait."""
    if wanted.kind != "container" or not wanted.link:
        return
    for other in node.leases.values():
        if other.link == wanted.link and other is not held:
            raise InvalidInput(f"its link's name {wanted.link} is still that of {other.holder}: stop that first")


def _renew(
    node: NodeState, settings: Settings, wanted: LeaseRequest, held: Lease, now: float
) -> tuple[NodeState, Lease]:
    others = [address for address in wanted.chosen if address not in held.addresses]
    if others:
        raise InvalidInput(f"{held.owner} holds {held.in_words}: release that before asking for {others[0]}")
    if node.block_of(held.address) and (pool := node.pool_of(held.address)) != wanted.pool:
        raise InvalidInput(
            f"{held.owner} holds {held.in_words} of the pool {pool}: release that before asking for {wanted.pool}"
        )
    if not held.is_container:
        _check_still_assigned(node, settings, held, now)
    if wanted.granted(held.addresses, held.since) == held:
        return node, held
    return hand_over(node, held, wanted)


def _check_still_assigned(node: NodeState, settings: Settings, held: Lease, now: float) -> None:
    for address in held.addresses:
        block = node.block_of(address)
        if node.has_lost(address):
            raise InvalidInput(f"{address} has been taken from this node: release {held.owner}, and lease it anew")
        if family_of(address) == IPV6 and not (block and block.exists):
            raise InvalidInput(f"EC2 has taken away the prefix of {address}: release {held.owner}, and lease anew")
        if not (block and block.state in ("held", "sighted")):
            why = outlook.why_empty(take_snapshot(node, settings, now, node.pool_of(address)))
            raise NoAddress("empty", f"EC2 does not list {address} on this node any more; {why}")


def _check_families(settings: Settings, wanted: LeaseRequest) -> None:
    for address in wanted.chosen:
        family = family_of(address)
        if family not in settings.ip_families:
            raise InvalidInput(
                f"{address} is chosen, but this node gives no {FAMILY_NAMES[family]} addresses: "
                f"choose another, or add {family} to ip_families"
            )
    check_mtu(settings.ip_families, wanted.mtu)
