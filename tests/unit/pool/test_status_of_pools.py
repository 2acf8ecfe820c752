"""The status, the metrics and max-pods of a node with named pools."""

import re
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unit.nodes_with_pools import GROUPS, Simulated, used_nodes
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.agent import metrics
from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import status_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import status as node_status
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.health import status_report
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Backoff

FAILURE = Backoff("Code", "EC2 said no", 1, 2e9, fatal=True)


def status(simulated):
    return status_report.of_pools(simulated.snapshots)


def series(simulated, name):
    text = metrics.render(simulated.node, simulated.settings, metrics.AddMetrics(), simulated.now)
    found = re.findall(rf"^vpcnet_{name}{{(.*)}} (\S+)$", text, re.M)
    assert len(dict(found)) == len(found), "Prometheus refuses a series that comes twice"
    return [(dict(re.findall(r'(\w+)="([^"]*)"', labels)), int(value)) for labels, value in found]


def causes(simulated):
    return {(each["pool"], each["cause"]): value for each, value in series(simulated, "problems_by_cause") if value}


@seeded
@given(used_nodes())
def test_every_lease_and_eni_shows_once_under_its_pool_and_the_top_level_is_their_sum(drawn):
    simulated, running = drawn
    found = status(simulated)
    pools, leased = found["pools"], Counter(running.values())
    assert {lease["address"]: lease["pool"] for lease in found["leases"]} == running
    assert {name: pool["counts"]["leased"] for name, pool in pools.items()} == {name: leased[name] for name in pools}
    assert found["counts"]["leased"] == len(running) <= found["counts"]["capacity"]
    for state in ("leased", "ready"):
        assert found["counts"][state] == sum(each[state] for each in found["enis"])
        assert found["counts"][state] == sum(each[state] for each in found["blocks"])
    assert all(eni["role"] != "foreign" and eni["id"] in pools[eni["pool"]]["enis"] for eni in found["enis"])
    for name, pool in pools.items():
        assert (pool["security_groups"], pool["removed"]) == ([GROUPS[name]], name not in simulated.settings.pools)
    left_behind = leased["front"] and pools["front"]["removed"]
    assert causes(simulated) == ({("front", "pool_removed"): 1} if left_behind else {})
    assert [each.partition(":")[0] for each in found["problems"]] == ["pool front"] * bool(left_behind)

    in_metrics = {each["pool"]: value for each, value in series(simulated, "addresses") if each["state"] == "leased"}
    assert in_metrics == {name: leased[name] for name in pools}
    assert [each["pool"] for each, _ in series(simulated, "capacity_addresses")] == list(simulated.settings.pools)
    rows = [line.split()[:2] for line in status_text.status({**found, "ports": []})]
    assert all([address, pool] in rows for address, pool in running.items())


@seeded
@given(st.integers(3, 5), st.integers(2, 4), st.sampled_from([None, 1, 5]), st.sampled_from([None, 1, 2]))
def test_the_nodes_capacity_is_what_its_pools_can_hold_together(enis, slots, max_addresses, max_eni):
    simulated = Simulated({"front": {"max_addresses": max_addresses}, "payments": {}}, enis, slots, max_eni=max_eni)
    promised = status(simulated)["counts"]["capacity"]
    for pool in GROUPS:
        while simulated.start(pool):
            pass
    assert len(simulated.node.leases) == promised == status(simulated)["counts"]["capacity"]


@seeded
@given(st.integers(3, 5), st.integers(2, 4), st.randoms(use_true_random=False))
def test_as_many_pods_as_max_pods_admits_start_in_any_mix_of_pools_and_one_more_does_not(enis, slots, random):
    pools = {"front": {}, "payments": {}}
    mixed, plain = Simulated(pools, enis, slots), Simulated(pools, enis, slots)
    most = node_status.max_pods(mixed.snapshots[0], 0)
    for _ in range(most):
        assert mixed.start(random.choice(list(GROUPS))) and plain.start("default")
        assert {node_status.max_pods(each, 0) for each in mixed.snapshots} == {most}
    assert not plain.start("default")


def test_max_pods_leaves_out_the_place_that_is_kept_for_a_pool_and_counts_a_pool_in_its_own_mode():
    default, payments = Simulated({"payments": {"mode": "prefix"}}).snapshots
    assert (node_status.max_pods(default), node_status.max_pods(payments)) == (2 * 9 + 2, 2 * 9 * 16 + 2)


