"""From the stand-in for aws-node and back, with traffic flowing."""

import json
import signal

import pytest
from integration.nodes import assigned, audit, fetch, leases
from integration.settling import settle
from integration.takeover.pods import (
    HANDBACK,
    TAKEOVER,
    assert_handed_back,
    called,
    device_of,
    firewall,
    rules,
    traces_of_aws_node,
    undisturbed,
)
from tools import iam
from vpclab.testing.aws_node import CONFLIST, INSTANCE_TAG, AwsNode, tags_of

FAST = {"vpcnet_cooldown": 2}
# The primary ENI has room for all new pods, and may get a second prefix while the adopted ones cool.
PREFIXES = {"vpcnet_mode": "prefix", "vpcnet_selection": "spread"}


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        pytest.param({}, {"vpcnet_warm_ip_target": 3}, id="secondary"),
        pytest.param({"prefixes": True}, PREFIXES, id="prefix", marks=pytest.mark.extended),
        pytest.param(
            {"legacy": True, "enis": 3}, {"vpcnet_selection": "spread"}, id="legacy", marks=pytest.mark.extended
        ),
    ],
)
def test_no_packet_is_lost_on_the_way_there_or_back(lab, node, targets, theirs, ours):
    aws, variables = AwsNode(node, **theirs), FAST | ours
    old = [aws.add(f"old-{number}") for number in range(theirs.get("enis", 2))]
    assert [device_of(node.enis(), pod.address) for pod in old] == list(range(len(old)))
    before = firewall(node)
    aws.stop()
    with undisturbed(old, targets):
        node.play(TAKEOVER, vars=variables)
        assert (leases(node), traces_of_aws_node(node)) == ({pod.name: pod.address for pod in old}, [])
        assert [fetch(pod, lab.outside_address) for pod in old] == [node.address] * len(old)
        assert not fetch(old[1], "169.254.169.254", 2)
        new = [aws.add(f"new-{number}") for number in range(18)]
        new.append(node.add(network="aws-cni"))  # no pod, so it has no name
        last = max(new, key=lambda pod: device_of(node.enis(), pod.address))
        assert device_of(node.enis(), last.address)
        # With single addresses it is on device 2, whose mark aws-node would misread.
        with undisturbed([last], targets), called(lab, last):
            node.play(HANDBACK, vars=variables)
    assert_handed_back(aws, [*old, *new])
    assert firewall(node) == before
    assert fetch(last, lab.outside_address) == node.address

    listed = aws.allocations()
    aws.start()
    assert aws.allocations() == listed
    assert aws.add("after").address not in listed
    assert [fetch(pod, lab.outside_address) for pod in (*old, last)] == [node.address] * (len(old) + 1)
    last.stop()
    assert last.address not in aws.allocations()
    assert node.play(HANDBACK).changed == []


