import pytest
from tools import iam

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Connection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.eni import ensure as operator_eni
from ansible_collections.vpcnet.cni.plugins.module_utils._core.eni import plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.eni import request as eni_request
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import VpcnetError

COUNT, LIST = "secondary_private_ip_address_count", "secondary_private_ip_addresses"
OUTPOST = "arn:aws:outposts:us-east-1:123456789012:outpost/op-1"


@pytest.fixture
def instance(cloud):
    return cloud.launch()


@pytest.fixture
def ensure(instance, monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "CONFIG_DIR", tmp_path / "none")

    def run(check=False, **options):
        request = eni_request.parse({"name": "data", "instance_id": instance.instance_id, **options})
        return operator_eni.ensure(request, Connection(), 60, list, check=check)

    return run


def enis(cloud, *but):
    found = map(calls.read_eni, cloud.ec2.describe_network_interfaces()["NetworkInterfaces"])
    return [eni for eni in found if eni.device != 0 and eni.id not in but]


def writes(cloud):
    return [call for call in cloud.call_log() if not call["action"].startswith("Describe")]


def neighbour(cloud, instance=None, device=1, tags=None, **options):
    tagging = [{"ResourceType": "network-interface", "Tags": calls.tag_list(tags or {"Name": "data"})}]
    made = cloud.ec2.create_network_interface(SubnetId=cloud.subnet_id, TagSpecifications=tagging, **options)
    eni_id = made["NetworkInterface"]["NetworkInterfaceId"]
    if instance:
        cloud.ec2.attach_network_interface(
            NetworkInterfaceId=eni_id, InstanceId=instance.instance_id, DeviceIndex=device
        )
    return eni_id


def life(cloud):
    group = cloud.ec2.create_security_group(GroupName="g", Description="g", VpcId=cloud.vpc_id)["GroupId"]
    return [
        {COUNT: 3, "prefix_count": 1, "tags": {"a": "1", "b": "2"}},
        {COUNT: 1, "prefix_count": 2},
        {LIST: ["10.0.5.5", "10.0.5.6"]},
        {LIST: ["10.0.5.6"], "purge_secondary_private_ip_addresses": True, "prefix_count": 0},
        {"ipv6_address_count": 2, "ipv6_prefix_count": 2},
        {"ipv6_addresses": ["2001:DB8:1:A00:0::55"], "purge_ipv6_addresses": True, "ipv6_prefix_count": 1},
        {"tags": {"a": "9"}, "fleet": "web", "security_groups": [group], "delete_on_termination": False},
        {"state": "absent"},
    ]


def test_check_mode_predicts_each_change_without_a_write_and_a_rerun_changes_nothing(cloud, ensure):
    for options in life(cloud):
        cloud.reset_calls()
        predicted = ensure(check=True, **options)
        assert predicted.changes and not writes(cloud)
        done = ensure(**options)
        assert (done.before, done.after, len(done.changes)) == (
            predicted.before,
            predicted.after,
            len(predicted.changes),
        )
        for real in map(plan.report, enis(cloud)):
            assert real["tags"].items() >= done.after["tags"].items()
            for key, value in done.after.items():
                if isinstance(value, list):
                    assert len(value) == len(real[key]) and set(value) - {None} <= set(real[key])
                elif key != "tags":
                    assert value in (None, real[key])
            assert done.values["interface"] == real
        cloud.reset_calls()
        assert ensure(**options).changes == []
        assert cloud.calls() == {"DescribeNetworkInterfaces": 2}
    assert enis(cloud) == []


def test_its_policy_allows_all_its_calls_and_none_on_a_pool_eni(cloud, ensure):
    for options in life(cloud):
        ensure(**options)
    log, policy = cloud.call_log(), iam.statements("eni")
    assert (iam.refused(policy, log), iam.needless(policy, log)) == ([], [])
    on_pool = [{**call, "eni": {**call["eni"], "tags": {"vpcnet:owner": "pool"}}} for call in log if call["eni"]]
    assert len(iam.refused(policy, on_pool)) == len(on_pool) > 10