def test_max_pods_leaves_out_a_primary_eni_that_serves_no_pod_as_well():
    simulated = Simulated({"payments": {}}, security_groups=["sg-e"])
    assert [node_status.max_pods(each) for each in simulated.snapshots] == [9 + 2, 9 + 2]


@pytest.mark.parametrize("families", [["ipv4"], ["ipv6"]])
def test_a_pool_that_waits_for_its_first_start_is_ready_while_it_can_get_an_eni(monkeypatch, tmp_path, families):
    monkeypatch.setattr(node_status.paths, "SOCKET", tmp_path)
    monkeypatch.setattr(
        node_status, "Session", lambda: SimpleNamespace(aws_node=SimpleNamespace(conflict=lambda _: ""))
    )
    simulated = Simulated({"front": {}, "payments": {}}, enis=2, ip_families=families)
    assert node_status.why_no_start(simulated.snapshots[2]) is None
    assert simulated.start("front")
    assert "kept for other pools" in node_status.why_no_start(simulated.snapshots[2])


def test_a_lease_whose_eni_was_taken_away_from_a_removed_pool_still_counts_and_is_a_problem():
    simulated = Simulated({"payments": {}})
    lease = simulated.start("payments")
    block = simulated.node.block_of(lease.address)
    simulated.declare({})
    simulated.node = simulated.node.with_eni(block.eni, state="gone").with_blocks([replace(block, state="lost")])
    assert status(simulated)["counts"]["leased"] == 1
    assert ("payments", "address_lost") in causes(simulated)


def test_a_failure_is_listed_once_under_the_pool_that_it_concerns():
    simulated = Simulated({"front": {}, "payments": {"warm_ip_target": 1}})
    (eni,) = status(simulated)["pools"]["payments"]["enis"]
    backoffs = {f"AssignPrivateIpAddresses {eni}": FAILURE, "DescribeSubnets": replace(FAILURE, message="no read")}
    simulated.node = replace(simulated.node, backoffs=backoffs).with_pool("front", backoffs={"Create s": FAILURE})
    found = status(simulated)
    assert found["problems"] == ["no read", "pool front: EC2 said no", "pool payments: EC2 said no"]
    assert [pool["problems"] for pool in found["pools"].values()] == [[], found["problems"][1:2], found["problems"][2:]]
    assert causes(simulated) == {(name, "ec2_refused"): 1 for name in GROUPS}


def test_a_pool_without_a_place_is_shown_as_that_and_is_a_problem_once_it_is_asked_for():
    simulated = Simulated({"front": {}, "payments": {}}, enis=2)
    lease = simulated.start("front")
    assert status(simulated)["pools"]["payments"]["crowded_out"] and not causes(simulated)
    assert not simulated.start("payments")
    assert set(causes(simulated)) == {("payments", "no_eni_place"), ("payments", "starts_refused")}
    assert [each.count("pool payments") for each in status(simulated)["problems"]] == [1, 1]
    simulated.stop(lease)
    assert not any(pool["crowded_out"] for pool in status(simulated)["pools"].values())


@pytest.mark.parametrize(
    ("pool", "network", "label", "reason"),
    [
        ("default", "vpcnet", "pay/api", "the namespace pay is listed for the pool payments"),
        ("front", "front", "pay/job/group", "the namespace pay is listed for the pool payments"),
        ("payments", "vpcnet", "shop/cart", "the namespace shop is not listed for it"),
        ("default", "payments", "api", "its network is that of the pool payments"),
        ("payments", "vpcnet", "pay/api", None),
        ("payments", "payments", "pay", None),
        ("default", "vpcnet", "pay", None),
        ("front", "front", "shop/cart", None),
    ],
)
def test_a_container_that_would_get_another_pool_now_is_a_problem(pool, network, label, reason):
    simulated = Simulated({"front": {}, "payments": {}})
    lease = simulated.start(pool, label, network)
    simulated.declare({"front": {}, "payments": {"namespaces": ["pay"]}})
    expected = f"pool {pool}: {label} has {lease.address} of this pool, but {reason}: restart it"
    assert status(simulated)["problems"] == [expected] * bool(reason)


def test_the_text_and_the_metrics_of_a_node_without_named_pools_have_no_word_of_them():
    simulated = Simulated({})
    simulated.start("default")
    text = "\n".join(status_text.status({**status(simulated), "ports": []}))
    assert "secondary mode\nAddresses: 1 leased" in text
    assert not re.search("pool|default", text, re.I)
    assert series(simulated, "addresses")[0] == ({"state": "leased"}, 1)
