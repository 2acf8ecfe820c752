"""What is the pool's, what is not, and how reads of EC2 change that."""

from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import jobs, resync
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls.failures import Failure
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.events import lifecycle
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import planner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import AssignIpv4, Outcome


def add_failover(node, address="10.0.1.99"):
    node.cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=node.instance.eni_id, PrivateIpAddresses=[address])
    return address


def take_away(node, *addresses):
    node.cloud.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.instance.eni_id, PrivateIpAddresses=addresses)
    node.refresh()


def drain(node):
    node.store.update(lambda pool: replace(pool, drained=True))
    node.run(60)


def test_other_peoples_eni_and_failover_address_outlast_a_fill_and_a_drain(rig):
    node = rig(warm_ip_target=1)
    ec2 = node.cloud.ec2
    made = ec2.create_network_interface(SubnetId=node.truth[0].subnet, SecondaryPrivateIpAddressCount=2)
    theirs = made["NetworkInterface"]["NetworkInterfaceId"]
    ec2.attach_network_interface(NetworkInterfaceId=theirs, InstanceId=node.instance.instance_id, DeviceIndex=2)
    failover = add_failover(node)
    node.refresh()
    foreign = node.assigned
    leases = node.start(17)
    assert not foreign & {lease.address for lease in leases}
    with pytest.raises(NoAddress, match="at_capacity"):
        node.lease()
    node.release(*leases)
    drain(node)
    assert (node.held, node.assigned, failover in foreign) == ([1, 2], foreign, True)


def test_a_failover_address_is_not_taken_for_the_fruit_of_a_failed_call(rig, clock):
    node = rig(warm_ip_target=1)
    node.settle()
    clock.now += 100
    failover = add_failover(node)
    node.lease()
    node.cloud.fault("error", action="AssignPrivateIpAddresses", code="InternalError", count=1)
    node.settle()
    node.run(10)
    later = add_failover(node, "10.0.1.98")
    node.run(700)
    assert not {failover, later} & node.ready
    assert node.held == [4]


def test_adopt_addresses_takes_over_what_it_names(rig):
    node = rig(warm_ip_target=1, adopt_addresses=["10.0.1.96/31"])
    named, _ = add_failover(node, "10.0.1.97"), add_failover(node)
    node.settle()
    assert (node.ready, node.writes) == ({named}, 0)


def test_excluded_addresses_and_those_with_an_elastic_ip_are_neither_leased_nor_returned(rig, clock):
    node = rig(warm_ip_target=11)
    node.settle()
    excluded, elastic = (eni.cidrs[0].removesuffix("/32") for eni in node.truth)
    allocation = node.cloud.ec2.allocate_address(Domain="vpc")["AllocationId"]
    node.cloud.ec2.associate_address(
        AllocationId=allocation, NetworkInterfaceId=node.truth[1].id, PrivateIpAddress=elastic
    )
    clock.now += 60
    node.configure(warm_ip_target=2, exclude_addresses=[excluded])
    node.settle()
    assert len(node.ready - {excluded, elastic}) == 2
    drain(node)
    assert node.assigned == {excluded, elastic}


def test_an_eni_whose_own_address_has_an_elastic_ip_outlasts_a_drain(rig, clock):
    node = rig(warm_ip_target=11)
    node.settle()
    allocation = node.cloud.ec2.allocate_address(Domain="vpc")["AllocationId"]
    node.cloud.ec2.associate_address(AllocationId=allocation, NetworkInterfaceId=node.truth[1].id)
    clock.now += 60
    drain(node)
    assert node.held == [0, 0]


