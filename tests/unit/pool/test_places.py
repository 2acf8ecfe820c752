"""Pools share an instance's places for ENIs: none starves, none is cut off, and the node comes to rest."""

from collections import Counter
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import LeaseRequest, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse

SLOTS = 3
NAMES = ["default", "a", "b", "c"]
TARGETS = st.sampled_from([{}, {"warm_ip_target": 0}, {"warm_ip_target": 1}, {"minimum_ip_target": 99}])


class Node:
    """Against an EC2 that grants every request."""

    def __init__(self, enis, default=None, **pools):
        limits = steps.Limits(enis=enis, slots=SLOTS, cards=(enis,), prefixes=True, ena_express=False)
        self.now, self.started = 1_800_000_000.0, 0
        self.state = replace(dry_run.new_node_pool(limits), read_at=self.now, subnets_read_at=self.now)
        self.declare(default, **pools)

    def declare(self, default=None, **pools):
        self.settings = parse({**(default or {}), "pools": pools, "cooldown": 0})
        self.run()

    def run(self, seconds=0):
        self.now += seconds
        self.state, writes = dry_run.predict_run(self.state, self.settings, self.now)
        self.now = max(self.now, self.state.read_at)
        return writes

    def start(self, pool):
        self.started += 1
        wanted, until = LeaseRequest("container", Owner(f"c{self.started}", pool, "eth0"), pool=pool), self.now + 30
        self.state, answer = leasing.serve(self.state, self.settings, wanted, self.now, until)
        if answer is None:
            self.run()
            self.state, answer = leasing.serve(self.state, self.settings, wanted, self.now, self.now)
            assert not isinstance(answer, NoAddress), f"it was told to wait in vain: {answer}"
        self.run()
        return answer

    def stop(self, *leases):
        for lease in leases:
            self.state = leasing.release(self.state, lease.owner, self.now)
        self.run()

    @property
    def enis(self):
        return [eni for eni in self.state.enis.values() if eni.role == "pool" and eni.exists]

    @property
    def busy(self):
        return Counter(eni.pool for eni in self.enis if self.state.has_leases_on(eni.id))


@settings(deadline=None)
@given(
    st.integers(2, 6),
    st.lists(TARGETS, min_size=2, max_size=4),
    st.lists(st.tuples(st.integers(0, 3), st.integers(-6, 7)), max_size=10),
)
def test_a_start_is_refused_only_if_containers_or_other_pools_first_enis_take_every_place(enis, targets, load):
    names = NAMES[: len(targets)]
    node = Node(enis, targets[0], **dict(zip(names[1:], targets[1:], strict=True)))
    for index, change in load:
        pool = names[index % len(names)]
        node.stop(*[lease for lease in node.state.leases.values() if lease.owner.network == pool][: max(0, -change)])
        for _ in range(change):
            if isinstance(node.start(pool), NoAddress):
                busy = node.busy
                kept = sum(not busy[name] for name in names[1:] if name != pool)
                is_first = pool != "default" and not busy[pool]
                assert busy.total() + kept * (not is_first) >= enis - 1
                assert not (is_first and len(names) <= enis), "there is a place for each pool"
        assert all(node.state.pool_of(address) == lease.owner.network for address, lease in node.state.leases.items())
        assert len(node.enis) < enis and node.run() == []


def test_an_unused_pool_has_no_eni_and_gives_its_own_back_ten_minutes_after_its_last_container():
    node = Node(3, payments={})
    assert node.enis == []
    node.stop(node.start("payments"))
    node.run(590)
    assert {eni.pool for eni in node.enis} == {"payments"}
    node.run(20)
    assert node.enis == []


def test_on_a_full_node_a_new_pool_gets_the_least_used_eni_once_that_has_emptied():
    node = Node(3, {"warm_ip_target": 1})
    leases = [node.start("default") for _ in range(3 * SLOTS)]
    node.stop(*leases[SLOTS : 2 * SLOTS - 1])
    node.declare({"warm_ip_target": 1}, payments={})
    assert "pool payments: the 3 places for ENIs" in str(node.start("payments"))
    assert isinstance(node.start("default"), NoAddress)
    assert len(node.state.leases) == 2 * SLOTS + 1
    node.stop(leases[2 * SLOTS - 1])
    lease = node.start("payments")
    assert node.state.pool_of(lease.address) == "payments"


def test_a_removed_pools_eni_stays_as_it_is_until_its_last_container_ends():
    node = Node(3, payments={"security_groups": ["sg-1"], "tags": {"team": "pay"}})
    lease = node.start("payments")
    node.declare()
    (eni,) = node.enis
    assert (eni.groups, eni.tags["team"], eni.tags["vpcnet:pool"]) == (("sg-1",), "pay", "payments")
    assert [block.cidr for block in node.state.blocks_on(eni.id) if block.exists] == [f"{lease.address}/32"]
    node.stop(lease)
    assert node.enis == [] and "payments" not in node.state.pools
