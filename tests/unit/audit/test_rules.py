"""The pure rules: what is a finding, and above all what is not."""

import datetime
import itertools
import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records, rules
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import (
    aws_node,
    confirm,
    pinned_blocks,
    pool_state,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.collect import on_node
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import (
    Node,
    NodeObservation,
    StoredAddresses,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import findings, waivers
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.rules import RULES
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom, lasting
from ansible_collections.vpcnet.cni.plugins.module_utils._core.aws_node import formats
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings, tags
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.addresses import members
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.calls import backoff, jobs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Backoff, Lease, Owner
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.snapshots import take_snapshot
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import (
    AssignIpv4,
    DescribedEni,
    Limits,
)

M5 = Limits(3, 9, (3,), True)
NOW = 1_800_000_000.0


def used_pool(leased, **options):
    """Filled to its target; then `leased` containers start."""
    declared = settings.parse({"warm_ip_target": 3, **options})
    pool = dry_run.predict_run(dry_run.new_node_pool(M5), declared, NOW)[0]
    addresses = [address for block in pool.blocks.values() for address in members(block.cidr)][:leased]
    return replace(
        pool, leases={address: Lease("named", Owner(address), (address,), NOW) for address in addresses}
    ), declared


def off_target(pool, declared, *, agent_works=True, after=1):
    return list(pool_state.progress(take_snapshot(pool, declared, NOW + after), agent_works=agent_works))


@pytest.mark.parametrize(
    ("leased", "options"), [(0, {}), (1, {"max_deviation": 1}), (3, {"max_addresses": 3}), (5, {"mode": "prefix"})]
)
def test_a_pool_that_the_planner_would_leave_alone_is_on_target(leased, options):
    assert off_target(*used_pool(leased, **options)) == []


def test_a_refill_under_way_explains_a_shortfall_until_it_hangs():
    pool, declared = used_pool(2)
    assert "assign 2 addresses" in off_target(pool, declared)[0].found
    refilling = jobs.reserve(pool, AssignIpv4("eni-primary", 2), "job", NOW)
    assert off_target(refilling, declared) == []
    assert off_target(refilling, declared, after=200)


@pytest.mark.parametrize(("count", "fatal", "reported"), [(1, False, False), (9, False, True), (1, True, True)])
def test_a_passing_throttle_is_no_drift_but_a_lasting_failure_is_named(count, fatal, reported):
    pool, declared = used_pool(2)
    backoffs = {AssignIpv4.action: Backoff("Code", "EC2 said no", count, NOW + 60, fatal)}
    found = off_target(replace(pool, backoffs=backoffs, read_at=NOW), declared)
    assert ["EC2 said no" in symptom.remedy for symptom in found] == [True] * reported


@pytest.mark.parametrize(("misses", "attached", "reported"), [(1, True, True), (1, False, False), (2, False, True)])
def test_one_missing_link_is_no_finding_once_its_eni_has_gone_back(misses, attached, reported):
    pool, declared = used_pool(0, minimum_ip_target=12 if attached else 0)
    if attached:
        (eni,) = (each for each in pool.enis.values() if each.role == "pool")
        pool = pool.with_eni(eni.id, configured=False, unlinked_at=NOW - 11, link_overdue=True)
    backoffs = {backoff.LINK: Backoff("NoLink", "the link has not appeared", misses, NOW, at=NOW)}
    found = off_target(replace(pool, backoffs=backoffs, read_at=NOW), declared)
    assert any("has not appeared" in symptom.found + symptom.remedy for symptom in found) == reported


def test_a_pool_that_moved_between_two_looks_is_not_stuck():
    first, second = off_target(*used_pool(2)), off_target(*used_pool(2, warm_ip_target=4))
    assert lasting(first, first) and second and not lasting(first, second)


@pytest.mark.parametrize(("leased", "problem"), [(2, False), (3, True)])
def test_a_pool_that_plays_refill_is_a_problem_only_once_it_is_empty(leased, problem):
    (symptom,) = off_target(*used_pool(leased, refill="controller"))
    assert symptom.is_problem == problem


MISSING, OTHER = (
    Symptom(rules.RULE_MISSING, "", "", "", instance_key=instance_key, grace_seconds=12) for instance_key in "ab"
)
UNREAD = Symptom(rules.CHECK_FAILED, "kernel", "", "", grace_seconds=1)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        pytest.param([[MISSING]], [MISSING], id="lasts"),
        pytest.param([[MISSING], [MISSING], []], [], id="repaired meanwhile"),
        pytest.param([[MISSING], [OTHER], [MISSING]], [], id="churn"),
        pytest.param([[MISSING], [UNREAD], [MISSING]], [MISSING], id="one read fails"),
        pytest.param([[UNREAD], [MISSING]], [MISSING], id="the first read fails"),
        pytest.param([[UNREAD]], [UNREAD], id="every read fails"),
    ],
)
def test_a_symptom_must_be_in_every_look_at_the_node(monkeypatch, samples, expected):
    clock = []
    monkeypatch.setattr(on_node, "time", SimpleNamespace(sleep=clock.append, monotonic=lambda: sum(clock)))
    seen = (
        NodeObservation(Node(), tuple(symptoms)) for symptoms in itertools.chain(samples, itertools.repeat(samples[-1]))
    )
    assert list(on_node.settle(lambda: next(seen)).symptoms) == expected


