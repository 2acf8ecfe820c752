"""A node's state and its planner keep pools apart."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import jobs, resync
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls.failures import Failure
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run, planner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning.waits import Wait
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import PoolSettings, Settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot

NOW = 1_800_000_000.0
LIMITS = steps.Limits(enis=4, slots=5, cards=(4,), prefixes=True, ena_express=False)


def two_pools(default, payments):
    pools = {
        "default": PoolSettings(warm_ip_target=default),
        "payments": PoolSettings(warm_ip_target=payments, security_groups=("sg-payments",)),
    }
    return Settings(pools, cooldown=0)


def new_node():
    return replace(dry_run.new_node_pool(LIMITS), read_at=NOW, subnets_read_at=NOW)


@settings(deadline=None)
@given(
    st.integers(1, 7),
    st.integers(1, 5),
    st.lists(st.tuples(st.sampled_from(["default", "payments"]), st.integers(0, 9))),
)
def test_each_pool_leases_only_from_its_own_enis_and_counts_only_its_own(default, payments, toggles):
    given_settings = two_pools(default, payments)
    node = dry_run.predict_run(new_node(), given_settings, NOW)[0]
    ready = [take_snapshot(node, given_settings, NOW, name).counts.ready for name in given_settings.pools]
    assert ready == [default, payments]
    for name, number in toggles:
        owner = Owner(f"c{number}", name, "eth0")
        if node.lease_of(owner):
            node = leasing.release(node, owner, NOW)
        else:
            try:
                node = leasing.lease(node, given_settings, LeaseRequest("container", owner, pool=name), NOW)[0]
            except NoAddress as refusal:
                assert refusal.reason == "at_capacity"
        node = dry_run.predict_run(node, given_settings, NOW)[0]
        places = [eni.place for eni in node.enis.values() if eni.state == "attached"]
        assert len(set(places)) == len(places) <= LIMITS.enis
        for lease in node.leases.values():
            eni = node.enis[node.block_of(lease.address).eni]
            assert eni.pool == node.pool_of(lease.address) == lease.owner.network
            assert (eni.groups == ("sg-payments",)) == (eni.pool == "payments")
        for each in given_settings.pools:
            leased = sum(lease.owner.network == each for lease in node.leases.values())
            assert take_snapshot(node, given_settings, NOW, each).counts.leased == leased


def test_an_enis_pool_is_read_back_from_its_tags_and_the_default_pools_have_none_for_it():
    creations = [
        step for step in dry_run.predict_run(new_node(), two_pools(7, 1), NOW)[1] if isinstance(step, steps.Create)
    ]
    assert [(step.pool, step.tags.get("vpcnet:pool")) for step in creations] == [
        ("default", None),
        ("payments", "payments"),
    ]
    for step in creations:
        assert resync.from_description(dry_run.grant(step).enis[0], "i-new").pool == step.pool


def next_step_after_refused_creation(code):
    """One of `payments`, while the default pool wants an ENI too."""
    node = dry_run.predict_run(new_node(), two_pools(5, 0), NOW)[0]
    refused = planner.next_step(node, two_pools(5, 1), NOW)
    assert (type(refused), refused.pool) == (steps.Create, "payments")
    node = jobs.reserve(node, refused, "job", NOW)
    node = jobs.record(node, two_pools(5, 1), "job", steps.Outcome(Failure(code, "no")), NOW)
    return planner.next_step(replace(node, read_wanted=False), two_pools(7, 1), NOW)


def test_a_refused_creation_holds_up_its_own_pool_alone_and_a_throttled_one_the_node():
    step = next_step_after_refused_creation("InvalidGroup.NotFound")
    assert (type(step), step.pool) == (steps.Create, "default")
    assert isinstance(next_step_after_refused_creation("RequestLimitExceeded"), Wait)
