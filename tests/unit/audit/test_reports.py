"""The report's files, and merging them."""

import json
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml
from tools import sample_report
from tools.release_node import FIRST
from tools.sample_report import NOW

from ansible_collections.vpcnet.cni.plugins.doc_fragments import aws, pool
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records, rules
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import confirm
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import Node, NodeObservation
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json, formats
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom
from ansible_collections.vpcnet.cni.plugins.module_utils._core.aws_node.formats import AwsNode, ForeignEni
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._glue import audit
from ansible_collections.vpcnet.cni.plugins.modules import audit_merge, node_audit
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

LOOKS = list(sample_report.observations(12, [Symptom(rules.COOLDOWN_SHORT, "", "120 s", "30 s")]))


def built(observations=LOOKS, fail_on="warning", now=NOW):
    return audit_json.build(observations, [sample_report.subnet(0)], {}, fail_on, now)


def test_the_json_follows_its_schema(tmp_path):
    _audit_files.write(built(), tmp_path)
    document, schema = (json.loads((tmp_path / name).read_text()) for name in ("audit.json", "audit.schema.json"))
    jsonschema.validate(document, schema)
    assert document == built()
    for key, name in (("findings", "finding"), ("nodes", "node"), ("subnets", "subnet")):
        assert set(document[key][0]) == set(schema["$defs"][name]["properties"])
    assert set(document["nodes"][0]["leases"][0]) == set(schema["$defs"]["lease"]["properties"])


def test_an_old_report_is_still_valid_and_merges_with_new_ones_under_both_schemas():
    old = json.loads((FIRST.fixtures / "audit.json").read_text())
    merged = audit_json.merge([old, built()], "warning")
    for folder in (FIRST.fixtures, _audit_files.ASSETS):
        for document in (old, merged):
            jsonschema.validate(document, json.loads((folder / "audit.schema.json").read_text()))
    (node,) = [each for each in merged["nodes"] if each["name"] == "node1"]
    assert node.items() >= {**old["nodes"][0], "audited_at": old["generated_at"], "leases": None}.items()
    assert all(finding["message"].endswith(".") for finding in merged["findings"])


def test_a_rule_travels_by_its_name_and_an_unknown_one_is_not_read():
    packed = records.pack(Symptom(rules.MTU_DRIFT, "eth1", "9001", "1500"))
    text = records.decompress(packed)
    assert json.loads(text)["rule"] == "mtu_drift"
    assert records.unpack(packed).rule is rules.MTU_DRIFT
    with pytest.raises(ValueError, match="mtu_adrift"):
        records.unpack(records.compress(text.replace("mtu_drift", "mtu_adrift")))


def test_the_pods_of_aws_node_are_listed_as_leases():
    pods = {"10.0.0.100": "shop/gone", "10.0.0.17": "shop/cart"}
    state = AwsNode(pods, enis=(ForeignEni("eni-1", 0, 0, "subnet-a", ("10.0.0.16/28",)),))
    observation = confirm.without_ec2(NodeObservation(Node("a", cni="aws-node"), aws_node=state))
    (node,) = built([records.unpack(records.pack(observation))])["nodes"]
    assert node["mode"] == "prefix"
    assert [(each["address"], each["name"], each["eni"], each["lost"]) for each in node["leases"]] == [
        ("10.0.0.17", "shop/cart", "eni-1", False),
        ("10.0.0.100", "shop/gone", None, True),
    ]


@pytest.mark.parametrize(("fail_on", "failing"), [("error", 1), ("warning", 3), ("info", 12), ("never", 0)])
def test_the_threshold_decides_what_fails(fail_on, failing):
    document = built(fail_on=fail_on)
    assert (document["totals"]["findings"]["failing"], document["passed"]) == (failing, not failing)


def test_junit_keeps_drift_apart_from_unaudited_nodes_and_waivers():
    suite = ElementTree.fromstring(formats.junit(built()))[0]
    cases = {
        kind: [case.get("classname") for case in suite if case.find(kind) is not None]
        for kind in ("failure", "error", "skipped")
    }
    assert cases == {"failure": ["web-02", "web-04"], "error": ["web-08"], "skipped": ["web-10", "web-11", "web-12"]}
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [str(len(suite)), "2", "1", "3"]


