"""Keep the kernel in step with the pool, and note in the store which ENIs and blocks can carry traffic."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from .. import retry
from ..changes import Change
from ..datapath import firewall, plan
from ..datapath.linux import ec2_net_utils, routing, udev, unmanaged
from ..datapath.model import Fix
from ..errors import KernelError, StoreError, VpcnetError
from ..kernel import conntrack
from ..kernel.links import Link
from ..pool.events import lifecycle
from ..pool.events.links import left_to_udev
from ..pool.model import NodeState
from ..pool.settings import Settings
from ..store.database import Store
from . import repair
from .repair import Repair

log = logging.getLogger("vpcnet")

_FIREWALL = Fix(firewall.Table(()))  # stands for any failure of nft


class Datapath:
    """For one thread. It needs no lock, and a fix that fails is kept in `failed` while the others go on."""

    def __init__(self, store: Store) -> None:
        self.failed: dict[Fix, str] = {}
        self._store = store
        self._repaired_for: object = None
        self._links: dict[str, tuple[int, str]] = {}
        self._to_come: dict[str, Link] = {}  # by ENI; the kernel sends no event when udev has finished with one
        self._firewall: object = None  # what the table was last found right for
        self._failures = 0
        self._retry_at = math.inf
        self._reserved: set[str] = set()  # those that the last repair routed

    def invalidate(self) -> None:
        """Make the next call look at the kernel, even if the pool is as it was."""
        self._repaired_for = self._firewall = None

    def is_due(self, node: NodeState, settings: Settings) -> bool:
        if _state(node, settings) != self._repaired_for or time.monotonic() >= self._retry_at:
            return True
        return not all(map(udev.is_at_work_on, self._to_come.values()))

    def __call__(self, settings: Settings) -> list[Change]:
        """Repair, as the holder of the pass lock does before each step. Returns what was changed."""
        node = self._read()
        hide_from_network_managers(node)
        if self.is_due(node, settings) or _links_of(node, repair.usable_links(node)) != self._links:
            return [Change(str(fix)) for fix in self.repair(settings)]
        return []

    def repair(self, settings: Settings) -> list[Fix]:
        self._repaired_for = None
        before = self._read()
        repair.adopt_running(self._store)  # before any block of a rebuilt store is ready
        _drop_dhcp_leases(before)
        made = repair.mend_routing(self._read, settings, self._store)
        self._mend_firewall(made, settings)
        made.log()
        self._forget_departed(made.node)
        self.failed = made.failed
        self._links = _links_of(made.node, made.kernel.links)
        if made.failed or made.overtaken:
            self._failures += 1
            self._retry_at = time.monotonic() + retry.delay(self._failures, 0.5, 10)
        else:
            self._failures = 0
            self._retry_at = math.inf
        links = plan.eni_links(made.node, made.kernel.links)
        self._to_come = _links_to_come(made.node, links)
        _tune([link.name for eni_id, link in links.items() if not made.node.enis[eni_id].configured])
        with self._store.edit() as draft:
            is_same = _state(draft.node, settings) == _state(before, settings) and draft.node.blocks == before.blocks
            draft.node = left_to_udev(_marked(draft.node, before, made, settings), self._to_come)
        self._repaired_for = _state(draft.node, settings) if made.is_current and is_same else None
        return made.done

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """A pool that does not settle may be waiting for a fix that fails, so add that to the body's error."""
        try:
            yield
        except VpcnetError as error:
            if not self.failed:
                raise
            raise KernelError(f"{error}; {repair.failures_in_words(self.failed)}") from error

    def _read(self) -> NodeState:
        node = self._store.read()
        if node is None:
            raise StoreError(f"{self._store.path} has just been deleted: try again")
        return node

    def _forget_departed(self, node: NodeState) -> None:
        """A caller on this node that never pauses would keep its connection's old way to an address that has moved."""
        here = {address for address, custody in node.custody.items() if custody.is_here}
        if departed := self._reserved - here:
            try:
                conntrack.flush(departed)
            except KernelError as error:
                log.error("%s", error)
        self._reserved = here

    def _mend_firewall(self, made: Repair, settings: Settings) -> None:
        """nft is slow, so it runs only when the table should change, and after a failure not before the next retry."""
        if _FIREWALL in self.failed and time.monotonic() < self._retry_at:
            made.failed[_FIREWALL] = self.failed[_FIREWALL]
            return
        # With the settings, since the metadata guard's rule needs a lookup that only mend_firewall() makes.
        wanted = settings, plan.firewall_fixes(made.node, settings, made.kernel)
        if wanted == self._firewall:
            return
        try:
            table = repair.mend_firewall(self._read, settings)
            made.done += table.done
            cause = repair.failures_in_words(table.failed)
        except KernelError as error:
            cause = str(error)
        self._firewall = None if cause else wanted
        if cause:
            made.failed[_FIREWALL] = cause


