"""The module among other plays, and under an EC2 that lags, throttles and loses replies."""

import threading
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address

import pytest
from integration.reservation.tasks import eni_at, reserved, run

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Client, Connection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, VpcnetError

CREATE, GET = "CreateSubnetCidrReservation", "GetSubnetCidrReservations"
MARKS = {"vpcnet:owner": "operator", "vpcnet:name": "db"}


class Overtaken(Client):
    """Something happens between this play's read and its first creation."""

    def __init__(self, meanwhile):
        super().__init__(Connection(), retrying=True)
        self.meanwhile = meanwhile

    def call(self, action, **parameters):
        if action == CREATE and not self.calls[CREATE]:
            self.meanwhile(parameters["Cidr"].removesuffix("/32"))
        return super().call(action, **parameters)


@pytest.mark.parametrize("lag", [False, True])
def test_a_pick_that_ec2_gave_away_meanwhile_is_withdrawn_for_another(cloud, subnet, lag):
    eni, taken = eni_at(cloud, subnet, "10.0.32.100"), []

    def take(address):
        if lag:
            cloud.fault("stale", count=1)
        cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni, PrivateIpAddresses=[address])
        taken.append(address)

    done = run(Overtaken(take), subnet, name="db")
    assert reserved(cloud, subnet) == [done["address"]] != taken
    assert cloud.place_of(done["address"]) is None


def test_a_given_address_that_became_an_enis_own_meanwhile_is_refused_and_not_left_reserved(cloud, subnet):
    with pytest.raises(InvalidInput, match="the own address of"):
        run(Overtaken(lambda address: eni_at(cloud, subnet, address)), subnet, address="10.0.32.9")
    assert reserved(cloud, subnet) == []


@pytest.mark.parametrize("theirs", [None, "10.0.32.4", "10.0.32.254"])
def test_the_later_of_two_plays_with_one_name_returns_the_address_of_the_earlier(cloud, client, subnet, theirs):
    earlier = {}
    later = run(
        Overtaken(lambda _address: earlier.update(run(client, subnet, name="db", address=theirs))), subnet, name="db"
    )
    assert (earlier["changed"], later["changed"], later["reservation"]) == (True, False, earlier["reservation"])
    assert reserved(cloud, subnet) == [earlier["address"]]


@pytest.mark.parametrize("theirs", ["10.0.32.4", "10.0.32.254"])
def test_of_two_plays_that_see_each_others_reservation_the_lower_address_stays(cloud, clock, subnet, theirs):
    both, ids = [], []

    def rival(ours):
        both.extend((ours, theirs))
        ids.append(cloud.reserve(theirs, subnet, MARKS))

    def give_up_if_still_disputed():
        if clock.slept > 6 and len(reserved(cloud, subnet)) == 2:
            cloud.ec2.delete_subnet_cidr_reservation(SubnetCidrReservationId=ids[0])

    clock.on_sleep = give_up_if_still_disputed
    done = run(Overtaken(rival), subnet, name="db")
    assert reserved(cloud, subnet) == [done["address"]] == [min(both, key=IPv4Address)]


def test_a_pick_that_another_name_got_first_stays_theirs(cloud, client, subnet):
    done = run(Overtaken(lambda address: run(client, subnet, name="cache", address=address)), subnet, name="db")
    assert reserved(cloud, subnet) == sorted([done["address"], run(client, subnet, name="cache")["address"]])
    assert len(reserved(cloud, subnet)) == 2


def test_stale_reads_never_make_it_withdraw_a_reservation_that_a_container_uses(cloud, client, subnet):
    eni = eni_at(cloud, subnet, "10.0.32.100")

    def reserve_and_start(address):
        cloud.reserve(address, subnet, MARKS)
        cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=eni, PrivateIpAddresses=[address])

    done = run(Overtaken(reserve_and_start), subnet, name="db")
    assert (done["changed"], done["holder"]["eni_id"], reserved(cloud, subnet)) == (False, eni, [done["address"]])


@pytest.mark.parametrize("names", [["db"] * 4, ["a", "b", "c", "d", "e", "f", "g", "h"]])
def test_plays_at_the_same_moment_get_one_address_for_each_name(cloud, names):
    subnet, together = cloud.create_subnet("10.0.32.0/28"), threading.Barrier(len(names))
    with ThreadPoolExecutor(len(names)) as plays:
        done = list(plays.map(lambda name: run(Overtaken(lambda _: together.wait(30)), subnet, name=name), names))
    assert reserved(cloud, subnet) == sorted(each["address"] for each in done if each["changed"])
    assert len({each["address"] for each in done}) == len(reserved(cloud, subnet)) == len(set(names))


def test_a_name_with_two_addresses_is_refused_until_one_is_ended(cloud, client, subnet):
    for address in ("10.0.32.9", "10.0.32.10"):
        cloud.reserve(address, subnet, MARKS)
    for state in ("present", "absent"):
        with pytest.raises(VpcnetError, match=r"10\.0\.32\.9 and 10\.0\.32\.10 all have the name db"):
            run(client, subnet, name="db", state=state)
    run(client, subnet, address="10.0.32.9", state="absent")
    assert run(client, subnet, name="db")["address"] == "10.0.32.10"


@pytest.mark.parametrize(
    "faults",
    [
        {"lost-reply": {"count": 2}},
        {"error": {"action": "Create*,Delete*", "count": 2}},
        {"throttle": {"action": "Create*,Delete*", "count": 20}},
        {"stale": {"action": GET, "duration": 20}},
        {"stale": {"action": GET, "duration": 20}, "lost-reply": {"count": 1}},
    ],
    ids=" and ".join,
)
def test_each_change_is_made_once_and_the_next_task_sees_it(cloud, client, subnet, faults):
    for state, count in (("present", 1), ("absent", 0)):
        for kind, how in faults.items():
            cloud.fault(kind, **how)
        changed = [run(client, subnet, name="db", state=state)["changed"] for _run in range(2)]
        assert (changed, len(reserved(cloud, subnet))) == ([True, False], count)
        cloud.clear_faults()


def test_a_reservation_that_ec2_never_lists_is_not_left_behind(cloud, client, subnet):
    cloud.fault("stale", action=GET)
    with pytest.raises(VpcnetError, match="did not list the reservation"):
        run(client, subnet, name="db")
    assert reserved(cloud, subnet) == []
