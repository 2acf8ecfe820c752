"""What boots, hot-plugs and a lost store mean for a node's state."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from ...ip_addresses import IPV4, IPV6, family_of
from ..addresses import members
from ..calls import jobs
from ..model import READ_LAG, Block, Identity, Lease, NodeState, without
from ..reserved import custody
from ..settings import Settings
from . import links


def begin_boot(node: NodeState, identity: Identity, boot_id: str, now: float) -> NodeState:
    """No container outlives a boot, so their leases are free at once. A disk on another instance starts afresh."""
    if identity.instance_id != node.identity.instance_id:
        return NodeState(identity, boot_id)
    node = jobs.clear_backoffs(jobs.abandon(node, now))
    node = replace(
        node.with_every_pool(waiting={}, refusals={}),
        identity=identity,
        boot_id=boot_id,
        limits=node.limits if identity.instance_type == node.identity.instance_type else None,
        leases={address: lease for address, lease in node.leases.items() if not lease.is_container},
        enis={
            key: replace(eni, configured=False, unlinked_at=0.0, link_overdue=False) for key, eni in node.enis.items()
        },
        blocks={cidr: replace(block, configured=False) for cidr, block in node.blocks.items()},
        originals=without(node.originals, "mtu"),  # the system may give the primary ENI another now
        ipv6_takes_slot=False,
        read_wanted=True,
    )
    return custody.after_boot(node, now)


def from_rescue_copy(node: NodeState, now: float) -> NodeState:
    """The copy may be a step behind and lacks the latest releases, so every IPv4 address that is not leased cools.

    An IPv6 address is drawn at random, and so is not given out twice.
    """
    blocks = [_unconfirmed(block, now) for block in node.blocks.values() if block.exists]
    addresses = (address for block in blocks if block.family == IPV4 for address in members(block.cidr))
    cooling = {address: now for address in addresses if address not in node.holders}
    return replace(jobs.abandon(node, now).with_blocks(blocks), cooling=cooling, read_wanted=True)


def after_another_allocator(node: NodeState, now: float) -> NodeState:
    """It may have returned any block to EC2, and have used any address that is not leased."""
    held = [block for block in node.blocks.values() if block.state == "held"]
    doubted = [replace(_unconfirmed(block, now), configured=block.configured) for block in held]
    blocks = (block for block in node.blocks.values() if block.exists and block.family == IPV4)
    idle = {address: now for block in blocks for address in members(block.cidr) if address not in node.holders}
    return replace(node.with_blocks(doubted), cooling={**node.cooling, **idle}, read_wanted=True)


def _unconfirmed(block: Block, now: float) -> Block:
    """A read must confirm it. The time of a recent assignment stays, since that read may be older."""
    recent = block.answered and now - block.since <= READ_LAG
    return replace(block, state="sighted", since=block.since if recent else 0.0, configured=False, answered=recent)


def adopt_leases(node: NodeState, running: Iterable[Lease]) -> NodeState:
    """Containers that the kernel shows and the store does not know keep their addresses."""
    owners = {lease.owner for lease in node.leases.values()}
    found = {}
    for each in running:
        if node.holders.keys().isdisjoint(each.addresses) and each.owner not in owners:
            lease = replace(_main_first(each, node.ip_families), is_rebuilt=True)
            found[lease.address] = lease
    if not found:
        return node
    cooling = without(node.cooling, *(address for lease in found.values() for address in lease.addresses))
    return replace(node, leases={**node.leases, **found}, cooling=cooling, read_wanted=True)


def _main_first(lease: Lease, families: tuple[str, ...]) -> Lease:
    return replace(lease, addresses=tuple(sorted(lease.addresses, key=lambda each: family_of(each) != families[0])))


def follow_settings(node: NodeState, settings: Settings) -> NodeState:
    """The store has the links' prefix and the families in force, for all that knows the pool and not its settings."""
    node = _follow_tags(node, settings)
    prefix = settings.link_prefix or node.adopted_prefix
    if (prefix, settings.ip_families) == (node.link_prefix, node.ip_families):
        return node
    # Reads so far have passed over other people's /80s, which must be known before the pool asks for its own.
    read_wanted = node.read_wanted or (settings.ipv6 and IPV6 not in node.families)
    return replace(node, link_prefix=prefix, ip_families=settings.ip_families, read_wanted=read_wanted)


def _follow_tags(node: NodeState, settings: Settings) -> NodeState:
    for name, pool in settings.pools.items():
        known = node.pool(name).tag_keys
        # An ENI's tags may be unread, or on their way.
        enis = [eni for eni in node.enis.values() if eni.role == "pool" and eni.pool == name and eni.exists]
        left = {
            key for key in known if node.creations or node.jobs or any(key in eni.tags or not eni.tags for eni in enis)
        }
        keys = tuple(sorted({*pool.tags, *left}))
        if keys != known:
            node = node.with_pool(name, tag_keys=keys)
    return node


def mark_configured(node: NodeState, eni_ids: Collection[str], cidrs: Collection[str]) -> NodeState:
    """Note which ENIs have a link on the node, and which blocks have their routes there."""
    for eni in node.enis.values():
        has_link = eni.id in eni_ids
        if eni.is_ours and has_link and not eni.configured:
            node = links.appeared(node, eni)
        elif eni.is_ours and eni.configured and not has_link:
            node = links.vanished(node, eni)
    changed = []
    for block in node.blocks.values():
        has_routes = block.eni in eni_ids and block.cidr in cidrs
        if block.configured != has_routes:
            changed.append(replace(block, configured=has_routes))
    return node.with_blocks(changed) if changed else node
