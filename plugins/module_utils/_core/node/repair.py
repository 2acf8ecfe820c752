"""Derive the kernel's state from the store, and repair it."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from dataclasses import replace

from ..changes import Change
from ..datapath import plan
from ..datapath.linux import routing, unmanaged, veth
from ..datapath.model import KernelState
from ..ec2 import metadata
from ..errors import VpcnetError
from ..kernel.links import Link
from ..pool import lifecycle
from ..pool.model import Lease, Pool, without
from ..pool.settings import Settings
from ..store.database import Store

log = logging.getLogger("vpcnet")


def observe(pool: Pool | None, links: Mapping[str, Link] | None = None) -> KernelState:
    links = routing.node_links() if links is None else links
    paths = [*plan.sysctl_paths(pool, links), *(key for key in pool.originals if "/" in key)] if pool else []
    return routing.observe(links, paths, metadata.listener())


def with_running(pool: Pool, kernel: KernelState) -> Pool:
    """DEL ends a lease only once its link is gone, so a link that is still there and has no lease has lost it."""
    leased = {lease.link for lease in pool.leases.values()}
    lost = (lease for lease in plan.running(kernel, time.time()) if lease.link not in leased)
    found = [lease for lease in lost if veth.exists(lease.link)]
    # A store that has fallen behind may name an earlier owner of the same address.
    earlier = (pool.leases[lease.address] for lease in found if lease.address in pool.leases)
    gone = [lease.address for lease in earlier if lease.is_container and not veth.exists(lease.link)]
    return lifecycle.adopt_leases(replace(pool, leases=without(pool.leases, *gone)) if gone else pool, found)


def adopt(store: Store, kernel: KernelState) -> Pool:
    with store.edit() as draft:
        before, draft.pool = draft.pool, with_running(draft.pool, kernel)
    for address, lease in draft.pool.leases.items():
        if lease is not before.leases.get(address):
            log.warning("the kernel shows %s at %s, so lease it again", lease.owner, address)
    return draft.pool


class Datapath:
    """Repairs the kernel's state. Use it under the session's lock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._repaired_for: object = None
        self._configured: tuple[frozenset[str], frozenset[str]] = (frozenset(), frozenset())

    def invalidate(self) -> None:
        """Make the next call look at the kernel, even if the pool is as it was."""
        self._repaired_for = None

    def __call__(self, settings: Settings, *, leaving: Lease | None = None) -> list[Change]:
        """Repair, with the routes of `leaving` taken away. Returns what was changed."""
        pool = self._store.update(lambda pool: pool)
        links = routing.node_links()
        state = _wanted_state(pool, settings, links)
        _hide_from_network_managers(pool)
        done: list[Change] = []
        # A store that was built anew looks the same, but lacks the containers' leases and has nothing configured.
        forgotten = lifecycle.mark_configured(pool, *self._configured) is not pool
        if state != self._repaired_for or leaving or forgotten:
            self.invalidate()
            done, complete = self._repair(settings, links, leaving)
            self._repaired_for = state if complete and not leaving else None
        mtu = plan.mtu_of(pool, settings, links)
        self._store.update(
            lambda pool: lifecycle.mark_configured(
                pool if pool.mtu == mtu else replace(pool, mtu=mtu), *self._configured
            )
        )
        return done

    def _repair(
        self, settings: Settings, links: Mapping[str, Link], leaving: Lease | None
    ) -> tuple[list[Change], bool]:
        kernel = observe(self._store.read(), links)
        pool = adopt(self._store, kernel)
        if leaving:
            pool = replace(pool, leases={address: each for address, each in pool.leases.items() if each != leaving})
        fixes = plan.fixes(pool, settings, kernel)
        originals = plan.originals(pool, fixes, kernel)
        if originals != pool.originals:
            self._store.update(lambda pool: replace(pool, originals=originals))
        overtaken = routing.apply(fixes, kernel) if fixes else []
        enis = plan.eni_links(pool, links) if pool.primary else {}
        self._configured = (frozenset(enis), frozenset(pool.blocks if pool.primary and pool.primary.id in enis else ()))
        done = [fix for fix in fixes if fix not in overtaken]
        _tune([link.name for eni_id, link in enis.items() if not pool.enis[eni_id].configured])
        if done:
            log.info("kernel: %s", "; ".join(map(str, done[:12])) + (f"; and {len(done) - 12} more" * (len(done) > 12)))
        return [Change(str(fix)) for fix in done], not overtaken


def _wanted_state(pool: Pool, settings: Settings, links: Mapping[str, Link]) -> object:
    """All that the fixes depend on, but for containers, whose own calls configure their links."""
    return (
        settings,
        pool.identity,
        {(block.cidr, block.eni) for block in pool.blocks.values() if block.exists or pool.is_leased(block)},
        {eni_id: (link.index, pool.enis[eni_id].place) for eni_id, link in plan.eni_links(pool, links).items()},
        [lease for lease in pool.leases.values() if not lease.is_container],
    )


def _hide_from_network_managers(pool: Pool) -> None:
    """A repair runs between creating an ENI and attaching it, so no DHCP client ever sees its link."""
    try:
        unmanaged.declare([eni.mac for eni in pool.enis.values() if eni.role == "pool" and eni.state != "deleted"])
    except (VpcnetError, OSError) as error:
        log.error("a network manager may configure our ENIs: %s", error)


def _tune(new_links: list[str]) -> None:
    for name in new_links:
        from ..tuning.apply import host_tuning  # most passes meet no new link

        try:
            host_tuning.tune_eni(name)
        except VpcnetError as error:
            log.error("%s serves containers without its tuning: %s", name, error)