def observation(leases, held=(), others=(), busy=False):
    blocks = dict.fromkeys([f"{address}/32" for address in (*leases, *held)], 1.0)
    return NodeObservation(
        Node("web", instance_id="i-1"), stored_addresses=StoredAddresses(leases, blocks, others, (), {}, busy)
    )


def reading(*addresses, **changes):
    cidrs = tuple(f"{address}/32" for address in addresses)
    eni = DescribedEni("eni-1", "", "", "", cidrs, tags=tags.ownership("pool", "f", "i-1", 0), state="attached")
    return confirm.Ec2Observation({"i-1": [replace(eni, **{"delete_on_termination": True, **changes})]})


A, B = "10.0.0.5", "10.0.0.6"
CART = observation({A: ("cart", 1.0)})


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        pytest.param((CART, reading(), CART, reading()), ["lease_address_lost"], id="lost"),
        pytest.param((CART, reading(), observation({}), reading()), [], id="ended and returned in between"),
        pytest.param((CART, reading(), observation({A: ("cart", 9.0)}), reading()), [], id="returned and leased again"),
        pytest.param((CART, reading(), CART, reading(A)), [], id="one stale read"),
        pytest.param((CART, confirm.Ec2Observation(), CART, reading(A)), [], id="one read without the instance"),
        pytest.param(
            (CART, confirm.Ec2Observation(), CART, confirm.Ec2Observation()), ["check_failed"], id="another account"
        ),
        pytest.param((CART, reading(), None, reading()), ["check_failed"], id="no second look"),
        pytest.param((CART, reading(A, B), observation({A: ("cart", 1.0)}, [B]), reading(A, B)), [], id="refilled"),
        pytest.param((CART, reading(A, B), CART, reading(A, B)), ["address_untracked"], id="leaked"),
        pytest.param((CART, reading(A, delete_on_termination=False), CART, reading(A)), [], id="an ENI being attached"),
    ],
)
def test_only_what_two_pairs_of_reads_agree_on_is_a_finding(reads, expected):
    first, mismatches = confirm.compare(*reads[:2])
    assert mismatches and not first.symptoms
    assert [symptom.rule.name for symptom in confirm.confirm(first, mismatches, *reads[2:]).symptoms] == expected


@pytest.mark.parametrize(
    ("used", "pinned"),
    [((9, 1), []), ((4, 1), ["eni-1"]), ((4, 5), []), ((8, 1, 1), ["eni-1"]), ((0, 0, 2), ["eni-2"])],
)
def test_an_eni_is_pinned_only_if_its_containers_would_fit_below(used, pinned):
    holders = [
        pinned_blocks.Holder(f"eni-{n}", n > 0, [f"10.0.{n}.{each}/32" for each in range(9)]) for n in range(len(used))
    ]
    owners = {f"10.0.{n}.{each}": "c" for n, count in enumerate(used) for each in range(count)}
    assert [symptom.subject for symptom in pinned_blocks.pins(holders, owners, 9)] == pinned


@pytest.mark.parametrize(
    ("options", "pods", "held"),
    [
        ({"warm_ip_target": 2}, 0, 2),
        ({"warm_ip_target": 2, "release_delay": 600}, 11, 13),
        ({"warm_ip_target": 5}, 25, 27),
        ({"minimum_ip_target": 20}, 4, 20),
        ({"warm_eni_target": 1}, 4, 18),
        ({"mode": "prefix", "warm_prefix_target": 1}, 17, 48),
        ({"warm_ip_target": 1, "max_eni": 1}, 20, 9),
    ],
)
def test_what_our_pool_would_hold_for_aws_nodes_pods(options, pods, held):
    assert aws_node.projected_addresses(M5, json.dumps(options), pods) == held


