"""Compare the store with its settings and the kernel. The pool's and the datapath's plans say what is wanted."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from ...datapath import firewall, plan
from ...datapath.model import Address, Fix, KernelState, LinkUp, Mtu, Route, Sysctl, loose_end_of
from ...ec2 import public_address
from ...ip_addresses import FAMILY_NAMES, IPV6
from ...pool import backoff, dry_run, planner, problems, status_report, steps, targets
from ...pool.model import Eni, Lease, Pool
from ...pool.settings import Settings
from ...pool.snapshot import PoolSnapshot
from .. import lease_lists
from ..records import EniUse, Node, StoredAddresses
from ..symptoms import Symptom, counted
from . import pinned_blocks

# Seconds that a working agent may take, with room for a loaded node: to act, and to collect a lease with no link.
REACTION_SECONDS = 12.0
_COLLECTION = 40.0
# An EC2 call or a hot-plug that takes longer is stuck.
_SLOW = 90.0
_PASSING_FAILURES = 3
_RESIZING = (steps.Assign, steps.Unassign, steps.Create, steps.Attach, steps.Detach, steps.Delete)


def settings_drift(declared: Settings, stored: Settings) -> Iterator[Symptom]:
    found = stored.as_options()
    for name, value in declared.as_options().items():
        if value != found[name]:
            yield Symptom("settings_drift", name, _shown(value), _shown(found[name]))


def drain(pool: Pool, declared: str | None) -> Iterator[Symptom]:
    found = "drained" if pool.drained else "present"
    if declared not in (None, found):
        yield Symptom("settings_drift", "state", str(declared), found)
    elif pool.drained and declared is None:
        yield Symptom("node_drained", "", "a pool that serves new containers", "drained")


def progress(snapshot: PoolSnapshot, *, agent_works: bool) -> Iterator[Symptom]:
    """What `vpcnet status` lists. A problem that keeps the pool off its target is part of that finding."""
    # The check against EC2 reports lost addresses.
    listed = [each for each in problems.problems(snapshot) if each.cause != "address_lost"]
    causes = [each for each in listed if each.cause != "starts_refused"]
    off_target = list(_off_target(snapshot, [each.message for each in causes], agent_works=agent_works))
    yield from off_target
    for each in listed:
        if each not in causes:
            yield Symptom("starts_refused", "", "an address for every start", each.message)
        elif not off_target and not _passes(each, snapshot):
            yield Symptom(
                "pool_hindered",
                each.cause,
                "no problem in vpcnet status",
                each.message,
                severity="info" if each.cause == "prefix_fallback" else "",
            )


def misplaced(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    """The ENIs in subnets that the settings no longer permit, unless the pool is about to replace them."""
    pool = snapshot.pool
    for eni in snapshot.enis:
        if eni.id not in snapshot.misplaced or eni.leaving:
            continue
        wanted = " or ".join(subnet.id for subnet in snapshot.permitted)
        addresses = (address for block in pool.blocks_on(eni.id) for address in pool.leased_from(block))
        if holders := list(dict.fromkeys(described(pool.holders[each]) for each in addresses)):
            yield Symptom("eni_misplaced", eni.id, wanted, f"{eni.subnet}, pinned by {', '.join(holders)}")
        elif eni.elastic:
            remedy = "Move the Elastic IP to another ENI."
            yield Symptom("eni_misplaced", eni.id, wanted, f"{eni.subnet}, pinned by an Elastic IP", remedy)
        elif eni.id not in snapshot.retiring:
            remedy = "Make room for a new ENI in one of those subnets."
            yield Symptom("eni_misplaced", eni.id, wanted, f"{eni.subnet}, and it cannot be replaced", remedy)


def family_drift(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    """A lease keeps its addresses for life, so only a restart gives a container another family or takes one away."""
    wanted = snapshot.settings.ip_families
    for lease in snapshot.pool.leases.values():
        if set(lease.families) != set(wanted):
            has, gets = (" and ".join(map(FAMILY_NAMES.__getitem__, sorted(each))) for each in (lease.families, wanted))
            message = f"{titled(lease)} has {has}, and a new one gets {gets}."
            yield Symptom("ip_family_drift", "", gets, f"{described(lease)} has {has}", message=message)


def _off_target(snapshot: PoolSnapshot, causes: list[str], *, agent_works: bool) -> Iterator[Symptom]:
    pool, settings = snapshot.pool, snapshot.settings
    by_play = settings.refill == "controller"
    if agent_works and not by_play and _is_under_way(snapshot):
        return
    need = targets.need(snapshot)
    lacking = min(need.blocks, snapshot.room)
    writes = [step for step in dry_run.predict_run(pool, settings, snapshot.now)[1] if isinstance(step, _RESIZING)]
    if pool.primary and lacking <= 0 and not writes:
        return
    counts = snapshot.counts
    found = [f"{counts.ready} ready, {counts.leased} leased, {counts.cooling} cooling"]
    if pool.primary is None:
        found.append("the pool has never read EC2")
    if writes:
        found.append(f"a pass would {', '.join(steps.describe_step(step) for step in writes[:4])}")
    yield Symptom(
        "pool_off_target",
        "",
        need.aim,
        "; ".join(found),
        remedy=f"Mend the cause, then run vpcnet.cni.site: {'; '.join(causes)}" if causes else "",
        # Between two plays, such a pool is meant to be drawn down.
        severity="info" if by_play and counts.ready else "",
        # A pool that gains or returns a block between two samples is making progress.
        instance_key=f"{lacking > 0} {sorted(block.cidr for block in snapshot.all_blocks)}",
        grace_seconds=0 if by_play else 1 if causes else REACTION_SECONDS,
    )


def kernel_drift(snapshot: PoolSnapshot, kernel: KernelState) -> Iterator[Symptom]:
    pool = snapshot.pool
    for fix in plan.fixes(pool, snapshot.settings, kernel):
        yield replace(of_fix(fix, kernel), instance_key=str(fix), grace_seconds=REACTION_SECONDS)
    linked = plan.eni_links(pool, kernel.links)
    for eni in snapshot.usable.values():
        overdue = eni.state == "attached" and snapshot.now - eni.since > _SLOW
        if overdue and eni.id not in linked and eni.subnet in pool.subnets:
            yield replace(without_link(eni), grace_seconds=REACTION_SECONDS)


def without_link(eni: Eni) -> Symptom:
    message = f"The ENI {eni.id} has no link on the node: none has the MAC {eni.mac}."
    return Symptom("link_drift", eni.id, f"a link with the MAC {eni.mac}", "none", message=message)


def lease_drift(pool: Pool, kernel: KernelState, now: float) -> Iterator[Symptom]:
    for lease in pool.leases.values():
        if lease.is_container and (lease.link not in kernel.links or loose_end_of(lease.link) in kernel.links):
            fate = "is in no container" if lease.link in kernel.links else "is gone"
            found, instance_key = f"{described(lease)} has no link", f"{lease.address} {lease.since}"
            yield Symptom(
                "lease_without_container",
                "",
                "a container for each",
                found,
                instance_key=instance_key,
                grace_seconds=_COLLECTION,
                message=f"{titled(lease)} has a lease, but its link {fate}.",
            )
    for lease in plan.running(kernel, now):
        known = pool.holders.get(lease.address)
        if known is None or known.link != lease.link:
            found = f"{described(lease)} has none"
            yield Symptom(
                "container_without_lease",
                "",
                "a lease for each",
                found,
                instance_key=found,
                grace_seconds=REACTION_SECONDS,
                message=f"{titled(lease)} is running, but the store has no lease for it.",
            )


def advice(snapshot: PoolSnapshot) -> Iterator[Symptom]:
    pool, cooldown = snapshot.pool, snapshot.settings.cooldown
    if cooldown < Settings.cooldown:
        yield Symptom("cooldown_short", "", f"{Settings.cooldown} s or more", f"{cooldown} s")
    holders = [
        pinned_blocks.Holder(
            eni.id, eni.role == "pool", [block.cidr for block in snapshot.blocks if block.eni == eni.id]
        )
        for eni in snapshot.usable.values()
    ]
    if snapshot.settings.selection in ("lowest_device", "fullest"):  # The others scatter on purpose.
        owners = {address: lease.name for address, lease in pool.holders.items()}
        yield from pinned_blocks.pins(holders, owners, snapshot.limits.slots * snapshot.size)


def usage(node: Node, snapshot: PoolSnapshot) -> Node:
    status = status_report.report(snapshot.pool, snapshot.settings, snapshot.now)
    enis = tuple(EniUse(**{name: eni[name] for name in EniUse.__dataclass_fields__}) for eni in status["enis"])
    names = {address: lease.name for address, lease in snapshot.pool.leases.items()}
    return lease_lists.with_pool(replace(node, enis=enis, **status["counts"]), status, names)


def stored_addresses(snapshot: PoolSnapshot) -> StoredAddresses:
    pool = snapshot.pool
    staying = (block for block in snapshot.all_blocks if not snapshot.is_leaving(block))
    held = {block.cidr: block.since for block in staying if block.state == "held"}
    blocks = {address: pool.block_of(address) for address in pool.holders}
    writing = any(not isinstance(step, steps.READS) for step in pool.running)
    return StoredAddresses(
        leases={address: (lease.name, lease.since) for address, lease in pool.holders.items()},
        held=held,
        others=tuple(cidr for cidr in pool.blocks if cidr not in held),
        lost=tuple(address for address, block in blocks.items() if not (block and block.exists) and pool.primary),
        groups=snapshot.settings.security_groups,
        busy=bool((writing and _is_young(snapshot)) or snapshot.open_assignments or pool.creations),
        has_ipv6=IPV6 in pool.families,
        may_add_eni=not pool.drained and public_address.may_add_eni(snapshot.settings, snapshot.limits),
    )


def titled(lease: Lease) -> str:
    """As the subject of a sentence."""
    return f"{'Container' if lease.is_container else 'The named lease'} '{lease.name}' ({lease.address})"


def described(lease: Lease) -> str:
    return f"{lease.name} ({lease.address})"


def _is_young(snapshot: PoolSnapshot) -> bool:
    """Whether every call that is under way is."""
    return all(snapshot.now - job.started < _SLOW for job in snapshot.pool.jobs)


def _passes(problem: problems.Problem, snapshot: PoolSnapshot) -> bool:
    """A few failed calls, or one ENI whose link never came and which has gone back, leave nothing to mend."""
    if problem.cause == "link_missing":
        return not (any(eni.link_overdue for eni in snapshot.enis) or backoff.links_keep_missing(snapshot.pool))
    return problem.cause == "ec2_failing" and not _failures_last(snapshot)


def _failures_last(snapshot: PoolSnapshot) -> bool:
    pool = snapshot.pool
    repeated = any(each.fatal or each.count > _PASSING_FAILURES for each in pool.backoffs.values())
    return repeated or not _is_young(snapshot)


def _is_under_way(snapshot: PoolSnapshot) -> bool:
    """Whether the agent is in the middle of a call, or waits for a reason that passes by itself."""
    pool = snapshot.pool
    if _failures_last(snapshot):
        return False
    return bool(pool.jobs) or isinstance(planner.next_step(pool, snapshot.settings, snapshot.now), planner.Wait)


def of_fix(fix: Fix, kernel: KernelState) -> Symptom:
    item = fix.item
    if isinstance(item, Mtu):
        return Symptom("mtu_drift", item.link, str(item.mtu), str(item.found))
    if isinstance(item, Sysctl):
        return Symptom("sysctl_drift", item.path, item.value, item.found, severity="error")
    if isinstance(item, LinkUp):
        return Symptom("link_drift", item.link, "up", "down")
    if isinstance(item, firewall.Table):
        rules = kernel.firewall.get(item.family)
        found = "no such table" if rules is None else f"{counted(len(rules), 'rule')}, not the same"
        message = f"Our {item} {'is missing' if rules is None else 'does not have the rules that it should'}."
        return Symptom("firewall_drift", "", f"{item} with {counted(len(item.rules), 'rule')}", found, message=message)
    wanted, found = ("absent", str(item)) if fix.remove else (str(item), "missing")
    if isinstance(item, Address):
        message = f"The {item} is {'left over' if fix.remove else 'missing'}."
        return Symptom("link_drift", item.link, wanted, found, message=message)
    kind = "route" if isinstance(item, Route) else "rule"
    return Symptom(f"{kind}_{'stale' if fix.remove else 'missing'}", "", wanted, found)


def _shown(value: object) -> str:
    return "not set" if value in (None, [], {}) else value if isinstance(value, str) else json.dumps(value)
