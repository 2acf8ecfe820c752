"""The counts never promise more than the instance has slots for, and nothing stays in flight for good."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import (
    Block,
    Eni,
    Lease,
    Owner,
    PendingAssignment,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshot import PoolSnapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Limits, Subnet, UnassignIpv4


@pytest.mark.parametrize("held", range(4))
@pytest.mark.parametrize("asked", range(1, 4))
def test_an_open_assignment_counts_only_as_far_as_its_eni_has_slots(held, asked):
    node = dry_run.new_node_pool(Limits(1, 3, (1,), True))
    node = node.with_blocks(Block(f"10.0.0.{16 * place}/28", "eni-primary", configured=True) for place in range(held))
    node = replace(node, pending_assignments=(PendingAssignment("eni-primary", asked, True, 0.0),))
    snapshot = PoolSnapshot(node, parse({"mode": "prefix"}), 1.0)
    assert (snapshot.counts.capacity, snapshot.counts.in_flight) == (48, 16 * min(asked, 3 - held))
    assert snapshot.room == max(0, 3 - held - asked)


def test_addresses_of_a_retiring_eni_without_a_prefix_of_ipv6_go_back_also_while_the_pool_is_short():
    """A lease on a lost /28 pins the ENI, and max_addresses leaves no room for another."""
    node = dry_run.new_node_pool(Limits(3, 3, (3,), True))
    eni = Eni("eni-1", "pool", "", "", "subnet-old", configured=True, device=1, delete_on_termination=True)
    lease = Lease("container", Owner("web", "net", "eth0"), ("10.0.0.33",), 0.0)
    subnet = Subnet("subnet-old", "10.0.0.0/24", 200, ipv6_cidr="2001:db8::/64")
    node = replace(node, enis={**node.enis, eni.id: eni}, subnets={**node.subnets, subnet.id: subnet})
    node = replace(node, leases={lease.address: lease}).with_blocks(
        [Block("10.0.0.16/32", eni.id, configured=True), Block("10.0.0.32/28", eni.id, "lost")]
    )
    settings = parse({"mode": "prefix", "ip_families": ["ipv4", "ipv6"], "warm_ip_target": 1, "max_addresses": 26})
    settled, writes = dry_run.predict_run(node, settings, 1.0)
    assert UnassignIpv4(eni.id, ("10.0.0.16/32",)) in writes
    assert PoolSnapshot(settled, settings, 1.0).counts.in_flight == 0
