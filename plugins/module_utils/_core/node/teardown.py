"""Take the pool's traces off a node."""

from __future__ import annotations

import time
from dataclasses import replace

from ..changes import Change
from ..datapath import host_settings, plan
from ..datapath.linux import dependents, routing, veth
from ..datapath.model import IPV6_FORWARDING, Fix, KernelState, Sysctl
from ..errors import KernelError, VpcnetError
from ..kernel import conntrack
from ..pool import link_names
from ..pool.model import NodeState
from ..ports import inspection
from . import host_firewall, repair
from .session import LOCK_SECONDS, Session


def end_all_leases(check: bool, timeout: float = LOCK_SECONDS) -> list[str]:
    """End every lease at once, cutting its owner off. Nothing is left to cool, so that a drain returns it all."""
    node = _stored()
    done = [f"end the lease of {lease.holder}" for lease in node.leases.values()] if node else []
    if check or node is None:
        return done + _delete_container_links(check)
    session = Session()
    with session.writing(timeout, allow_aws_node=True) as node:
        done += _delete_container_links(check)
        if node.leases or node.cooling:
            conntrack.flush([*node.holders, *node.cooling])
            session.store.update(lambda stored: replace(stored.with_every_pool(waiting={}), leases={}, cooling={}))
    return done


def remove_datapath(force: bool, check: bool) -> list[str]:
    """With the agent stopped, take away our links, rules, routes and tables, and restore the host's settings."""
    node = _stored()
    kernel = repair.observe(node)
    leases = plan.running(kernel, time.time())
    if node:
        leases += node.leases.values()
    holders = {str(lease.owner) for lease in leases}
    if holders and not force:
        raise VpcnetError(
            f"{len(holders)} leases exist, such as that of {min(holders)}: end them first, or force the removal"
        )
    done = _delete_container_links(check)
    restoring, kept = _host_settings(node, kernel)
    fixes = [*plan.removals(node, kernel), *restoring]
    if not check:
        _done, _overtaken, failed = routing.apply(fixes, kernel)
        if failed:
            raise KernelError(repair.failures_in_words(failed))
    of_ports = inspection.removals(check=check)
    closing, _warnings = _firewall_removals()
    if not check:
        for change in closing:
            host_firewall.apply(change)
    return [*done, *map(str, fixes), *of_ports, *(change.summary for change in closing), *kept]


def kept_settings() -> list[str]:
    """Warnings of the host's settings that remove_datapath() will not restore."""
    node = _stored()
    _fixes, kept = _host_settings(node, repair.observe_routing(node))
    _changes, warnings = _firewall_removals()
    return kept + warnings


def _firewall_removals() -> tuple[list[Change], list[str]]:
    """The changes that take our rules out of other people's firewalls, and warnings of what stays there."""
    try:
        changes = host_firewall.removals()
    except KernelError as error:
        return [], [f"any rule of ours in the host's firewall stays, since {error}"]
    return changes, [change.warning for change in changes if change.warning]


def _host_settings(node: NodeState | None, kernel: KernelState) -> tuple[list[Fix], list[str]]:
    """The fixes that restore the originals, and in words each setting that stays as it is."""
    fixes: list[Fix] = []
    kept: list[str] = []
    if node is None:
        return fixes, kept
    for item, is_our_value in host_settings.restorations(node, kernel, plan.primary_link(node, kernel.links)):
        if isinstance(item, Sysctl):
            name, original = item.path.translate(str.maketrans("./", "/.")), item.value
            reason = dependents.reason_to_keep(item.path, {eni.mac for eni in node.enis.values()}, kernel)
            if item.path.endswith("/accept_ra") and _forwards_ipv6(kernel, fixes):
                reason = "IPv6 forwarding stays on, and the node would lose its default route"
        else:
            name, original, reason = f"the MTU of {item.link}", str(item.mtu), None
        if reason or not is_our_value:
            because = reason or "somebody else has set it"
            kept.append(f"{name} stays {item.found} and does not go back to {original}, because {because}")
        else:
            fixes.append(Fix(item))
    return fixes, kept


def _forwards_ipv6(kernel: KernelState, fixes: list[Fix]) -> bool:
    restored = (fix.item.path for fix in fixes if isinstance(fix.item, Sysctl))
    return kernel.sysctls.get(IPV6_FORWARDING) == "1" and IPV6_FORWARDING not in restored


def _stored() -> NodeState | None:
    session = Session()
    return session.preview() if session.has_store else None


def _delete_container_links(check: bool) -> list[str]:
    names = sorted(name for name, link in routing.node_links().items() if link_names.is_ours(name, link.alias))
    if not check:
        for name in names:
            veth.remove(name)
    return [f"delete the link {name}" for name in names]
