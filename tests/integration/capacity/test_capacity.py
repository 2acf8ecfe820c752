import pytest
from tools import iam

from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity import assess as capacity
from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity import rollout_check
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings, tags
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import AssignIpv4

OUTPOST = "arn:aws:outposts:us-east-1:123456789012:outpost/op-1"


def assess(client, subnet_ids=None, filters=None, **nodes):
    asked = {"instance_type": "m5.large", "count": 1, "containers": 0, "settings": None, **nodes} if nodes else None
    return capacity.assess(client, {"subnet_ids": subnet_ids, "filters": filters, "include_map": True, "nodes": asked})


def members(instances, **options):
    pool = settings.parse(options)
    return [rollout_check.Member(each.name, each.instance_id, each.instance_type, pool) for each in instances]


def fragment(cloud, subnet_id, network):
    for start in range(16, 240, 16):
        cloud.ec2.create_network_interface(SubnetId=subnet_id, PrivateIpAddress=f"{network}.{start + 1}")


@pytest.mark.parametrize("prefixes", [False, True])
def test_ec2_gives_exactly_as_many_blocks_as_are_reported_free(cloud, client, prefixes):
    subnet = cloud.create_subnet("10.0.32.0/24")
    eni = cloud.ec2.create_network_interface(SubnetId=subnet, PrivateIpAddress="10.0.32.100")["NetworkInterface"]
    for cidr, kind in (("10.0.32.128/26", "prefix"), ("10.0.32.200/29", "explicit")):
        cloud.ec2.create_subnet_cidr_reservation(SubnetId=subnet, Cidr=cidr, ReservationType=kind)
    cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni["NetworkInterfaceId"], Ipv4PrefixCount=1)
    (found,) = assess(client, [subnet])["subnets"]
    free = found["free_prefixes" if prefixes else "free_addresses"]
    assert (found["unexplained_addresses"], len(found["map"]), len(found["reservations"])) == (0, 16, 2)
    assert calls.perform(client, AssignIpv4(eni["NetworkInterfaceId"], free + 1, prefixes)).failure
    assert len(calls.call(client, AssignIpv4(eni["NetworkInterfaceId"], free, prefixes)).cidrs) == free


