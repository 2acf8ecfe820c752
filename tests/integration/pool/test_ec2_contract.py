"""Each way that EC2 fails, and what the pool does about it."""

import heapq
from collections import Counter

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job

ASSIGN, UNASSIGN = "AssignPrivateIpAddresses", "UnassignPrivateIpAddresses"
CREATE, ATTACH = "CreateNetworkInterface", "AttachNetworkInterface"
MODIFY, DETACH, DELETE = "ModifyNetworkInterfaceAttribute", "DetachNetworkInterface", "DeleteNetworkInterface"
DESCRIBE = "DescribeNetworkInterfaces"


def tries(node, action):
    return [outcome for name, outcome in node.log if name == action]


def grow_and_drain(node):
    node.configure(warm_ip_target=12)
    assert node.settle(600)
    assert (node.held, len(node.ready)) == ([9, 3], 12)
    assert all(eni.delete_on_termination for eni in node.truth)
    node.configure(warm_ip_target=0)
    assert node.settle(600)
    assert (node.held, node.unattached(), node.snapshot.counts.in_flight) == ([0], [], 0)


@pytest.mark.parametrize("action", [DESCRIBE, ASSIGN, CREATE, ATTACH, MODIFY, DETACH, DELETE, UNASSIGN])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("throttle", {}), ("lost-reply", {}), ("lost-reply", {"drop": True}), ("error", {"code": "InternalError"})],
)
def test_a_passing_fault_on_any_call_costs_nothing(rig, action, kind, options):
    node = rig()
    node.cloud.fault(kind, action=action, count=2, **options)
    grow_and_drain(node)
    outcome = {"throttle": "RequestLimitExceeded", "lost-reply": "lost", "error": "InternalError"}[kind]
    first = next(call for call in node.cloud.call_log(node.name) if call["action"] == action)
    assert (first["faults"], first["outcome"]) == ([kind], outcome)


@pytest.mark.parametrize(
    ("action", "code", "message"),
    [
        (ASSIGN, "PrivateIpAddressLimitExceeded", ""),
        (ATTACH, "AttachmentLimitExceeded", ""),
        (ATTACH, "InvalidInterface.IpAddressLimitExceeded", ""),
        (ATTACH, "InvalidNetworkInterface.InUse", ""),
        (ATTACH, "InvalidNetworkInterfaceID.NotFound", ""),
        (ATTACH, "IncorrectInstanceState", ""),
        (MODIFY, "InvalidNetworkInterfaceID.NotFound", ""),
        (UNASSIGN, "InvalidParameterValue", "Some of the specified addresses are not assigned to interface"),
        (DETACH, "InvalidAttachmentID.NotFound", ""),
        (DELETE, "InvalidNetworkInterface.InUse", ""),
        (DELETE, "InvalidParameterValue", "Network interface is currently in use."),
        (DESCRIBE, "FilterLimitExceeded", ""),
    ],
)
def test_an_error_that_a_read_or_a_pause_mends(rig, action, code, message):
    node = rig()
    node.cloud.fault("error", action=action, count=1, code=code, message=message or code)
    grow_and_drain(node)
    assert code in tries(node, action)


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (CREATE, "UnauthorizedOperation"),
        (CREATE, "NetworkInterfaceLimitExceeded"),
        (CREATE, "IdempotentParameterMismatch"),
        (ATTACH, "UnauthorizedOperation"),
    ],
)
def test_an_error_that_only_an_operator_mends_stops_growth_and_names_the_action(rig, action, code):
    node = rig(warm_ip_target=12)
    node.cloud.fault("error", action=action, code=code)
    assert not node.settle(5)
    wait = node.advance()
    assert (wait.backoff.fatal, f"ec2:{action}" in wait.reason, code in wait.reason) == (True, True, True)
    assert (node.held, len(node.ready), node.unattached(), len(tries(node, action))) == ([9], 9, [], 1)


