import random
from ipaddress import IPv4Network

import pytest
from integration.reservation.tasks import eni_at, reserved, run
from tools import iam

from ansible_collections.vpcnet.cni.plugins.module_utils._core.capacity import subnet_map
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import subnet_reads
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, VpcnetError


def writes(cloud):
    return [call["action"] for call in cloud.call_log() if not call["action"].startswith(("Describe", "Get"))]


@pytest.mark.parametrize("task", [{"name": "db"}, {"address": "10.0.32.9"}, {"name": "db", "address": "10.0.32.9"}])
def test_a_reservation_is_predicted_made_kept_and_ended_under_its_policy(cloud, client, subnet, task):
    predicted = run(client, subnet, check=True, **task)
    assert writes(cloud) == []
    made, again = run(client, subnet, **task), run(client, subnet, **task)
    address = made["address"]
    assert reserved(cloud, subnet) == [address] == [task.get("address", address)]
    assert predicted == made | {"reservation": made["reservation"] | {"id": None}}
    assert (made["changed"], again) == (True, made | {"changed": False, "diff": (None, None)})
    assert (made["availability_zone"], made["holder"], made["warnings"]) == (cloud.zone, None, [])
    assert (made["reservation"]["name"], made["reservation"]["managed"]) == (task.get("name"), True)

    predicted = run(client, subnet, check=True, state="absent", **task)
    assert reserved(cloud, subnet) == [address]
    ended, again = (run(client, subnet, state="absent", **task) for _run in range(2))
    assert (predicted, ended["diff"], ended["reservation"]) == (ended, made["diff"][::-1], None)
    assert (ended["changed"], again["changed"], reserved(cloud, subnet)) == (True, False, [])
    policy = iam.statements("address-reservation")
    assert (iam.refused(policy, cloud.call_log()), iam.needless(policy, cloud.call_log())) == ([], [])


def test_ec2_gives_every_address_but_the_reserved_one(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/28")
    address = run(client, subnet, name="db")["address"]
    given = [cloud.ec2.create_network_interface(SubnetId=subnet)["NetworkInterface"] for _eni in range(10)]
    assert address not in [eni["PrivateIpAddress"] for eni in given]
    with pytest.raises(VpcnetError, match="has no free address"):
        run(client, subnet, name="cache")
    assert reserved(cloud, subnet) == [address]


@pytest.mark.parametrize("seed", range(4))
def test_picks_are_free_and_break_a_free_28_only_when_no_other_has_room(cloud, client, seed):
    network, draw = IPv4Network("10.0.32.0/25"), random.Random(seed)
    subnet = cloud.create_subnet(str(network))
    prefix, for_prefixes, broken, *_whole = draw.sample(list(network.subnets(new_prefix=28))[1:-1], 6)
    cloud.ec2.create_subnet_cidr_reservation(SubnetId=subnet, Cidr=str(for_prefixes), ReservationType="prefix")
    edges = [*list(network)[5:16], *list(network)[-16:-1]]
    singles = [*draw.sample(edges, 24), *draw.sample(list(broken), 13)]
    eni = eni_at(cloud, subnet, "10.0.32.4", PrivateIpAddresses=list(map(str, singles)))
    cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni, Ipv4Prefixes=[str(prefix)])

    picked, whole = [], []
    for number in range(9):
        picked.append(IPv4Network(run(client, subnet, name=f"{seed}-{number}")["address"])[0])
        (details,) = subnet_reads.with_contents(client, subnet_reads.summarise(client, {"subnet-id": [subnet]}))
        whole.append(subnet_map.draw(details).free_prefixes)
    assert (set(picked[:2]), set(picked[2:5])) == (set(edges) - set(singles), set(broken) - set(singles))
    assert whole == [4] * 5 + [3] * 4
    assert len(set(picked)) == 9 and not set(picked) & {*prefix, *for_prefixes}