def test_a_given_address_makes_one_eni_and_neighbours_of_the_same_name_are_untouched(cloud, instance, ensure):
    pool_tags = {"vpcnet:owner": "pool", "vpcnet:instance": instance.instance_id, "vpcnet:name": "data"}
    others = neighbour(cloud), neighbour(cloud, instance, tags=pool_tags)
    before = enis(cloud)
    options = {"private_ip_address": "10.0.3.15", LIST: ["10.0.3.16"]}
    assert ensure(**options).changes and not ensure(**options).changes
    (made,) = enis(cloud, *others)
    assert (made.address, made.cidrs, made.device, made.delete_on_termination) == (
        "10.0.3.15",
        ("10.0.3.16/32",),
        2,
        True,
    )
    assert {"vpcnet:created-at", "vpcnet:fleet", "node.k8s.amazonaws.com/no_manage"} <= set(made.tags)
    ensure(state="absent")
    assert enis(cloud) == before


def test_a_name_belongs_to_one_instance(cloud, ensure):
    second = cloud.launch()
    assert ensure().values["interface"]["id"] != ensure(instance_id=second.instance_id).values["interface"]["id"]


@pytest.mark.parametrize("state", ["present", "absent"])
def test_two_enis_of_one_name_are_an_error(cloud, ensure, state):
    first = ensure().values["interface"]
    second = neighbour(cloud, tags=first["tags"])
    with pytest.raises(VpcnetError, match="ambiguous") as caught:
        ensure(state=state)
    assert first["id"] in str(caught.value) and second in str(caught.value) and len(enis(cloud)) == 2


def test_an_eni_that_was_moved_to_another_instance_is_left_there(cloud, instance, ensure):
    tags = {"vpcnet:owner": "operator", "vpcnet:instance": instance.instance_id, "vpcnet:name": "data"}
    neighbour(cloud, cloud.launch(), tags=tags)
    with pytest.raises(VpcnetError, match="was moved to"):
        ensure(state="absent")
    assert not writes(cloud)


def test_what_cannot_work_is_refused_before_any_write(cloud, instance, ensure):
    neighbour(cloud, instance, PrivateIpAddress="10.0.9.9")
    cases = {
        "is taken by eni-": {"device_index": 1},
        "primary ENI": {"device_index": 0},
        "has the cards 0 to 0": {"network_card_index": 1},
        "holds 9 secondary": {COUNT: 8, "prefix_count": 2},
        "belongs to eni-": {"private_ip_address": "10.0.9.9"},
        "not a usable address": {LIST: ["10.0.0.3"]},
        "write an IPv4 address": {LIST: ["10.0.0.300"]},
        "exclude each other": {LIST: [], COUNT: 1},
        "use 0 to": {COUNT: -1},
        "reserved key": {"tags": {"vpcnet:owner": "pool"}},
        "write an id": {"instance_id": "i-*"},
        "lists no instance": {"instance_id": "i-0123"},
        "is no IPv4 subnet of": {"subnet_id": cloud.create_subnet("10.0.99.0/24", zone="us-east-1c")},
        "does not support prefixes": {"instance_id": cloud.launch("t2.small").instance_id, "prefix_count": 1},
        "no room for another": {"instance_id": cloud.launch(enis=3).instance_id},
        "give instance_id": {"instance_id": None},
        "write an IPv6 address": {"ipv6_addresses": ["10.0.0.30"]},
        r"not a usable address of \S+ \(2001": {"ipv6_addresses": ["2001:db8:2::9"]},
        "holds 10 IPv6 addresses": {"ipv6_address_count": 11},
        "has no IPv6 CIDR": {"subnet_id": cloud.create_subnet("10.0.98.0/24"), "ipv6_prefix_count": 1},
        "needs ipv6_addresses": {"purge_ipv6_addresses": True},
    }
    for message, options in cases.items():
        for check in (True, False):
            with pytest.raises(VpcnetError, match=message):
                ensure(check=check, **options)
    assert not writes(cloud)


def test_what_cannot_change_is_an_error(ensure):
    ensure()
    for options in ({"device_index": 2}, {"private_ip_address": "10.0.7.7"}, {"subnet_id": "subnet-1"}):
        with pytest.raises(VpcnetError, match="state: absent"):
            ensure(**options)


def test_a_card_can_be_chosen(cloud, ensure):
    eni = ensure(instance_id=cloud.launch("p4d.24xlarge").instance_id, network_card_index=2).values["interface"]
    assert (eni["network_card_index"], eni["device_index"]) == (2, 0)


def test_an_address_with_an_elastic_ip_outlives_a_lower_count(cloud, ensure):
    eni = ensure(**{COUNT: 3}).values["interface"]
    highest = eni[LIST][-1]
    allocation = cloud.ec2.allocate_address(Domain="vpc")["AllocationId"]
    cloud.ec2.associate_address(AllocationId=allocation, NetworkInterfaceId=eni["id"], PrivateIpAddress=highest)
    assert ensure(**{COUNT: 1}).values["interface"][LIST] == [highest]
    with pytest.raises(VpcnetError, match="Elastic IP"):
        ensure(**{COUNT: 0})


