"""Compare the kernel with the store. The datapath's plan says what is wanted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...datapath import firewall, plan
from ...datapath.isolation import rules as isolating
from ...datapath.isolation import tables
from ...datapath.model import MAIN, Fix, KernelState, LinkDown, LinkUp, Mtu, Sysctl, loose_end_of
from ...ip_addresses import first
from ...kernel.routes import Address, Route, Rule
from ...pool.model import Eni, NodeState
from ...pool.snapshot import PoolSnapshot
from ...pool.snapshots import take_snapshots
from ...pool.tags import DEFAULT_POOL
from .. import rules
from ..symptoms import Symptom, counted
from .pool_state import REACTION_SECONDS, SLOW_SECONDS, described, titled

_COLLECTION = 40.0  # seconds in which a working agent collects a lease that has no link


def kernel_drift(snapshot: PoolSnapshot, kernel: KernelState) -> Iterator[Symptom]:
    """Of all pools of the snapshot's node."""
    node = snapshot.node
    for fix in plan.fixes(node, snapshot.settings, kernel):
        yield replace(of_fix(fix, node, kernel), instance_key=str(fix), grace_seconds=REACTION_SECONDS)
    linked = plan.eni_links(node, kernel.links)
    pools = take_snapshots(node, snapshot.settings, snapshot.now).values()
    for eni in (eni for pool in pools for eni in pool.usable.values()):
        overdue = eni.state == "attached" and snapshot.now - eni.since > SLOW_SECONDS
        if overdue and eni.id not in linked and eni.subnet in node.subnets:
            yield replace(without_link(eni), grace_seconds=REACTION_SECONDS)


def without_link(eni: Eni) -> Symptom:
    message = f"The ENI {eni.id} has no link on the node: none has the MAC {eni.mac}."
    return Symptom(rules.LINK_DRIFT, eni.id, f"a link with the MAC {eni.mac}", "none", message=message, pool=eni.pool)


def lease_drift(node: NodeState, kernel: KernelState, now: float) -> Iterator[Symptom]:
    for lease in node.leases.values():
        if lease.is_container and (lease.link not in kernel.links or loose_end_of(lease.link) in kernel.links):
            fate = "is in no container" if lease.link in kernel.links else "is gone"
            found, instance_key = f"{described(lease)} has no link", f"{lease.address} {lease.since}"
            yield Symptom(
                rules.LEASE_WITHOUT_CONTAINER,
                "",
                "a container for each",
                found,
                instance_key=instance_key,
                grace_seconds=_COLLECTION,
                message=f"{titled(lease)} has a lease, but its link {fate}.",
                pool=node.pool_of(lease.address),
            )
    for lease in plan.running(kernel, now):
        known = node.holders.get(lease.address)
        if known is None or known.link != lease.link:
            found = f"{described(lease)} has none"
            yield Symptom(
                rules.CONTAINER_WITHOUT_LEASE,
                "",
                "a lease for each",
                found,
                instance_key=found,
                grace_seconds=REACTION_SECONDS,
                message=f"{titled(lease)} is running, but the store has no lease for it.",
                pool=node.pool_of(lease.address),
            )


def of_fix(fix: Fix, node: NodeState, kernel: KernelState) -> Symptom:
    item = fix.item
    if breach := _of_isolation(fix, node):
        return breach
    if isinstance(item, Mtu):
        return Symptom(rules.MTU_DRIFT, item.link, str(item.mtu), str(item.found))
    if isinstance(item, Sysctl):
        return Symptom(rules.SYSCTL_DRIFT, item.path, item.value, item.found, severity="error")
    if isinstance(item, LinkUp):
        return Symptom(rules.LINK_DRIFT, item.link, "up", "down")
    if isinstance(item, LinkDown):
        return Symptom(rules.LINK_DRIFT, item.link, "down", "up")
    if isinstance(item, firewall.Table):
        return _of_table(item, kernel)
    wanted, found = ("absent", str(item)) if fix.remove else (str(item), "missing")
    if isinstance(item, Address):
        message = f"The {item} is {'left over' if fix.remove else 'missing'}."
        return Symptom(rules.LINK_DRIFT, item.link, wanted, found, message=message)
    if isinstance(item, Route):
        rule = rules.ROUTE_STALE if fix.remove else rules.ROUTE_MISSING
    else:
        rule = rules.RULE_STALE if fix.remove else rules.RULE_MISSING
    return Symptom(rule, "", wanted, found)


def _of_isolation(fix: Fix, node: NodeState) -> Symptom | None:
    """A missing rule of the isolation, or a route to a named pool's address that the rest of the node can take."""
    item = fix.item
    if not fix.remove and isinstance(item, Rule) and isolating.is_isolating(item):
        pool = _named_pool_of(item.source, node) or next(
            (eni.pool for eni in node.enis.values() if tables.of_eni(eni) == item.table != MAIN), ""
        )
        message = f"The {item} is missing."
        return Symptom(rules.ISOLATION_BROKEN, "", str(item), "missing", message=message, pool=pool)
    if not (fix.remove and isinstance(item, Route) and item.table == MAIN and item.link):
        return None
    pool = _named_pool_of(item.destination, node)
    message = f"The {item} leads the node's other containers straight to it."
    return Symptom(rules.ISOLATION_BROKEN, "", "absent", str(item), message=message, pool=pool) if pool else None


def _named_pool_of(cidr: str, node: NodeState) -> str:
    """Empty if it is in none."""
    pool = node.pool_of(first(cidr)) if cidr else DEFAULT_POOL
    return "" if pool == DEFAULT_POOL else pool


def _of_table(table: firewall.Table, kernel: KernelState) -> Symptom:
    present = kernel.firewall.get(table.family)
    if present is None:
        found = "no such table"
        message = f"Our {table} is missing."
    else:
        found = f"{counted(len(present), 'rule')}, not the same"
        message = f"Our {table} does not have the rules that it should."
    wanted = f"{table} with {counted(len(table.rules), 'rule')}"
    return Symptom(rules.FIREWALL_DRIFT, "", wanted, found, message=message)
