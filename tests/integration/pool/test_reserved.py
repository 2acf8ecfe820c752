"""Reserved addresses, on nodes without kernels."""

import pytest
from integration.pool.fleet_rig import Fleet, Member

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls.failures import Failure
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import leasing
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved import custody
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved.requests import QUIET
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import Outcome

ADDRESS = "10.0.15.4"


@pytest.fixture
def fleet(timed_cloud, clock, line, memory):
    """fleet(entry, **settings): two nodes that have the entry."""

    def make(entry=None, instance_type="m5.large", **options):
        timed_cloud.reserve(ADDRESS)
        options = {"warm_ip_target": 2, "reserved_addresses": [{"address": ADDRESS, **(entry or {})}], **options}
        return Fleet(Member(timed_cloud, clock, line, memory, instance_type, **options) for _ in range(2))

    return make


def taken_from_the_first(fleet, **more):
    made = fleet({"allow_reassignment": True})
    old = made.start(made.members[0], ADDRESS, **more)
    made.run(5)
    made.start(made.members[1], ADDRESS)
    return made, old


def test_an_owner_gets_it_by_name_and_nobody_else_gets_it(fleet):
    made = fleet({"owner": "shop/db-0"})
    node = made.members[0]
    assert "reserved for shop/db-0, and not for shop/web" in made.refusal(node, ADDRESS, label="shop/web")
    lease = made.start(node, label="shop/db-0")
    assert lease.address == ADDRESS
    node.release(lease)
    assert made.start(node, label="shop/web", former=(ADDRESS,)).address != ADDRESS


def test_an_owner_gets_the_address_of_its_nodes_zone_or_is_refused(timed_cloud, rig, clock, line, memory):
    timed_cloud.create_subnet("10.0.64.0/22", zone="us-east-1b")
    there, here = ({"address": address, "owner": "db"} for address in ("10.0.64.9", ADDRESS))
    both, only_there = (
        Member(timed_cloud, clock, line, memory, reserved_addresses=entries) for entries in ([there, here], [there])
    )
    made = Fleet([both, only_there])
    assert made.start(both, label="db").address == ADDRESS
    assert "10.0.64.9 is in no subnet" in made.refusal(only_there, label="db")


def test_it_serves_only_its_own_pool_in_that_pools_second_subnet_too(timed_cloud, fleet):
    other = timed_cloud.create_subnet("10.0.64.0/22")
    made = fleet({"pool": "db"}, pools={"db": {"subnets": [other, timed_cloud.subnet_id]}})
    node = made.members[0]
    assert "reserved in the pool db" in made.refusal(node, ADDRESS)
    made.start(node, ADDRESS, pool="db")
    assert node.state.pool_of(ADDRESS) == "db"


@pytest.mark.parametrize("options", [{}, {"mode": "prefix"}, {"warm_ip_target": 100}])
def test_a_node_that_others_have_filled_has_kept_a_slot_for_it(fleet, options):
    made = fleet(instance_type="t3.small", max_eni=1, **options)
    node = made.members[0]
    while not isinstance(made.ask(node), NoAddress):
        pass
    assert len(node.state.leases) == (32 if options.get("mode") else 2)
    assert made.start(node, ADDRESS).address == ADDRESS


def test_an_entry_that_is_added_to_a_full_eni_makes_room(fleet):
    made = fleet(max_eni=1, warm_ip_target=9, reserved_addresses=[])
    node = made.members[0]
    assert node.held == [9]
    node.configure(max_eni=1, warm_ip_target=9, reserved_addresses=[ADDRESS])
    made.run(5)
    assert node.held == [8]


@pytest.mark.parametrize("mode", ["secondary", "prefix"])
def test_one_that_the_pool_had_before_its_entry_serves_nobody_and_goes_back_for_good(fleet, mode):
    made = fleet(reserved_addresses=[], mode=mode)
    node, address = made.members[0], min(made.members[0].ready)
    node.configure(warm_ip_target=2, mode=mode, reserved_addresses=[address])
    assert address not in {made.start(node).address for _ in range(3)}
    made.run(120, every=5)
    writes = node.writes
    made.run(600, every=100)
    assert address not in node.assigned and node.writes == writes


