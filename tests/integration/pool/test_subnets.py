"""Which addresses and subnets the pool draws on, and what it does with those that it may no longer use."""

import ipaddress
from dataclasses import replace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NoAddress

OUTPOST = "arn:aws:outposts:us-east-1:123456789012:outpost/op-0123456789abcdef0"


def inside(addresses, cidr):
    return {each for each in addresses if ipaddress.ip_address(each) in ipaddress.ip_network(cidr)}


@pytest.mark.parametrize("use_primary_eni", [True, False])
@pytest.mark.parametrize("mode", ["secondary", "prefix"])
def test_the_pool_fills_from_outside_an_excluded_range(rig, timed_cloud, mode, use_primary_eni):
    subnet = timed_cloud.create_subnet("10.0.64.0/23")
    options = {"mode": mode, "use_primary_eni": use_primary_eni, "exclude_addresses": ["10.0.64.0/24"]}
    node = rig("m5.large", subnet, warm_ip_target=3, **options)
    node.start(12)
    assert len(node.ready) >= 3
    assert inside(node.assigned, "10.0.64.0/24") == set()
    writes = node.writes
    node.run(900, every=100)
    assert node.writes == writes
    assert node.problems == []


@pytest.mark.parametrize("mode", ["secondary", "prefix"])
def test_asking_by_name_takes_nothing_that_is_explicitly_reserved(rig, timed_cloud, mode):
    subnet = timed_cloud.create_subnet("10.0.64.0/23")
    node = rig("m5.large", subnet, mode=mode, warm_ip_target=3, exclude_addresses=["10.0.64.0/24"])
    reserved = ["10.0.65.0/25", "10.0.65.128/26", "10.0.65.200/32", "10.0.65.230/32"]
    for cidr in reserved:
        timed_cloud.ec2.create_subnet_cidr_reservation(SubnetId=subnet, Cidr=cidr, ReservationType="explicit")
    node.start(12)
    assert len(node.ready) >= 3
    assert [inside(node.assigned, cidr) for cidr in reserved] == [set()] * 4


