"""Hand addresses out and take them back."""

from __future__ import annotations

from dataclasses import replace

from ..errors import InvalidInput, NoAddress
from . import auto_policy, outlook, placement
from .addresses import within
from .model import Lease, LeaseRequest, Owner, Pool, Refusal, Waiter, without
from .selection import select
from .settings import Settings
from .snapshot import PoolSnapshot


def serve(
    pool: Pool, settings: Settings, wanted: LeaseRequest, now: float, until: float
) -> tuple[Pool, Lease | NoAddress | None]:
    """The answer to a caller who can wait `until`. None means that an address can come by then: ask again."""
    held = pool.lease_of(wanted.owner)
    if pool.drained and held is None:
        return pool, NoAddress("empty", outlook.DRAINED)
    try:
        return lease(pool, settings, wanted, now)
    except NoAddress as refusal:
        wanted = replace(wanted, address=held.address) if held else wanted
        snapshot = placement.take_snapshot(pool, settings, now)
        by_name_and_cooling = wanted.address and refusal.reason == "cooling"
        if now >= until or by_name_and_cooling or not outlook.worth_waiting(snapshot, until, wanted.address):
            return pool, refusal
    return wait(pool, wanted, now, until), None


def note_refusal(pool: Pool, owner: Owner, refusal: NoAddress, now: float) -> Pool:
    last = pool.refusals.get(refusal.reason)
    noted = Refusal(refusal.detail, now, last.count + 1 if last and last.is_recent(now) else 1)
    return replace(give_up(pool, owner), refusals={**pool.refusals, refusal.reason: noted})


def lease(pool: Pool, settings: Settings, wanted: LeaseRequest, now: float) -> tuple[Pool, Lease]:
    """An owner that has a lease already keeps its address."""
    waiter = pool.waiting.get(str(wanted.owner))
    pool = replace(pool, waiting=without(pool.waiting, str(wanted.owner)))
    held = pool.lease_of(wanted.owner)
    if waiter and waiter.refusal:
        raise InvalidInput(f"{waiter.address} cannot be leased: {waiter.refusal}")
    if wanted.kind == "container" and wanted.link:
        # A pod that is made anew gets the same link name, so until the old one has gone it must wait.
        for other in pool.leases.values():
            if other.link == wanted.link and other is not held:
                raise InvalidInput(f"its link's name {wanted.link} is still that of {other.holder}: stop that first")
    if held is not None:
        if wanted.address not in ("", held.address):
            raise InvalidInput(f"{held.owner} holds {held.address}: release that before asking for {wanted.address}")
        block = pool.block_of(held.address)
        if not held.is_container and (block is None or block.state not in ("held", "sighted")):
            why = outlook.why_empty(placement.take_snapshot(pool, settings, now))
            raise NoAddress("empty", f"EC2 does not list {held.address} on this node any more; {why}")
        granted = wanted.granted(held.address, held.since)
        return (pool if granted == held else replace(pool, leases={**pool.leases, held.address: granted})), granted
    if wanted.had_it_last:
        pool = replace(pool, cooling=without(pool.cooling, wanted.address))
    snapshot = PoolSnapshot(pool, settings, now)
    seed = f"{wanted.owner} {len(pool.leases)}"
    address = _specific(snapshot, wanted.address) if wanted.address else select(snapshot, seed)
    if address is None or len(pool.leases) >= (settings.max_addresses or len(pool.leases) + 1):
        raise outlook.refusal(placement.take_snapshot(pool, settings, now))
    granted = wanted.granted(address, now)
    leases = {**pool.leases, address: granted}
    # A caller that waited was counted when it came.
    demand = pool.demand if waiter else auto_policy.note_start(pool.demand, now)
    return replace(pool, leases=leases, cooling=without(pool.cooling, address), demand=demand), granted


def release(pool: Pool, owner: Owner, now: float) -> Pool:
    held = pool.lease_of(owner)
    if held is None:
        return pool
    cooling = {**pool.cooling, **dict.fromkeys(held.addresses, now)}
    return replace(pool, leases=without(pool.leases, held.address), cooling=cooling)


def hand_over(pool: Pool, held: Lease, wanted: LeaseRequest) -> tuple[Pool, Lease]:
    granted = wanted.granted(held.address, held.since)
    return replace(pool, leases={**pool.leases, held.address: granted}), granted


def revoke(pool: Pool, lease: Lease) -> Pool:
    """Take back an address that never carried traffic, and so need not cool."""
    return (
        replace(pool, leases=without(pool.leases, lease.address)) if pool.leases.get(lease.address) == lease else pool
    )


def wait(pool: Pool, wanted: LeaseRequest, now: float, until: float) -> Pool:
    """Count a caller as demand until it is served or gives up."""
    if str(wanted.owner) in pool.waiting:
        return pool
    waiting = {**pool.waiting, str(wanted.owner): Waiter(until, wanted.address)}
    return replace(pool, waiting=waiting, demand=auto_policy.note_start(pool.demand, now))


def give_up(pool: Pool, owner: Owner) -> Pool:
    return replace(pool, waiting=without(pool.waiting, str(owner)))


def _specific(snapshot: PoolSnapshot, address: str) -> str:
    pool = snapshot.pool
    if any(address in addresses for block, addresses in snapshot.ready):
        return address
    if address in pool.leases:
        raise InvalidInput(f"{address} is leased to {pool.leases[address].holder}: choose another address")
    if address in snapshot.cooling:
        left = pool.cooling[address] + snapshot.settings.cooldown - snapshot.now
        raise NoAddress("cooling", f"{address} was just released; try again in {left:.0f} s")
    if address in snapshot.withheld or within(address, snapshot.settings.exclude_addresses):
        raise InvalidInput(
            f"{address} is excluded, has an Elastic IP or is promised to another: choose another address"
        )
    if any(address == eni.address or within(address, tuple(eni.foreign_blocks)) for eni in snapshot.enis):
        raise InvalidInput(f"{address} is on this instance but not the pool's: choose another, or see adopt_addresses")
    subnets = [pool.subnets[eni.subnet] for eni in snapshot.usable.values() if eni.subnet in pool.subnets]
    if not within(address, tuple(subnet.cidr for subnet in subnets)):
        raise InvalidInput(f"{address} is in no subnet of the pool's ENIs: choose an address in one of them")
    raise NoAddress("empty", f"{address} is not on this node yet; {outlook.why_empty(snapshot)}")
