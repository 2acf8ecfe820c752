"""A forecast goes pool by pool, and must come to what the planner does for all of them at once."""

from hypothesis import given
from hypothesis import strategies as st
from unit.nodes_with_pools import Simulated
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity.projection import EniBlocks, Node, Projection

TARGET = st.fixed_dictionaries({"mode": st.sampled_from(["secondary", "prefix"]), "warm_ip_target": st.integers(1, 8)})


@seeded
@given(TARGET, TARGET | st.just({}), TARGET | st.just({}), st.integers(3, 6))
def test_each_pool_is_forecast_to_take_what_it_then_takes(default, front, payments, enis):
    simulated = Simulated({"front": front, "payments": payments}, enis=enis, slots=4, **default)
    projected = Projection()
    node = Node(simulated.settings, simulated.node.limits, (EniBlocks("primary", "subnet-own", groups=("sg-d",)),))
    forecast = [projected.addresses_needed(pool) for pool in projected.by_pool(node)]
    assert [(each.own, each.size - each.own) for each in forecast] == [
        (sum(eni.role == "pool" for eni in pool.enis), pool.counts.ready) for pool in simulated.snapshots
    ]