def test_a_running_container_keeps_it_when_its_entry_comes_or_goes_or_the_store_is_lost(fleet):
    made = fleet(reserved_addresses=[])
    node = made.members[0]
    lease = made.start(node, ADDRESS)
    for entries in ([ADDRESS], None, []):
        node.lose_store() if entries is None else node.configure(reserved_addresses=entries)
        made.run(60, every=2)
        assert node.runs(ADDRESS) and made.member_with(ADDRESS) is node
    node.release(lease)
    made.run(3)
    assert made.member_with(ADDRESS) is None


@pytest.mark.parametrize("lag", [0, 18])
def test_a_second_holder_hears_which_instance_has_it(timed_cloud, fleet, lag):
    made = fleet()
    first, second = made.members
    if lag:
        timed_cloud.fault("stale", duration=lag)
    made.start(first, ADDRESS)
    assert f"the instance {first.instance.instance_id}" in made.refusal(second, ADDRESS)
    assert not second.calls_with("AllowReassignment") and len(second.calls_with("AllowReassignment", False)) < 25


@pytest.mark.parametrize("action", ["AssignPrivateIpAddresses", "*ssignPrivateIpAddresses"])
@pytest.mark.parametrize("answered", [1, 4, 8])
def test_it_hears_that_also_while_its_own_calls_pause(timed_cloud, fleet, action, answered):
    made = fleet()
    first, second = made.members
    timed_cloud.fault("stale", duration=22)
    made.start(first, ADDRESS)
    timed_cloud.fault("error", code="InternalError", status=500, action=action, node=second.name, skip=answered)
    assert f"the instance {first.instance.instance_id}" in made.refusal(second, ADDRESS)


def test_a_start_that_learns_of_the_holder_late_leaves_it_alone_and_the_next_takes_it(timed_cloud, fleet):
    made = fleet({"allow_reassignment": True})
    first, second = made.members
    timed_cloud.fault("stale", seconds=18)
    made.start(first, ADDRESS)
    assert "too little time left to take it: start again" in made.refusal(second, ADDRESS)
    assert made.member_with(ADDRESS) is first
    made.start(second, ADDRESS)
    assert made.member_with(ADDRESS) is second


def test_a_stale_read_of_the_old_holder_does_not_undo_a_take(timed_cloud, fleet):
    timed_cloud.set_address_behaviour(same_association="refused")
    public = timed_cloud.allocate_elastic_ip()
    made = fleet({"allow_reassignment": True, "elastic_ip": public.allocation_id})
    first, second = made.members
    made.start(first, ADDRESS)
    made.run(60, every=10)
    timed_cloud.fault("stale", seconds=50)
    made.start(second, ADDRESS)
    assert made.member_with(public) is second
    assert "UnassignPrivateIpAddresses" not in dict(second.log)


def test_an_elastic_ip_that_reads_do_not_show_yet_serves_although_a_reply_is_lost(timed_cloud, fleet):
    timed_cloud.set_address_behaviour(same_association="refused")
    timed_cloud.fault("stale", action="DescribeAddresses", seconds=15)
    public = timed_cloud.allocate_elastic_ip()
    made = fleet({"elastic_ip": public.allocation_id})
    timed_cloud.fault("lost-reply", action="AssociateAddress", count=1)
    made.start(made.members[0], ADDRESS)
    assert made.member_with(public) is made.members[0]


@pytest.mark.parametrize("lag", [1, 15])
def test_a_read_confirms_an_association_whose_every_reply_is_lost(timed_cloud, fleet, lag):
    public = timed_cloud.allocate_elastic_ip()
    made = fleet({"elastic_ip": public.allocation_id})
    made.run(20, every=10)
    timed_cloud.fault("stale", seconds=lag)
    timed_cloud.fault("lost-reply", action="AssociateAddress")
    made.start(made.members[0], ADDRESS)
    assert made.member_with(public) is made.members[0]


