"""Which blocks go back when the pool holds more than it wants."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run, sizing, targets
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits, UnassignIpv4

NOW = 1000


@pytest.mark.parametrize("not_ready", [{"configured": False}, {"state": "sighted"}, {"state": "missing"}], ids=str)
@pytest.mark.parametrize(("mode", "target"), [("secondary", "warm_ip_target"), ("prefix", "warm_prefix_target")])
def test_a_high_block_that_is_not_ready_yet_does_not_push_out_a_low_one(mode, target, not_ready):
    """Otherwise it is ready a moment later, and keeps its ENI on the node for good."""
    large, small = (settings.parse({"mode": mode, target: count, "release_delay": 0}) for count in (5, 3))
    pool = dry_run.predict_run(dry_run.new_node_pool(Limits(2, 4, (2,), True)), large, NOW)[0]
    (high,) = (block for block in pool.blocks.values() if block.eni != pool.primary.id)

    snapshot = take_snapshot(pool.with_blocks([replace(high, **not_ready)]), small, NOW)
    steps = list(sizing.steps(snapshot, targets.need(snapshot)))

    assert steps == [UnassignIpv4(pool.primary.id, (pool.blocks_on(pool.primary.id)[-1].cidr,))]