def hide_from_network_managers(node: NodeState) -> None:
    """Done between creating an ENI and attaching it, so that no DHCP client ever sees its link."""
    try:
        unmanaged.declare([eni.mac for eni in node.enis.values() if eni.role == "pool" and eni.state != "deleted"])
        if unmanaged.NETWORKD.enabled_by.exists():  # without the role host, it would put them back each minute
            ec2_net_utils.withdraw({cidr for cidr, block in node.blocks.items() if block.exists})
    except (VpcnetError, OSError) as error:
        log.error("a network manager may configure our ENIs or addresses: %s", error)


def _links_to_come(node: NodeState, usable: Mapping[str, Link]) -> dict[str, Link]:
    """The links of further ENIs that the kernel has already."""
    missing = {eni.id for eni in node.enis.values() if eni.is_ours} - usable.keys()
    if not missing:
        return {}
    return {eni_id: link for eni_id, link in plan.eni_links(node, routing.node_links()).items() if eni_id in missing}


def _state(node: NodeState, settings: Settings) -> object:
    """With the marks, since a store that was built anew differs from the old one in nothing else."""
    enis = {(eni.id, eni.configured) for eni in node.enis.values() if eni.configured or eni.awaits_udev}
    return settings, repair.wanted_state(node), enis, {cidr for cidr, each in node.blocks.items() if each.configured}


def _links_of(node: NodeState, links: Mapping[str, Link]) -> dict[str, tuple[int, str]]:
    return {eni_id: (link.index, link.name) for eni_id, link in plan.every_enis_link(node, links).items()}


def _marked(stored: NodeState, before: NodeState, made: Repair, settings: Settings) -> NodeState:
    """Another repair may have seen a later pool, so the mark of a block that has changed since `before` stays."""
    node, kernel = made.node, made.kernel
    broken = plan.needing(node, kernel, made.failed)
    unsure = plan.needing(node, kernel, made.overtaken)
    was_linked = {eni.id for eni in stored.enis.values() if eni.configured}
    linked = plan.eni_links(node, kernel.links)
    enis = {eni_id for eni_id in linked if eni_id in was_linked or eni_id not in broken | unsure}
    if enis != was_linked:  # a link may have come or gone since it was looked at
        enis = (enis | was_linked) & plan.eni_links(stored, repair.usable_links(stored)).keys()
    can_serve = node.primary is not None and node.primary.id in linked and _FIREWALL not in made.failed
    routed = set(plan.routed(stored))
    cidrs = set()
    for cidr, block in stored.blocks.items():
        if block != before.blocks.get(cidr) or block.eni not in linked:
            ready = block.configured
        elif {cidr, block.eni} & broken or (cidr, block.eni) not in routed:
            ready = False
        else:
            ready = block.configured or (can_serve and not {cidr, block.eni} & unsure)
        if ready:
            cidrs.add(cidr)
    mtu = plan.mtu_of(stored, settings, kernel.links)
    if mtu != stored.mtu:
        stored = replace(stored, mtu=mtu)
    return lifecycle.mark_configured(stored, enis, cidrs)


def _drop_dhcp_leases(node: NodeState) -> None:
    """At boot, cloud-init runs DHCP once on each ENI. That leaves a default route, and an address that will expire."""
    new = [eni for eni in node.enis.values() if eni.role == "pool" and eni.state == "attached" and not eni.configured]
    if not new:
        return
    links = plan.eni_links(node, routing.node_links())
    for eni in new:
        with suppress(KernelError):  # the link has gone, or another repair was first
            if eni.id in links and routing.drop_dhcp_lease(links[eni.id], eni.address):
                log.info("kernel: take what DHCP left off %s", links[eni.id].name)


def _tune(new_links: list[str]) -> None:
    for name in new_links:
        from ..tuning.apply import host_tuning  # most repairs meet no new link

        try:
            host_tuning.tune_eni(name)
        except (VpcnetError, OSError) as error:
            log.error("%s serves containers without its tuning: %s", name, error)