def test_it_is_not_taken_from_what_is_no_node(timed_cloud, fleet):
    made = fleet({"allow_reassignment": True})
    eni = timed_cloud.ec2.create_network_interface(SubnetId=timed_cloud.subnet_id)["NetworkInterface"]
    timed_cloud.ec2.assign_private_ip_addresses(
        NetworkInterfaceId=eni["NetworkInterfaceId"], PrivateIpAddresses=[ADDRESS]
    )
    assert eni["NetworkInterfaceId"] in made.refusal(made.members[0], ADDRESS)
    assert timed_cloud.place_of(ADDRESS).eni_id == eni["NetworkInterfaceId"]


@pytest.mark.parametrize("has_learned", [False, True])
@pytest.mark.parametrize("reboots", [False, True])
def test_no_restart_of_the_loser_takes_it_back(fleet, has_learned, reboots):
    made = fleet({"allow_reassignment": True})
    first, second = made.members
    old = made.start(first, ADDRESS)
    first.is_down = not has_learned
    made.start(second, ADDRESS)
    made.run(60, every=2)
    first.is_down = False
    first.reboot() if reboots else first.release(old)
    first.work()
    for _ in range(8):  # a runtime tries again and again, for longer than the restraint alone would last
        assert f"vpcnet reclaim {ADDRESS}" in made.refusal(first, ADDRESS)
        made.run(QUIET / 5, every=30)
    assert made.member_with(ADDRESS) is second and second.runs(ADDRESS)


def test_nor_does_that_of_a_node_which_gave_it_back_before_its_reboot(fleet):
    made = fleet({"allow_reassignment": True})
    first, second = made.members
    first.release(made.start(first, ADDRESS))
    made.start(second, ADDRESS)
    made.run(3 * QUIET, every=100)
    first.reboot()
    assert second.instance.instance_id in made.refusal(first, ADDRESS)


@pytest.mark.parametrize("way", ["quiet", "reclaim", "new pod"])
def test_a_deliberate_start_takes_it_back(fleet, way):
    made, old = taken_from_the_first(fleet, workload="pod-1" if way == "new pod" else "")
    first = made.members[0]
    made.run(10)
    first.release(old)
    made.run(5)
    if way == "quiet":
        made.run(QUIET, every=60)
        made.refusal(first, ADDRESS, is_restored=True)
    elif way == "reclaim":
        first.store.update(lambda node: custody.lift_restraint(node, ADDRESS))
    else:
        made.run(3 * QUIET, every=100)
        made.refusal(first, ADDRESS, workload="pod-1")
    made.start(first, ADDRESS, workload="pod-2" if way == "new pod" else "")
    assert made.member_with(ADDRESS) is first


def test_a_container_that_was_cut_off_gets_its_address_again_if_that_comes_back(timed_cloud, fleet):
    made, _old = taken_from_the_first(fleet)
    first = made.members[0]
    made.run(10)
    assert not first.runs(ADDRESS)
    timed_cloud.ec2.assign_private_ip_addresses(
        NetworkInterfaceId=first.instance.eni_id, PrivateIpAddresses=[ADDRESS], AllowReassignment=True
    )
    made.run(10)
    assert [member.runs(ADDRESS) for member in made.members] == [True, False]


@pytest.mark.parametrize("has_run_for", [0, 5])
def test_no_restart_of_its_agent_or_step_of_its_clock_puts_the_loss_off(timed_cloud, fleet, has_run_for):
    made = fleet({"allow_reassignment": True})
    first, second = made.members
    first.metadata_lag = 3
    made.start(first, ADDRESS)
    made.run(has_run_for)
    timed_cloud.fault("error", node=first.name)
    made.start(second, ADDRESS)
    for _ in range(6):
        first.restart()
        first.skew += 90
        made.run(8)
    assert not first.runs(ADDRESS)


