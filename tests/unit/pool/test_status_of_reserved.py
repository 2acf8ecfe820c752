"""The status, the metrics and max-pods of a node with reserved addresses."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unit.nodes_with_pools import Simulated
from unit.pool.test_status_of_pools import series, status
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import status_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import status as node_status
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.leases import outlook
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.reserved import custody

DB, PROXY, ELASTIC = "240.9.0.5", "240.9.0.6", "eipalloc-0123456789abcdef0"
ENTRIES = [{"address": DB, "owner": "db"}, {"address": PROXY, "owner": "proxy", "elastic_ip": ELASTIC}]


def causes(simulated):
    return [each["cause"] for each, value in series(simulated, "problems_by_cause") for _ in range(value)]


def text(simulated):
    return " ".join(" ".join(status_text.status({**status(simulated), "ports": []})).split())


def states(simulated):
    return {each["address"]: (each["state"], each["leased_to"]) for each in status(simulated)["reserved"]}


@seeded
@given(st.sampled_from(["secondary", "prefix"]), st.lists(st.sampled_from(["db", "proxy", "web"]), max_size=8))
def test_a_reserved_address_is_leased_or_away_and_never_a_problem_of_a_healthy_node(mode, toggled):
    simulated, running = Simulated({}, mode=mode, reserved_addresses=ENTRIES), {}
    for name in toggled:
        if name in running:
            simulated.stop(running.pop(name))
        else:
            running[name] = simulated.start("default", name)
        found = status(simulated)
        assert states(simulated) == {
            each["address"]: ("here", each["owner"]) if each["owner"] in running else ("away", None) for each in ENTRIES
        }
        assert found["reserved"][1]["elastic_ip_associated"] == ("proxy" in running)
        assert (found["problems"], found["kept"], found["in_flight"]) == ([], [], [])
        assert found["counts"]["leased"] == len(running)
        assert not any(each["ready"] for each in found["blocks"] if each["cidr"].startswith("240.9."))
        assert sum(count for _, count in series(simulated, "reserved_addresses")) == len(ENTRIES)


def test_a_node_without_entries_shows_nothing_of_them():
    simulated = Simulated({})
    assert status(simulated)["reserved"] == series(simulated, "reserved_addresses") == []
    assert "reserved" not in text(simulated).lower() + str(series(simulated, "problems_by_cause"))


def test_hundreds_of_entries_that_are_away_take_one_line():
    simulated = Simulated({}, reserved_addresses=[*ENTRIES, *(f"240.8.{n // 200}.{n % 200}" for n in range(400))])
    simulated.start("default", "db")
    assert f"RESERVED OWNER STATE {DB} db here, with db 401 further reserved addresses are away" in text(simulated)
    assert "240.8." not in text(simulated)
    assert len(status(simulated)["reserved"]) == 402


def test_the_loser_is_told_to_stop_its_container_and_who_has_the_address():
    simulated = Simulated({}, reserved_addresses=ENTRIES)
    simulated.start("default", "db")
    lost = custody.lose(simulated.node, DB, simulated.now)
    simulated.node = custody.changed(lost, DB, holder="the instance i-other (eni-other)")
    assert causes(simulated) == ["reserved_address_lost"]
    assert status(simulated)["problems"] == [
        f"the instance i-other (eni-other) has taken the reserved address {DB}, so db is cut off: stop it"
    ]
    assert f"{DB} db - lost to i-other" in text(simulated)


def test_a_running_container_without_its_elastic_ip_is_a_problem_once_ec2_has_refused_it():
    simulated = Simulated({}, reserved_addresses=ENTRIES)
    simulated.start("default", "proxy")
    simulated.node = custody.changed(simulated.node, PROXY, elastic_ip="")
    assert causes(simulated) == []
    simulated.node = custody.changed(simulated.node, PROXY, trouble="it is elsewhere: disassociate it there")
    assert causes(simulated) == ["elastic_ip_missing"]
    assert f"without its Elastic IP {ELASTIC}: it is elsewhere" in text(simulated)


@pytest.mark.parametrize(
    ("asked", "pool", "remedy"),
    [
        ({}, "default", "without choosing another address"),
        ({"runtime_moves_link": True}, "default", f"with --ip {DB}"),
        ({}, "front", "in the pool front"),
    ],
)
def test_containers_from_before_an_entry_are_named_until_each_has_started_again(asked, pool, remedy):
    simulated = Simulated({"front": {}})
    squatter, owner = simulated.start("default", "web", chosen=(DB,)), simulated.start("default", "db", **asked)
    simulated.declare({"front": {}}, reserved_addresses=[{**ENTRIES[0], "pool": pool}])
    assert causes(simulated) == ["owner_without_address", "reserved_address_misused"]
    assert f"db has {owner.address}, and not its reserved address {DB}: stop it, and start it {remedy}" in text(
        simulated
    )
    simulated.stop(squatter)
    simulated.stop(owner)
    simulated.start(pool, "db")
    assert (causes(simulated), states(simulated)) == ([], {DB: ("here", "db")})


def test_an_owner_needs_only_one_of_its_entries_and_only_on_one_of_its_networks():
    simulated = Simulated({"front": {}}, reserved_addresses=[{"address": "10.1.0.5", "owner": "db"}, ENTRIES[0]])
    assert simulated.start("default", "db").address == DB
    assert simulated.start("front", "db")
    assert causes(simulated) == []


def test_an_address_that_an_elastic_ip_keeps_here_is_a_problem_and_in_no_count():
    simulated = Simulated({}, reserved_addresses=ENTRIES)
    before = status(simulated)["counts"]["ready"]
    lease = simulated.start("default", "db")
    simulated.node = simulated.node.with_eni("eni-primary", elastic=(DB,))
    assert causes(simulated) == []
    simulated.stop(lease)
    found = status(simulated)
    assert causes(simulated) == ["reserved_address_stuck"]
    assert (found["counts"]["ready"], found["counts"]["in_flight"], found["kept"]) == (before, 0, [])


def test_a_prefix_around_a_reserved_address_is_a_problem_until_its_containers_have_gone():
    simulated = Simulated({}, mode="prefix")
    lease = simulated.start("default", "web")
    covered = lease.address.rpartition(".")[0] + ".9"
    simulated.declare({}, mode="prefix", reserved_addresses=[covered])
    assert (causes(simulated), states(simulated)) == (["reserved_address_in_prefix"], {covered: ("in_prefix", None)})
    assert "restart web, so that the prefix goes back" in text(simulated)
    assert status(simulated)["in_flight"] == []
    simulated.stop(lease)
    assert (causes(simulated), states(simulated)) == ([], {covered: ("away", None)})


@seeded
@given(st.integers(2, 3), st.integers(2, 3), st.integers(0, 4), st.booleans(), st.booleans())
def test_capacity_and_max_pods_promise_as_many_ordinary_containers_as_fit(enis, slots, early, primary, visited):
    simulated = Simulated({}, enis, slots, reserved_addresses=[DB], use_primary_eni=primary, warm_ip_target=0)
    started = sum(bool(simulated.start("default")) for _ in range(early))
    visitor = simulated.start("default", chosen=(DB,)) if visited else None
    pods = node_status.max_pods(simulated.snapshots[0], 0)
    if visitor:
        simulated.stop(visitor)
    capacity = status(simulated)["counts"]["capacity"]
    while simulated.start("default"):
        started += 1
    assert pods == capacity == started == (enis - (not primary)) * slots - 1
    assert "a slot is kept for a reserved address" in outlook.refusal(simulated.snapshots[0]).detail
    assert simulated.start("default", chosen=(DB,))
    assert "is kept" not in outlook.refusal(simulated.snapshots[0]).detail