def test_nor_what_was_reserved_after_the_pool_had_looked(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.64.0/23")
    node = rig("m5.large", subnet, warm_ip_target=1, exclude_addresses=["10.0.64.0/24"])
    node.settle()
    before = node.assigned
    timed_cloud.reserve("10.0.65.0/25", subnet)
    node.run(5000, every=500)
    node.start(8)
    assert inside(node.assigned - before, "10.0.65.0/25") == set()


def test_a_chosen_address_gets_an_eni_in_the_pools_second_subnet(rig, timed_cloud):
    other = timed_cloud.create_subnet("10.0.64.0/24")
    node = rig(warm_ip_target=1, subnets=[timed_cloud.subnet_id, other])
    node.settle()
    (lease,) = node.ask(chosen=("10.0.64.99",))
    assert lease.address == "10.0.64.99"


def test_a_node_whose_policy_lacks_the_read_of_reservations_still_asks_by_name(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.64.0/23")
    timed_cloud.fault("error", action="GetSubnetCidrReservations", code="UnauthorizedOperation")
    node = rig("m5.large", subnet, warm_ip_target=3, exclude_addresses=["10.0.64.0/24"])
    node.run(60)
    assert (len(inside(node.ready, "10.0.65.0/24")), node.problems) == (3, [])


def test_an_excluded_address_that_ec2_chose_goes_back_once(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.64.0/27")
    excluded = [f"10.0.64.{last}" for last in range(4, 28)]
    node = rig("m5.large", subnet, warm_ip_target=2, exclude_addresses=excluded)
    node.run(900, every=100)
    assert len(node.ready) == 2
    assert node.assigned == node.ready
    assert node.writes <= 3


def test_a_subnet_that_is_all_excluded_is_named_and_nothing_is_taken(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.64.0/24")
    node = rig("m5.large", subnet, warm_ip_target=2, exclude_addresses=["10.0.64.0/24"])
    node.run(600, every=100)
    (answer,) = node.ask()
    assert isinstance(answer, NoAddress)
    assert "exclude_addresses" in str(answer)
    assert "exclude_addresses" in node.problems[0]
    assert (node.held, node.writes) == ([0], 0)


def test_nodes_that_ask_for_the_same_few_addresses_by_name_all_fill(rig, timed_cloud):
    subnet = timed_cloud.create_subnet("10.0.64.0/24")
    excluded = ["10.0.64.0/25", "10.0.64.128/26", "10.0.64.192/27", "10.0.64.224/28"]
    nodes = [rig("m5.large", subnet, warm_ip_target=4, exclude_addresses=excluded) for _ in range(3)]
    for node in nodes:  # each looks before any takes
        node.step()
        node.step()
    for node in nodes:
        node.run(60)
    assert len({address for node in nodes for address in node.ready}) == 12


@pytest.mark.parametrize("options", [{"warm_ip_target": 3}, {"warm_eni_target": 1}, {"mode": "prefix"}, {}])
@pytest.mark.parametrize("max_eni", [2, 3])
def test_an_idle_eni_moves_to_the_new_subnet(rig, timed_cloud, options, max_eni):
    old, new = timed_cloud.create_subnet("10.0.64.0/24"), timed_cloud.create_subnet("10.0.65.0/24")
    node = rig(use_primary_eni=False, max_eni=max_eni, subnets=[old], **options)
    node.settle()
    node.configure(use_primary_eni=False, max_eni=max_eni, subnets=[new], **options)
    assert node.settle()
    assert [eni.subnet for eni in node.truth[1:]] == [new]
    assert node.ready == inside(node.ready, "10.0.65.0/24") != set()
    assert node.unattached() == []


def test_an_eni_in_the_old_subnet_keeps_its_container_and_goes_after_it(rig, timed_cloud):
    old, new = timed_cloud.create_subnet("10.0.64.0/24"), timed_cloud.create_subnet("10.0.65.0/24")
    node = rig(use_primary_eni=False, warm_ip_target=3, subnets=[old])
    (lease,) = node.start(1)
    node.configure(use_primary_eni=False, warm_ip_target=3, subnets=[new])
    node.settle()
    assert inside(node.assigned, "10.0.64.0/24") == {lease.address}
    assert node.lease().address.startswith("10.0.65.")
    node.release(lease)
    node.run(60)
    assert [eni.subnet for eni in node.truth[1:]] == [new]


def test_an_eni_in_the_old_subnet_serves_on_while_the_new_one_is_refused(rig, timed_cloud):
    old, new = timed_cloud.create_subnet("10.0.64.0/24"), timed_cloud.create_subnet("10.0.65.0/24")
    node = rig(use_primary_eni=False, warm_ip_target=3, subnets=[old])
    node.settle()
    timed_cloud.fault("error", action="Create*", subnet=new, code="UnauthorizedOperation")
    node.configure(use_primary_eni=False, warm_ip_target=3, subnets=[new])
    node.run(100)
    assert not [answer for answer in node.ask(5) if isinstance(answer, NoAddress)]


@pytest.mark.parametrize("on_outpost", [True, False])
def test_tags_select_only_subnets_where_the_instance_is(rig, timed_cloud, on_outpost):
    here, elsewhere = (OUTPOST, None) if on_outpost else (None, OUTPOST)
    own = timed_cloud.create_subnet("10.0.64.0/24", outpost=here)
    near = timed_cloud.create_subnet("10.0.65.0/24", outpost=here, tags={"role": "pods"})
    timed_cloud.create_subnet("10.0.96.0/20", outpost=elsewhere, tags={"role": "pods"})
    node = rig("m5.large", own, use_primary_eni=False, warm_ip_target=1, subnets=[{"role": "pods"}])
    node.settle()
    assert [eni.subnet for eni in node.truth[1:]] == [near]
    assert all(outcome == "ok" for _action, outcome in node.log)


def test_a_detached_eni_with_a_live_lease_comes_back_on_a_drained_node(rig, timed_cloud, clock):
    node = rig(use_primary_eni=False, warm_ip_target=1)
    (lease,) = node.start(1)
    node.store.update(lambda pool: replace(pool, drained=True))
    node.settle()
    eni = node.truth[1]
    timed_cloud.ec2.detach_network_interface(AttachmentId=eni.attachment)
    node.refresh()
    node.run(100)
    assert [each.id for each in node.truth[1:]] == [eni.id]
    assert node.assigned == {lease.address}


def test_the_pool_comes_to_rest_when_the_new_subnets_eni_is_full_and_the_old_one_is_pinned(rig, timed_cloud):
    old, new = timed_cloud.create_subnet("10.0.64.0/24"), timed_cloud.create_subnet("10.0.65.0/24")
    options = {"mode": "prefix", "use_primary_eni": False}
    node = rig("t3.small", warm_ip_target=3, subnets=[old], **options)
    node.start(1)
    node.configure(warm_ip_target=40, subnets=[new], **options)
    assert node.settle()
    assert node.held == [0, 1, 3]