def test_what_cannot_follow_a_container_is_refused_with_its_cause(cloud, client, subnet):
    eni = eni_at(cloud, subnet, "10.0.32.9", Ipv4Prefixes=["10.0.32.16/28"])
    cloud.ec2.create_subnet_cidr_reservation(SubnetId=subnet, Cidr="10.0.32.64/26", ReservationType="prefix")
    cloud.reserve("10.0.32.8/30", subnet)
    causes = {
        "10.0.32.9": f"the own address of {eni}",
        "10.0.32.16": f"inside the prefix 10.0.32.16/28 of {eni}",
        "10.0.32.70": "inside the prefix reservation",
        "10.0.32.0": "which AWS keeps: choose one from 10.0.32.4 to 10.0.32.254",
        "10.0.32.3": "which AWS keeps",
        "10.0.32.255": "which AWS keeps",
        "10.0.33.5": f"is outside {subnet}",
    }
    for address, cause in causes.items():
        for check in (True, False):
            with pytest.raises(InvalidInput, match=cause):
                run(client, subnet, check=check, address=address)
    with pytest.raises(InvalidInput, match="no IPv4 subnet subnet-0123"):
        run(client, "subnet-0123", name="db")
    assert "no IPv4 subnet" in run(client, "subnet-0123", name="db", state="absent")["warnings"][0]
    assert writes(cloud) == []


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({}, "neither address nor name"),
        ({"address": "", "name": "db"}, "write an IPv4 address"),
        ({"address": "10.0.32.010"}, "write an IPv4 address"),
        ({"address": "2001:db8::5"}, "only as /80s"),
        ({"address": "10.0.32.16/28"}, "is a range"),
        ({"name": " "}, "1 to 255"),
        ({"name": "10.0.32.9"}, "give it as address"),
        ({"name": "db", "subnet_id": "subnet-*"}, "write an id"),
    ],
)
def test_bad_input_makes_no_call(cloud, client, subnet, task, cause):
    with pytest.raises(InvalidInput, match=cause):
        run(client, **{"subnet_id": subnet, **task})
    assert not cloud.calls()


@pytest.mark.parametrize(
    ("block", "tags"), [("10.0.32.8/30", None), ("10.0.32.9", None), ("10.0.32.8/30", {"vpcnet:owner": "operator"})]
)
def test_somebody_elses_reservation_serves_and_is_never_ended(cloud, client, subnet, block, tags):
    theirs = cloud.reserve(block, subnet, tags)
    kept, ended = (run(client, subnet, address="10.0.32.9", name="db", state=state) for state in ("present", "absent"))
    for done in (kept, ended):
        assert (done["changed"], done["reservation"]["id"], done["reservation"]["managed"]) == (False, theirs, False)
    assert "without the name db" in kept["warnings"][0] and "stays reserved" in ended["warnings"][0]
    assert (run(client, subnet, address="10.0.32.9")["warnings"], writes(cloud)) == ([], [])


def test_an_address_in_use_stays_with_its_holder_who_is_named(cloud, client, subnet):
    instance = cloud.launch(subnet_id=subnet, addresses=1)
    place = cloud.place_of("10.0.32.5")
    for state, warning in (("present", "does not take it away"), ("absent", "may give it to anybody")):
        done = run(client, subnet, address="10.0.32.5", state=state)
        assert (done["changed"], done["holder"]) == (
            True,
            {"eni_id": place.eni_id, "instance_id": instance.instance_id},
        )
        assert warning in done["warnings"][0] and cloud.place_of("10.0.32.5") == place


@pytest.mark.parametrize("state", ["present", "absent"])
def test_a_name_and_an_address_that_disagree_change_nothing(cloud, client, subnet, state):
    run(client, subnet, name="db", address="10.0.32.9")
    with pytest.raises(InvalidInput, match=r"db belongs to 10\.0\.32\.9"):
        run(client, subnet, name="db", address="10.0.32.10", state=state)
    with pytest.raises(InvalidInput, match="under the name db, not cache"):
        run(client, subnet, name="cache", address="10.0.32.9", state=state)
    assert reserved(cloud, subnet) == ["10.0.32.9"]


def test_a_name_is_found_beyond_the_first_page_of_reservations(cloud, client):
    subnet = cloud.create_subnet("10.0.32.0/21")
    addresses = [str(each) for each in IPv4Network("10.0.32.0/21")][16:1026]
    for number, address in enumerate(addresses):
        cloud.reserve(address, subnet, {"vpcnet:owner": "operator", "vpcnet:name": f"db-{number}"})
    (unlisted, *_others) = set(addresses) - set(reserved(cloud, subnet))  # which reads one page
    done = run(client, subnet, name=f"db-{addresses.index(unlisted)}")
    assert (done["changed"], done["address"]) == (False, unlisted)