def test_hostile_text_stays_text_in_xml_and_the_terminal():
    text = '\x1b[2J\x00\n\u202e\ud800]]><a b="&">é'
    document = built([NodeObservation(Node(text), (Symptom(rules.AGENT_DOWN, text, text, text),))])
    shown = r'\x1b[2J\x00\n\u202e\ud800]]><a b="&">é'
    assert {case.get("classname") for case in ElementTree.fromstring(formats.junit(document))[0]} == {shown}
    lines = formats.summary(document)
    assert all(line.isprintable() for line in lines)
    assert f"error: agent_down on {shown}" in lines


def test_the_summary_does_not_grow_with_the_fleet():
    lines = formats.summary(built(sample_report.observations(500)))
    assert len(lines) == len(formats.summary(built(sample_report.observations(5000)))) < 25
    assert lines[3:7] == [
        "",
        "error: lease_address_lost on web-02, web-102, web-152 and 7 more",
        "  web-02: EC2 no longer assigns 10.0.17.84 to this instance, and 'shop/cart' still uses it.",
        "  Remedy: Restart its owner, which then gets another address.",
    ]


def test_the_summary_fits_100_columns_and_keeps_a_command_on_one_line():
    command = "`iptables-nft -A FORWARD -i vpcn-+ -j ACCEPT`"
    symptom = Symptom(rules.FORWARD_BLOCKED, "", "", "word " * 400, f"{'Then ' * 14}run {command}.")
    lines = formats.summary(built([NodeObservation(Node("n" * 250), (symptom,))]))
    assert max(map(len, lines)) <= 100
    assert lines[-1].strip() == f"{command}."


def test_slices_merge_to_the_whole_in_any_order_and_again(tmp_path):
    for number in range(3):
        _audit_files.write(built(LOOKS[number::3], "never"), tmp_path / f"job{number}/artifacts")
    for _ in range(2):
        slices = _audit_files.read([tmp_path, tmp_path / "job0"], tmp_path)
        assert len(slices) == 3
        assert audit_json.merge(slices, "warning") == audit_json.merge(slices[::-1], "warning") == built()
        _audit_files.write(audit_json.merge(slices, "warning"), tmp_path)


def test_a_node_that_was_audited_again_is_taken_from_the_later_slice():
    merged = audit_json.merge([built([NodeObservation(Node("web-02"))], now=NOW + 60), built()], "error")
    assert merged["passed"]
    assert merged["totals"]["nodes"]["total"] == len(LOOKS)


def test_a_merged_report_does_not_make_its_old_nodes_new_when_it_is_merged_again():
    old, newer, newest = (
        built([NodeObservation(Node(name, leased=age))], now=NOW - age)
        for name, age in (("a", 90), ("a", 60), ("b", 0))
    )
    merged = audit_json.merge([audit_json.merge([old, newest], "warning"), newer], "warning")
    assert [node["leased"] for node in merged["nodes"]] == [60, 0]
    assert (merged["oldest_audited_at"], merged["generated_at"]) == (newer["generated_at"], newest["generated_at"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_slice_that_windows_saved_reads_the_same(tmp_path, encoding):
    (tmp_path / "a.json").write_text(json.dumps(built(), indent=1), encoding=encoding, newline="\r\n")
    assert _audit_files.read([tmp_path / "a.json"], tmp_path) == [built()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no audit.json"),
        ('{"version": 1', "not JSON"),
        ("[]", "not a report"),
        (json.dumps(built() | {"version": 2}), "version 2"),
    ],
    ids=["missing", "cut", "other", "newer"],
)
def test_a_wrong_slice_is_refused_by_name(tmp_path, text, message):
    if text:
        (tmp_path / "audit.json").write_text(text)
    with pytest.raises(InvalidInput, match=message) as caught:
        _audit_files.read([tmp_path], tmp_path / "merged")
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(
    ("sources", "spec"),
    [
        ((node_audit, aws.ModuleDocFragment, pool.ModuleDocFragment), audit.ARGUMENTS),
        ((audit_merge,), audit.MERGE_ARGUMENTS),
    ],
)
def test_the_actions_take_what_their_modules_document(sources, spec):
    def shape(options):
        facets = ("type", "elements", "choices", "default", "required", "aliases")
        return {name: [option.get(facet) for facet in facets] for name, option in options.items()}

    documented = {
        name: option for each in sources for name, option in yaml.safe_load(each.DOCUMENTATION)["options"].items()
    }
    assert shape(documented) == shape(spec)