def test_the_loser_stays_cut_off_when_its_store_is_lost(fleet):
    made, _old = taken_from_the_first(fleet)
    first = made.members[0]
    made.run(10)
    first.lose_store()
    made.run(5)
    assert ADDRESS in first.state.holders and not first.runs(ADDRESS)


def test_a_lost_reply_costs_no_reads_for_good(timed_cloud, fleet):
    made = fleet()
    node = made.members[0]
    timed_cloud.fault("lost-reply", action="AssignPrivateIpAddresses", count=1)
    made.start(node, ADDRESS)
    made.run(700, every=10)
    calls = len(node.log)
    made.run(2000, every=50)
    assert len(node.log) == calls and node.runs(ADDRESS)


@pytest.mark.parametrize("late", [3, 25])
def test_a_return_that_ec2_acts_on_after_its_timeout_cuts_no_new_container_off(fleet, clock, late):
    made = fleet()
    node = made.members[0]
    node.release(made.start(node, ADDRESS))
    hanging = node.step_until("Unassign")
    clock.now += 30
    node.record(hanging, Outcome(Failure("NoReply", "timed out", unknown=True)))
    made.run(2)
    owner = node.begin_start(ADDRESS)
    made.run(late - 2)
    node.call(hanging)
    made.run(30, until=lambda: owner in node.answers)
    assert node.answers[owner].address == ADDRESS and made.member_with(ADDRESS) is node


def test_a_quick_restart_is_no_loss_although_the_metadata_service_shows_it_late(timed_cloud, fleet):
    made = fleet({"allow_reassignment": True})
    node = made.members[0]
    node.metadata_lag = 20
    lease = made.start(node, ADDRESS)
    made.run(60)
    node.release(lease)
    made.run(8)
    timed_cloud.fault("stale", duration=60)
    made.start(node, ADDRESS)
    node.restart()
    made.run(90, until=lambda: not node.runs(ADDRESS))
    assert node.runs(ADDRESS)


@pytest.mark.parametrize("is_held", [False, True])
def test_an_elastic_ip_that_is_elsewhere_stays_there_and_nobody_is_cut_off_for_it(timed_cloud, fleet, is_held):
    public = timed_cloud.allocate_elastic_ip()
    made = fleet({"elastic_ip": public.allocation_id, "allow_reassignment": True})
    first, second = made.members
    if is_held:
        made.start(first, ADDRESS)
    other = timed_cloud.launch("m5.large")
    timed_cloud.ec2.associate_address(AllocationId=public.allocation_id, NetworkInterfaceId=other.eni_id)
    assert other.eni_id in made.refusal(second, ADDRESS)
    first.restart()
    made.run(30)
    assert timed_cloud.place_of(public).eni_id == other.eni_id
    assert made.member_with(ADDRESS) is (first if is_held else None)
    assert (other.eni_id in custody.of(first.state, ADDRESS).trouble) == is_held


def test_an_elastic_ip_that_does_not_exist_is_named(fleet):
    made = fleet({"elastic_ip": "eipalloc-0123456789abcdef0"})
    assert "eipalloc-0123456789abcdef0" in made.refusal(made.members[0], ADDRESS)
    made.run(3)
    assert made.member_with(ADDRESS) is None


def test_a_running_container_gets_its_elastic_ip_back(timed_cloud, fleet):
    public = timed_cloud.allocate_elastic_ip()
    made = fleet({"elastic_ip": public.allocation_id})
    node = made.members[0]
    made.start(node, ADDRESS)
    (found,) = timed_cloud.ec2.describe_addresses()["Addresses"]
    timed_cloud.ec2.disassociate_address(AssociationId=found["AssociationId"])
    node.restart()
    made.run(3)
    assert timed_cloud.place_of(public).address == ADDRESS


