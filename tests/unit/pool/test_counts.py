"""The counts never promise more than the instance has slots for."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Block, PendingAssignment
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshot import PoolSnapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits


@pytest.mark.parametrize("held", range(4))
@pytest.mark.parametrize("asked", range(1, 4))
def test_an_open_assignment_counts_only_as_far_as_its_eni_has_slots(held, asked):
    node = dry_run.new_node_pool(Limits(1, 3, (1,), True))
    node = node.with_blocks(Block(f"10.0.0.{16 * place}/28", "eni-primary", configured=True) for place in range(held))
    node = replace(node, pending_assignments=(PendingAssignment("eni-primary", asked, True, 0.0),))
    snapshot = PoolSnapshot(node, parse({"mode": "prefix"}), 1.0)
    assert (snapshot.counts.capacity, snapshot.counts.in_flight) == (48, 16 * min(asked, 3 - held))
    assert snapshot.room == max(0, 3 - held - asked)
