"""Take the pool's traces off a node."""

from __future__ import annotations

import time
from dataclasses import replace

from ..datapath import plan
from ..datapath.linux import routing, veth
from ..errors import VpcnetError
from ..kernel import conntrack
from ..pool.model import LINK_PREFIX, Pool
from . import repair
from .session import Session


def end_all_leases(check: bool) -> list[str]:
    """End every lease at once, cutting its owner off. Nothing is left to cool, so that a drain returns it all."""
    pool = _stored()
    done = [f"end the lease of {lease.owner}" for lease in pool.leases.values()] if pool else []
    done += _delete_container_links(check)
    if pool and not check and (pool.leases or pool.cooling):
        conntrack.flush([*pool.leases, *pool.cooling])
        session = Session()
        with session.writing(allow_aws_node=True):
            session.store.update(lambda stored: replace(stored, leases={}, cooling={}, waiting={}))
    return done


def remove_datapath(force: bool, check: bool) -> list[str]:
    """With the agent stopped, take away our links, rules, routes and table, and restore the host's settings."""
    pool = _stored()
    kernel = repair.observe(pool)
    holders = {
        str(lease.owner) for lease in [*plan.running(kernel, time.time()), *(pool.leases.values() if pool else ())]
    }
    if holders and not force:
        raise VpcnetError(
            f"{len(holders)} leases exist, such as that of {min(holders)}: end them first, or force the removal"
        )
    done = _delete_container_links(check)
    fixes = plan.teardown(pool, kernel)
    if fixes and not check:
        routing.apply(fixes, kernel)
    return done + [str(fix) for fix in fixes]


def _stored() -> Pool | None:
    session = Session()
    return session.preview() if session.has_store else None


def _delete_container_links(check: bool) -> list[str]:
    names = sorted(name for name in routing.node_links() if name.startswith(LINK_PREFIX))
    for name in [] if check else names:
        veth.remove(name)
    return [f"delete the link {name}" for name in names]