@pytest.mark.parametrize(("action", "code"), [(DETACH, "OperationNotPermitted"), (UNASSIGN, "UnauthorizedOperation")])
def test_what_could_not_be_returned_serves_again(rig, action, code):
    node = rig(warm_ip_target=12)
    node.settle()
    node.cloud.fault("error", action=action, code=code)
    node.configure(warm_ip_target=0)
    node.settle(5)
    assert node.ready == node.assigned != set()


def test_an_address_whose_return_failed_stays_in_flight_until_ec2_says_where_it_is(rig):
    node = rig(warm_ip_target=3)
    node.settle()
    node.cloud.fault("stale")
    node.cloud.fault("lost-reply", action=UNASSIGN, count=1)
    node.configure(warm_ip_target=1)
    node.settle(1)
    node.configure(warm_ip_target=1, minimum_ip_target=1)
    node.run(100)
    assert (len(node.ready), node.snapshot.counts.in_flight) == (1, 2)
    node.cloud.clear_faults()
    node.run(60)
    assert (node.ready, node.snapshot.counts.in_flight) == (node.assigned, 0)


def test_a_lost_reply_for_three_addresses_leaves_three(rig):
    node = rig(warm_ip_target=3)
    node.cloud.fault("lost-reply", action=ASSIGN, count=1)
    node.settle()
    assert (node.held, len(node.ready), len(tries(node, ASSIGN))) == ([3], 3, 1)


def test_a_lost_reply_that_brings_back_a_returned_address_leaks_nothing(rig):
    node = rig(warm_ip_target=3)
    node.settle()
    node.configure(warm_ip_target=2)
    node.settle()
    node.cloud.fault("lost-reply", action=ASSIGN, count=1)
    node.configure(warm_ip_target=5)
    node.run(20)
    assert (node.held, node.ready) == ([5], node.assigned)


def test_the_token_is_on_disk_before_the_call_and_sent_again_after_a_crash(rig):
    node = rig(warm_ip_target=10)
    while (job := node.advance()).step.action != CREATE:
        node.record(job, node.call(job))
    node.call(job)
    node.restart()
    node.settle()
    tokens = [call["params"]["ClientToken"] for call in node.cloud.call_log(node.name) if call["action"] == CREATE]
    assert tokens == [job.step.token] * 2
    assert (node.held, node.unattached()) == ([9, 1], [])


def test_a_taken_device_index_is_passed_over_even_while_reads_hide_the_other_eni(rig):
    node = rig(warm_ip_target=9)
    node.settle()
    node.cloud.fault("stale", duration=30)
    theirs = node.cloud.ec2.create_network_interface(SubnetId=node.truth[0].subnet)["NetworkInterface"]
    node.cloud.ec2.attach_network_interface(
        NetworkInterfaceId=theirs["NetworkInterfaceId"], InstanceId=node.instance.instance_id, DeviceIndex=1
    )
    node.configure(warm_ip_target=10)
    node.settle(20)
    assert node.held == [9, 0, 1]


def test_an_eni_is_deleted_only_once_it_has_detached(rig):
    node = rig(warm_ip_target=10)
    node.settle()
    node.cloud.fault("stale", seconds=20)
    node.configure(warm_ip_target=9)
    assert node.settle()
    assert (len(tries(node, DETACH)), len(tries(node, DELETE)), node.unattached()) == (1, 1, [])


