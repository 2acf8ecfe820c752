"""What boots, hot-plugs and a lost store mean for the pool."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from . import jobs, links
from .model import READ_LAG, Block, Identity, Lease, Pool
from .settings import Settings


def begin_boot(pool: Pool, identity: Identity, boot_id: str, now: float) -> Pool:
    """No container outlives a boot, so their leases are free at once. A disk on another instance starts afresh."""
    if identity.instance_id != pool.identity.instance_id:
        return Pool(identity, boot_id)
    return replace(
        jobs.clear_backoffs(jobs.abandon(pool, now)),
        identity=identity,
        boot_id=boot_id,
        limits=pool.limits if identity.instance_type == pool.identity.instance_type else None,
        leases={address: lease for address, lease in pool.leases.items() if not lease.is_container},
        enis={
            key: replace(eni, configured=False, unlinked_at=0.0, link_overdue=False) for key, eni in pool.enis.items()
        },
        blocks={cidr: replace(block, configured=False) for cidr, block in pool.blocks.items()},
        waiting={},
        refusals={},
        read_wanted=True,
    )


def from_rescue_copy(pool: Pool, now: float) -> Pool:
    """The copy may be a step behind and lacks the latest releases, so every address that is not leased cools."""
    blocks = [_unconfirmed(block, now) for block in pool.blocks.values() if block.exists]
    cooling = {address: now for block in blocks for address in block.addresses if address not in pool.leases}
    return replace(jobs.abandon(pool, now).with_blocks(blocks), cooling=cooling, read_wanted=True)


def _unconfirmed(block: Block, now: float) -> Block:
    """A read must confirm it. The time of a recent assignment stays, since that read may be older."""
    recent = block.answered and now - block.since <= READ_LAG
    return replace(block, state="sighted", since=block.since if recent else 0.0, configured=False, answered=recent)


def adopt_leases(pool: Pool, running: Iterable[Lease]) -> Pool:
    """Containers that the kernel shows and the store does not know keep their addresses."""
    owners = {lease.owner for lease in pool.leases.values()}
    found = {
        lease.address: lease for lease in running if lease.address not in pool.leases and lease.owner not in owners
    }
    if not found:
        return pool
    cooling = {address: released for address, released in pool.cooling.items() if address not in found}
    return replace(pool, leases={**pool.leases, **found}, cooling=cooling, read_wanted=True)


def follow_settings(pool: Pool, settings: Settings) -> Pool:
    """The store has the prefix in force, for all that knows the pool and not its settings."""
    prefix = settings.link_prefix or pool.adopted_prefix
    return pool if prefix == pool.link_prefix else replace(pool, link_prefix=prefix)


def mark_configured(pool: Pool, eni_ids: Collection[str], cidrs: Collection[str]) -> Pool:
    """Note which ENIs have a link on the node, and which blocks have their routes there."""
    for eni in pool.enis.values():
        if eni.role != "foreign" and eni.configured != (eni.id in eni_ids):
            pool = pool.with_eni(eni.id, configured=False) if eni.configured else links.appeared(pool, eni)
            if eni.configured and eni.state == "attached" and not eni.leaving:
                # Somebody else detached it, so reads now count for more than our own last write.
                pool = replace(pool.with_eni(eni.id, since=0.0), read_wanted=True)
    changed = [
        replace(block, configured=not block.configured)
        for block in pool.blocks.values()
        if block.configured != (block.eni in eni_ids and block.cidr in cidrs)
    ]
    return pool.with_blocks(changed) if changed else pool
