"""Compare the store with its settings. The pool's plan says what is wanted."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ...ec2 import public_address
from ...ip_addresses import FAMILY_NAMES, IPV6
from ...pool import steps
from ...pool.calls import backoff
from ...pool.health import problems, reserved, status_report, strays
from ...pool.model import Eni, Lease, NodeState
from ...pool.planning import dry_run, planner, targets
from ...pool.planning.waits import Wait
from ...pool.reserved import custody
from ...pool.settings import PoolSettings, Settings
from ...pool.snapshot import PoolSnapshot
from ...pool.tags import DEFAULT_POOL
from .. import lease_lists, rules
from ..records import EniTerms, EniUse, Node, PoolUse, StoredAddresses
from ..symptoms import Symptom, of_pool
from . import pinned_blocks, reserved_on_node

# A working agent acts within this time, with room for a loaded node.
REACTION_SECONDS = 12.0
# An EC2 call or a hot-plug that takes longer is stuck.
SLOW_SECONDS = 90.0
_PASSING_FAILURES = 3
_OR_ALLOW = "Or let containers use the primary ENI as it is, with vpcnet_use_primary_eni: true."
_WITH_OWN_RULES = ("address_lost", "pool_removed", "wrong_pool", *reserved.REMEDIES)
_RESIZING = (steps.Assign, steps.Unassign, steps.Create, steps.Attach, steps.Detach, steps.Delete)


def settings_drift(declared: Settings, stored: Settings) -> Iterator[Symptom]:
    found = stored.as_options()
    of_a_pool = vars(declared.default_pool)
    for name, value in declared.as_options().items():
        if name not in ("pools", "reserved_addresses") and value != found[name]:
            pool = DEFAULT_POOL if name in of_a_pool else ""
            yield Symptom(rules.SETTINGS_DRIFT, name, _shown(value), _shown(found[name]), pool=pool)
    yield from reserved_on_node.entries_drift(declared, stored)
    for name in {**declared.named_pools, **stored.named_pools}:
        yield from of_pool(name, _named_pool_drift(declared.pools.get(name), stored.pools.get(name)))


def _named_pool_drift(declared: PoolSettings | None, stored: PoolSettings | None) -> Iterator[Symptom]:
    if stored is None:
        message = "The inventory declares this pool, and the node does not have it."
        yield Symptom(rules.SETTINGS_DRIFT, "pools", "declared", "missing", message=message)
    elif declared is None:
        message = "The node has this pool, and the inventory does not declare it."
        yield Symptom(rules.SETTINGS_DRIFT, "pools", "absent", "declared", message=message)
    else:
        for name, value in vars(declared).items():
            if value != (found := getattr(stored, name)):
                yield Symptom(rules.SETTINGS_DRIFT, name, _shown(value), _shown(found))


def drain(node: NodeState, declared: str | None) -> Iterator[Symptom]:
    found = "drained" if node.drained else "present"
    if declared not in (None, found):
        yield Symptom(rules.SETTINGS_DRIFT, "state", str(declared), found)
    elif node.drained and declared is None:
        yield Symptom(rules.NODE_DRAINED, "", "a pool that serves new containers", "drained")


def of_each_pool(snapshots: Iterable[PoolSnapshot], *, agent_works: bool) -> Iterator[Symptom]:
    for snapshot in snapshots:
        yield from progress(snapshot, agent_works=agent_works)
        yield from of_pool(snapshot.name, family_drift(snapshot))
        yield from reserved_on_node.faults(snapshot)
        if snapshot.is_removed:
            yield from of_pool(snapshot.name, _left_behind(snapshot))
        else:
            yield from of_pool(snapshot.name, [*misplaced(snapshot), *in_wrong_pool(snapshot), *_pins(snapshot)])
            yield from of_pool(snapshot.name, _crowded_out(snapshot))


def _crowded_out(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    """Once somebody asks for the pool, this is a problem, and progress() reports it as that."""
    if cause := problems.without_place(snapshot):
        yield Symptom(rules.POOL_CROWDED_OUT, "", "a place for an ENI", cause)


def _left_behind(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    for lease in snapshot.leases.values():
        message = f"{titled(lease)} is still in this pool, which is no longer declared."
        yield Symptom(rules.POOL_REMOVED, "", "no lease", described(lease), message=message)


def in_wrong_pool(snapshot: PoolSnapshot, address: str = "") -> Iterator[Symptom]:
    """Of the container with this main address, or of all."""
    for stray in strays.find(snapshot):
        if address not in ("", stray.lease.address):
            continue
        message = f"{titled(stray.lease)} is in the pool {snapshot.name}, but {stray.reason}."
        yield Symptom(rules.WRONG_POOL, "", "each container in its own pool", described(stray.lease), message=message)


def progress(snapshot: PoolSnapshot, *, agent_works: bool) -> Iterator[Symptom]:
    """What `vpcnet status` lists. A problem that keeps the pool off its target is part of that finding."""
    listed = [each for each in problems.problems(snapshot) if each.cause not in _WITH_OWN_RULES]
    causes = [each for each in listed if each.cause != "starts_refused"]
    off_target = list(_off_target(snapshot, [each.message for each in causes], agent_works=agent_works))
    yield from of_pool(snapshot.name, off_target)
    for each in listed:
        if each not in causes:
            yield Symptom(rules.STARTS_REFUSED, "", "an address for every start", each.message, pool=snapshot.name)
        elif not off_target and not _passes(each, snapshot):
            yield Symptom(
                rules.POOL_HINDERED,
                each.cause,
                "no problem in vpcnet status",
                each.message,
                severity="info" if each.cause == "prefix_fallback" else None,
                pool=each.pool or "",
            )


def misplaced(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    """The ENIs that are not as declared and cannot be made so, unless the pool is about to do without them."""
    for eni in snapshot.enis:
        if eni.leaving:
            continue
        if eni.id in snapshot.in_other_groups and not snapshot.may_regroup(eni):
            yield from _in_other_groups(snapshot, eni)
        elif eni.id in snapshot.misplaced:
            yield from _misplaced(snapshot, eni)


def _in_other_groups(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Symptom]:
    wanted, found = ", ".join(snapshot.groups), ", ".join(eni.groups)
    remedy = "Restart these containers when convenient. New ones get the right groups."
    if holders := _holders(snapshot.node, eni):
        message = f"{eni.id} has the security groups {found} and not {wanted}, and still serves {holders}."
        yield Symptom(rules.SECURITY_GROUP_DRIFT, eni.id, wanted, f"{found}, for {holders}", remedy, message=message)


def _misplaced(snapshot: PoolSnapshot, eni: Eni) -> Iterator[Symptom]:
    permitted = [subnet.id for subnet in snapshot.permitted]
    if eni.subnet in permitted:
        wanted, found = "the declared timeouts and ENA Express", "others"
    else:
        wanted, found = f"the subnet {' or '.join(permitted)}", eni.subnet
    is_primary = eni.role == "primary"
    if holders := _holders(snapshot.node, eni):
        remedy = f"Restart these containers when the other ENIs have room. {_OR_ALLOW}" if is_primary else ""
        yield Symptom(rules.ENI_MISPLACED, eni.id, wanted, f"{found}, pinned by {holders}", remedy)
    elif eni.elastic and not is_primary:
        remedy = "Move the Elastic IP to another ENI."
        yield Symptom(rules.ENI_MISPLACED, eni.id, wanted, f"{found}, pinned by an Elastic IP", remedy)
    elif eni.id not in snapshot.retiring and (not is_primary or any(each.eni == eni.id for each in snapshot.blocks)):
        remedy = f"Make room for a new ENI. {_OR_ALLOW}" if is_primary else "Make room for a new ENI."
        yield Symptom(rules.ENI_MISPLACED, eni.id, wanted, f"{found}, and it cannot be replaced", remedy)


def _holders(node: NodeState, eni: Eni) -> str:
    addresses = (address for block in node.blocks_on(eni.id) for address in node.leased_from(block))
    return ", ".join(dict.fromkeys(described(node.holders[each]) for each in addresses))


def family_drift(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    """A lease keeps its addresses for life, so only a restart gives a container another family or takes one away."""
    wanted = snapshot.settings.ip_families
    for lease in snapshot.leases.values():
        if set(lease.families) != set(wanted):
            has, gets = _family_names(lease.families), _family_names(wanted)
            message = f"{titled(lease)} has {has}, and a new one gets {gets}."
            yield Symptom(rules.IP_FAMILY_DRIFT, "", gets, f"{described(lease)} has {has}", message=message)


def _family_names(families: Iterable[str]) -> str:
    return " and ".join(FAMILY_NAMES[family] for family in sorted(families))


def _off_target(snapshot: PoolSnapshot, causes: list[str], *, agent_works: bool) -> Iterator[Symptom]:
    node, settings = snapshot.node, snapshot.settings
    by_play = settings.refill == "controller"
    if agent_works and not by_play and _is_under_way(snapshot):
        return
    need = targets.need(snapshot)
    lacking = min(need.blocks, snapshot.room)
    writes = _resizing(snapshot)
    if node.primary and lacking <= 0 and not writes:
        return
    counts = snapshot.counts
    found = [f"{counts.ready} ready, {counts.leased} leased, {counts.cooling} cooling"]
    if node.primary is None:
        found.append("the pool has never read EC2")
    if writes:
        found.append(f"a pass would {', '.join(steps.describe_step(step) for step in writes[:4])}")
    if by_play:
        grace_seconds = 0.0
    elif causes:
        grace_seconds = 1.0
    else:
        grace_seconds = REACTION_SECONDS
    yield Symptom(
        rules.POOL_OFF_TARGET,
        "",
        need.aim,
        "; ".join(found),
        remedy=f"Mend the cause, then run vpcnet.cni.site: {'; '.join(causes)}" if causes else "",
        # Between two plays, such a pool is meant to be drawn down.
        severity="info" if by_play and counts.ready else None,
        # A pool that gains or returns a block between two samples is making progress.
        instance_key=f"{lacking > 0} {sorted(block.cidr for block in snapshot.all_blocks)}",
        grace_seconds=grace_seconds,
    )


def _resizing(snapshot: PoolSnapshot) -> list[steps.Step]:
    """The writes with which a pass would grow or shrink this pool."""
    end, writes = dry_run.predict_run(snapshot.node, snapshot.settings, snapshot.now)
    pools = {eni.id: eni.pool for eni in (*end.enis.values(), *snapshot.node.enis.values())}
    resizing = (step for step in writes if isinstance(step, _RESIZING))
    return [
        step
        for step in resizing
        if (step.pool if isinstance(step, steps.Create) else pools.get(step.eni)) == snapshot.name
    ]


def advice(node: NodeState, settings: Settings) -> Iterator[Symptom]:
    if settings.cooldown < Settings.cooldown:
        yield Symptom(rules.COOLDOWN_SHORT, "", f"{Settings.cooldown} s or more", f"{settings.cooldown} s")
    if node.has_open_metadata and settings.metadata_guard is None:
        yield Symptom(rules.METADATA_OPEN, "", "the guard", "no metadata guard")


def _pins(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    holders = []
    for eni in snapshot.usable.values():
        cidrs = [block.cidr for block in snapshot.blocks if block.eni == eni.id]
        holders.append(pinned_blocks.Holder(eni.id, eni.role == "pool", cidrs))
    if snapshot.pool.selection in ("lowest_device", "fullest"):  # The others scatter on purpose.
        owners = {address: lease.name for address, lease in snapshot.node.holders.items()}
        size = 1 if snapshot.pool.auto_mode else snapshot.size
        yield from pinned_blocks.pins(holders, owners, snapshot.limits.slots * size)


def usage(record: Node, snapshots: Sequence[PoolSnapshot]) -> Node:
    status = status_report.of_pools(snapshots)
    enis = tuple(EniUse(**{name: eni[name] for name in EniUse.__dataclass_fields__}) for eni in status["enis"])
    pools = {
        name: PoolUse(
            pool["removed"],
            pool["mode"],
            **pool["counts"],
            security_groups=tuple(pool["security_groups"]),
            subnets=tuple(pool["subnets"]),
            namespaces=tuple(pool["namespaces"]),
        )
        for name, pool in status["pools"].items()
    }
    names = {address: lease.name for address, lease in snapshots[0].node.leases.items()}
    return lease_lists.with_pool(replace(record, enis=enis, pools=pools, **status["counts"]), status, names)


def stored_addresses(snapshots: Sequence[PoolSnapshot]) -> StoredAddresses:
    default = snapshots[0]
    node, settings = default.node, default.settings
    staying = [block for block in node.blocks.values() if block.state == "held" and not node.is_leaving(block)]
    # A reserved address comes and goes faster than reads follow, and is never handed out from the pool.
    passing = custody.shielded(node, default.now)
    held = {block.cidr: block.since for block in staying if block.cidr not in passing}
    of_reserved = reserved_on_node.leases(snapshots)
    holders = {address: lease for address, lease in node.holders.items() if address not in of_reserved}
    blocks = {address: node.block_of(address) for address in holders}
    writing = any(not isinstance(step, steps.READS) for step in node.running)
    assigning = any(each.open_assignments for each in snapshots)
    enis = {eni.id: eni.pool for eni in node.enis.values() if eni.is_ours and eni.exists}
    pools = {
        **enis,
        **{block.cidr: node.enis[block.eni].pool for block in staying},
        **{address: node.pool_of(address) for address in node.holders},
    }
    return StoredAddresses(
        leases={address: (lease.name, lease.since) for address, lease in holders.items()},
        held=held,
        others=tuple(cidr for cidr in sorted({*node.blocks, *passing}) if cidr not in held),
        lost=tuple(address for address, block in blocks.items() if not (block and block.exists) and node.primary),
        terms={name: EniTerms(pool.security_groups, pool.tags) for name, pool in settings.pools.items()},
        busy=bool((writing and _is_young(default)) or assigning or node.creations),
        adopted=tuple(
            eni.id for each in snapshots for eni in each.enis if eni.role == "pool" and not each.may_regroup(eni)
        ),
        with_named_leases=public_address.with_named_leases(node),
        has_keys=settings.refill == "node",
        has_ipv6=IPV6 in node.families,
        may_add_eni=not node.drained and public_address.may_add_eni(settings, default.limits),
        named_pools={key: pool for key, pool in pools.items() if pool != DEFAULT_POOL},
        enis=tuple(enis),
        reserved=of_reserved,
    )


def titled(lease: Lease) -> str:
    """As the subject of a sentence."""
    return f"{'Container' if lease.is_container else 'The named lease'} '{lease.name}' ({lease.address})"


def described(lease: Lease) -> str:
    return f"{lease.name} ({lease.address})"


def _is_young(snapshot: PoolSnapshot) -> bool:
    """Whether every call that is under way is."""
    return all(snapshot.now - job.started < SLOW_SECONDS for job in snapshot.node.jobs)


def _passes(problem: problems.Problem, snapshot: PoolSnapshot) -> bool:
    """A few failed calls, or one ENI whose link never came and which has gone back, leave nothing to mend."""
    if problem.cause == "link_missing":
        return not (any(eni.link_overdue for eni in snapshot.enis) or backoff.links_keep_missing(snapshot.node))
    return problem.cause == "ec2_failing" and not _failures_last(snapshot)


def _failures_last(snapshot: PoolSnapshot) -> bool:
    repeated = any(each.fatal or each.count > _PASSING_FAILURES for each in snapshot.backoffs.values())
    return repeated or not _is_young(snapshot)


def _is_under_way(snapshot: PoolSnapshot) -> bool:
    """Whether the agent is in the middle of a call, or waits for a reason that passes by itself."""
    node = snapshot.node
    if _failures_last(snapshot):
        return False
    return bool(node.jobs) or isinstance(planner.next_step(node, snapshot.settings, snapshot.now), Wait)


def _shown(value: object) -> str:
    if value in (None, [], (), {}):
        return "not set"
    return value if isinstance(value, str) else json.dumps(value)