@pytest.mark.extended
def test_the_plan_changes_nothing_and_later_plays_accept_the_result(lab, node):
    aws = AwsNode(node, enis=3)
    aws.add("web")
    db = aws.add("db")
    aws.stop()
    lab.ec2.delete_tags(Resources=[node.eni_id], Tags=[{"Key": "vpcnet:primary"}])
    lab.reset_calls()
    untouched = node.enis(), node.sh("ip rule; ip -brief address; ls /opt /etc/cni/net.d /var/lib")
    output = node.play(TAKEOVER, check=True, diff=True).output
    for words in (f"shop/db at {db.address}", node.enis()[2]["NetworkInterfaceId"], "27 addresses", "which saves 18"):
        assert words in output, output
    assert (node.enis(), node.sh("ip rule; ip -brief address; ls /opt /etc/cni/net.d /var/lib")) == untouched

    variables = FAST | {"vpcnet_warm_ip_target": 2}
    node.play(TAKEOVER, vars=variables)
    settle(node, enis=2)
    assert len(assigned(node)) == len(node.status()["blocks"]) == 4
    assert node.play(TAKEOVER, vars=variables).changed == []
    calls = lab.call_log("controller")
    assert node.play("vpcnet.cni.site", vars=variables).changed == []
    folder = f"{lab.directory}/audit"
    node.play("vpcnet.cni.audit", vars=variables | {"vpcnet_audit_dir": folder})
    findings = json.loads(lab.sh(["cat", f"{folder}/audit.json"]))["findings"]
    assert [each for each in findings if each["severity"] != "info"] == []

    db.stop()
    assert db.veth not in node.sh("ip link")
    settle(node, enis=1)
    assert db.address not in assigned(node) and len(node.enis()) == 1
    assert not [rule for rule in rules(node, ours=True) if db.address in rule.values()]

    node.reboot()
    node.sh("vpcnet wait-ready --timeout 120")
    web, *more = (aws.add(name) for name in ("web", *map(str, range(9))))
    assert (len(aws.allocations()), len(node.enis())) == (10, 2)
    lab.reset_calls()
    assert "shop/web" in node.play(HANDBACK, check=True, diff=True).output
    node.play(HANDBACK)
    assert_handed_back(aws, [web, *more])
    assert fetch(more[-1], lab.outside_address) == node.address
    assert tags_of(node.enis()[1]) == {INSTANCE_TAG: node.instance_id}
    policy, calls = iam.statements("takeover"), calls + lab.call_log("controller")
    assert iam.refused(policy, calls) == []
    assert iam.needless(policy, calls) == [("DeleteUnattachedPoolEnis", "ec2:DeleteNetworkInterface")]
    tagging = next(call for call in calls if call["action"] == "DeleteTags")
    for tags in ([], [{"Key": "team"}]):
        assert not iam.allows(policy, tagging | {"params": tagging["params"] | {"Tags": tags}})


def killed_at_each_change(node, playbook):
    """Each run goes over what the last one did, and is killed one change later. Yields after each kill."""
    results = 0
    while not (play := node.play(playbook, vars=FAST, env={"LAB_KILL_AFTER": results}, may_fail=True)).ok:
        assert play.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL), play.output
        node.sh("rm -f /run/vpcnet-play.json")  # or each run would wait half a minute for the killed one
        results = len(play.tasks)
        yield play.tasks[-1].name


@pytest.mark.extended
def test_a_playbook_that_is_killed_at_any_change_cuts_nothing_off_and_the_next_run_goes_on(lab, node, targets):
    aws = AwsNode(node)
    pods = [aws.add("web"), aws.add("db")]
    aws.stop()

    def start_if_possible(name):
        """A start may fail half way. One that succeeds has an address of its own."""
        try:
            pods.append(aws.add(f"after-{len(pods)}"))
        except AssertionError:
            return name
        assert len({pod.address for pod in pods}) == len(pods), name
        return None

    with undisturbed(pods[:2], targets):
        kills = [start_if_possible(name) for name in killed_at_each_change(node, TAKEOVER)]
        assert (len(kills) > 6, len(pods) > 2, traces_of_aws_node(node)) == (True, True, [])
        assert not node.exists(CONFLIST)
        kills = [start_if_possible(name) for name in killed_at_each_change(node, HANDBACK)]
        assert len(kills) > 4
        assert all(kills), "a start succeeded with neither allocator running"
    assert_handed_back(aws, pods)
    assert all(lab.ping(pod) for pod in pods)


@pytest.mark.extended
def test_each_playbook_undoes_the_other_where_that_was_cut_off(lab, node, targets):
    aws = AwsNode(node)
    pods = [aws.add("web"), aws.add("db")]
    aws.stop()
    with undisturbed(pods[1:], targets):
        next(name for name in killed_at_each_change(node, TAKEOVER) if "Adopt" in name)
        assert "takeover_unfinished" in [finding["rule"] for finding in audit(node)]
        next(name for name in killed_at_each_change(node, HANDBACK) if "checkpoint" in name)
        assert "half handed back" in node.play("vpcnet.cni.site", may_fail=True).output
        node.play(TAKEOVER, vars=FAST)
    assert (leases(node), traces_of_aws_node(node)) == ({pod.name: pod.address for pod in pods}, [])
    assert lab.ping(aws.add("new"))
