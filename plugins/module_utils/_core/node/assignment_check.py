"""Find out whether an address that the store counts on is still assigned to this node."""

from __future__ import annotations

import time
from collections.abc import Sequence

from .. import retry
from ..ec2 import metadata
from ..errors import VpcnetError
from ..pool.calls import jobs
from ..pool.events import hints
from ..pool.model import NodeState
from ..pool.planning import planner
from .reconciler import Perform, Reconciler


def is_counted_on(node: NodeState, address: str) -> bool:
    block = node.block_of(address) if address else None
    return block is not None and block.state == "held"


def is_listed(node: NodeState, address: str) -> bool:
    """By the metadata service, which needs no credentials, and can lag."""
    block = node.block_of(address)
    return block is not None and bool(metadata.listed(node, [block]))


def refresh(reconciler: Reconciler, perform: Perform, addresses: Sequence[str], deadline: float) -> list[str]:
    """Under the lock, read EC2 into the store. Where that cannot be done, the metadata service must list them.

    Returns warnings.
    """
    if reconciler.settings.refill == "controller":
        _require_listed(reconciler, addresses, "only a play reads EC2 for this node: run vpcnet.cni.site", deadline)
        return []
    node = reconciler.store.update(lambda node: jobs.abandon(node, time.time()))
    read = planner.describe(node)
    outcome = perform(read)
    if outcome.failure:
        cause = f"EC2 cannot be read: {outcome.failure.message}"
        _require_listed(reconciler, addresses, cause, deadline)
        return [f"only the metadata service confirms {' and '.join(addresses)}, since {cause}"]
    reconciler.store.update(lambda node: jobs.record_read(node, reconciler.settings, read, outcome, time.time()))
    return []


def _require_listed(reconciler: Reconciler, addresses: Sequence[str], remedy: str, deadline: float) -> None:
    node = reconciler.store.current()
    for _attempt in retry.attempts(0.5, 2, deadline=min(deadline, time.monotonic() + hints.GRACE)):
        unlisted = [address for address in addresses if not is_listed(node, address)]
        if not unlisted:
            return
    raise VpcnetError(f"the metadata service does not list {unlisted[0]} on this node, and {remedy}")