@pytest.mark.parametrize("entries", [[], [ADDRESS]])
def test_an_elastic_ip_given_by_hand_survives_a_restart_and_a_reboot(timed_cloud, fleet, entries):
    made = fleet(reserved_addresses=entries, cooldown=0)
    node, public = made.members[0], timed_cloud.allocate_elastic_ip()
    lease = made.start(node, ADDRESS)
    timed_cloud.ec2.associate_address(
        AllocationId=public.allocation_id, NetworkInterfaceId=node.instance.eni_id, PrivateIpAddress=ADDRESS
    )
    made.run(2)
    for reboots in (False, True):
        node.reboot() if reboots else node.release(lease)
        made.run(60, every=5)
        assert made.start(node).address != ADDRESS
        lease = made.start(node, ADDRESS)
        assert timed_cloud.place_of(public).address == ADDRESS


def with_elastic_ip_by_hand(made, cloud):
    node, public = made.members[0], cloud.allocate_elastic_ip()
    lease = made.start(node, ADDRESS)
    cloud.ec2.associate_address(
        AllocationId=public.allocation_id, NetworkInterfaceId=node.instance.eni_id, PrivateIpAddress=ADDRESS
    )
    made.run(30, every=10)
    return lease, public


@pytest.mark.parametrize("event", ["the store is lost", "the entry comes", "the entry goes"])
def test_an_elastic_ip_given_by_hand_stays_while_its_container_is_stopped(timed_cloud, fleet, event):
    made = fleet(reserved_addresses=[] if event == "the entry comes" else [ADDRESS])
    node = made.members[0]
    lease, public = with_elastic_ip_by_hand(made, timed_cloud)
    node.release(lease)
    made.run(5)
    if event == "the store is lost":
        node.lose_store()
    else:
        node.configure(reserved_addresses=[ADDRESS] if event == "the entry comes" else [])
    made.run(400, every=20)
    made.start(node, ADDRESS)
    assert made.member_with(public) is node


@pytest.mark.parametrize("lag", [0, 15])
@pytest.mark.parametrize("mishap", ["its reply is lost", "it never arrives", "its start is given up"])
def test_an_elastic_ip_given_by_hand_survives_a_take(timed_cloud, fleet, mishap, lag):
    timed_cloud.set_address_behaviour(move_seconds=3)
    made = fleet({"allow_reassignment": True})
    second = made.members[1]
    _lease, public = with_elastic_ip_by_hand(made, timed_cloud)
    if lag:
        timed_cloud.fault("stale", seconds=lag)
    owner = second.begin_start(ADDRESS)
    take = second.step_until("Assign")
    outcome = None if mishap == "it never arrives" else second.call(take)
    if mishap == "its start is given up":
        del second.starts[owner]
        second.store.update(lambda node: leasing.give_up(node, owner))
    else:
        outcome = Outcome(Failure("InternalError", "no answer", unknown=True))
    second.record(take, outcome)
    made.run(60, every=0.5, until=lambda: owner in second.answers)
    assert made.member_with(public) is second
    assert second.runs(ADDRESS) == (mishap != "its start is given up")


def test_a_drain_returns_it_and_fetches_none(fleet):
    made = fleet()
    node = made.members[0]
    node.release(made.start(node, ADDRESS))
    node.drain()
    assert "drained" in made.refusal(node, ADDRESS)
    made.run(5)
    assert node.held == [0]


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_start_gets_a_leftover_only_if_no_other_node_has_taken_it_meanwhile(rig, timed_cloud, is_taken):
    timed_cloud.reserve(ADDRESS)
    first, second = (rig(reserved_addresses=[{"address": ADDRESS, "allow_reassignment": True}]) for _ in range(2))
    first.settle()
    second.settle()
    (old,) = first.ask(chosen=(ADDRESS,))
    if is_taken:
        second.ask(chosen=(ADDRESS,))
    first.release(old)

    if is_taken:
        with pytest.raises(InvalidInput, match=second.instance.instance_id):
            first.ask(chosen=(ADDRESS,))
    else:
        assert first.ask(chosen=(ADDRESS,))[0].address == ADDRESS
    assert timed_cloud.place_of(ADDRESS).instance_id == (second if is_taken else first).instance.instance_id
