"""What one pool's trouble, a lost store and a chosen address mean for the others, against the emulated EC2."""

import math

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import leases
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Lease, LeaseRequest, Owner


@pytest.fixture
def group(timed_cloud):
    def create(name):
        return timed_cloud.ec2.create_security_group(GroupName=name, Description=name, VpcId=timed_cloud.vpc_id)[
            "GroupId"
        ]

    return create


def are_served(answers):
    return all(isinstance(answer, Lease) for answer in answers)


@pytest.mark.parametrize("trouble", ["group", "subnet"])
def test_a_bad_group_or_a_full_subnet_stalls_no_other_pool(rig, timed_cloud, trouble):
    full = timed_cloud.create_subnet("10.0.64.0/28")
    timed_cloud.ec2.create_network_interface(SubnetId=full, SecondaryPrivateIpAddressCount=10)
    broken = {"group": {"security_groups": ["sg-0123456789abcdef0"]}, "subnet": {"subnets": [full]}}[trouble]
    node = rig("m5.2xlarge", pools={"broken": broken | {"warm_ip_target": 2}, "front": {}})
    node.run(60)
    node.queue(3, patience=300, pool="broken")
    assert are_served([*node.ask(20), *node.ask(5, pool="front")])
    (refusal,) = node.ask(pool="broken")
    assert isinstance(refusal, NoAddress)
    assert "pool broken: " in str(refusal) and ("sg-0123456789abcdef0" if trouble == "group" else full) in str(refusal)
    assert sorted(node.pools) == ["default", "default", "front"]


def test_a_change_to_a_bad_group_holds_up_no_other_pools_change(rig, group):
    before = {name: {"security_groups": [group(name)]} for name in ("back", "front")}
    node = rig("m5.2xlarge", pools=before)
    assert are_served([*node.ask(pool="back"), *node.ask(pool="front")])
    after = {"back": {"security_groups": ["sg-0123456789abcdef0"]}, "front": {"security_groups": [group("new")]}}
    node.configure(pools=after)
    node.settle(5)
    groups = dict(zip(node.pools, (list(eni.groups) for eni in node.truth), strict=True))
    assert (groups["back"], groups["front"]) == (before["back"]["security_groups"], after["front"]["security_groups"])
    assert isinstance(node.ask(pool="back")[0], NoAddress)


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_lost_store_is_rebuilt_with_each_lease_in_its_pool(rig, group, is_declared):
    own = group("payments")
    node = rig(pools={"payments": {"security_groups": [own]}})
    held = [*node.ask(2), *node.ask(2, pool="payments")]
    node.settle()
    if not is_declared:
        node.configure()
    node.lose_store()
    node.run(100)
    assert [node.state.pool_of(lease.address) for lease in held] == ["default"] * 2 + ["payments"] * 2
    assert node.pools == ["default", "payments"] and node.truth[1].groups == (own,)
    assert {lease.address for lease in held} <= node.assigned


def test_no_request_gets_another_pools_address(rig):
    node = rig(warm_ip_target=2, pools={"payments": {"warm_ip_target": 2}})
    node.settle()
    for pool, other in (("default", "payments"), ("payments", "default")):
        theirs = next(address for address in node.ready if node.state.pool_of(address) == other)
        with pytest.raises(InvalidInput, match=f"belongs to the pool {other}"):
            node.lease(theirs, pool=pool)
    with pytest.raises(InvalidInput, match="this node has no pool 'payment': choose one of default, payments"):
        node.lease(pool="payment")
    again = LeaseRequest("container", node.lease().owner, pool="payments")
    with pytest.raises(InvalidInput, match="of the pool default"):
        leasing.lease(node.state, node.settings, again, node.now())


def test_a_choice_is_remembered_unless_another_pool_has_the_address_now(rig):
    node = rig(pools={"payments": {"warm_ip_target": 4}}, cooldown=0, release_delay=0)
    node.settle()
    theirs = {address for address in node.ready if node.state.pool_of(address) == "payments"}
    node.configure(pools={"payments": {"warm_ip_target": 1}}, cooldown=0, release_delay=0)
    node.settle()
    still_theirs, given_back = min(theirs & node.assigned), min(theirs - node.assigned)
    assert node.state.block_of(given_back), "the node has forgotten whose it was"

    def choose(address):
        wanted = LeaseRequest("container", Owner(address, "net", "eth0"), (address,))
        leases.reserve(node.store, node.settings, wanted, math.inf)

    with pytest.raises(InvalidInput, match="belongs to the pool payments"):
        choose(still_theirs)
    choose(given_back)
    assert list(node.state.chosen) == [given_back]


def test_a_chosen_address_brings_an_unused_pool_its_first_eni(rig, timed_cloud):
    node = rig(pools={"payments": {"subnets": [timed_cloud.create_subnet("10.0.64.0/24")]}})
    node.settle()
    (lease,) = node.ask(pool="payments", chosen=("10.0.64.77",))
    assert (lease.address, node.state.pool_of(lease.address)) == ("10.0.64.77", "payments")


@pytest.mark.parametrize("families", [["ipv4"], ["ipv4", "ipv6"], ["ipv6"]])
def test_further_pools_cost_a_quiet_node_no_read_and_unused_ones_no_eni(rig, families):
    node = rig("m5.2xlarge", ip_families=families, pools={"a": {}, "b": {"mode": "prefix"}, "used": {}})
    assert are_served(node.ask(pool="used"))
    node.run(7200, every=60)
    before = len(node.log)
    node.run(10 * 3600, every=120)
    reads = [action for action, _outcome in node.log[before:] if action.startswith("Describe")]
    assert len(reads) <= 2 * 10  # the ENIs and the subnets, less than once an hour
    assert node.pools == ["default", "used"]


def test_a_drain_gives_back_every_pools_enis(rig):
    node = rig(pools={"back": {"warm_ip_target": 2}, "front": {}})
    node.release(*node.ask(pool="front"))
    node.drain()
    node.run(120)
    assert (node.held, node.unattached()) == ([0], [])


@pytest.mark.parametrize("was_made", [True, False])
def test_an_unanswered_creation_that_iam_then_refuses_holds_up_no_drain_and_leaks_nothing(rig, timed_cloud, was_made):
    node = rig(pools={"payments": {"warm_ip_target": 1}})
    job = node.step_until("Create")
    if was_made:
        node.call(job)
    node.restart()
    timed_cloud.fault("error", action="CreateNetworkInterface", code="UnauthorizedOperation")
    node.drain()
    node.run(60)
    assert node.settle(0) and (node.state.creations, node.unattached()) == ((), [])
