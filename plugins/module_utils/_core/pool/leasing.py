"""Hand addresses out and take them back."""

from __future__ import annotations

from dataclasses import replace

from ..errors import InvalidInput, NoAddress
from . import auto_policy, placement
from .addresses import PREFIX_SIZE, within
from .model import Lease, LeaseRequest, Owner, Pool, Waiter, without
from .selection import select
from .settings import Settings
from .snapshot import PoolSnapshot


def lease(pool: Pool, settings: Settings, wanted: LeaseRequest, now: float) -> tuple[Pool, Lease]:
    """An owner that has a lease already keeps its address."""
    waiter = pool.waiting.get(str(wanted.owner))
    pool = replace(pool, waiting=without(pool.waiting, str(wanted.owner)))
    held = pool.lease_of(wanted.owner)
    if held is not None:
        if wanted.address not in ("", held.address):
            raise InvalidInput(f"{held.owner} holds {held.address}: release that before asking for {wanted.address}")
        granted = wanted.granted(held.address, held.since)
        return (pool if granted == held else replace(pool, leases={**pool.leases, held.address: granted})), granted
    if waiter and waiter.refusal:
        raise InvalidInput(f"{wanted.address} cannot be leased: {waiter.refusal}")
    snapshot = PoolSnapshot(pool, settings, now)
    seed = f"{wanted.owner} {len(pool.leases)}"
    address = _specific(snapshot, wanted.address) if wanted.address else select(snapshot, seed)
    if address is None or len(pool.leases) >= (settings.max_addresses or len(pool.leases) + 1):
        raise refusal(placement.take_snapshot(pool, settings, now))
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


def worth_waiting(snapshot: PoolSnapshot, until: float) -> bool:
    """Whether an address may be ready by `until`, so that waiting is worth it."""
    pool, counts = snapshot.pool, snapshot.counts
    if pool.limits is None or pool.primary is None or not pool.subnets:
        return snapshot.settings.refill == "node" and not _fatal(pool)
    if counts.leased >= counts.capacity or pool.drained:
        return False
    if any(pool.cooling[address] + snapshot.settings.cooldown < until for address in snapshot.cooling):
        return True
    if snapshot.settings.refill != "node" or _fatal(pool):
        return False
    growing = snapshot.room > 0 and (pool.subnets_wanted or not placement.exhausted_subnets(snapshot))
    return counts.in_flight > 0 or growing


def refusal(snapshot: PoolSnapshot) -> NoAddress:
    """Why nothing is ready."""
    counts = snapshot.counts
    if snapshot.pool.limits is None or snapshot.pool.primary is None:
        return NoAddress("empty", _why_empty(snapshot))
    if counts.leased >= counts.capacity:
        detail = (
            f"all {counts.capacity} are leased; stop a container, use prefix mode or raise max_eni or max_addresses"
        )
        return NoAddress("at_capacity", detail)
    if counts.leased + counts.cooling >= counts.capacity:
        detail = f"the {counts.cooling} left were released under {snapshot.settings.cooldown} s ago; try again shortly"
        return NoAddress("cooling", detail)
    if counts.leased + counts.cooling + counts.in_flight >= counts.capacity:
        return NoAddress("in_flight", f"the {counts.in_flight} left are on their way; {_why_empty(snapshot)}")
    return shortage(snapshot) or NoAddress("empty", _why_empty(snapshot))


def shortage(snapshot: PoolSnapshot) -> NoAddress | None:
    subnets = placement.exhausted_subnets(snapshot)
    if not subnets:
        return None
    names = ", ".join(f"{subnet.id} ({subnet.cidr}, {subnet.free} addresses free)" for subnet in subnets)
    if snapshot.prefixes and any(subnet.free >= PREFIX_SIZE for subnet in subnets):
        detail = f"fragmentation leaves no free /28 in {names}; add a subnet to subnets or make a prefix reservation"
        return NoAddress("no_free_prefix", detail)
    reason = "no_free_prefix" if snapshot.prefixes and any(subnet.free for subnet in subnets) else "subnet_exhausted"
    return NoAddress(reason, f"there is no room in {names}; free addresses there or add a subnet to subnets")


def _why_empty(snapshot: PoolSnapshot) -> str:
    pool = snapshot.pool
    if pool.drained:
        return "the node is drained; undrain it with `vpcnet undrain`"
    if snapshot.settings.refill == "controller":
        return "only a play refills this node; raise its targets and run vpcnet.cni.site"
    backoff = max(pool.backoffs.values(), key=lambda each: (each.fatal, each.retry_at), default=None)
    return backoff.message if backoff else "the pool is being refilled; try again shortly"


def _fatal(pool: Pool) -> bool:
    growth = ("Describe", "Assign", "Create", "Attach")
    return any(backoff.fatal and action.startswith(growth) for action, backoff in pool.backoffs.items())


def _specific(snapshot: PoolSnapshot, address: str) -> str:
    pool = snapshot.pool
    if any(address in addresses for block, addresses in snapshot.ready):
        return address
    if address in pool.leases:
        raise InvalidInput(f"{address} is leased to {pool.leases[address].owner}: choose another address")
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
    raise NoAddress("empty", f"{address} is not on this node yet; {_why_empty(snapshot)}")
