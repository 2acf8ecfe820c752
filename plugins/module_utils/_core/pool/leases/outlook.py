"""For a caller who finds nothing ready: whether an address is coming, and if not, why."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import NoAddress
from ...ip_addresses import IPV4, family_of
from ..addresses import PREFIX_SIZE
from ..auto_mode.slots import ROOMY_SUBNET
from ..calls import backoff
from ..events import links
from ..model import Backoff, Eni
from ..planning import by_name, ipv6_prefixes, placement, planner, targets, vacancies
from ..reserved import custody, requests
from ..settings import in_pool
from ..snapshot import PoolSnapshot
from ..steps import AssignIpv4, Attach, Delete, Detach, SetGroups, Step, UnassignIpv4, describe_step

# A healthy call takes a second or so.
_SLOW_CALL = 10.0
# How long a start waits for an address that can come. Runtimes give up after a minute or more.
WAIT_SECONDS = 30.0
DRAINED = "the node is drained; undrain it with `vpcnet undrain`"


def worth_waiting(snapshot: PoolSnapshot, until: float, address: str = "") -> bool:
    """Whether an address may be ready by `until`; this very `address`, if one is given."""
    node, now = snapshot.node, snapshot.now
    refills = snapshot.settings.refill == "node"
    if node.limits is None or node.primary is None or not node.subnets:
        return refills and not any(backoff.is_hopeless(node, read, now) for read in _reads(snapshot))
    if address in node.holders:
        steps = [AssignIpv4(eni_id, 1) for eni_id in snapshot.usable]
        return refills and not all(backoff.is_hopeless(node, step, now) for step in steps)
    if node.drained or not _may_lease_more(snapshot):
        return False
    if custody.is_reserved(node, snapshot.settings, address) and requests.may_come(snapshot, address):
        return True
    if _cools_in_time(snapshot, until):
        return True
    if not refills:
        return False
    if snapshot.pool_state.wants_place and not snapshot.enis_left and snapshot.name in snapshot.shares.promised:
        return True
    if _is_on_its_way(snapshot) or any(not backoff.is_hopeless(node, step, now) for step in _ways_to_grow(snapshot)):
        return True
    if address and snapshot.free:  # a ready block can make room for it
        return not backoff.is_hopeless(node, AssignIpv4(snapshot.free[0].eni, 1), now)
    return False


def refusal(snapshot: PoolSnapshot) -> NoAddress:
    """Why nothing is ready."""
    found = _refusal(snapshot)
    return NoAddress(found.reason, in_pool(snapshot.name, found.detail))


def _refusal(snapshot: PoolSnapshot) -> NoAddress:
    counts = snapshot.counts
    if snapshot.node.limits is None or snapshot.node.primary is None:
        return NoAddress("empty", why_empty(snapshot))
    if not counts.capacity and (crowded := crowded_out(snapshot)):
        return NoAddress("at_capacity", crowded)
    if counts.leased >= counts.capacity:
        cause = _lost_eni(snapshot) or _wrong_groups(snapshot) or crowded_out(snapshot) or _more_capacity(snapshot)
        kept = ", and a slot is kept for a reserved address" if snapshot.slot_use.kept.enis else ""
        return NoAddress("at_capacity", f"all {counts.capacity} are leased{kept}; {cause}")
    if counts.leased + counts.cooling >= counts.capacity:
        detail = f"the {counts.cooling} left were released under {snapshot.settings.cooldown} s ago; try again shortly"
        return NoAddress("cooling", detail)
    if counts.leased + counts.cooling + counts.in_flight >= counts.capacity:
        return NoAddress("in_flight", f"the {counts.in_flight} left cannot be used yet; {why_empty(snapshot)}")
    if not snapshot.node.drained and (found := shortage(snapshot)):
        return found
    return NoAddress("empty", why_empty(snapshot))


def _more_capacity(snapshot: PoolSnapshot) -> str:
    if not snapshot.pool.auto_mode:
        return "stop a container, use auto or prefix mode, or raise max_eni or max_addresses"
    if snapshot.fallback and snapshot.pool.allows_another_lease(snapshot.counts.leased + PREFIX_SIZE):
        return (
            f"auto mode takes a prefix only from a subnet with a free /28 and {ROOMY_SUBNET} free addresses: "
            "stop a container, or add a subnet to subnets"
        )
    return "stop a container, use a larger instance type, or raise max_eni or max_addresses"


def crowded_out(snapshot: PoolSnapshot) -> str | None:
    """Whether the other pools are why this one can add no ENI."""
    node, settings = snapshot.node, snapshot.settings
    others = {eni.pool for eni in node.enis.values() if eni.role == "pool" and eni.exists} | set(settings.pools)
    others.discard(snapshot.name)
    if not others or snapshot.enis_left or not snapshot.enis_below_max or snapshot.is_removed:
        return None
    if not snapshot.pool.allows_another_lease(snapshot.counts.leased):
        return None
    return (
        f"the {snapshot.limits.enis} places for ENIs of {node.identity.instance_type or 'this instance'} are taken, or "
        f"kept for other pools ({', '.join(sorted(others))}): stop containers, use prefix mode or use a larger instance"
    )


def shortage(snapshot: PoolSnapshot) -> NoAddress | None:
    subnets = placement.exhausted_subnets(snapshot)
    if not subnets:
        return None
    names = ", ".join(f"{subnet.id} ({subnet.cidr}, {subnet.free} addresses free)" for subnet in subnets)
    reason = "no_free_prefix" if snapshot.prefixes and any(subnet.free for subnet in subnets) else "subnet_exhausted"
    if any(subnet.free and vacancies.needs_names(snapshot.node, snapshot.settings, subnet.id) for subnet in subnets):
        return NoAddress(
            reason, f"exclude_addresses leaves no room in {names}; exclude less or add a subnet to subnets"
        )
    if snapshot.prefixes and any(subnet.free >= PREFIX_SIZE for subnet in subnets):
        detail = f"fragmentation leaves no free /28 in {names}; add a subnet to subnets or make a prefix reservation"
        return NoAddress(reason, detail)
    return NoAddress(reason, f"there is no room in {names}; free addresses there or add a subnet to subnets")


def why_empty(snapshot: PoolSnapshot) -> str:
    node = snapshot.node
    if node.drained:
        return DRAINED
    if snapshot.settings.refill == "controller":
        return "only a play refills this node; raise its targets and run vpcnet.cni.site"
    if slow := slow_call(snapshot):
        return slow
    if backoff.links_keep_missing(node):
        return node.backoffs[backoff.LINK].message
    ways = list(_ways_to_grow(snapshot))
    unhindered = _is_on_its_way(snapshot) or any(not backoff.in_the_way(node, step) for step in ways)
    needed = _reads(snapshot) if unhindered else _reads(snapshot) + ways
    if hindrance := _worst(snapshot, needed):
        return hindrance.message
    if not unhindered and node.primary is not None:
        return _dead_end(snapshot)
    is_short = targets.need(snapshot).blocks > 0 or ipv6_prefixes.lacking(snapshot)
    if node.primary is None or _is_on_its_way(snapshot) or snapshot.pool_state.waiting or is_short:
        return "the pool is being refilled; try again shortly"
    return "the targets keep no address ready, so one is fetched only for a caller who waits; raise warm_ip_target"


def slow_call(snapshot: PoolSnapshot) -> str | None:
    job = next(iter(snapshot.node.jobs), None)
    if job is None or job.remote or snapshot.now < job.started + _SLOW_CALL:
        return None
    return f"EC2 has not answered the call to {describe_step(job.step)}: check the node's route to the API"


def no_subnet(snapshot: PoolSnapshot) -> str | None:
    if not snapshot.node.subnets or snapshot.permitted or snapshot.is_removed:
        return None
    if snapshot.settings.ipv6:
        zone = snapshot.node.identity.zone
        return f"no subnet in {zone} matches subnets and has IPv6: give one an IPv6 CIDR, or correct subnets"
    return f"no subnet in {snapshot.node.identity.zone} matches subnets, so no ENI can be added: correct subnets"


def _may_lease_more(snapshot: PoolSnapshot) -> bool:
    counts = snapshot.counts
    if snapshot.settings.ipv4:
        return snapshot.pool.allows_another_lease(counts.leased)
    return counts.leased < counts.capacity


def _cools_in_time(snapshot: PoolSnapshot, until: float) -> bool:
    if not snapshot.settings.ipv4 or snapshot.counts.leased >= snapshot.counts.capacity:
        return False
    released = [snapshot.node.cooling[address] for address in snapshot.cooling if family_of(address) == IPV4]
    return any(at + snapshot.settings.cooldown < until for at in released)


def _reads(snapshot: PoolSnapshot) -> list[Step]:
    """Those that the pool is waiting for."""
    node = snapshot.node
    if node.read_wanted or node.primary is None:
        return [planner.describe(node)]
    if node.subnets_wanted or not node.subnets:
        return [planner.describe_subnets(node, snapshot.settings)]
    return []


def _is_on_its_way(snapshot: PoolSnapshot) -> bool:
    """Whether EC2 has been asked for addresses, or for an ENI, and nothing says that they will not come."""
    attaching = any(eni.state == "unattached" for eni in snapshot.usable.values())
    if attaching or snapshot.creating:
        return True
    # An ENI's addresses are not on their way while its /80 has yet to be asked for.
    lacking = ipv6_prefixes.lacking(snapshot)
    if not snapshot.settings.ipv4:
        return any(each not in lacking and each not in snapshot.ipv6.ready for each in ipv6_prefixes.serving(snapshot))
    ready = sum(unused for block, unused in snapshot.ready if snapshot.is_supply(block))
    held_up = sum(unused for block, unused in snapshot.unused if block.eni in lacking and snapshot.is_supply(block))
    return snapshot.supply > ready + held_up


def _ways_to_grow(snapshot: PoolSnapshot) -> Iterator[Step]:
    """The steps that would bring a caller nearer to an address: those that add some, and those that free their room."""
    snapshot = snapshot.for_singles
    node = snapshot.node
    yield from ipv6_prefixes.growth(snapshot, urgent=True)
    yield from placement.options(snapshot, 1, urgent=True)
    yield from snapshot.creations
    yield from (UnassignIpv4(block.eni, (block.cidr,)) for block in by_name.evictable(snapshot))
    for eni_id in snapshot.in_other_groups:
        if snapshot.may_regroup(node.enis[eni_id]):
            yield SetGroups(eni_id, snapshot.groups)
    subnets_are_due = node.subnets_wanted or snapshot.now >= node.subnets_read_at + planner.SUBNETS_FRESH
    if snapshot.room > 0 and (subnets_are_due or placement.lacks_search(snapshot)):
        yield planner.describe_subnets(node, snapshot.settings)
    if any(block.state != "held" for block in snapshot.all_blocks) or snapshot.open_assignments:
        yield planner.describe(node)
    for eni in snapshot.enis:
        if eni.role == "pool" and eni.state == "unattached":
            yield Delete(eni.id) if eni.leaving else Attach(eni.id, "", 0, 0)
        elif eni.role == "pool" and _is_going(snapshot, eni):
            yield Detach(eni.id, eni.attachment)
        elif eni.id in snapshot.usable and any(block.leaving and block.exists for block in node.blocks_on(eni.id)):
            yield UnassignIpv4(eni.id, ())


def _is_going(snapshot: PoolSnapshot, eni: Eni) -> bool:
    if eni.leaving or (eni.link_overdue and not snapshot.node.is_pinned(eni)):
        return True
    return eni.id in snapshot.retiring and snapshot.is_idle(eni.id)


def _worst(snapshot: PoolSnapshot, steps: list[Step]) -> Backoff | None:
    found = [each for step in steps for each in backoff.in_the_way(snapshot.node, step)]
    return max(found, key=lambda each: (each.fatal, each.retry_at), default=None)


def _lost_eni(snapshot: PoolSnapshot) -> str | None:
    return next((links.overdue(eni) for eni in snapshot.enis if eni.link_overdue), None)


def _wrong_groups(snapshot: PoolSnapshot) -> str | None:
    barred = sorted(snapshot.in_other_groups - snapshot.allowed.keys())
    if not (barred and snapshot.pool.may_use_primary_eni):
        return None
    return (
        f"{' and '.join(barred)} cannot serve without the security groups {', '.join(snapshot.groups)}: "
        "stop a container, or use prefix mode"
    )


def _dead_end(snapshot: PoolSnapshot) -> str:
    unexplained = "no ENI has room for another address, and none can be added; `vpcnet status` lists them"
    return _lost_eni(snapshot) or no_subnet(snapshot) or crowded_out(snapshot) or unexplained