def test_a_vanished_address_leaves_the_pool_but_a_leased_one_stays_leased_and_is_reported(rig):
    node = rig(warm_ip_target=2)
    (lease,) = node.start(1)
    idle = min(node.ready)
    take_away(node, lease.address, idle)
    node.cloud.launch(addresses=1)  # another instance gets both
    node.restart()
    node.settle()
    assert node.state.leases == {lease.address: lease}
    assert (len(node.ready), node.ready) == (2, node.assigned)
    assert lease.address in node.problems[0]
    node.release(lease)
    node.run(700)
    assert (node.ready, node.problems, len(node.state.blocks)) == (node.assigned, [], 2)


def test_one_partial_read_frees_nothing(rig):
    node = rig(mode="prefix", warm_ip_target=1)
    leases, writes = node.start(4), node.writes
    node.cloud.fault("partial", omit=list(node.state.blocks), count=1)
    node.restart()
    node.step()
    assert (len(node.problems), node.ready) == (4, set())
    node.settle()
    assert (list(node.state.leases.values()), len(node.ready), node.writes) == (leases, 12, writes)


def test_stale_reads_do_not_revive_what_was_returned(rig):
    node = rig(warm_ip_target=12)
    node.settle()
    node.cloud.fault("stale", duration=200)
    node.configure(warm_ip_target=10)
    for _ in range(5):
        node.restart()
        node.run(30)
        assert node.ready == node.assigned


@pytest.mark.parametrize("probability", [1.0, 0.7])
@pytest.mark.parametrize(("leased", "rebuilt"), [(True, False), (False, False), (False, True)])
def test_stale_reads_do_not_move_an_address_back_to_its_former_eni(rig, clock, leased, rebuilt, probability):
    node = rig(warm_ip_target=1, cooldown=0)
    first, *_, last = node.start(11)
    node.cloud.fault("stale", duration=200, probability=probability, seed=1)
    node.release(first, last)
    node.configure(warm_ip_target=0, cooldown=0)
    node.settle()
    node.cloud.launch("m5.large")  # takes the lower of the two addresses
    node.configure(warm_ip_target=1, cooldown=0)
    node.settle()
    cidr, primary = f"{last.address}/32", node.truth[0]
    assert cidr in primary.cidrs
    if leased:
        node.lease(last.address)
    if rebuilt:
        node.store.create(lifecycle.from_rescue_copy(node.state, clock.now))
    for _ in range(60):
        node.restart()
        node.run(3, every=3)
        assert node.state.block_of(last.address).eni == primary.id
    node.run(900)
    assert {block.cidr for block in node.snapshot.blocks} == {cidr for eni in node.truth for cidr in eni.cidrs}


@pytest.mark.parametrize(("age", "within"), [(0, 900), (300, 30)])
def test_a_leased_address_follows_a_real_move_between_our_enis(rig, clock, age, within):
    node = rig(warm_ip_target=1)
    first = node.start(10)[0]
    clock.now += age
    target = node.truth[1].id
    node.cloud.ec2.assign_private_ip_addresses(
        NetworkInterfaceId=target, PrivateIpAddresses=[first.address], AllowReassignment=True
    )
    clock.now += 1  # the move takes time, and a rig does not watch the metadata
    node.restart()
    node.run(within)
    block = node.state.block_of(first.address)
    assert (block.eni, block.state, node.state.leases[first.address]) == (target, "held", first)


def test_a_stale_read_does_not_bring_back_a_prefix_around_an_address_that_the_pool_was_given_since(rig):
    node = rig(mode="prefix", warm_prefix_target=1)
    node.settle()
    (prefix,) = node.truth[0].cidrs
    stale = node.call(Job("read", planner.describe(node.state), 0, 0))
    node.cloud.ec2.unassign_private_ip_addresses(NetworkInterfaceId=node.instance.eni_id, Ipv4Prefixes=[prefix])
    node.configure(warm_ip_target=0)
    node.restart()
    node.run(10)
    given = node.call(Job("assign", AssignIpv4(node.instance.eni_id, 1, address=members(prefix)[3]), 0, 0))
    step = AssignIpv4(node.instance.eni_id, 1)
    node.store.update(lambda pool: jobs.reserve(pool, step, "assign", node.now()))
    node.record(node.state.jobs[0], given)
    for _ in range(4):
        node.clock.now += 3
        node.store.update(lambda pool: resync.resync(pool, node.settings, stale.enis, node.now()))
        assert not node.state.blocks[prefix].exists


