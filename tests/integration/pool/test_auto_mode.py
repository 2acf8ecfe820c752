"""Auto mode against an EC2 that refuses things."""

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress


def prefixes(node):
    node.refresh()
    return [cidr for eni in node.truth for cidr in eni.cidrs if cidr.endswith("/28")]


def served(answers):
    return sum(not isinstance(answer, NoAddress) for answer in answers)


def fragmented(cloud):
    """A subnet without a free /28, and the ENIs that make it so."""
    subnet = cloud.create_subnet("10.0.64.0/24")
    addresses = (f"10.0.64.{start + 1}" for start in range(16, 240, 16))
    made = [cloud.ec2.create_network_interface(SubnetId=subnet, PrivateIpAddress=each) for each in addresses]
    return subnet, [each["NetworkInterface"]["NetworkInterfaceId"] for each in made]


def one_by_one(node, count):
    for _ in range(count):
        node.run(20)
        assert served(node.ask()) == 1


def test_a_burst_gets_the_prefixes_of_the_next_subnet_where_the_first_is_fragmented(rig, timed_cloud):
    first, second = fragmented(timed_cloud)[0], timed_cloud.create_subnet("10.0.68.0/22")
    node = rig("m5.large", first, mode="auto", subnets=[first, second])
    node.settle()
    assert served(node.ask(110)) == 110


def test_the_last_eni_goes_to_the_next_subnet_where_the_first_is_tight(rig, timed_cloud):
    first, second = timed_cloud.create_subnet("10.0.64.0/26"), timed_cloud.create_subnet("10.0.68.0/22")
    node = rig("m5.large", first, mode="auto", subnets=[first, second])
    one_by_one(node, 40)
    assert [eni.subnet for eni in node.truth] == [first, first, second]


def test_prefixes_are_taken_again_once_the_subnet_has_some(rig, timed_cloud):
    subnet, in_the_way = fragmented(timed_cloud)
    node = rig("m5.large", subnet, mode="auto")
    node.settle()
    assert served(node.ask(15)) == 15
    for eni_id in in_the_way:
        timed_cloud.ec2.delete_network_interface(NetworkInterfaceId=eni_id)
    node.run(100)
    assert served(node.ask(20)) == 20
    assert prefixes(node)


def test_somebody_elses_addresses_take_slots_without_a_failed_call(rig, timed_cloud):
    node = rig("m5.large", mode="auto")
    timed_cloud.ec2.assign_private_ip_addresses(
        NetworkInterfaceId=node.instance.eni_id, SecondaryPrivateIpAddressCount=5
    )
    node.settle()
    assert served(node.ask(200)) == 200
    assert len(node.held) > 1 and {outcome for _action, outcome in node.log} == {"ok"}


def test_a_fragmented_subnet_serves_a_burst_with_single_addresses_and_then_is_left_in_peace(rig, timed_cloud):
    subnet = fragmented(timed_cloud)[0]
    node = rig("m5.large", subnet, mode="auto")
    node.settle()
    assert served(node.ask(27)) == 27
    assert prefixes(node) == []
    node.run(2000, every=100)
    calls = len(node.log)
    node.run(1200, every=60)
    assert len(node.log) <= calls + 2  # the routine reads
    assert node.problems == []


def test_a_subnet_that_has_become_tight_since_the_last_read_keeps_its_prefixes(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.64.0/24")
    node = rig("m5.4xlarge", subnet, mode="auto")
    node.settle()
    timed_cloud.ec2.create_network_interface(SubnetId=subnet, Ipv4PrefixCount=8)
    node.run(120)
    assert served(node.ask(40)) == 40
    assert prefixes(node) == []


def test_where_no_eni_can_be_made_the_kept_slot_takes_a_prefix(rig):
    node = rig("m5.large", mode="auto")
    node.cloud.fault("error", action="CreateNetworkInterface", code="NetworkInterfaceLimitExceeded")
    one_by_one(node, 8 + 16)
    assert (node.held, len(prefixes(node))) == ([9], 1)


def test_a_chosen_address_may_have_a_slot_that_is_kept_for_a_prefix(rig):
    node = rig("m5.large", mode="auto", warm_ip_target=0)
    for _ in range(20):
        node.run(20)
        (answer,) = node.ask(chosen=(f"10.0.9.{len(node.state.leases) + 1}",))
        assert not isinstance(answer, NoAddress), answer
    (lease,) = node.ask(chosen=("10.0.9.99",))
    assert (lease.address, len(node.state.leases)) == ("10.0.9.99", 21)


def test_the_mode_changes_under_running_containers_in_every_direction(rig):
    node, leases = rig("m5.4xlarge"), []
    for mode in ("secondary", "auto", "prefix", "auto", "secondary"):
        node.configure(mode=mode)
        node.run(60)
        leases += node.ask(20)
        assert {lease.address for lease in leases} <= node.assigned
    node.configure(mode="auto")
    node.release(*leases)
    node.clock.now += 24 * 3600
    node.run(4000, every=300)
    assert (prefixes(node), len(node.held)) == ([], 1)
