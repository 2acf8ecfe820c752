"""Slices and waivers against their schemas, on controllers with and without jsonschema."""

import datetime
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tools import sample_report
from tools.release_node import RELEASES

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import Waiver
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json, slices, waivers
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput


@pytest.fixture(params=["with jsonschema", "without"])
def either_controller(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setitem(sys.modules, "jsonschema", None)


@pytest.fixture
def report():
    fleet = sample_report.observations(12)
    return audit_json.build(fleet, [sample_report.subnet(0)], {}, "warning", sample_report.NOW)


def refusal(report):
    with pytest.raises(InvalidInput) as caught:
        slices.checked(report, "east/audit.json")
    return str(caught.value)


def test_a_damaged_slice_is_refused_with_its_file_and_each_place_and_cause(report):
    report["nodes"][2]["leased"] = "7"
    del report["nodes"][3]["leases"][1]["address"]
    assert refusal(report) == (
        "the slice east/audit.json is not valid (nodes[2].leased: '7' is not of type 'number'; "
        "nodes[3].leases[1]: 'address' is a required property): audit that slice again"
    )


def test_a_refusal_stays_short_however_many_or_large_the_faults_are(report):
    assert refusal(report | {"nodes": [{}] * 1000}).endswith("; and more): audit that slice again")
    by_name = {node["name"]: node for node in report["nodes"]}
    assert len(refusal(report | {"nodes": by_name})) < 250


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.fixtures.name)
def test_a_report_of_an_earlier_release_is_a_slice(either_controller, release):
    stored = json.loads((release.fixtures / "audit.json").read_text())
    merged = audit_json.merge([slices.checked(stored, "old")], stored["fail_on"])
    assert merged["totals"] == stored["totals"]


def test_a_slice_may_lack_what_is_worked_out_anew_and_have_what_a_later_release_adds(either_controller, report):
    report["nodes"][0].update(mode="novel", pool="payments")
    report["findings"][0]["rule"] = "ipv6_novel"
    trimmed = {key: value for key, value in report.items() if key not in ("totals", "passed", "fail_on")}
    assert audit_json.merge([slices.checked(trimmed, "new")], "warning") == report


def test_a_waiver_is_read_as_yaml_gives_it(either_controller):
    typed = {"rule": "mtu_drift ", "until": datetime.date(2027, 3, 1), "node": 101, "subject": 1.5, "reason": ["a"]}
    assert waivers.parse([typed]) == (Waiver("2027-03-01", "['a']", "mtu_drift", node="101", subject="1.5"),)


def test_without_jsonschema_a_wrong_waiver_is_refused_with_the_form_of_a_right_one(monkeypatch):
    monkeypatch.setitem(sys.modules, "jsonschema", None)
    with pytest.raises(InvalidInput, match=r"waiver 1 is .*'host'.*: give it until, .*`pip install jsonschema`"):
        waivers.parse([{"rule": "agent_down", "until": "2027-01-01", "host": "a"}])


def outcome(item):
    try:
        return waivers.parse([item])
    except InvalidInput:
        return "refused"


CHANGES = st.dictionaries(
    st.sampled_from(["until", "rule", "fingerprint", "node", "subject", "reason", "host", 5]),
    st.sampled_from([None, " ", [], {"a": 1}, 0, "agent_down", "bkzzhyusqrobje2g", "2027-01-01"]),
    max_size=2,
)


@given(changes=CHANGES, dropped=st.sets(st.sampled_from(["until", "rule"]), max_size=1))
def test_a_waiver_has_the_same_fate_with_and_without_jsonschema(changes, dropped):
    whole = {"rule": "agent_down", "until": "2027-01-01", **changes}
    item = {key: value for key, value in whole.items() if key not in dropped}
    by_schema = outcome(item)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "jsonschema", None)
        assert outcome(item) == by_schema


def test_an_audit_without_waivers_does_not_import_jsonschema():
    script = (
        f"import sys; sys.path[:0] = {sys.path!r}\n"
        "from ansible_collections.vpcnet.cni.plugins.action import _audit\n"
        "_audit._audit_node.waivers.parse([])\n"
        "print('jsonschema' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False\n"