def test_as_many_nodes_fit_as_ec2_then_launches(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/25")
    answer = assess(client, [subnet], count=5, settings={"minimum_ip_target": 27})["fit"]
    assert (answer["fits"], answer["max_nodes"]) == (False, 4)
    per_node = {"enis": 3, "addresses": 30, "prefixes": 0, "capacity": 27}
    assert answer["per_node"] == {**per_node, "pools": {"default": per_node}}
    for _node in range(4):
        cloud.launch(subnet_id=subnet, enis=3, addresses=9)
    after = assess(client, [subnet], count=1, settings={"minimum_ip_target": 27})
    assert (after["fit"]["max_nodes"], after["subnets"][0]["free_addresses"]) == (0, 3)
    assert iam.refused(iam.statements("audit"), cloud.call_log()) == []


def test_a_fragmented_subnet_takes_no_prefix_node_until_the_settings_name_another(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/24", tags={"role": "nodes"})
    fragment(cloud, subnet, "10.0.32")
    cloud.create_subnet("10.0.33.0/24", tags={"role": "pods"})
    options = {"mode": "prefix", "warm_prefix_target": 1}
    assert assess(client, filters={"tag:role": "nodes"}, settings=options)["fit"]["max_nodes"] == 0
    answer = assess(client, [subnet], count=10, settings={**options, "subnets": [{"role": "pods"}]})
    assert [answer["fit"][key] for key in ("fits", "max_nodes", "max_nodes_worst_case")] == [True, 14, 7]
    assert "only 7 nodes fit" in answer["warnings"][0]


def test_more_containers_than_the_type_holds_do_not_fit(cloud, client):
    answer = assess(client, [cloud.subnet_id], containers=28)
    assert not answer["fit"]["fits"] and "capacity of 27" in answer["warnings"][0]


def test_bad_questions_get_clear_errors(cloud, client):
    cases = {
        "no IPv4 subnet subnet-0123": {"subnet_ids": ["subnet-0123"]},
        "write an id": {"subnet_ids": ["*"]},
        "no subnet matches": {"filters": {"tag:a": "b"}, "count": 1},
        "write warm_ip_target": {"settings": {"warm_ip_targt": 1}},
        "m5.hug": {"instance_type": "m5.hug"},
        "does not support prefixes": {"instance_type": "t2.small", "settings": {"mode": "prefix"}},
        "count of 0 or more": {"count": -1},
        "named pools in settings are: none": {"pool_containers": {"payments": 1}},
        "has -1 for payments": {"pool_containers": {"payments": -1}, "settings": {"pools": {"payments": {}}}},
        "pool big: t2.small": {"instance_type": "t2.small", "settings": {"pools": {"big": {"mode": "prefix"}}}},
    }
    for message, options in cases.items():
        with pytest.raises(VpcnetError, match=message):
            assess(client, **{"subnet_ids": [cloud.subnet_id], **options})


@pytest.mark.parametrize("options", [{"minimum_ip_target": 27}, {"warm_eni_target": 3}, {"mode": "prefix"}, {}])
def test_a_rollout_with_ample_room_costs_three_calls(cloud, client, options):
    assert rollout_check.shortfalls(client, members([cloud.launch(), cloud.launch()], **options)) == []
    assert cloud.calls() == {"DescribeNetworkInterfaces": 1, "DescribeSubnets": 1, "GetSubnetCidrReservations": 1}


@pytest.mark.parametrize(
    ("reserved", "options", "left"),
    [
        (["10.0.32.16/28", "10.0.32.32/27", "10.0.32.64/26", "10.0.32.128/25"], {"minimum_ip_target": 20}, 11),
        ([f"10.0.32.{start + 1}/32" for start in range(16, 240, 16)], {"mode": "prefix"}, 236),
    ],
)
def test_what_is_explicitly_reserved_is_no_room_although_ec2_counts_it(cloud, client, reserved, options, left):
    subnet = cloud.create_subnet("10.0.32.0/24")
    fleet = members([cloud.launch(subnet_id=subnet)], **options)
    assert rollout_check.shortfalls(client, fleet) == []
    for cidr in reserved:
        cloud.ec2.create_subnet_cidr_reservation(SubnetId=subnet, Cidr=cidr, ReservationType="explicit")
    (warning,) = rollout_check.shortfalls(client, fleet)
    assert f"has {left} free addresses and 0 free /28s" in warning
    assert assess(client, [subnet], settings=options)["fit"]["max_nodes"] == 0


def test_nodes_that_hold_their_targets_need_no_room_and_cost_one_call(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/28")
    assert (
        rollout_check.shortfalls(client, members([cloud.launch(subnet_id=subnet, addresses=9)], minimum_ip_target=9))
        == []
    )
    assert cloud.calls() == {"DescribeNetworkInterfaces": 1}


def test_the_warning_comes_exactly_when_the_last_address_is_lacking(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/27")
    fleet = [cloud.launch(subnet_id=subnet, addresses=4), cloud.launch(subnet_id=subnet)]
    assert (
        rollout_check.shortfalls(
            client, members(fleet[:1], minimum_ip_target=12) + members(fleet[1:], minimum_ip_target=11)
        )
        == []
    )
    (warning,) = rollout_check.shortfalls(client, members(fleet, minimum_ip_target=12))
    assert f"1 address short, on node2; {subnet} (10.0.32.0/27) has 21 free addresses" in warning
    assert (
        rollout_check.shortfalls(client, members(fleet, minimum_ip_target=12, subnets=[subnet, cloud.subnet_id])) == []
    )
    assert iam.refused(iam.statements("audit"), cloud.call_log()) == []


def test_fragmentation_and_a_selector_without_a_subnet_are_warned_of(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/24")
    fragment(cloud, subnet, "10.0.32")
    fleet = [cloud.launch(subnet_id=subnet)]
    (warning,) = rollout_check.shortfalls(client, members(fleet, mode="prefix"))
    assert "1 prefix short" in warning and "236 free addresses and 0 free /28s" in warning
    (warning,) = rollout_check.shortfalls(client, members(fleet, use_primary_eni=False, subnets=[{"role": "pods"}]))
    assert "no subnet in their zone matches" in warning


@pytest.mark.parametrize("options", [{"minimum_ip_target": 10**6}, {"mode": "prefix", "warm_prefix_target": 10**6}])
def test_a_target_beyond_the_type_asks_only_for_what_the_type_holds(cloud, client, options):
    assert rollout_check.shortfalls(client, members([cloud.launch()], **options)) == []
    assert cloud.calls().total() == 4


@pytest.mark.parametrize(("home", "other"), [(None, OUTPOST), (OUTPOST, None), (OUTPOST, f"{OUTPOST}2")])
def test_only_subnets_of_the_nodes_own_placement_count_as_room(cloud, client, home, other):
    subnet = cloud.create_subnet("10.0.32.0/28", outpost=home)
    cloud.create_subnet("10.0.33.0/24", tags={"role": "pods"}, outpost=other)
    fleet, options = [cloud.launch(subnet_id=subnet)], {"minimum_ip_target": 20, "subnets": [{"role": "pods"}]}
    assert assess(client, [subnet], settings=options)["fit"]["max_nodes"] == 0
    assert "11 addresses short" in rollout_check.shortfalls(client, members(fleet, **options))[0]
    cloud.create_subnet("10.0.34.0/24", tags={"role": "pods"}, outpost=home)
    assert assess(client, [subnet], settings=options)["fit"]["max_nodes"] > 0
    assert rollout_check.shortfalls(client, members(fleet, **options)) == []


def test_each_pool_draws_on_its_own_subnets_and_an_unused_one_takes_only_a_place(cloud, client):
    home, small = cloud.create_subnet("10.0.32.0/24"), cloud.create_subnet("10.0.33.0/28")
    options = {"warm_ip_target": 1, "pools": {"payments": {"subnets": [small]}}}
    unused = assess(client, [home], settings=options)["fit"]
    assert unused["max_nodes"] == 251 // 2
    assert unused["per_node"]["pools"]["payments"] == {"enis": 0, "addresses": 0, "prefixes": 0, "capacity": 18}
    assert [assess(client, [home], containers=count, settings=options)["fit"]["fits"] for count in (18, 19)] == [1, 0]
    options["pools"]["payments"]["warm_ip_target"] = 1
    used = assess(client, [home], settings=options, pool_containers={"payments": 3})["fit"]
    assert (used["max_nodes"], used["per_node"]["enis"], used["per_node"]["addresses"]) == (11 // 5, 2, 2 + 5)
    both = assess(client, [home], containers=10, settings=options, pool_containers={"payments": 10})
    assert not both["fit"]["fits"] and "pool payments: containers 10 passes" in both["warnings"][0]


def test_a_rollout_is_warned_of_the_pool_whose_subnet_is_short_and_counts_what_that_pool_holds(cloud, client):
    small, fleet = cloud.create_subnet("10.0.33.0/28"), [cloud.launch(addresses=9), cloud.launch(addresses=9)]

    def shortfalls(**own):
        pools = {"payments": {"subnets": [small], **own}}
        return rollout_check.shortfalls(client, members(fleet, minimum_ip_target=9, pools=pools))

    assert shortfalls() == [] and cloud.calls() == {"DescribeNetworkInterfaces": 1}
    assert shortfalls(minimum_ip_target=4) == []
    for is_held in (False, True):
        if is_held:
            own = tags.for_pool("payments", "default", fleet[0].instance_id, 0)
            listed = [{"ResourceType": "network-interface", "Tags": [{"Key": k, "Value": v} for k, v in own.items()]}]
            made = cloud.ec2.create_network_interface(
                SubnetId=small, SecondaryPrivateIpAddressCount=5, TagSpecifications=listed
            )["NetworkInterface"]
            cloud.ec2.attach_network_interface(
                NetworkInterfaceId=made["NetworkInterfaceId"], InstanceId=fleet[0].instance_id, DeviceIndex=1
            )
        (warning,) = shortfalls(minimum_ip_target=5)
        assert warning.startswith(f"pool payments: the fleet's targets cannot fit: 1 address short, on node2; {small}")


def test_auto_mode_counts_on_prefixes_only_where_the_subnet_has_them(cloud, client):
    roomy, fragmented = cloud.create_subnet("10.0.32.0/22"), cloud.create_subnet("10.0.40.0/24")
    fragment(cloud, fragmented, "10.0.40")
    auto = {"mode": "auto"}
    many = assess(client, [roomy], containers=110, settings=auto)
    assert (many["fit"]["fits"], many["fit"]["per_node"]["capacity"], many["warnings"]) == (True, 132, [])
    assert 6 <= many["fit"]["max_nodes"] <= 1019 // 111
    assert assess(client, [fragmented], containers=110, settings=auto)["fit"]["max_nodes"] == 0
    few, plain = (assess(client, [fragmented], containers=20, settings=each)["fit"] for each in (auto, {}))
    assert few["max_nodes"] == plain["max_nodes"] > 0


def test_auto_mode_suits_a_type_without_prefixes(cloud, client):
    answer = assess(client, [cloud.subnet_id], instance_type="m4.large", settings={"mode": "auto"})["fit"]
    assert (answer["fits"], answer["per_node"]["capacity"], answer["per_node"]["prefixes"]) == (True, 18, 0)
