"""Two nodes start one reserved address at about the same time, while replies are lost and reads lag."""

import random

import pytest
from integration.pool.fleet_rig import Fleet, Member

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Job

ADDRESS = "10.0.15.4"
READINGS = {
    "move_seconds": (0.2, 1, 3),
    "held_code": ("InvalidParameterValue", "InvalidIPAddress.InUse"),
    "own_address": ("accepted", "refused"),
    "same_association": ("accepted", "refused"),
}


def members(cloud, chance, keys, *parts, count):
    cloud.set_address_behaviour(**{name: chance.choice(values) for name, values in READINGS.items()})
    cloud.reserve(ADDRESS)
    entry = {"address": ADDRESS, "allow_reassignment": True, **keys}
    return [Member(cloud, *parts, reserved_addresses=[entry]) for _ in range(count)]


def race(fleet, chance):
    """The starts' answers. Each call takes up to a second, and EC2 acts on it at its end."""
    fleet.cloud.fault("stale", seconds=chance.choice([1, 3, 5, 7, 9, 15, 20]))
    fleet.cloud.fault("lost-reply", probability=0.2, seed=chance.randrange(1000))
    owners = {member: member.begin_start(ADDRESS) for member in fleet.members}
    calls = {}
    while calls or any(member.starts for member in fleet.members):
        for member in fleet.members:
            member.serve_starts()
            if member in calls and fleet.clock.now >= calls[member][1]:
                member.finish(calls.pop(member)[0])
            elif member not in calls and isinstance(found := member.advance(), Job):
                calls[member] = found, fleet.clock.now + chance.uniform(0, 1)
        fleet.clock.now += 0.25
    return {member: member.answers[owner] for member, owner in owners.items()}


@pytest.mark.parametrize("seed", range(30))
def test_one_container_ends_up_with_the_address_and_its_elastic_ip(clock, line, memory, seed):
    from vpclab.ec2 import Cloud

    chance = random.Random(seed)
    with Cloud(clock=clock) as cloud:
        public = cloud.allocate_elastic_ip()
        fleet = Fleet(members(cloud, chance, {"elastic_ip": public.allocation_id}, clock, line, memory, count=2))
        answers = race(fleet, chance)
        fleet.run(60, every=3)

        running = [member for member in fleet.members if member.runs(ADDRESS)]
        assert running == [fleet.member_with(ADDRESS)] == [fleet.member_with(public)], answers


@pytest.mark.parametrize("seed", range(15))
def test_an_elastic_ip_given_by_hand_stays_on_an_address_that_two_nodes_take(clock, line, memory, seed):
    from vpclab.ec2 import Cloud

    chance = random.Random(seed)
    with Cloud(clock=clock) as cloud:
        old, *rivals = members(cloud, chance, {}, clock, line, memory, count=3)
        fleet, public = Fleet([old, *rivals]), cloud.allocate_elastic_ip()
        fleet.start(old, ADDRESS)
        cloud.ec2.associate_address(
            AllocationId=public.allocation_id, NetworkInterfaceId=old.instance.eni_id, PrivateIpAddress=ADDRESS
        )
        fleet.run(30, every=10)
        race(Fleet(rivals), chance)
        fleet.run(90, every=3)

        running = [member for member in fleet.members if member.runs(ADDRESS)]
        assert running == [fleet.member_with(ADDRESS)] == [fleet.member_with(public)]
