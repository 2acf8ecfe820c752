"""The commands, the metrics and the audit on one node that runs containers of three pools, in both families."""

import json
import re

import pytest
from integration import nodes
from integration.audit.test_doctor import doctor
from integration.nodes import START, STOP, fetch
from integration.settling import settle
from tools import iam
from vpclab.testing import wait_until

pytestmark = pytest.mark.extended


@pytest.fixture(scope="module")
def node(lab, boot_shared):
    front, payments = lab.create_group("front"), lab.create_group("payments")
    lab.admit(payments, front, "tcp", 443)
    subnet = lab.create_subnet("10.0.70.0/24", ipv6_cidr="2001:db8:1:a46::/64")
    pools = {
        "front": {"security_groups": [front], "mode": "prefix"},
        "payments": {"security_groups": [payments], "subnets": [subnet], "tags": {"team": "pay"}},
    }
    settings = {"pools": pools, "ip_families": ["ipv4", "ipv6"], "metrics_listen": "127.0.0.1:9477"}
    node = boot_shared(**settings)
    node.declared, node.group, node.subnet = settings, payments, subnet
    node.by_pool = {"default": node.add(), **{name: node.add(network=name) for name in pools}}
    settle(node)
    return node


def steps(path):
    return {step["step"]: step for step in path["steps"]}


def test_a_healthy_node_has_no_finding_and_every_view_names_each_containers_pool(node):
    status, expected = node.status(), {each.address: name for name, each in node.by_pool.items()}
    assert {lease["address"]: lease["pool"] for lease in status["leases"]} == expected
    assert (status["counts"]["leased"], status["problems"]) == (3, [])
    payments = status["pools"]["payments"]
    assert (payments["security_groups"], payments["subnets"]) == ([node.group], [node.subnet])
    assert [each["rule"] for each in nodes.audit(node, **node.declared)] == ["cooldown_short"]
    assert doctor(node)["passed"]
    for address, name in expected.items():
        found = doctor(node, node.by_pool[name].name)
        assert found["passed"] and [path["pool"] for path in found["paths"]] == [name, name], found
        assert node.json(f"vpcnet who --json {address}")["holders"][0]["pool"] == name
    leased = re.findall(r'^vpcnet_addresses{pool="(\w+)",state="leased"} 1$', fetch(node, "127.0.0.1:9477"), re.M)
    assert leased == list(node.by_pool)
    assert [node.sh(f"vpcnet max-pods --pool {name}") for name in node.by_pool] == ["11", "146", "11"]
    assert "choose one of default, front, payments" in node.run("vpcnet max-pods --pool paymnts").stderr


def test_the_doctor_names_the_group_in_the_way_and_passes_if_it_may_not_read_groups(node):
    api = node.by_pool["payments"]
    for path in doctor(node, api.name)["paths"]:
        message = steps(path)["groups"]["message"]
        assert f"From the pool default: nothing, as no inbound rule of {node.group} admits it." in message
        assert "From the pool front: tcp 443." in message
        assert path["security_groups"] == [node.group]
    node.fault("error", action="DescribeSecurityGroups", code="UnauthorizedOperation")
    found = doctor(node, api.address)
    assert found["passed"] and steps(found["paths"][0])["groups"]["state"] == "unknown"


def test_a_missing_rule_of_one_pool_is_an_error_on_the_path_of_that_pools_container_alone(node):
    node.sh(STOP)
    try:
        node.sh(f"ip rule del from {node.by_pool['payments'].address} prohibit")
        found = {name: doctor(node, each.address) for name, each in node.by_pool.items()}
    finally:
        node.sh(START)
    assert [each["paths"][0]["breaks_at"] for each in found.values()] == [None, None, "rules"]
    (finding,) = found["payments"]["findings"]
    assert (finding["rule"], finding["severity"], finding["pool"]) == ("isolation_broken", "error", "payments")
    settle(node)


def test_who_and_the_history_know_the_pool_of_a_lease_whose_eni_has_gone(boot):
    node = boot(pools={"payments": {}})
    node.add()
    api = node.add(network="payments")
    node.stop(api)
    nodes.configure(node)
    wait_until(lambda: list(node.status()["pools"]) == ["default"])
    found = json.loads(node.run(f"vpcnet who --json {api.address}").stdout)
    assert (found["state"], found["previous"]["pool"]) == ("absent", "payments")
    assert "Pool:      payments" in node.run(f"vpcnet who {api.address}").stdout
    rows = node.sh("vpcnet history --names --pool payments").splitlines()[1:]
    assert [row.split(",")[3] for row in rows] == [api.address]
    assert "it knows default, payments" in node.run("vpcnet history --pool paymnts").stderr


def test_a_group_that_was_deleted_under_a_pool_without_an_eni_is_found(lab, boot):
    doomed = lab.create_group("doomed")
    pools = {"payments": {"security_groups": [doomed]}, "front": {}}
    node = boot(pools=pools)
    lab.ec2.delete_security_group(GroupId=doomed)

    def summary(findings):
        return {(each["rule"], each["pool"], each["severity"]) for each in findings if each["pool"]}

    lab.reset_calls()
    assert summary(nodes.audit(node, pools=pools)) == {("start_fails", "payments", "error")}
    reads = [each for each in lab.call_log() if each["action"] == "DescribeSecurityGroups"]
    assert len(reads) == 1 and not iam.refused(iam.statements("audit"), reads)
    assert summary(doctor(node)["findings"]) == {("start_fails", "payments", "error")}
    lab.fault("error", action="DescribeSecurityGroups", code="UnauthorizedOperation")
    assert summary(nodes.audit(node, pools=pools)) == {("check_failed", name, "info") for name in pools}