def test_a_full_subnet_gives_what_it_has_and_is_named(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.32.0/27")
    timed_cloud.launch("m5.4xlarge", subnet, addresses=23)
    node = rig("m5.large", subnet, warm_ip_target=8)
    node.run(300)
    assert (node.held, tries(node, CREATE), node.writes) == ([2], [], 1)
    assert len(node.log) < 12
    (problem,) = node.problems
    assert subnet in problem
    assert "6 addresses short (subnet_exhausted)" in problem
    node.start(2)
    with pytest.raises(NoAddress) as refusal:
        node.lease()
    assert refusal.value.reason == "subnet_exhausted"


def test_a_subnet_that_filled_up_since_it_was_read_gives_what_is_left(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.32.0/27")
    node = rig("m5.large", subnet, warm_ip_target=0)
    node.settle()
    timed_cloud.launch("m5.4xlarge", subnet, addresses=23)
    node.configure(warm_ip_target=8)
    node.settle()
    assert (node.held, tries(node, ASSIGN)[0], tries(node, CREATE)) == ([2], "InsufficientFreeAddressesInSubnet", [])


def fragmented(cloud):
    """A /24 with one address taken in each /28 that the reserved addresses leave whole."""
    subnet = cloud.create_subnet("10.0.40.0/24")
    pins = [{"PrivateIpAddress": f"10.0.40.{16 * n + 1}", "Primary": n == 1} for n in range(1, 15)]
    eni = cloud.ec2.create_network_interface(SubnetId=subnet, PrivateIpAddresses=pins)["NetworkInterface"]
    return subnet, eni["NetworkInterfaceId"]


def test_without_a_free_prefix_the_next_subnet_is_tried(rig, timed_cloud):
    subnet, other = fragmented(timed_cloud)[0], timed_cloud.create_subnet("10.0.41.0/24")
    node = rig("m5.large", subnet, mode="prefix", warm_prefix_target=1, subnets=[subnet, other])
    node.settle()
    assert (node.held, node.truth[1].subnet, len(node.ready)) == ([0, 1], other, 16)


def test_fallback_to_single_addresses_is_reported_and_ends(rig, timed_cloud):
    subnet, pins = fragmented(timed_cloud)
    node = rig("m5.large", subnet, mode="prefix", warm_prefix_target=1)
    first = node.start(1)[0]
    assert (node.held, len(node.ready)) == ([4], 3)
    assert "fragmentation" in node.problems[0]
    for _ in range(20):
        node.run(10)
        assert len(node.ready) == 3
    timed_cloud.ec2.delete_network_interface(NetworkInterfaceId=pins)
    node.run(100)
    assert (node.held, len(node.ready), node.problems) == ([2], 16, [])
    assert first.address in node.assigned


def test_without_fallback_the_caller_learns_of_the_missing_prefix(rig, timed_cloud):
    node = rig("m5.large", fragmented(timed_cloud)[0], mode="prefix", warm_prefix_target=1, prefix_fallback=False)
    node.settle()
    with pytest.raises(NoAddress) as refusal:
        node.lease()
    assert (refusal.value.reason, node.held) == ("no_free_prefix", [0])


def test_an_idle_node_writes_nothing_and_reads_at_most_twice_in_any_hour(rig, clock):
    node = rig(warm_ip_target=12)
    node.settle()
    moments, before = [], len(node.log)
    for _ in range(6 * 60):
        clock.now += 60
        while isinstance(node.step(), Job):
            moments.append(clock.now)
    assert Counter(action for action, _ in node.log[before:]) == {DESCRIBE: 5, "DescribeSubnets": 5}
    assert min(later - earlier for earlier, later in zip(moments, moments[2:])) > 3600


def test_two_hundred_agents_converge_under_fifteen_calls_a_second(rig, clock, timed_cloud):
    warm = rig(warm_ip_target=3)
    warm.settle()
    nodes = [rig(warm_ip_target=3) for _ in range(200)]
    timed_cloud.fault("throttle", rate=15, burst=15)
    began, pauses, due = clock.now, [], [(clock.now, number) for number in range(len(nodes))]
    while due:
        clock.now, number = heapq.heappop(due)
        found = nodes[number].step()
        if isinstance(found, Job):
            heapq.heappush(due, (clock.now + 0.05, number))
        elif found:
            pauses.append(found.until - clock.now)
            heapq.heappush(due, (found.until, number))
        if len(pauses) == 300 and not warm.state.leases:
            assert warm.lease().address in warm.assigned
    assert all(len(node.ready) == 3 and len(node.assigned) == 3 for node in nodes)
    assert clock.now - began < 240
    assert max(pauses) <= 45
    assert len({round(pause, 3) for pause in pauses}) > len(pauses) / 2
    assert warm.state.leases