def test_an_eni_stays_while_an_address_that_reads_omit_is_cooling_on_it(rig):
    node = rig(warm_ip_target=1, cooldown=100)
    last = node.start(10)[-1]
    node.configure(warm_ip_target=0, cooldown=100)
    node.cloud.fault("partial", omit=[last.address])
    node.restart()
    node.run(20)
    node.release(last)
    node.run(80)
    assert last.address in node.assigned
    node.run(60)
    assert node.held == [9]


def test_an_eni_that_somebody_detached_comes_back_for_its_containers(rig):
    node = rig(warm_ip_target=0, minimum_ip_target=10)
    leases = node.start(10)
    node.cloud.ec2.detach_network_interface(AttachmentId=node.truth[1].attachment)
    node.refresh()
    node.settle()
    assert {lease.address for lease in leases} == node.assigned


def test_security_groups_follow_the_primary_unless_set(rig):
    node = rig(warm_ip_target=10)
    node.settle()
    original = node.truth[0].groups
    assert node.truth[1].groups == original
    group = node.cloud.ec2.create_security_group(GroupName="pods", Description="pods", VpcId=node.cloud.vpc_id)[
        "GroupId"
    ]
    node.configure(warm_ip_target=19, security_groups=[group])
    node.settle()
    assert [eni.groups for eni in node.truth] == [original, (group,), (group,)]


def test_an_eni_whose_creation_was_never_answered_goes_even_if_the_repeat_is_refused(rig):
    node = rig(use_primary_eni=False, warm_ip_target=2)
    node.call(node.step_until("Create"))
    node.restart()
    node.cloud.fault("error", action="CreateNetworkInterface", code="InvalidGroup.NotFound", count=1)
    node.run(400)
    assert (node.held, node.unattached()) == ([0, 2], [])
    assert not planner.describe(node.state).by_tag


def test_reads_that_still_list_a_deleted_eni_cause_no_storm_of_calls(rig):
    node = rig(use_primary_eni=False, warm_ip_target=2)
    node.settle()
    node.configure(warm_ip_target=0)
    job = node.step_until("Delete")
    node.cloud.fault("stale", duration=120, probability=1.0, seed=1)
    node.call(job)
    node.restart()
    before = len(node.log)
    node.run(600)
    assert len(node.log) - before < 30
    assert (node.held, node.problems) == ([0], [])


def test_an_assignment_that_ec2_makes_only_after_a_later_one_is_still_the_pools(rig, clock):
    node = rig(warm_ip_target=2)
    late = node.step_until("Assign")
    clock.now += 30
    node.record(late, Outcome(Failure("NoReply", "timeout", unknown=True)))
    node.run(20, every=1)
    assert node.held == [2]
    node.call(late)
    node.run(700)
    assert node.held == [2] and node.ready == node.assigned


@pytest.mark.parametrize("late", [8, 25])
@pytest.mark.parametrize("options", [{}, {"mode": "prefix"}])
def test_a_return_that_ec2_acts_on_after_its_timeout_cuts_no_container_off(rig, clock, late, options):
    node = rig(warm_ip_target=2, **options)
    node.settle()
    node.drain()
    hanging = node.step_until("Unassign")
    clock.now += 30
    node.record(hanging, Outcome(Failure("NoReply", "timeout", unknown=True)))
    node.run(5, every=1)
    node.store.update(lambda state: replace(state, drained=False))
    node.run(late - 5, every=1)
    (lease,) = node.ask()
    node.call(hanging)
    assert lease.address in node.assigned
    node.run(700)
    assert node.ready | {lease.address} == node.assigned
