"""The audit of a node with named pools."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import given
from tools import sample_report
from unit.nodes_with_pools import NOW, Simulated, used_nodes
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records, rules
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import ec2, pool_state
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import Node, NodeObservation
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import (
    audit_json,
    findings,
    formats,
    waivers,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings, steps
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.model import Backoff
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.planning import dry_run
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

SCHEMA = json.loads((_audit_files.ASSETS / "audit.schema.json").read_text())


def in_ec2(simulated):
    return list(dry_run.predict_outcome(simulated.node, steps.Describe("i-new")).enis)


def observed(simulated, enis=None):
    snapshots = simulated.snapshots
    stored = records.unpack(records.pack(pool_state.stored_addresses(snapshots)))
    found = [
        *pool_state.of_each_pool(snapshots, agent_works=True),
        *ec2.compare("i-new", stored, enis or in_ec2(simulated)),
    ]
    node = pool_state.usage(Node("web", cni="vpcnet", subnet_threshold=90), snapshots)
    return records.unpack(records.pack(NodeObservation(node, tuple(found))))


def problems(observation):
    found = findings.of(observation, "")
    return {(each["rule"], each["pool"], each["severity"]) for each in found if each["severity"] != "info"}


@seeded
@given(used_nodes())
def test_a_node_as_declared_has_no_finding_and_its_report_has_every_lease_under_its_pool(drawn):
    simulated, running = drawn
    left_behind = "front" in running.values() and "front" not in simulated.settings.pools
    observation = observed(simulated)
    assert problems(observation) == ({("pool_removed", "front", "warning")} if left_behind else set())
    document = audit_json.build([observation], [], {}, "warning", NOW)
    jsonschema.validate(document, SCHEMA)
    (node,) = document["nodes"]
    assert {lease["address"]: lease["pool"] for lease in node["leases"]} == running
    assert node["leased"] == sum(pool["leased"] for pool in node["pools"].values()) == len(running)
    assert all(eni["role"] != "foreign" and eni["pool"] in node["pools"] for eni in node["enis"])
    assert set(node["pools"]["payments"]) == set(SCHEMA["$defs"]["pool"]["properties"])
    assert audit_json.merge([json.loads(json.dumps(document))], "warning") == document


def untagged(eni, key):
    return replace(eni, tags={name: value for name, value in eni.tags.items() if name != key})


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda eni: replace(eni, groups=("sg-d",)), {("security_group_drift", "error")}),
        (lambda eni: untagged(eni, "team"), {("tag_drift", "warning")}),
        (lambda eni: untagged(eni, "vpcnet:pool"), {("tag_drift", "error")}),
        (lambda eni: replace(eni, tags={}), {("tag_drift", "error")}),
        (lambda eni: replace(eni, cidrs=(*eni.cidrs, "10.9.9.9/32")), {("address_untracked", "warning")}),
        (lambda eni: replace(eni, cidrs=()), {("lease_address_lost", "error"), ("pool_address_lost", "error")}),
        (lambda eni: replace(eni, delete_on_termination=False), {("delete_on_termination_missing", "warning")}),
    ],
)
def test_what_differs_in_ec2_is_held_against_the_enis_own_pool(spoil, expected):
    simulated = Simulated({"payments": {"warm_ip_target": 1, "tags": {"team": "pay"}}})
    simulated.start("payments")
    primary, eni = in_ec2(simulated)
    found = problems(observed(simulated, [primary, spoil(eni)]))
    assert found == {(rule, "payments", severity) for rule, severity in expected}


def test_an_address_that_ec2_moved_to_another_pools_eni_breaks_the_isolation():
    simulated = Simulated({"payments": {"warm_ip_target": 1}})
    cidr = f"{simulated.start('payments').address}/32"
    primary, eni = in_ec2(simulated)
    moved = [replace(primary, cidrs=(*primary.cidrs, cidr)), replace(eni, cidrs=tuple(set(eni.cidrs) - {cidr}))]
    assert problems(observed(simulated, moved)) == {("isolation_broken", "payments", "error")}


def test_a_pool_that_ec2_refuses_is_off_its_target_and_no_other_is():
    simulated = Simulated({"front": {}, "payments": {}})
    key = f"{steps.Create.action} subnet-own"
    refused = {key: Backoff("InvalidGroup.NotFound", "no such group", 1, NOW + 200, fatal=True)}
    simulated.node = simulated.node.with_pool("payments", backoffs=refused)
    simulated.declare({"front": {}, "payments": {"warm_ip_target": 2}})
    assert problems(observed(simulated)) == {("pool_off_target", "payments", "warning")}


def test_what_a_pass_would_write_counts_only_against_the_pool_that_it_is_for():
    simulated = Simulated({"front": {}, "payments": {}})
    simulated.settings = settings.parse(
        {"warm_ip_target": 2, "pools": {"front": {}, "payments": {"warm_ip_target": 2}}}
    )
    (symptom,) = pool_state.of_each_pool(simulated.snapshots, agent_works=False)
    assert (symptom.rule, symptom.pool) == (rules.POOL_OFF_TARGET, "payments")


def test_each_pool_is_held_against_the_inventory_option_by_option():
    stored = settings.parse({"pools": {"old": {}, "payments": {"security_groups": ["sg-1"], "mode": "prefix"}}})
    declared = settings.parse({"mode": "prefix", "pools": {"new": {}, "payments": {"security_groups": ["sg-2"]}}})
    assert {(each.pool, each.subject, each.wanted) for each in pool_state.settings_drift(declared, stored)} == {
        ("default", "mode", "prefix"),
        ("new", "pools", "declared"),
        ("old", "pools", "absent"),
        ("payments", "mode", "secondary"),
        ("payments", "security_groups", '["sg-2"]'),
    }
    assert not list(pool_state.settings_drift(stored, stored))


def test_each_pool_has_its_own_finding_and_waiver_and_the_default_pools_fingerprint_is_as_before_pools():
    symptoms = tuple(Symptom(rules.POOL_OFF_TARGET, "", "3", "0", pool=name) for name in ("default", "front", "pay"))
    waived = waivers.parse([{"rule": "pool_off_target", "pool": "pay", "until": "2999-01-01"}])
    document = audit_json.build([NodeObservation(Node("web"), symptoms, waivers=waived)], [], {}, "warning", NOW)
    found = document["findings"]
    assert [(each["pool"], each["waived"]) for each in found] == [("default", False), ("front", False), ("pay", True)]
    assert len({each["fingerprint"] for each in found}) == 3
    assert found[0]["fingerprint"] == "3ojhgobewee55q2l"
    assert "warning: pool_off_target on web, web (pool front)" in formats.summary(document)
    names = [case.get("name") for case in ElementTree.fromstring(formats.junit(document))[0]]
    assert names == ["audited", "pool_off_target", "pool_off_target (pool front)", "pool_off_target (pool pay)"]


@pytest.mark.parametrize(("mode", "limit"), [("prefix", "prefixes"), ("secondary", "addresses")])
def test_a_named_pools_subnet_is_rated_by_that_pools_mode_even_before_it_has_an_eni(mode, limit):
    node = observed(Simulated({"payments": {"mode": mode}})).node
    subnet = {**sample_report.subnet(0), "free_prefixes": 0}
    node = replace(node, pools={**node.pools, "payments": replace(node.pools["payments"], subnets=(subnet["id"],))})
    document = audit_json.build([NodeObservation(node)], [subnet], {}, "warning", NOW)
    assert document["subnets"][0]["limited_by"] == limit
    assert [each["rule"] for each in document["findings"]] == ["subnet_low"] * (mode == "prefix")