@pytest.mark.parametrize("by_card", [True, False])
def test_both_shapes_of_introspection_give_pods_and_cooling_addresses(by_card):
    entries = {
        "10.0.0.16": {"IPAMKey": {"networkName": "aws-cni"}, "UnassignedTime": "0001-01-01T00:00:00Z"},
        "10.0.0.17": {"IPAMKey": {"networkName": ""}, "UnassignedTime": "2027-01-15T07:59:50.123456789Z"},
        "10.0.0.18": {"IPAMKey": {"networkName": ""}, "UnassignedTime": "2027-01-15T08:00:00.5+01:00"},
    }
    card = {"ENIs": {"eni-1": {"DeviceNumber": 0, "AvailableIPv4Cidrs": {"10.0.0.16/28": {"IPAddresses": entries}}}}}
    allocations = [{"ipv4": "10.0.0.16", "containerID": "abc"}, {"ipv6": "fd00::1"}]
    checkpoint = json.dumps({"version": "vpc-cni-ipam/1", "allocations": allocations}).encode()
    state = formats.read([checkpoint], json.dumps({"0": card} if by_card else card).encode(), NOW)
    assert (state.pods, state.cooling) == ({"10.0.0.16": "abc"}, ("10.0.0.17",))
    sent = records.unpack(records.pack(NodeObservation(Node(), aws_node=state)))
    node = aws_node.assess(sent, sent.aws_node, (), M5).node
    assert (node.leased, node.cooling, node.ready) == (1, 1, 14)


@pytest.mark.parametrize(
    "text", [b"", b"[]", b'{"version": "vpc-cni-ipam/2"}', b'{"version": "vpc-cni-ipam/1", "allocations": [1]}']
)
def test_a_checkpoint_that_cannot_be_read_never_means_no_pods(text):
    with pytest.raises(ValueError, match=r"Expecting|unexpected|version"):
        formats.read([text], None, NOW)


@pytest.mark.parametrize(
    ("waiver", "waived"),
    [
        ({"rule": "settings_drift", "until": datetime.date(2027, 3, 1)}, True),
        ({"rule": "settings_drift", "until": datetime.datetime(2027, 3, 1, 0, 0)}, True),
        ({"rule": "settings_drift", "until": "2027-02-28"}, False),
        ({"rule": " settings_drift ", "until": "2027/3/1", "node": "web-*", "subject": "mtu", "reason": None}, True),
        ({"rule": "settings_drift", "until": "2027-03-01", "node": "db-*"}, False),
        ({"rule": "settings_drift", "until": "2027-03-01", "subject": "mode"}, False),
        ({"rule": "mtu_drift", "until": "2027-03-01"}, False),
        ({"fingerprint": findings.fingerprint("web-1", "settings_drift", "mtu"), "until": "2027-03-01"}, True),
        ({"fingerprint": findings.fingerprint("web-2", "settings_drift", "mtu"), "until": "2027-03-01"}, False),
    ],
)
def test_a_waiver_holds_for_what_it_names_through_its_last_day(waiver, waived):
    seen = NodeObservation(
        Node("web-1"), (Symptom(rules.SETTINGS_DRIFT, "mtu", "1500", "9001"),), waivers=waivers.parse([waiver])
    )
    (finding,) = findings.of(seen, "2027-03-01")
    assert (finding["waived"], findings.fails(finding, "warning")) == (waived, not waived)


@pytest.mark.parametrize(
    ("waiver", "message"),
    [
        ({"rule": "agent_down"}, "no until"),
        ({"rule": "agent_down", "until": "01/02/2027"}, "YYYY-MM-DD"),
        ({"rule": "agent_down", "until": "2027-02-30"}, "YYYY-MM-DD"),
        ({"rule": "agent-down", "until": "2027-01-01"}, "write agent_down"),
        ({"until": "2027-01-01"}, "every finding"),
        ({"rule": "agent_down", "until": "2027-01-01", "host": "a"}, "the key 'host'"),
        ({"rule": "agent_down", "until": "2027-01-01", "node": ["a", "b"]}, "one value"),
        ({"fingerprint": "abc", "until": "2027-01-01"}, "16 characters"),
    ],
)
def test_a_wrong_waiver_is_refused_with_the_remedy(waiver, message):
    with pytest.raises(InvalidInput, match=message):
        waivers.parse([waiver])


def test_the_guide_lists_every_rule_with_its_severity():
    guide = (Path(__file__).resolve().parents[3] / "docs/reference/audit-rules.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \| (error|warning|info)\b", guide, re.M)
    assert dict(listed) == {name: rule.severity for name, rule in RULES.items()}
