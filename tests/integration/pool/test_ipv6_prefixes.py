"""How the pool gets, uses and returns its /80s, under either reading of what AWS leaves open."""

from ipaddress import IPv6Network

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NoAddress
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import within

BOTH, ONLY = ["ipv4", "ipv6"], ["ipv6"]


def device_of(node, address):
    return next(eni.device for eni in node.truth if within(address, eni.blocks))


def give_prefix(node):
    node.cloud.ec2.assign_ipv6_addresses(NetworkInterfaceId=node.instance.eni_id, Ipv6PrefixCount=1)
    return node.prefixes[0]


@pytest.mark.parametrize(("prefix_slot", "capacity"), [("ipv6", 27), ("ipv4", 24)])
def test_a_full_node_has_one_prefix_on_each_eni_and_both_addresses_of_a_lease_on_one(rig, prefix_slot, capacity):
    node = rig(ip_families=BOTH, warm_ip_target=2)
    node.cloud.set_ipv6_behaviour(prefix_slot=prefix_slot)
    leases = node.start(capacity)
    assert [len(each) for each in node.prefixes] == [1, 1, 1]
    assert all(device_of(node, lease.addresses[0]) == device_of(node, lease.addresses[1]) for lease in leases)
    assert len({address for lease in leases for address in lease.addresses}) == 2 * capacity
    assert (node.snapshot.counts.capacity, node.ask()[0].reason) == (capacity, "at_capacity")
    assert [action for action, _ in node.log].count("AssignIpv6Addresses") == 1


def test_a_full_eni_whose_slots_are_shared_gives_up_one_idle_address_for_its_prefix(rig):
    node = rig(warm_ip_target=9, max_eni=1)
    node.cloud.set_ipv6_behaviour(prefix_slot="ipv4")
    node.settle()
    node.configure(warm_ip_target=9, max_eni=1, ip_families=BOTH)
    assert node.settle()
    assert (node.held, len(node.prefixes[0]), node.problems) == ([8], 1, [])


def test_a_new_eni_that_its_prefix_makes_too_full_to_attach_is_made_again_with_less(rig):
    node = rig(ip_families=BOTH, use_primary_eni=False, minimum_ip_target=18)
    node.cloud.set_ipv6_behaviour(prefix_slot="ipv4")
    node.settle()
    assert ("AttachNetworkInterface", "InvalidInterface.IpAddressLimitExceeded") in node.log
    assert (node.snapshot.counts.ready, node.unattached(), node.problems) == (16, [], [])


def test_a_refusal_that_somebody_elses_new_address_explains_costs_no_capacity(rig):
    node = rig(ip_families=BOTH, minimum_ip_target=8, max_eni=1)
    node.settle()
    node.configure(ip_families=BOTH, minimum_ip_target=9, max_eni=2)
    job = node.step_until("AssignPrivate")
    node.cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=job.step.eni, SecondaryPrivateIpAddressCount=1)
    node.finish(job)
    node.settle()
    assert ("AssignPrivateIpAddresses", "PrivateIpAddressLimitExceeded") in node.log
    assert node.snapshot.counts.capacity == 17


def test_one_that_is_leased_in_full_waits_for_a_release_while_the_next_eni_serves(rig, clock):
    node = rig(warm_ip_target=1)
    node.cloud.set_ipv6_behaviour(prefix_slot="ipv4")
    old = node.start(9)
    node.configure(warm_ip_target=1, ip_families=BOTH)
    (new,) = node.start(1)
    assert ([len(each) for each in node.prefixes], device_of(node, new.addresses[1])) == ([0, 1], 1)
    node.release(old[0])
    node.run(60)
    assert [len(each) for each in node.prefixes] == [1, 1]


@pytest.mark.parametrize("use_primary_eni", [True, False])
def test_the_next_eni_serves_in_its_place_on_a_node_that_gives_up_ipv4_too(rig, use_primary_eni):
    node = rig(warm_ip_target=1, use_primary_eni=use_primary_eni)
    node.cloud.set_ipv6_behaviour(prefix_slot="ipv4")
    node.start(9)
    node.configure(ip_families=ONLY, use_primary_eni=use_primary_eni)
    node.run(600)
    (new,) = node.ask()
    assert not isinstance(new, NoAddress), new
    assert device_of(node, new.address) == (1 if use_primary_eni else 2)


@pytest.mark.parametrize("use_primary_eni", [True, False])
def test_without_ipv4_one_prefix_serves_all_with_no_call_and_no_idle_address(rig, use_primary_eni):
    node = rig(ip_families=ONLY, use_primary_eni=use_primary_eni)
    node.settle()
    calls = len(node.log)
    leases = [node.lease() for _ in range(500)]
    node.release(*leases[:100])
    assert node.settle()
    assert len(node.log) == calls
    assert (sum(node.held), sum(map(len, node.prefixes))) == (0, 1)
    assert {device_of(node, lease.address) for lease in leases} == {0 if use_primary_eni else 1}
    assert len({lease.address for lease in leases}) == 500


def test_max_addresses_limits_the_leases_of_a_node_without_ipv4(rig):
    node = rig(ip_families=ONLY, max_addresses=2)
    node.start(2)
    assert node.ask()[0].reason == "at_capacity"


def test_a_prefix_goes_back_only_once_it_is_unwanted_unused_and_cool(rig, clock):
    node = rig(ip_families=BOTH, warm_ip_target=1)
    (lease,) = node.start(1)
    node.configure(warm_ip_target=1)
    node.run(600)
    assert (len(node.prefixes[0]), node.lease().families) == (1, ("ipv4",))
    node.release(lease)
    node.run(20)
    assert len(node.prefixes[0]) == 1
    node.run(20)
    assert node.prefixes == [[]]


