"""How the selections that draw lots spread containers over ENIs."""

from collections import Counter

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import selection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits

DRAWS = 2000


@pytest.mark.parametrize(("name", "shares"), [("random", [0.2] * 5), ("aws_node", [0.5] + [0.125] * 4)])
def test_the_share_of_each_of_five_enis(name, shares):
    options = settings.parse({"selection": name, "warm_ip_target": 10})
    pool = dry_run.predict_run(dry_run.new_node_pool(Limits(5, 2, (5,), True)), options, 1000)[0]
    snapshot = take_snapshot(pool, options, 1000)
    chosen = (selection.select(snapshot, str(seed)) for seed in range(DRAWS))
    devices = Counter(pool.enis[pool.block_of(address).eni].device for address in chosen)
    assert [devices[device] / DRAWS for device in range(5)] == pytest.approx(shares, abs=0.03)
