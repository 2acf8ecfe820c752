"""The modules and playbooks through real Ansible, and the node's IAM policy against a real agent's calls."""

import importlib
import ipaddress
import time

import pytest
import yaml
from integration.settling import settle
from tools import iam

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import tags


def examples(name):
    return yaml.safe_load(importlib.import_module(f"ansible_collections.vpcnet.cni.plugins.modules.{name}").EXAMPLES)


def on_controller(tasks):
    return [{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]


def leak(lab, fleet):
    marks = calls.tag_list(tags.ownership("pool", fleet, "i-0dead", time.time() - 7200))
    tagging = [{"ResourceType": "network-interface", "Tags": marks}]
    made = lab.ec2.create_network_interface(SubnetId=lab.subnet_id, TagSpecifications=tagging)
    return made["NetworkInterface"]["NetworkInterfaceId"]


@pytest.fixture(scope="module")
def history(lab):
    """A node, its first site's calls, and all its calls over a grow, a regroup, IPv6, a tag, a search and a drain."""
    node = lab.launch()
    elsewhere = lab.ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    group = lab.ec2.create_security_group(GroupName="pods", Description="pods", VpcId=elsewhere)["GroupId"]
    lab.ec2.associate_security_group_vpc(GroupId=group, VpcId=lab.vpc_id)
    lab.reset_calls()
    site = node.play("vpcnet.cni.site", vars={"vpcnet_minimum_ip_target": 27})
    assert site.result("cannot fit")["shortfalls"] == site.result("cannot fit")["notes"] == []
    first = lab.call_log()
    changes = [{"minimum_ip_target": target, "security_groups": [group]} for target in (27, 12, 15)]
    changes += [{"minimum_ip_target": 15, "ip_families": ["ipv4", "ipv6"], "tags": {"team": "web"}}]
    changes += [
        {"minimum_ip_target": 16, "exclude_addresses": [str(ipaddress.ip_interface(f"{node.address}/30").network)]}
    ]
    for options in (*changes, {"state": "drained"}):
        node.call("warm_pool", options)
    return node, first, [call for call in lab.call_log(node) if call["service"] == "ec2"]


def test_the_capacity_check_adds_three_calls_to_a_first_site(history):
    _node, first, _log = history
    assert [call["action"] for call in first if call["caller"] == "controller"] == [
        "DescribeNetworkInterfaces",
        "DescribeSubnets",
        "GetSubnetCidrReservations",
    ]
    assert len(first) <= 14  # the last is the agent's proof that it can call EC2


@pytest.mark.parametrize("name", ["node", "refill"])
def test_the_policy_allows_every_call_and_needs_every_action_of_every_statement(history, name):
    node, _first, log = history
    caller, policy = node.instance_id if name == "node" else None, iam.statements(name)
    assert iam.refused(policy, log, caller) == []
    assert iam.needless(policy, log, caller) == []


@pytest.mark.parametrize("owner", ["nobody", "an operator", "another node's pool"])
def test_the_node_may_do_nothing_to_a_foreign_eni(history, owner):
    node, _first, log = history
    theirs = {
        "nobody": {},
        "an operator": tags.ownership("operator", "default", node.instance_id, 0),
        "another node's pool": tags.ownership("pool", "default", "i-0other", 0),
    }[owner]
    foreign = [{**call, "eni": {**call["eni"], "tags": theirs}} for call in log if call["eni"]]
    assert len({call["action"] for call in foreign}) == 10
    assert [call["action"] for call in foreign if iam.allows(iam.statements("node"), call, node.instance_id)] == []


def test_another_node_with_the_same_role_can_reach_only_the_primary_enis_addresses(history):
    node, _first, log = history
    writes = [call for call in log if not call["action"].startswith(("Describe", "Get"))]
    allowed = [call for call in writes if iam.allows(iam.statements("node"), call, "i-0other")]
    assert {(call["action"], call["eni"]["id"]) for call in allowed} == {
        ("AssignPrivateIpAddresses", node.eni_id),
        ("UnassignPrivateIpAddresses", node.eni_id),
        ("AssignIpv6Addresses", node.eni_id),
        ("UnassignIpv6Addresses", node.eni_id),
    }


@pytest.mark.extended
def test_the_examples_of_eni_run_beside_a_pool_whose_capacity_follows(lab, boot):
    node = boot(minimum_ip_target=3, warm_ip_target=None)
    node.set_policy(iam.statements("node") + iam.statements("eni"))
    settle(node)
    storage, appliance, removal = examples("eni")
    dump = ["python3", "-c", "import sqlite3; print(*sqlite3.connect('/var/lib/vpcnet/pool.db').iterdump())"]
    stored, written = node.sh(dump), lab.writes()
    predicted = node.play([storage], check=True, diff=True).tasks[-1].result
    assert (node.sh(dump), lab.writes()) == (stored, written)
    done, again = (task.result for task in node.play([storage, storage], diff=True).tasks)
    assert (predicted["changed"], done["changed"], again["changed"]) == (True, True, False)
    assert predicted["diff"] == done["diff"]
    assert (done["interface"]["device_index"], len(done["interface"]["secondary_private_ip_addresses"])) == (1, 2)
    settle(node)
    assert node.status()["counts"]["capacity"] == 18

    node.play([appliance, removal], vars={"instance_id": node.instance_id})
    assert [eni["PrivateIpAddress"] for eni in node.enis()] == [node.address, "10.0.3.15"]
    node.call("warm_pool", {"state": "drained"})
    assert [len(eni.get("Ipv4Prefixes", ())) for eni in node.enis()] == [0, 1]


@pytest.mark.extended
def test_the_examples_for_the_controller_run(lab):
    leaked = leak(lab, "web")
    tasks = examples("eni_sweep") + examples("subnet_capacity_info")
    play = lab.play(on_controller(tasks), vars={"vpc_id": lab.vpc_id, "subnet_id": lab.subnet_id}, diff=True)
    listed, deleted, survey, answer = (task.result for task in play.tasks)
    assert (listed["changed"], listed["leaked"][0]["id"], deleted["deleted"]) == (False, leaked, [leaked])
    assert lab.subnet_id in [subnet["id"] for subnet in survey["subnets"]]
    per_node = {"enis": 1, "addresses": 49, "prefixes": 3, "capacity": 432}
    assert answer["fit"]["per_node"] == per_node | {"pools": {"default": per_node}}


@pytest.mark.extended
def test_the_examples_of_address_reservation_run(lab):
    pick, fixed, release = examples("address_reservation")
    play = lab.play(on_controller([pick, pick, fixed, release]), vars={"subnet_id": lab.subnet_id}, diff=True)
    picked, again, _fixed, released = results = [task.result for task in play.tasks]
    assert [each["changed"] for each in results] == [True, False, True, True]
    assert picked["address"] == again["address"] == released["address"]
    assert picked["diff"]["after"] == {
        "subnet_id": lab.subnet_id,
        "cidr": f"{picked['address']}/32",
        "name": "orders-db",
    }
    left = lab.ec2.get_subnet_cidr_reservations(SubnetId=lab.subnet_id)["SubnetIpv4CidrReservations"]
    assert [each["Cidr"] for each in left] == ["10.0.3.200/32"]


@pytest.mark.extended
def test_the_sweep_playbook_needs_a_fleet_and_deletes_only_on_request(lab):
    leaked = leak(lab, "batch")
    assert "Name the fleet" in lab.play("vpcnet.cni.sweep", may_fail=True).output
    listing = lab.play("vpcnet.cni.sweep", vars={"vpcnet_fleet": "batch"})
    assert leaked in listing.output and not listing.changed
    deletion = lab.play("vpcnet.cni.sweep", args=["-e", "vpcnet_fleet=batch vpcnet_sweep_delete=true"])
    assert deletion.result("Find the leaked")["deleted"] == [leaked]


@pytest.fixture(scope="module")
def cramped(lab):
    """Two nodes in a subnet with nine free addresses."""
    subnet = lab.create_subnet("10.0.64.0/28")
    return [lab.launch(subnet_id=subnet) for _number in range(2)]


@pytest.mark.extended
def test_site_warns_once_in_the_first_batch_when_only_the_whole_fleet_does_not_fit(lab, cramped):
    site = {"import_playbook": "vpcnet.cni.site", "vars": {"vpcnet_minimum_ip_target": 5}}
    lab.reset_calls()
    play = lab.play([site], limit=cramped, vars={"vpcnet_serial": 1}, args=["--tags=capacity"])
    assert play.output.count("targets cannot fit:") == 1
    assert f"on {cramped[1].name};" in " ".join(play.output.split())
    assert [task.status for task in play.tasks if "cannot fit" in task.name] == ["ok", "ok"]
    assert lab.calls()["DescribeSubnets"] == 1 and not lab.writes()


@pytest.mark.parametrize("lack", ["AWS credentials", "boto3"])
@pytest.mark.extended
def test_site_goes_on_when_the_controller_cannot_check(lab, cramped, lack):
    env = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_EC2_METADATA_DISABLED": "true"}
    if lack == "boto3":
        lab.sh(f"mkdir {lab.directory}/hidden && echo 'raise ImportError' >{lab.directory}/hidden/boto3.py")
        env = {"PYTHONPATH": f"{lab.directory}/hidden"}
    play = lab.play("vpcnet.cni.site", limit=cramped[0], args=["--tags=capacity"], env=env)
    assert f"Subnet capacity was not checked on the controller: it has no {lack}." in play.output


@pytest.mark.extended
def test_check_mode_of_eni_says_what_it_cannot_know_on_a_node_without_the_runtime(cramped):
    play = cramped[0].play([{"vpcnet.cni.eni": {"name": "data"}}], check=True)
    assert play.changed and "cannot be compared yet" in play.output