def test_a_lease_keeps_its_families_across_changes_of_the_settings_and_a_restart(rig):
    node = rig(warm_ip_target=1)
    (old,) = node.start(1)
    node.configure(ip_families=BOTH, warm_ip_target=1)
    (dual,) = node.start(1)
    node.configure(warm_ip_target=1)
    node.restart()
    node.run(600)
    assert (node.state.families, set(node.state.leases.values())) == (("ipv4", "ipv6"), {old, dual})
    node.release(dual)
    node.run(1200)
    assert (node.state.families, list(node.state.leases.values())) == (("ipv4",), [old])


@pytest.mark.parametrize("assign_reply", ["new", "all"])
@pytest.mark.parametrize("fault", [None, {}, {"drop": True}], ids=["answered", "error", "dropped"])
def test_anothers_prefix_on_the_primary_eni_is_neither_leased_from_nor_returned(rig, assign_reply, fault):
    node = rig(ip_families=ONLY, cooldown=0)
    node.cloud.set_ipv6_behaviour(assign_reply=assign_reply)
    theirs = give_prefix(node)
    if fault is not None:
        node.cloud.fault("lost-reply", action="AssignIpv6Addresses", count=1, **fault)
        node.cloud.fault("lost-reply", action="UnassignIpv6Addresses", count=1, **fault)
    (lease,) = node.start(1)
    assert len(node.prefixes[0]) == 2 and not within(lease.address, tuple(theirs))
    node.release(lease)
    node.configure(warm_ip_target=0)
    node.run(60)
    assert node.prefixes == [theirs]


def test_a_reply_that_also_lists_a_prefix_which_somebody_has_just_added_makes_neither_ours(rig):
    node = rig(ip_families=ONLY)
    node.cloud.set_ipv6_behaviour(assign_reply="all")
    job = node.step_until("AssignIpv6")
    give_prefix(node)
    node.finish(job)
    doubtful = node.prefixes[0]
    (lease,) = node.start(1)
    assert not within(lease.address, tuple(doubtful))
    node.configure(ip_families=ONLY, adopt_addresses=doubtful[:1])
    node.restart()
    node.run(30)
    assert doubtful[0] not in node.prefixes[0] and doubtful[1] in node.prefixes[0]


def test_a_node_that_gains_ipv6_just_after_a_read_tells_its_prefix_from_anothers_though_the_reply_is_lost(rig):
    node = rig(warm_ip_target=0)
    node.settle()
    theirs = give_prefix(node)
    node.restart()
    assert node.step().step.action == "DescribeNetworkInterfaces"
    node.cloud.fault("lost-reply", action="AssignIpv6Addresses", count=1)
    node.configure(ip_families=ONLY)
    node.run(60)
    assert set(node.prefixes[0]) == {*theirs, *(block.cidr for block in node.snapshot.ipv6.blocks)}


def test_a_node_without_ipv6_leaves_the_prefixes_on_its_enis_alone(rig):
    node = rig(warm_ip_target=1, use_primary_eni=False)
    node.settle()
    node.cloud.ec2.assign_ipv6_addresses(NetworkInterfaceId=node.truth[1].id, Ipv6PrefixCount=1)
    node.restart()
    node.run(60)
    assert (len(node.prefixes[1]), node.state.families) == (1, ("ipv4",))


def test_a_refused_prefix_is_a_problem_and_no_start_gets_half_of_its_addresses(rig):
    node = rig(ip_families=BOTH, warm_ip_target=2, max_eni=1)
    node.cloud.fault("error", action="AssignIpv6Addresses", code="UnauthorizedOperation")
    node.settle(60)
    (answer,) = node.ask()
    assert isinstance(answer, NoAddress) and "ec2:AssignIpv6Addresses" in str(answer)
    assert any("assign an IPv6 prefix" in problem for problem in node.problems)
    node.cloud.clear_faults()
    node.clock.now += 20
    assert node.ask()[0].families == ("ipv4", "ipv6")


def test_new_enis_go_only_to_subnets_with_ipv6(rig):
    node = rig()
    subnets = [node.cloud.create_subnet("10.0.64.0/22")]
    subnets.append(node.cloud.create_subnet("10.0.68.0/22", ipv6_cidr="2001:db8:1:a01::/64"))
    node.configure(ip_families=BOTH, use_primary_eni=False, subnets=subnets)
    node.start(1)
    assert [eni.subnet for eni in node.truth[1:]] == subnets[1:]


def test_a_chosen_address_of_either_family_gets_its_partner_from_the_same_eni(rig):
    node = rig(ip_families=["ipv6", "ipv4"], warm_ip_target=12)
    node.settle()
    first, second = (IPv6Network(each[0]) for each in node.prefixes)
    ipv6 = node.lease(str(second[5])).addresses
    assert (ipv6[0], device_of(node, ipv6[1])) == (str(second[5]), 1)
    on_second = next(each for each in node.ready if device_of(node, each) == 1)
    with pytest.raises(InvalidInput, match="choose two of one ENI"):
        node.lease(on_second, str(first[6]))
    with pytest.raises(InvalidInput, match="is leased to"):
        node.lease(ipv6[0])
    with pytest.raises(InvalidInput, match="none of this node's IPv6 prefixes"):
        node.lease("2001:db8:9::1")
    assert device_of(node, node.lease(on_second).address) == 1
    node.configure()
    with pytest.raises(InvalidInput, match="gives no IPv6 addresses"):
        node.lease(str(first[7]))
