"""Hand addresses out and take them back."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ...errors import InvalidInput, NoAddress
from ...ip_addresses import FAMILY_NAMES, IPV4, IPV6, IPV6_MINIMUM_MTU, family_of, within
from ..model import Lease, LeaseRequest, NodeState, Owner, Refusal, Waiter, without
from ..planning import auto_policy, placement
from ..settings import Settings
from ..snapshot import PoolSnapshot
from . import outlook
from .selection import select, select_ipv6


def serve(
    node: NodeState, settings: Settings, wanted: LeaseRequest, now: float, until: float
) -> tuple[NodeState, Lease | NoAddress | None]:
    """The answer to a caller who can wait `until`. None means that an address can come by then: ask again."""
    held = node.lease_of(wanted.owner)
    if node.drained and held is None:
        return node, NoAddress("empty", outlook.DRAINED)
    try:
        return lease(node, settings, wanted, now)
    except NoAddress as refusal:
        wanted = replace(wanted, chosen=held.addresses) if held else wanted
        snapshot = placement.take_snapshot(node, settings, now)
        by_name_and_cooling = wanted.chosen and refusal.reason == "cooling"
        # The pool does not grow on one ENI for one caller, and a chosen IPv6 address names an ENI.
        names_eni = wanted.chosen and not wanted.ipv4 and snapshot.counts.ready
        if now >= until or by_name_and_cooling or names_eni or not outlook.worth_waiting(snapshot, until, wanted.ipv4):
            return node, refusal
    return wait(node, wanted, now, until), None


def note_refusal(node: NodeState, owner: Owner, refusal: NoAddress, now: float) -> NodeState:
    last = node.refusals.get(refusal.reason)
    noted = Refusal(refusal.detail, now, last.count + 1 if last and last.is_recent(now) else 1)
    return replace(give_up(node, owner), refusals={**node.refusals, refusal.reason: noted})


def lease(node: NodeState, settings: Settings, wanted: LeaseRequest, now: float) -> tuple[NodeState, Lease]:
    """An owner that has a lease already keeps its addresses, whatever families new leases get."""
    waiter = node.waiting.get(str(wanted.owner))
    node = replace(node, waiting=without(node.waiting, str(wanted.owner)))
    held = node.lease_of(wanted.owner)
    if waiter and waiter.refusal:
        raise InvalidInput(f"{waiter.address} cannot be leased: {waiter.refusal}")
    if wanted.kind == "container" and wanted.link:
        # A pod that is made anew gets the same link name, so until the old one has gone it must wait.
        for other in node.leases.values():
            if other.link == wanted.link and other is not held:
                raise InvalidInput(f"its link's name {wanted.link} is still that of {other.holder}: stop that first")
    if held is not None:
        return _renew(node, settings, wanted, held, now)
    _check_families(settings, wanted)
    node = replace(node, cooling=without(node.cooling, *wanted.had_last)) if wanted.had_last else node
    addresses = _choose(PoolSnapshot(node, settings, now), wanted)
    if not addresses or len(node.leases) >= (settings.max_addresses or len(node.leases) + 1):
        raise outlook.refusal(placement.take_snapshot(node, settings, now))
    granted = wanted.granted(addresses, now)
    leases = {**node.leases, granted.address: granted}
    # A caller that waited was counted when it came.
    demand = node.demand if waiter else auto_policy.note_start(node.demand, now)
    return replace(node, leases=leases, cooling=without(node.cooling, *addresses), demand=demand), granted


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
    return (
        replace(node, leases=without(node.leases, lease.address)) if node.leases.get(lease.address) == lease else node
    )


def wait(node: NodeState, wanted: LeaseRequest, now: float, until: float) -> NodeState:
    """Count a caller as demand until it is served or gives up."""
    if str(wanted.owner) in node.waiting:
        return node
    waiting = {**node.waiting, str(wanted.owner): Waiter(until, wanted.ipv4)}
    return replace(node, waiting=waiting, demand=auto_policy.note_start(node.demand, now))


def give_up(node: NodeState, owner: Owner) -> NodeState:
    return replace(node, waiting=without(node.waiting, str(owner)))


def _renew(
    node: NodeState, settings: Settings, wanted: LeaseRequest, held: Lease, now: float
) -> tuple[NodeState, Lease]:
    for address in set(wanted.chosen).difference(held.addresses):
        raise InvalidInput(f"{held.owner} holds {held.in_words}: release that before asking for {address}")
    for address in () if held.is_container else held.addresses:
        block = node.block_of(address)
        if block and block.state in ("held", "sighted"):
            continue
        if family_of(address) == IPV6 and not (block and block.exists):
            raise InvalidInput(f"EC2 has taken away the prefix of {address}: release {held.owner}, and lease anew")
        why = outlook.why_empty(placement.take_snapshot(node, settings, now))
        raise NoAddress("empty", f"EC2 does not list {address} on this node any more; {why}")
    return (node, held) if wanted.granted(held.addresses, held.since) == held else hand_over(node, held, wanted)


def _check_families(settings: Settings, wanted: LeaseRequest) -> None:
    for address in wanted.chosen:
        if (family := family_of(address)) not in settings.ip_families:
            raise InvalidInput(
                f"{address} is chosen, but this node gives no {FAMILY_NAMES[family]} addresses: "
                f"choose another, or add {family} to ip_families"
            )
    check_mtu(settings.ip_families, wanted.mtu)


def _choose(snapshot: PoolSnapshot, wanted: LeaseRequest) -> tuple[str, ...]:
    """An address of each family, both on one ENI and the main one first. Nothing if none is ready."""
    node, settings = snapshot.node, snapshot.settings
    seed, found = f"{wanted.owner} {len(node.leases)}", {family_of(each): each for each in wanted.chosen}
    for each in wanted.chosen:
        _check_free(snapshot, each)
    eni_id = _eni_of_ipv6(snapshot, found[IPV6]) if IPV6 in found else ""
    if settings.ipv4:
        address = _specific(snapshot, wanted.ipv4) if wanted.ipv4 else select(snapshot, seed, eni_id)
        block = node.block_of(address) if address else None
        if not (address and block):
            if eni_id and snapshot.ready:
                raise NoAddress("empty", f"{eni_id} has {found[IPV6]}, but no IPv4 address ready: choose that too")
            return ()
        if eni_id not in ("", block.eni):
            raise InvalidInput(f"{address} is on {block.eni} and {found[IPV6]} on {eni_id}: choose two of one ENI")
        found[IPV4], eni_id = address, block.eni
    elif not snapshot.counts.ready:
        return ()
    if settings.ipv6 and IPV6 not in found:
        found[IPV6] = select_ipv6(snapshot, snapshot.ipv6_ready[eni_id or next(iter(snapshot.ipv6_ready))], seed)
    return tuple(found[family] for family in settings.ip_families)


def _check_free(snapshot: PoolSnapshot, address: str) -> None:
    node = snapshot.node
    if address in node.holders:
        raise InvalidInput(f"{address} is leased to {node.holders[address].holder}: choose another address")
    if address in snapshot.cooling:
        left = node.cooling[address] + snapshot.settings.cooldown - snapshot.now
        raise NoAddress("cooling", f"{address} was just released; try again in {left:.0f} s")


def _eni_of_ipv6(snapshot: PoolSnapshot, address: str) -> str:
    """EC2 chooses the /80s, so an address can be chosen only within them."""
    for block in snapshot.ipv6_ready.values():
        if address in block:
            return block.eni
    if not snapshot.ipv6_ready:
        raise outlook.refusal(snapshot)
    prefixes = ", ".join(block.cidr for block in snapshot.ipv6_ready.values())
    raise InvalidInput(f"{address} is in none of this node's IPv6 prefixes: choose an address in {prefixes}")


def _specific(snapshot: PoolSnapshot, address: str) -> str:
    node = snapshot.node
    if address not in snapshot.withheld and any(address in block for block, unused in snapshot.ready):
        return address
    if address in snapshot.withheld or within(address, snapshot.settings.exclude_addresses):
        raise InvalidInput(
            f"{address} is excluded, has an Elastic IP or is promised to another: choose another address"
        )
    if any(address == eni.address or within(address, tuple(eni.foreign_blocks)) for eni in snapshot.enis):
        raise InvalidInput(f"{address} is on this instance but not the pool's: choose another, or see adopt_addresses")
    subnets = [node.subnets[eni.subnet] for eni in snapshot.usable.values() if eni.subnet in node.subnets]
    if not within(address, tuple(subnet.cidr for subnet in subnets)):
        raise InvalidInput(f"{address} is in no subnet of the pool's ENIs: choose an address in one of them")
    raise NoAddress("empty", f"{address} is not on this node yet; {outlook.why_empty(snapshot)}")