@pytest.mark.parametrize("lag", [0, 15])
@pytest.mark.parametrize("fault", [{"kind": "lost-reply"}, {"kind": "error", "action": "A*,C*,Del*,Det*,M*,U*"}])
def test_failed_calls_and_stale_reads_never_double_anything(cloud, clock, ensure, fault, lag):
    clock.sleep(lag + 1)
    cloud.fault("stale", seconds=lag) if lag else None
    cloud.fault(probability=0.5, seed=lag, **fault)
    for addresses, prefixes in ((2, 1), (5, 2), (1, 1)):
        assert ensure(**{COUNT: addresses, "prefix_count": prefixes}).changes
        (eni,) = enis(cloud)
        assert (len(eni.cidrs), eni.state, eni.delete_on_termination) == (addresses + prefixes, "attached", True)
    assert ensure(state="absent").changes and enis(cloud) == []
    done = [call["params"] for call in writes(cloud) if call["applied"] and call["action"].startswith("Assign")]
    assert sum(each.get("SecondaryPrivateIpAddressCount") or each["Ipv4PrefixCount"] for each in done) == 5


def test_a_rerun_that_cannot_see_the_eni_yet_gets_the_same_one(cloud, ensure):
    cloud.fault("stale")
    first, second = ensure(**{COUNT: 2}), ensure(**{COUNT: 2})
    assert "do not show" in first.warnings[0]
    assert [eni.id for eni in enis(cloud)] == [first.values["interface"]["id"]] == [
        second.values["interface"]["id"]
    ] and not second.changes


def test_a_rerun_that_sees_too_few_addresses_assigns_no_more(cloud, clock, ensure):
    ensure()
    clock.sleep(100)
    cloud.fault("stale", seconds=50)
    ensure(**{COUNT: 3})
    ensure(**{COUNT: 3})
    assert len(enis(cloud)[0].cidrs) == 3


def test_an_eni_can_be_deleted_and_made_again_and_again(cloud, ensure):
    ids = set()
    for _round in range(3):
        ids.add(ensure(private_ip_address="10.0.3.15").values["interface"]["id"])
        assert [eni.state for eni in enis(cloud)] == ["attached"]
        ensure(state="absent")
    assert len(ids) == 3 and enis(cloud) == []


def test_a_new_eni_that_ec2_denies_for_a_while_leaves_no_spare(cloud, ensure):
    cloud.fault("error", action="CreateTags,Attach*", code="InvalidNetworkInterfaceID.NotFound", duration=3)
    assert [ensure().values["interface"]["id"]] == [eni.id for eni in enis(cloud)]


@pytest.mark.parametrize(
    "code",
    [
        "AttachmentLimitExceeded",
        "UnauthorizedOperation",
        "InvalidParameterValue",
        "InternalError",
        "IncorrectInstanceState",
    ],
)
def test_a_failed_attach_leaves_nothing_behind(cloud, ensure, code):
    cloud.fault("error", action="AttachNetworkInterface", code=code)
    with pytest.raises(VpcnetError, match=code):
        ensure(**{COUNT: 2})
    assert enis(cloud) == []
    cloud.clear_faults()
    assert ensure(**{COUNT: 2}).values["interface"]["instance_id"]


def test_an_index_that_was_taken_unseen_is_skipped_unless_it_was_asked_for(cloud, instance, ensure):
    other = neighbour(cloud, instance)
    cloud.fault("partial", omit=[other])
    with pytest.raises(VpcnetError, match="is taken"):
        ensure(device_index=1)
    assert enis(cloud, other) == []
    assert ensure().values["interface"]["device_index"] == 2


def test_deleting_waits_for_a_slow_detachment(cloud, clock, ensure):
    ensure()
    cloud.fault("slow-detach", seconds=600)
    start = clock.slept
    clock.on_sleep = lambda: clock.slept > start + 10 and cloud.clear_faults()
    assert len(ensure(state="absent").changes) == 2 and enis(cloud) == []


def test_a_token_that_ec2_refuses_as_spent_is_replaced(cloud, ensure):
    cloud.fault("error", action="CreateNetworkInterface", code="IdempotentParameterMismatch", count=2)
    assert [ensure().values["interface"]["id"]] == [eni.id for eni in enis(cloud)]
    assert len({call["params"].get("ClientToken") for call in writes(cloud)} - {None}) == 3


