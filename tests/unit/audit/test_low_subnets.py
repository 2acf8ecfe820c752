"""The order of subnets, and the finding for one that runs low."""

import pytest
from tools.sample_report import NOW

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import (
    EniUse,
    Node,
    NodeObservation,
    Waiver,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json, node_options
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.subnet_reads import SubnetDetails
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput


def subnet(free, prefixes=0, subnet_id="subnet-a", cidr="10.0.0.0/24", now=NOW):
    entry = audit_json.subnet_entry(SubnetDetails(subnet_id, cidr, free), now, reservations_read=True)
    return entry | {"free_prefixes": prefixes}


def eni(subnet_id="subnet-a", role="primary", leased=1):
    return EniUse("eni-1", role, 0, 0, subnet_id, leased, 0, 0)


def node(name, threshold=90, mode="secondary", enis=None, waivers=()):
    return NodeObservation(Node(name, enis=enis or (eni(),), mode=mode, subnet_threshold=threshold), waivers=waivers)


def built(nodes, *subnets, now=NOW):
    return audit_json.build(nodes, subnets, {}, "warning", now)


@pytest.mark.parametrize(
    ("nodes", "free", "prefixes", "message"),
    [
        ([node("a")], 26, 0, None),
        ([node("a"), node("b")], 25, 0, "is 90% used, with 25 of 251 addresses free."),
        ([node("a"), node("b", 50)], 100, 0, "is 60.1% used, with 100 of 251 addresses free."),
        ([node("a", 100)], 1, 0, None),
        ([node("a", 100)], 0, 0, "is 100% used, with 0 of 251 addresses free."),
        ([node("a"), node("b", mode="prefix")], 200, 0, "has no whole /28 left for its nodes in prefix mode."),
        (
            [node("a", mode="prefix", enis=(eni(leased=0),))],
            200,
            0,
            "has no whole /28 left for its nodes in prefix mode.",
        ),
        ([node("a", mode="prefix")], 200, 1, "is 92.8% used for nodes in prefix mode, with 1 of 14 whole /28s free."),
        # A prefix reservation keeps nearly all of the subnet from those who want single addresses.
        ([node("a", mode="prefix")], 10, 12, None),
        # The pool takes its prefixes from another subnet.
        ([node("a", mode="prefix", enis=(eni(leased=0), eni("subnet-b", "pool")))], 200, 0, None),
    ],
)
def test_a_subnet_is_one_finding_once_what_its_nodes_need_runs_low(nodes, free, prefixes, message):
    found = [(each["rule"], each["node"], each["message"]) for each in built(nodes, subnet(free, prefixes))["findings"]]
    assert found == ([("subnet_low", "a", f"Subnet subnet-a (10.0.0.0/24) {message}")] if message else [])


def test_the_finding_says_when_unread_reservations_may_explain_it():
    (finding,) = built([node("a", mode="prefix")], subnet(10) | {"reservations_read": False})["findings"]
    assert "reservations were not read" in finding["message"]


def test_the_subnet_nearest_to_running_out_comes_first():
    subnets = [subnet(200), subnet(300, 0, "subnet-b", "10.0.16.0/20"), subnet(240, 0, "subnet-c")]
    document = built([node("a", mode="prefix", enis=(eni("subnet-c"),))], *subnets)
    assert [each["id"] for each in document["subnets"]] == ["subnet-c", "subnet-b", "subnet-a"]


def test_the_fingerprint_outlasts_the_node_that_the_finding_names():
    (before,), (after,) = (built(map(node, names), subnet(0))["findings"] for names in ("ab", "bc"))
    assert (before["node"], after["node"], before["instance_id"]) == ("a", "b", None)
    assert before["fingerprint"] == after["fingerprint"]


FINGERPRINT = built([node("z")], subnet(0))["findings"][0]["fingerprint"]


@pytest.mark.parametrize(
    ("waiver", "waived"),
    [
        (Waiver("2999-01-01", fingerprint=FINGERPRINT), True),
        (Waiver("2999-01-01", rule="subnet_low", subject="subnet-a", node="b"), True),
        (Waiver("2999-01-01", rule="subnet_low", subject="subnet-b"), False),
        (Waiver("2020-01-01", rule="subnet_low"), False),
    ],
)
def test_any_of_its_nodes_can_waive_it_and_slices_merge_to_the_same_finding(waiver, waived):
    nodes = [node("a"), node("b", waivers=(waiver,))]
    whole = built(nodes, subnet(0))
    assert ([each["waived"] for each in whole["findings"]], whole["passed"]) == ([waived], waived)
    slices = [built([each], subnet(0)) for each in nodes]
    assert audit_json.merge(slices, "warning") == audit_json.merge(slices[::-1], "warning") == whole


@pytest.mark.parametrize(("earlier", "later", "findings"), [(0, 200, 0), (200, 0, 1)])
def test_a_merge_goes_by_the_latest_read_of_the_subnet(earlier, later, findings):
    slices = [built([node("a")], subnet(earlier)), built([node("b")], subnet(later, now=NOW + 60), now=NOW + 60)]
    assert len(audit_json.merge(slices, "warning")["findings"]) == findings


def test_the_waiver_of_a_slice_that_was_audited_again_is_gone():
    first = built([node("a", waivers=(Waiver("2999-01-01", rule="subnet_low"),))], subnet(0))
    assert not audit_json.merge([first, built([node("a")], subnet(0), now=NOW + 60)], "warning")["passed"]


@pytest.mark.parametrize("threshold", [0, -5, 101, True])
def test_a_threshold_that_is_no_percentage_is_refused(threshold):
    with pytest.raises(InvalidInput, match=f"vpcnet_audit_subnet_threshold is {threshold}: .* from 1 to 100"):
        node_options.applied(node("a"), {"audit_subnet_threshold": threshold, "audit_leases": True}, NOW)