TAG_SCOPED = {"kind": "error", "code": "UnauthorizedOperation", "untagged": "vpcnet:owner"}


@pytest.mark.parametrize(
    ("options", "deleted"),
    [
        ({"state": "absent"}, False),
        ({"state": "absent"}, True),
        ({"delete_on_termination": False}, True),
        ({COUNT: 1}, True),
    ],
)
def test_a_refusal_to_change_what_is_already_gone_is_no_error(cloud, ensure, options, deleted):
    ensure()
    (eni,) = enis(cloud)
    cloud.fault(**TAG_SCOPED)
    cloud.fault("stale", count=2)
    cloud.ec2.detach_network_interface(AttachmentId=eni.attachment)
    if deleted:
        cloud.ec2.delete_network_interface(NetworkInterfaceId=eni.id)
    ensure(**options)
    assert "UnauthorizedOperation" in [call["outcome"] for call in writes(cloud)]
    assert [each.state for each in enis(cloud)] == ["attached"] * ("state" not in options)


def test_under_a_tag_scoped_policy_an_eni_outlives_lost_replies_and_can_be_made_again(cloud, ensure):
    cloud.fault(**TAG_SCOPED)
    cloud.fault("lost-reply", action="Detach*,DeleteNetworkInterface")
    for _round in range(2):
        assert [ensure().values["interface"]["id"]] == [eni.id for eni in enis(cloud)]
        assert ensure(state="absent").changes and enis(cloud) == []


@pytest.mark.parametrize("action", ["DetachNetworkInterface", "DeleteNetworkInterface"])
def test_a_refusal_to_remove_what_is_there_names_the_role_the_resource_and_the_cause(cloud, ensure, action):
    eni_id = ensure().values["interface"]["id"]
    cause = "with an explicit deny in a service control policy"
    cloud.fault("error", code="UnauthorizedOperation", action=action, cause=cause)
    cloud.fault("partial", omit=[eni_id], skip=5, count=1)
    with pytest.raises(VpcnetError, match=f"assumed-role/controller.*ec2:{action}.*/{eni_id} {cause}") as caught:
        ensure(state="absent")
    assert "Encoded" not in str(caught.value) and len(enis(cloud)) == 1


def test_a_refusal_on_a_new_eni_that_reads_do_not_show_yet_is_an_error_and_leaves_nothing(cloud, clock, ensure):
    clock.sleep(20)
    cloud.fault("stale", seconds=15)
    cloud.fault("error", code="UnauthorizedOperation", action="CreateTags")
    with pytest.raises(VpcnetError, match="refused ec2:CreateTags"):
        ensure()
    assert enis(cloud) == []


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize(("home", "other"), [(None, OUTPOST), (OUTPOST, None), (OUTPOST, f"{OUTPOST}2")])
def test_a_subnet_of_another_placement_is_refused_before_any_write(cloud, ensure, home, other, check):
    instance_id = cloud.launch(subnet_id=cloud.create_subnet("10.0.32.0/24", outpost=home)).instance_id
    with pytest.raises(VpcnetError, match=f"but {instance_id} is {'on arn' if home else 'in the region'}"):
        ensure(check, instance_id=instance_id, subnet_id=cloud.create_subnet("10.0.33.0/24", outpost=other))
    assert not writes(cloud)
    assert ensure(check, instance_id=instance_id, subnet_id=cloud.create_subnet("10.0.34.0/24", outpost=home)).changes


@pytest.mark.parametrize("options", [{"prefix_count": 1}, {COUNT: 9}, {COUNT: 1, "prefix_count": 1}])
def test_a_shortage_in_any_of_its_forms_names_the_subnet_and_leaves_nothing(cloud, ensure, options):
    subnet = cloud.create_subnet("10.0.32.0/28")
    cloud.ec2.create_network_interface(SubnetId=subnet, SecondaryPrivateIpAddressCount=4)
    before = enis(cloud)
    with pytest.raises(VpcnetError, match=rf"{subnet} \(10.0.32.0/28, 6 addresses free\) has too few"):
        ensure(subnet_id=subnet, **options)
    assert enis(cloud) == before


def test_the_run_that_attaches_an_eni_beside_an_auto_assigned_address_warns(cloud, ensure):
    public = cloud.launch(subnet_id=cloud.create_subnet("10.0.32.0/24", public=True)).instance_id
    predicted, done, again = (ensure(check, instance_id=public).warnings for check in (True, False, False))
    assert "auto-assigned" in done[0] and predicted == done
    assert again == ensure().warnings == []
